"""One-step-ahead log likelihoods, as differences of p(levels so far), also with a random effect moved."""

from dataclasses import field

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, ranges, starts_of
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.prediction.modes import Modes, find_modes
from nlmeval.prediction.weighting import first_proposals, weigh

_EARLY_LEVELS = 10  # of an endpoint in a course; by then the random effects have absorbed any lasting shift
_DRAWS = 256  # the error is a few hundredths at most, beside terms that scatter by a half
_BLOCKS = 70  # about the blocks of draws that one job's search and integral solve
_PROBE = 0.5  # in SDs of a random effect
_LONGEST_SHIFT = 1.5  # in SDs: the draws reach no further, and a longer shift shows as a bias or a spread anyway


def _rank_in_course(data: Dataset) -> Ints:
    """Count, for each level's record, the levels of its endpoint that precede it in its course."""
    table = pl.DataFrame({"course": data.subject, "endpoint": data.endpoint, "is_level": data.is_level})
    so_far = table.select(pl.col("is_level").cum_sum().over("course", "endpoint")).to_series()
    return so_far.to_numpy().astype(np.int64) - 1


def early_levels(data: Dataset) -> Bools:
    """Flag the records of each course's levels, until an endpoint has had its share."""
    table = pl.DataFrame({"course": data.subject, "rank": _rank_in_course(data)})
    highest = table.select(pl.col("rank").cum_max().over("course")).to_series().to_numpy()
    return np.asarray(data.is_level & (highest < _EARLY_LEVELS))


@immutable
class EffectShifts:
    """How far the mean of each between-subject effect must move to change the predictions by each size."""

    names: list[str]
    axes: Floats  # [effect, coordinate]: the unit vector in the draws that moves this effect and no other
    lengths: Floats  # [course, effect, size], along that
    moves: list[int]  # by effect: whether a rise in it raises (1) or lowers (-1) the predictions, on the whole

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, engine: Engine, records: Ints, sizes: Floats) -> "EffectShifts":
        """Size a shift as the verdict does, by a root mean square over levels, but only over those seen so far.

        A course keeps the size that held at its first level, so no later record changes its terms.
        """
        data = engine.data
        effects = engine.model.spec.random_effects.items()
        varies = np.diag(engine.model.omega) > 0
        names = [name for (name, effect), free in zip(effects, varies, strict=True) if free and effect.per is None]
        axes = np.linalg.pinv(engine.effects.loadings(np.zeros(1, np.int64), len(names))[0]).T
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        courses, firsts = np.unique(data.subject[records], return_index=True)
        lengths = np.zeros((data.n_subjects, len(names), len(sizes)))
        moves = []
        for effect, axis in enumerate(axes):
            sensitivities = _sensitivities(engine, axis)[records]
            moves.append(-1 if sensitivities.sum() < 0 else 1)
            squares = np.cumsum(sensitivities**2) / np.arange(1, len(records) + 1)
            wanted = sizes / np.sqrt(squares[firsts, None])
            lengths[courses, effect] = np.where(wanted[:, -1:] <= _LONGEST_SHIFT, wanted, 0.0)
        return cls(names, axes, lengths, moves)


def _sensitivities(engine: Engine, axis: Floats) -> Floats:
    """Give each record's relative change in prediction for a unit along the axis. One lost in the noise counts less."""
    jobs = engine.subject_jobs(wanted=engine.data.is_level)
    points = np.zeros(jobs.dimensions.sum())
    has_levels = np.flatnonzero(engine.data.has_levels)
    points[jobs.coordinate_starts[has_levels, None] + np.arange(len(axis))] = _PROBE * axis
    above, below = (engine.at_points(jobs, side * points).mean[:, 0] for side in (1, -1))
    noise = np.where(engine.lognormal, 0.0, engine.typical().sd)[jobs.wanted]
    changes = np.zeros(len(engine.data.time))
    changes[jobs.wanted] = (above - below) / (2 * _PROBE) / np.hypot((above + below) / 2, noise)
    return np.nan_to_num(changes, posinf=0.0, neginf=0.0)


@immutable
class Posteriors:
    """An integral for each flagged level, over it and its course's earlier ones. Its draws depend on nothing else."""

    engine: Engine
    flagged: Bools  # [record]; in each course, its first levels
    seed: int
    # Each flagged level's job's modes, by batch, once they are found. Copies with nearly the same levels follow those.
    modes: dict[int, Modes] = field(default_factory=dict)

    def terms(self) -> Floats:
        """Give each flagged record's log likelihood, but for a constant. It is NaN where an integral failed."""
        return self.with_shifted_effects(None)[0]

    @np.errstate(all="ignore")
    def with_shifted_effects(self, shifts: EffectShifts | None) -> tuple[Floats, dict[str, Floats]]:
        """Give the `terms`, and for each effect the [record, size] change that its shifts make to them.

        A shift only changes the prior, so the same draws serve, weighted by the ratio of the priors.
        """
        engine = self.engine
        data = engine.data
        levels = np.flatnonzero(self.flagged)
        course = data.subject[levels]
        first = np.searchsorted(course, course)
        stop = np.arange(1, len(levels) + 1)
        used = starts_of(stop - first), levels[ranges(first, stop)]
        jobs = engine.jobs(course, data.starts[course + 1] - 1, used, (np.zeros(len(levels) + 1, np.int64), levels[:0]))
        totals = np.full(len(levels), np.nan)
        changes = np.full((len(levels), *(shifts.lengths.shape[1:] if shifts else (0, 0))), np.nan)

        @np.errstate(all="ignore")
        def work(batch: Ints) -> None:
            modes = find_modes(engine, jobs.take(batch), near=self.modes.get(batch[0]))
            self.modes.setdefault(batch[0], modes)
            for chosen, proposal in first_proposals(modes):
                rows = batch[chosen]
                drawn = weigh(engine, jobs.take(rows), proposal, _DRAWS, self.seed)
                totals[rows] = drawn.log_evidence
                if shifts and shifts.names:
                    along = (shifts.axes @ drawn.draws[:, : len(shifts.names)])[:, :, None, :]
                    lengths = shifts.lengths[course[rows], :, :, None]
                    ratios = np.exp(lengths * along - lengths**2 / 2)
                    changes[rows] = np.log(np.einsum("jesd,jd->jes", ratios, drawn.weights))

        in_threads(work, jobs.batches(_BLOCKS), "weighing levels")

        def by_record(so_far: Floats) -> Floats:
            steps = np.diff(so_far, axis=0, prepend=0.0)
            steps[first] = so_far[first]
            result = np.full((len(data.time), *so_far.shape[1:]), np.nan)
            result[levels] = steps
            return result

        names = shifts.names if shifts else []
        return by_record(totals), {name: by_record(changes[:, effect]) for effect, name in enumerate(names)}
