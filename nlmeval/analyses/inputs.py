"""What every result says of the model and the data that it was given."""

from typing import TypedDict, TypeVar

from nlmeval.data.characteristics import Count
from nlmeval.data.dataset import ABOVE_LIMIT, Dataset
from nlmeval.data.places import with_file_lines
from nlmeval.model.definition import Model
from nlmeval.model.schema import Units
from nlmeval.results.base import StepResult
from nlmeval.results.records import Remark, warning

R = TypeVar("R", bound=StepResult)


class InputFields(TypedDict):
    """The fields of an `Analysis` that describe what it was given."""

    model_name: str
    model_hash: str
    units: Units
    n_subjects: int
    n_observations: int
    n_censored: int
    n_above_limit: int
    adjustments: list[Count]


def describe_inputs(model: Model, data: Dataset) -> InputFields:
    return InputFields(
        model_name=model.name,
        model_hash=model.content_hash,
        units=model.spec.units,
        n_subjects=data.n_people,
        n_observations=int(data.is_level.sum()),
        n_censored=int((data.is_level & data.censored).sum()),
        n_above_limit=int((data.is_level & (data.censoring == ABOVE_LIMIT)).sum()),
        adjustments=list(data.counts),
    )


def data_warnings(data: Dataset) -> list[Remark]:
    """None may be shared: they quote the file's lines, and cover all of it, sealed subjects included."""
    return [warning(text, shareable=False) for text in data.warnings]


def with_lines_of_files(result: R, data: Dataset) -> R:
    """Give a copy whose tables have each record's own file and line. It is for a result that is finished."""
    return result.with_each_table(lambda table: with_file_lines(table, data.source))
