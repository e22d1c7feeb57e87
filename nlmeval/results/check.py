"""The result of `check`."""

from pydantic import Field, computed_field

from nlmeval.base.errors import Exit
from nlmeval.data.cohort import Characteristic
from nlmeval.data.findings import Count
from nlmeval.results.base import Messages, Result


class DataCheck(Result):
    """Whether a model and a dataset fit together."""

    command = "check"

    errors: list[str]  # each with its hint
    warnings: list[str]
    adjustments: list[Count] = Field(exclude=True)
    cohort: list[Characteristic]  # without the held-out subjects
    power_of_ten: int | None  # nearest to the median of observed / typical prediction
    n_held_out: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[str, int]:
        return {each.what: each.number for each in self.adjustments}

    def messages(self) -> Messages:
        return [*(("warning", text) for text in self.warnings), *(("error", text) for text in self.errors)]

    @property
    def exit_code(self) -> Exit:
        return Exit.INVALID_INPUT if self.errors else Exit.DONE
