"""A predictive distribution at values that the forecast's own draws do not reach.

The density of a level y given the earlier ones is p(earlier, y) / p(earlier), and a tail is the same ratio for a
level that is only known to lie beyond y. Each marginal likelihood is integrated about its own modes, so the ratio is
as precise far out as in the middle.
"""

from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, owners
from nlmeval.base.immutable import immutable
from nlmeval.base.special import ndtri, ndtri_exp
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.prediction.accuracy import Accuracy
from nlmeval.prediction.evidence import Evidence, integrate_evidence
from nlmeval.prediction.layout import ABOVE, AT, BELOW
from nlmeval.prediction.modes import ExtraLevels
from nlmeval.prediction.patches import Patch
from nlmeval.prediction.predictive import LOG_ROOT_2PI, Predictive
from nlmeval.prediction.unbounded import among_bounded, log_bounded

# Steps in normal score from a table's edge to a new knot
SHORTEST_STEP = 0.3  # over a shorter one, the noise in the edge's score would distort the slope
_LONGEST_STEP = 2.0  # over a longer one, a cubic can err by more than the integrals
_OVERSHOOT = 0.3  # aiming this far beyond the score that is needed usually spares a second knot
_ATTEMPTS = 12  # at each end: three knots reach eight SDs, and the rest allow for misses


@immutable
class Located:
    """Results with the standard errors of their log probabilities. NaN where an integral failed."""

    values: Floats
    errors: Floats


@immutable
class ExactPredictive:
    """Evaluates rows of `jobs` at outcomes on the scale of the uncalibrated model's error."""

    engine: Engine
    jobs: Jobs
    from_draws: Evidence  # [row]: of the earlier levels, as the forecast's own draws give it
    seed: int
    accuracy: Accuracy

    def _jobs_for(self, job: Ints, wanted: Ints | None) -> Jobs:
        """Copy these jobs, each with one wanted record or with none."""
        chosen = self.jobs.take(job)
        lists = (np.zeros(len(job) + 1, np.int64), job[:0]) if wanted is None else (np.arange(len(job) + 1), wanted)
        subject = self.engine.data.subject[chosen.first]
        return self.engine.jobs(subject, chosen.cutoff, (chosen.used_starts, chosen.used), lists)

    @property
    def informed(self) -> Bools:
        """Whether each row has any earlier level."""
        return np.diff(self.jobs.used_starts)[owners(self.jobs.wanted_starts)] > 0

    def _earlier(self, rows: Ints) -> Evidence:
        """Give the marginal likelihood of these rows' earlier levels, integrated afresh where the goal was missed."""
        job = owners(self.jobs.wanted_starts)[rows]
        informed = self.informed[rows]
        rough = informed & (self.from_draws.errors[rows] > self.accuracy.evidence_goal)
        known = self._refined
        due = np.unique(job[rough & np.isinf(known.errors[job])])
        found = integrate_evidence(self.engine, self._jobs_for(due, None), self.seed, self.accuracy)
        known.values[due], known.errors[due] = found.values, found.errors
        values = np.where(rough, known.values[job], self.from_draws.values[rows])
        errors = np.where(rough, known.errors[job], self.from_draws.errors[rows])
        return Evidence(np.where(informed, values, 0.0), np.where(informed, errors, 0.0))

    @cached_property
    def _refined(self) -> Evidence:
        """What `_earlier` has integrated so far, for each job. The others have an infinite error."""
        return Evidence(*np.full((2, len(self.jobs)), np.inf))

    def _log_ratio(self, rows: Ints, extra: ExtraLevels) -> Located:
        jobs = self._jobs_for(owners(self.jobs.wanted_starts)[rows], self.jobs.wanted[rows])
        joint = integrate_evidence(self.engine, jobs, self.seed, self.accuracy, extra)
        earlier = self._earlier(rows)
        ratio = joint.values - earlier.values
        return Located(np.where(np.isfinite(ratio), ratio, np.nan), np.hypot(joint.errors, earlier.errors))

    def log_densities(self, rows: Ints, outcomes: Floats) -> Located:
        """Give the log densities."""
        ratio = self._log_ratio(rows, ExtraLevels(outcomes, np.full(len(rows), AT)))
        return Located(ratio.values - LOG_ROOT_2PI, ratio.errors)

    def scores(self, rows: Ints, outcomes: Floats, ends: Ints) -> Located:
        """Give the normal scores, from the lower (0) or upper (1) tail."""
        sides = np.where(ends == 0, BELOW, ABOVE)
        ratio = self._log_ratio(rows, ExtraLevels(outcomes, sides))
        return Located(sides * ndtri_exp(np.minimum(ratio.values, -1e-12)), ratio.errors)

    def extend(self, table: Predictive, confidence: float) -> Patch:
        """Add computed knots until they span the central interval of this confidence. Give the rows as they were."""
        outward = np.array([-1, 1])
        limits = np.tile(outward * -ndtri((1 - confidence) / 2), (len(table.knots), 1))
        needed = outward * among_bounded(limits, table.unbounded[:, None])
        short = np.take_along_axis(table.scores, table.edges, axis=1) * outward < needed
        short &= np.isfinite(needed)
        # A row with all its knots at one value has no tail.
        short &= table.knots[:, -1:] > table.knots[:, :1]
        before = Patch.of(table, np.flatnonzero(short.any(axis=1)))
        for end in (0, 1):
            self.extend_end(table, np.flatnonzero(short[:, end]), end, needed[:, end])
        return before

    def extend_end(self, table: Predictive, rows: Ints, end: int, needed: Floats) -> None:
        """Add knots at one end of some rows, out to the size of score in `needed`, which has every row of the table."""
        outward = 2 * end - 1
        caution = np.ones(len(rows))  # the share of its step that a row takes, which falls after one that was too long
        for _ in range(_ATTEMPTS):
            if not len(rows):
                break
            ends = np.full(len(rows), end)
            edge_knots = table.knots[rows, table.edges[rows, end]]
            reach = outward * table.scores[rows, table.edges[rows, end]]
            step = np.clip(needed[rows] + _OVERSHOOT - reach, 2 * SHORTEST_STEP, 0.8 * _LONGEST_STEP)
            aim = table.take(rows).outcomes_at(outward * (reach + step)[:, None])[:, 0]
            knots = edge_knots + caution * (aim - edge_knots)
            unbounded = table.unbounded[rows]
            scores = among_bounded(self.scores(rows, knots, ends).values, unbounded)
            gain = outward * scores - reach
            fits = np.flatnonzero((gain > 0) & (gain <= _LONGEST_STEP))
            log_densities = self.log_densities(rows[fits], knots[fits]).values - log_bounded(unbounded[fits])
            added = fits[np.isfinite(log_densities)]
            table.add_knots(
                rows[added], ends[added], knots[added], scores[added], log_densities[np.isfinite(log_densities)]
            )
            # A step that gained nothing is doubled, and one that gained too much, or failed, is halved.
            caution *= np.where(gain <= 0, 2.0, 0.5)
            caution[added] = 1.0
            unfinished = outward * table.scores[rows, table.edges[rows, end]] < needed[rows]
            rows, caution = rows[unfinished], caution[unfinished]
