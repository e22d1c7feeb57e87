"""The result of `check`."""

from pydantic import Field, JsonValue, computed_field

from nlmeval.base.errors import Exit, listing
from nlmeval.data.characteristics import Characteristic, Count
from nlmeval.data.needs import Need
from nlmeval.results.base import Messages, Result
from nlmeval.results.records import Record


class DataCheck(Result):
    """Whether a model and a dataset fit together."""

    command = "check"

    errors: list[str]  # each with its hint
    warnings: list[str]
    adjustments: list[Count] = Field(exclude=True)
    cohort: list[Characteristic]  # without the held-out subjects
    power_of_ten: int | None  # nearest to the median of observed / typical prediction
    n_held_out: int
    draft: str | None = None  # a data description, for files that cannot be read as they are

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[str, int]:
        return {each.what: each.number for each in self.adjustments}

    def messages(self) -> Messages:
        return [*(("warning", text) for text in self.warnings), *(("error", text) for text in self.errors)]

    @property
    def exit_code(self) -> Exit:
        return Exit.INVALID_INPUT if self.errors else Exit.DONE


class ModelCheck(Record):
    """One of several models. One whose file could not be read goes by the file's name."""

    model: str
    file: str | None = None
    ready: bool = False  # it can be scored beside the others
    needs: list[Need] = Field(default=[])
    errors: list[str] = Field(default=[])
    warnings: list[str] = Field(default=[])
    point_errors_only: bool = False
    power_of_ten: int | None = None


class ModelsCheck(Result):
    """What each of several models still needs of one dataset."""

    command = "check"

    models: list[ModelCheck]
    errors: list[str]  # of the data, whatever the model
    warnings: list[str]  # the models' own, each once, and those about them together
    notes: list[str]
    draft: str | None  # YAML for the data description, if there is anything to add
    draft_file: str | None = None  # where it was written, as a whole description

    def summary(self) -> dict[str, JsonValue]:
        """What the command prints with `--json`. Every model has every key."""
        return {"command": self.command} | self.model_dump(mode="json")

    def messages(self) -> Messages:
        """The errors of a model with needs are left out, since meeting the needs ends most of them."""
        names: dict[str, list[str]] = {}
        for each in self.models:
            for text in [] if each.needs else each.errors:
                names.setdefault(text, []).append(each.model)
        errors = [*(f"{listing(own)}: {text}" for text, own in names.items()), *self.errors]
        return [
            *(("note", text) for text in self.notes),
            *(("warning", text) for text in self.warnings),
            *(("error", text) for text in errors),
        ]

    @property
    def exit_code(self) -> Exit:
        """Invalid input, unless every model is ready."""
        return Exit.DONE if all(each.ready for each in self.models) and not self.errors else Exit.INVALID_INPUT
