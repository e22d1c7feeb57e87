"""Subjects whose levels are far beyond the rest of the cohort's, and which of their levels are to blame."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import counted, listing
from nlmeval.base.immutable import immutable
from nlmeval.base.special import chdtrc, chdtri
from nlmeval.data.places import named_lines
from nlmeval.engine.core import Engine
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.verdict.surprises import Surprises, surprises

_FALSE_OUTLIERS = 1e-4  # in a whole cohort
_ORDINARY = 1e-3  # a subject whose χ² has a larger p, once a level is left out, needs no further explanation
_MOST_EXPLAINED = 10  # subjects; a message has no room for the levels of more
_IMPOSSIBLE = 1e12  # stands for an infinite χ², and can still be summed


@immutable
class Outliers:
    """Subjects whom neither the model nor a wider one like the cohort could have produced."""

    source: str
    ids: list[str]  # each person once
    lines: list[int]  # where the records of each of their outlying courses start
    surprising_lines: list[int]  # of the levels that make the first few of them so
    widening: float  # the log factor on all SDs that they alone ask of the cohort
    dominate: bool  # whether they bring most of the cohort's excess scatter

    def describe(self) -> str:
        """Name them, and their surprising levels."""
        return (
            f"The levels of {counted(len(self.ids), 'subject')} ({listing(self.ids)}) are far beyond what the model "
            f"allows, above all on {self._named(self.surprising_lines)}: check the records that start on "
            f"{self._named(self.lines)}, and their rows in residuals.csv."
        )

    def _named(self, lines: list[int]) -> str:
        return named_lines(self.source, lines, _MOST_EXPLAINED)


def outliers(likelihood: ExactLikelihood, found: Surprises) -> Outliers | None:
    """Compare each subject's χ² with the cohort's median, so that a wide cohort is not taken for many errors."""
    data = likelihood.engine.data
    n_levels = np.bincount(data.subject, data.is_level, data.n_subjects)
    present = np.flatnonzero(n_levels)
    degrees = n_levels[present]
    excesses = np.minimum(found.excesses[present], _IMPOSSIBLE)
    squares = np.maximum(excesses + degrees, 0.0)
    scale = max(float(np.median(squares / chdtri(degrees, 0.5))), 1.0)
    outlying = chdtrc(degrees, squares / scale) < _FALSE_OUTLIERS / len(present)
    if not outlying.any():
        return None
    subjects = present[outlying]
    subjects = subjects[np.argsort(data.line[data.starts[subjects]])]
    surprising = [_surprising_levels(likelihood, subject, scale) for subject in subjects[:_MOST_EXPLAINED].tolist()]
    theirs = excesses[outlying].sum()
    return Outliers(
        source=data.source,
        ids=list(dict.fromkeys(data.ids[subject] for subject in subjects)),
        lines=data.line[data.starts[subjects]].tolist(),
        surprising_lines=data.line[np.concatenate(surprising)].tolist(),
        widening=0.5 * float(np.log1p(theirs / degrees.sum())),
        dominate=bool(2 * theirs > excesses.sum()),
    )


def _surprising_levels(likelihood: ExactLikelihood, subject: int, scale: float) -> Ints:
    """Give the record of the level without which the subject is most ordinary or, if none will do, all its levels.

    Residuals could not tell: a wrong level pulls the fit towards itself, and away from the right ones.
    """
    engine = likelihood.engine
    data = engine.data
    records = np.flatnonzero(data.is_level & (data.subject == subject))
    n_others = len(records) - 1
    if not n_others:
        return records
    # One copy of the subject for each level, which that copy lacks.
    copies = data.take(np.full(len(records), subject))
    levels = copies.level.copy()
    levels[copies.starts[:-1] + records - data.starts[subject]] = np.nan
    without = Engine(engine.model, replace(copies, level=levels))
    excesses = surprises(ExactLikelihood.at(without, engine.parameters, likelihood.seed, likelihood.precision)).excesses
    best = int(excesses.argmin())
    is_ordinary = chdtrc(n_others, max(excesses[best] + n_others, 0.0) / scale) > _ORDINARY
    return records[[best]] if is_ordinary else records
