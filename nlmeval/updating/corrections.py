"""What a recalibration finds, by either estimator, and the reasons to distrust it."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import counted
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.data.places import named_lines
from nlmeval.model.definition import Model
from nlmeval.model.schema import Adjustment
from nlmeval.results.records import Remark, warning
from nlmeval.specs.advice import FEWEST_SUBJECTS

UNCHANGED: dict[str, float] = {name: each.default for name, each in Adjustment.model_fields.items()}
_FEWEST_TO_SINGLE_OUT = 3  # of two subjects, either can be said to decide
# Populations rarely differ by more than this; beyond it, an error in the data is the likelier cause.
_PLAUSIBLE = {"offset": (np.log(0.5), np.log(2)), "slope": (0.5, 1.5), "dispersion": (1 / 3, 3)}
_NEGLIGIBLE_MOVE = 0.05  # about 5% of a prediction


@immutable
class Correction:
    """An offset a or a slope b of log y = a + b log m, where m is the given model's prediction; or a dispersion."""

    name: str
    endpoint: str | None  # None for a dispersion that several endpoints share
    value: float
    se: float  # NaN where there is none, as are the limits
    lower: float
    upper: float
    subjects: Ints  # the people whose levels it rests on
    left_out: Floats  # the value without each of them


@immutable
class Recalibrated:
    """The new model, which has no provenance, and how it differs from the given one."""

    model: Model
    corrections: list[Correction]
    endpoints: list[str]  # those that had levels to estimate from
    n_left_out: int  # levels that the estimator did not use
    remarks: list[Remark]  # that say which


def cautions(corrections: list[Correction], data: Dataset) -> list[Remark]:
    """Warn of few subjects, of a correction too large to believe, and of one that hangs on a single subject."""
    found = []
    for n_subjects in dict.fromkeys(len(each.subjects) for each in corrections):
        if n_subjects < FEWEST_SUBJECTS:
            found.append(warning(f"The update rests on only {counted(n_subjects, 'subject')}.", shareable=True))
    with_slope = {each.endpoint for each in corrections if each.name == "slope"}
    for each in corrections:
        if each.name == "offset" and each.endpoint in with_slope:
            continue  # an intercept's size, and how far a subject moves it, depend on the units
        low, high = _PLAUSIBLE[each.name]
        if not low <= each.value <= high:
            text = f"The {each.name}, {each.value:.3g}, is implausibly large: check units, doses and times first."
            found.append(warning(text, shareable=True))
        moves = np.nan_to_num(np.abs(each.left_out - each.value))
        half_of_the_update = 0.5 * abs(each.value - UNCHANGED[each.name])
        if len(each.subjects) >= _FEWEST_TO_SINGLE_OUT and moves.max() > max(half_of_the_update, _NEGLIGIBLE_MOVE):
            line = named_lines(data.source, [data.line[data.person_starts[each.subjects[moves.argmax()]]]])
            without = each.left_out[moves.argmax()]
            text = f"The {each.name} hangs on one subject: without the one from {line} it is {without:.3g}."
            found.append(warning(text, shareable=False))
    return found
