"""An update as a procedure, which an updated model records so that it can be repeated on other subjects."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import JsonValue, ValidationError, model_validator

from nlmeval.base.documents import Document, Section
from nlmeval.base.errors import InputError
from nlmeval.model.choices import Weight
from nlmeval.model.definition import Model
from nlmeval.specs.groups import Recalibrating, Refitting, Weighting
from nlmeval.specs.request import Targeting

UpdateKind = Literal["recalibration", "refit"]


class Procedure(Recalibrating, Refitting, Weighting):
    """The options of either kind of update, since in a fold the advice may be the other kind."""


class Selection(Section):
    """A comparison that chose the frozen model."""

    models: list[dict[str, JsonValue]]  # each model file's content
    metric: str
    weight: Weight
    request: Targeting

    def load_models(self) -> list[Model]:
        return [Model.from_content(content, str(content["name"])) for content in self.models]


class AdviceTaken(Section):
    by: list[str]  # the strata that the advice looked at


class Recipe(Section):
    """In a model file the procedure's options stand among the other keys of `provenance.update`."""

    kind: UpdateKind
    request: Targeting  # what the frozen model was scored for, or what a recalibration is bound to
    procedure: Procedure
    changes_spread_only: bool = False
    advised: AdviceTaken | None = None  # if the advice chose the update
    selection: Selection | None = None  # if the frozen model won a comparison

    @model_validator(mode="before")
    @classmethod
    def _gather_procedure(cls, content: Mapping[str, Any]) -> Mapping[str, Any]:
        if "procedure" in content:
            return content
        own = {key: value for key, value in content.items() if key in cls.model_fields}
        return own | {"procedure": {key: value for key, value in content.items() if key not in own}}

    @classmethod
    def of(cls, model: Model) -> "Recipe":
        """How this updated model was made."""
        assert model.spec.provenance is not None
        source = f"{model.document.source} (provenance.update)"
        try:
            return Document(source, model.spec.provenance.update, {}).validate(cls)
        except (InputError, ValidationError, TypeError) as error:
            raise InputError(f"{source}: is damaged: {error}", "use the file as nlmeval wrote it.") from None

    def stored(self) -> dict[str, JsonValue]:
        content = self.model_dump(exclude_defaults=True)
        procedure = content.pop("procedure")
        used = Recalibrating if self.kind == "recalibration" else Refitting
        keys = {option.key for group in (used, Weighting) for option in group.options()}
        return content | {key: value for key, value in procedure.items() if self.advised or key in keys}

    @property
    def default_metric(self) -> str:
        """A change of spread cannot move a point error, so it is judged by the log score."""
        widens = self.kind == "recalibration" and "dispersion" in self.procedure.method
        return "log_score" if widens or self.changes_spread_only else "rms_log_residual"
