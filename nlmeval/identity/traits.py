"""All that tells a dataset's subjects apart, before it is hashed. None of it depends on a model."""

import hashlib
import re
from dataclasses import replace

import numpy as np

from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.identity.courses import Courses
from nlmeval.identity.covariates import Covariates
from nlmeval.identity.levels import Levels

SALT_BYTES = 16
_MOST_DIGITS = 18  # no counter has more
_MOST_SPACING = 10  # between counted IDs, on average, in a subset of the cohort
_NUMBER = re.compile(r"0*([0-9]+)")


@immutable
class SubjectTraits:
    """The people of one dataset, ready to be hashed with any roster's salt."""

    data: Dataset  # with one subject for each person, so that how records are divided into courses changes nothing
    numbers: list[str]  # what is left of each ID without its decoration
    levels: Levels
    covariates: Covariates
    courses: Courses | None
    salt: bytes  # for a roster of its own. It comes from the data, so that a repeated step writes the same bytes.

    @classmethod
    def of(cls, data: Dataset) -> "SubjectTraits":
        """Read them from the file's own cells."""
        by_course = Levels.of(data)
        courses = Courses.of(data, by_course)
        levels = by_course.joined(np.append(data.first_courses, data.n_subjects))
        data = data.by_person()
        if data.former_time is not None:  # only rosters of formats 1 and 2 hold times, and they hold these
            data = replace(data, time=data.former_time)
        first_levels = np.full(data.n_subjects, np.nan)
        first_levels[levels.counts > 0] = levels.logs[levels.place == 0]
        content = repr(data.ids).encode() + levels.starts.tobytes() + levels.value_codes.tobytes()
        salt = hashlib.sha256(content).digest()[:SALT_BYTES]
        return cls(data, id_numbers(data.ids), levels, Covariates.of(data, first_levels), courses, salt)

    @property
    def are_counted(self) -> bool:
        """Whether the IDs' numbers lie close together, as 5001, 5002 and 5007 do, and record numbers do not."""
        if not all(each.isdecimal() and len(each) <= _MOST_DIGITS for each in self.numbers):
            return False
        numbers = [int(each) for each in self.numbers]
        return max(numbers) - min(numbers) < _MOST_SPACING * len(numbers)


def id_numbers(ids: tuple[str, ...]) -> list[str]:
    """Give the part of each ID that counts the subjects: its last number, its first, or else all of them.

    >>> id_numbers(("P001", "P012")), id_numbers(("7_v2", "8_v2")), id_numbers(("1-01", "1-02", "2-01", "Ann"))
    (['1', '12'], ['7', '8'], ['1 1', '1 2', '2 1', 'ann'])
    """
    parts = [_NUMBER.findall(each) or [each.casefold()] for each in ids]
    choices = ([each[-1] for each in parts], [each[0] for each in parts], [" ".join(each) for each in parts])
    return max(choices, key=lambda numbers: len(set(numbers)))
