"""What is stored of a cohort: its characteristics, and where it leaves the range of a model."""

from typing import NamedTuple

from nlmeval.base.immutable import immutable


class OutsideRange(NamedTuple):
    """A covariate that, in some subjects, leaves the range in which the model was developed."""

    covariate: str
    range: tuple[float, float]
    n_subjects: int
    share: float  # of all subjects


@immutable
class Characteristic:
    """One row of the table that describes a cohort."""

    characteristic: str
    value: str
    shareable: str  # the value as a report without individuals may show it
