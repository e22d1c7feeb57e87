"""What is stored of a cohort: its characteristics, what reading it adjusted, and where it leaves a model's range."""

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


@immutable
class Count:
    """How many records, cells or subjects were excluded or adjusted in one way."""

    what: str
    number: int
    shareable: str  # `what` as a report without individuals may show it
