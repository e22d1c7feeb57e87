"""An update as a procedure, which an updated model records so that it can be repeated on other subjects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, JsonValue, SkipValidation, model_validator

from nlmeval.base.documents import Document, Section
from nlmeval.base.errors import InputError
from nlmeval.model.choices import Weight
from nlmeval.model.schema import FORMAT_VERSION
from nlmeval.specs.groups import Aiming, Mattering, Recalibrating, Refitting
from nlmeval.specs.request import Targeting

if TYPE_CHECKING:
    from nlmeval.model.definition import Model

UpdateKind = Literal["recalibration", "refit"]
ModelContent = dict[str, JsonValue]  # the keys of a model file


class Selection(Section):
    """A comparison that chose the frozen model."""

    models: list[ModelContent]
    metric: str
    weight: Weight
    request: Targeting
    one_step_ahead: bool = False  # if so, `request` plays no part
    all_endpoints: bool = False  # if not, the first endpoint decided
    goals: Aiming | None = None  # if the metric needs any

    def load_models(self) -> list["Model"]:
        return [_as_model(content, str(content["name"])) for content in self.models]


class AdviceTaken(Section):
    by: list[str]  # the strata that the advice looked at
    margin: float = Mattering.margin.default


class Recipe(Section):
    """In a model file the procedure's options stand among the other keys of `provenance.update`."""

    kind: UpdateKind
    request: Targeting  # what the frozen model was scored for, or what a recalibration is bound to
    procedure: SkipValidation[Recalibrating | Refitting] = Field(exclude=True)
    weight: Weight = "subject"
    edited: ModelContent | None = None  # if a refit started from the user's edit of the frozen model
    advised: AdviceTaken | None = None  # if the advice chose the update
    selection: Selection | None = None  # if the frozen model won a comparison
    format: int = Field(default=FORMAT_VERSION, exclude=True)  # that of the provenance

    @model_validator(mode="before")
    @classmethod
    def _gather_procedure(cls, content: Mapping[str, Any]) -> Mapping[str, Any]:
        if "procedure" in content:
            return content
        group = Refitting if content.get("kind") == "refit" else Recalibrating
        own = {key: value for key, value in content.items() if key in cls.model_fields}
        return own | {"procedure": group.from_stored(content)}

    @classmethod
    def of(cls, model: "Model") -> "Recipe":
        """How this updated model was made."""
        provenance = model.spec.provenance
        assert provenance is not None
        source = f"{model.document.source} (provenance.update)"
        try:
            return Document(source, provenance.update | {"format": provenance.format}, {}).validate(cls)
        except (InputError, AttributeError) as error:
            raise InputError(f"{source}: is damaged: {error}", "use the file as nlmeval wrote it.") from None

    def stored(self) -> dict[str, JsonValue]:
        return {"kind": self.kind} | self.procedure.stored() | self.model_dump(exclude_defaults=True)

    def edited_model(self) -> "Model | None":
        return _as_model(self.edited, f"{self.edited['name']} (as edited)") if self.edited else None


def _as_model(content: ModelContent, source: str) -> "Model":
    from nlmeval.model.definition import Model  # with NumPy, which `status` is spared

    return Model.from_content(content, source)
