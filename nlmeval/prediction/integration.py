"""Integrals over a posterior or the prior, by importance sampling that measures its own error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, batches, owners
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH, lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.prediction.accuracy import Accuracy
from nlmeval.prediction.anchors import Series, rung_below
from nlmeval.prediction.effects import EffectMoments
from nlmeval.prediction.evidence import Evidence
from nlmeval.prediction.layout import RowDraws, Summaries
from nlmeval.prediction.modes import Modes
from nlmeval.prediction.points import EIGHTHS, standard_error
from nlmeval.prediction.predictive import Predictive
from nlmeval.prediction.proposal import Proposal, moments
from nlmeval.prediction.shared_solves import SharedSolves
from nlmeval.prediction.tabulation import AtLevels, locate, sensitivity, tabulate
from nlmeval.prediction.weighting import NUMBERS_AT_ONCE, Further, Weighted, first_proposals, has_rival, weigh
from nlmeval.specs.request import Request

# Gives some rows' levels on the scale of the uncalibrated error. A calibration may need those rows' tables for that.
Outcomes = Callable[[Ints, Predictive], Floats]

UNSTABLE_ERROR = 0.02  # a relative error, after the last round, that would show in a score
# What a job tries in turn: the bits of `rung_below`, for ever nearer anchors and last itself, and the round of draws
_ATTEMPTS = ((1, 0), (3, 0), (3, 1), (5, 0), (5, 1), (7, 0), (5, 2), (60, 0))
_FEWEST_SHARERS = 16  # of a later round's draws, which then cost each far less than a first round of its own
_EVEN_WEIGHTS = 10  # times a round's goal: the error that the sum of the weights may have
_MOST_UNEVENNESS = 3  # times that, for a row that hardly depends on them; it leaves over a hundred effective draws
_USUAL_SCORE = 2.0  # a forecast cannot know its level's normal score, and takes this for it
_NEAR_MODE = 2.0  # in posterior SDs; a skewed posterior's mean lies about one from its mode
_IGNORABLE_WEIGHT = 1e-3  # on draws for which the model has no solution: less than the first round's error
ROW_VALUES = ("latent_mean", "latent_median", "measured_mean", "mc_error", "latent_lower", "latent_upper", "eta_mean")


@immutable
class Integrals:
    """The results of integration, filled batch by batch. NaN stays where the model is undefined."""

    rows: dict[str, Floats]  # ROW_VALUES
    unstable: Bools
    predictive: Predictive
    at_levels: AtLevels
    earlier: Evidence  # [row]: of the levels that it used, from the round that finished it
    moments: EffectMoments
    waiting: Bools  # [row]
    unfinished: Bools  # [job]

    @classmethod
    def blank(cls, engine: Engine, jobs: Jobs) -> "Integrals":
        """Allocate the results for these jobs."""
        n = len(jobs.wanted)
        return cls(
            {name: np.full(n, np.nan) for name in ROW_VALUES},
            np.zeros(n, np.bool_),
            Predictive.blank(engine.lognormal[jobs.wanted]),
            AtLevels.blank(n),
            Evidence(*np.full((2, n), np.nan)),
            EffectMoments.blank(jobs),
            np.ones(n, np.bool_),
            np.ones(len(jobs), np.bool_),
        )


class NextRound(NamedTuple):
    """Jobs that need more draws. A few hard ones can be most of the work, so any thread may take them."""

    batch: Ints
    proposal: Proposal
    round_: int


@immutable
class Integrator:
    """Fills `out` for batches of jobs. Threads can share it, since each batch writes to places of its own."""

    engine: Engine
    series: Series
    out: Integrals
    request: Request
    accuracy: Accuracy
    outcomes: Outcomes | None  # where to fill `out.at_levels`

    def integrate(self, batch: Ints, modes: Modes) -> list[NextRound]:
        """Integrate a batch of jobs with the same dimensions, by an anchor's draws if those will do."""
        later = []
        n_used = self.series.n_used[batch]
        may_borrow = self.series.is_complete[batch] & ~has_rival(modes)
        tried = np.full(len(batch), -1)
        left = np.flatnonzero(modes.found)
        for bits, round_ in _ATTEMPTS:
            counts = np.where(may_borrow, rung_below(n_used, bits), n_used)
            is_worthwhile = counts + 1 >= _FEWEST_SHARERS << (bits - 1) if round_ else counts > tried
            turn = left[is_worthwhile[left]]
            tried[turn] = counts[turn]
            if len(turn):
                later += self._from_anchors(batch[turn], counts[turn], modes.take(turn), round_)
            left = left[self.out.unfinished[batch[left]] & (tried[left] < n_used[left])]
        return later

    def go_on(self, next_round: NextRound) -> list[NextRound]:
        """Run a further round, and give those that must follow it."""
        batch, proposal, round_ = next_round
        return self._refine(batch, SharedSolves.unshared(self.series.jobs.take(batch)), proposal, round_)

    def _from_anchors(self, batch: Ints, counts: Ints, modes: Modes, round_: int) -> list[NextRound]:
        """Run a round on draws about the posterior that so many of each job's levels give."""
        anchors = self.series.anchors(batch, counts)
        anchor_modes = modes.take(anchors.starts[:-1])
        is_own = counts == self.series.n_used[batch]
        absent = np.flatnonzero(~is_own[anchors.starts[:-1]])
        if len(absent):
            missing = Series.of(self.engine, anchors.jobs.take(absent))
            anchor_modes.put(absent, missing.modes(np.arange(len(absent))))
        later = []
        for chosen, proposal in first_proposals(anchor_modes):
            own, members = anchors.take(chosen)
            solves = SharedSolves.of(self.engine, self.series.jobs.take(batch[members]), own)
            for count in (self.accuracy.pilot_draws, *(count for count, _ in self.accuracy.means[:round_])):
                self._pilot(own.jobs, proposal, count)
            later += self._refine(batch[members], solves, proposal, round_, modes.take(members))
        return later

    def _weigh(self, jobs: Jobs, proposal: Proposal, count: int, further: Further | None = None) -> Weighted:
        return weigh(self.engine, jobs, proposal, count, self.request.seed, further, self.accuracy.point_sets)

    def _pilot(self, jobs: Jobs, proposal: Proposal, count: int) -> None:
        """Move the proposal towards the posteriors, as so many draws show them."""
        informed = np.flatnonzero(np.diff(jobs.used_starts))
        if len(informed):
            pilot = proposal.take(informed)
            drawn = self._weigh(jobs.take(informed), pilot, count)
            pilot = pilot.adapted(drawn.draws, drawn.weights, drawn.first_mode_shares)
            proposal.means[informed] = pilot.means
            proposal.covariances[informed] = pilot.covariances

    def _refine(
        self, batch: Ints, solves: SharedSolves, proposal: Proposal, round_: int, modes: Modes | None = None
    ) -> list[NextRound]:
        """Run one round for the rows that are waiting. Jobs that had their own draws go on to the next if need be."""
        out = self.out
        jobs = self.series.jobs.take(batch)
        rounds = self.accuracy.means
        count, goal = rounds[round_]
        drawn = self._weigh(solves.jobs, proposal, count, solves.further)
        mean, covariance = moments(drawn.draws, drawn.weights, drawn.solve)
        out.moments.store(self.engine, self.series.jobs, batch, mean, covariance)

        # Where the weights themselves are uneven, a row's own estimate of its error cannot be trusted.
        unevenness = np.nan_to_num(drawn.evidence_error) / (_EVEN_WEIGHTS * goal)
        trusted = unevenness <= _MOST_UNEVENNESS
        borrows = np.diff(jobs.used_starts) > np.diff(solves.jobs.used_starts)[drawn.solve]
        if modes and borrows.any():
            trusted &= ~borrows | _is_near(modes, mean)

        job = owners(jobs.wanted_starts)
        rows = self.series.jobs.rows(batch)
        waiting = out.waiting[rows]
        if "eta-mean" in self.request.targets:
            out.rows["eta_mean"][rows[waiting]] = self.engine.run(jobs, mean[:, :, None]).mean[waiting, 0]
        out.earlier.values[rows[waiting]] = drawn.log_evidence[job[waiting]]
        out.earlier.errors[rows[waiting]] = drawn.cautious_error[job[waiting]]
        if (chosen := waiting & trusted[job]).any():
            draws = _row_draws(self.engine, jobs, solves, drawn)
            doubts = np.maximum(np.where(borrows, drawn.cautious_error / self.accuracy.evidence_goal, 0.0), unevenness)
            done, undefined = self._summarise(rows, draws, chosen, goal, doubts[job], mean.shape[1])
            undefined &= (~borrows & (unevenness <= 1))[job]  # an anchor's draws may stray where the job's own do not
            out.waiting[rows[done | undefined]] = False

        out.unfinished[batch] = ~(trusted & (unevenness <= 1)) & (np.diff(jobs.wanted_starts) == 0)
        out.unfinished[batch[job[out.waiting[rows]]]] = True
        again = np.flatnonzero(out.unfinished[batch] & ~borrows)
        if not len(again) or round_ + 1 == len(rounds):
            return []
        proposal = drawn.adapt(proposal, again)
        numbers_per_draw = 2 * np.diff(jobs.wanted_starts) + 3 * jobs.dimensions + 8
        parts = batches(numbers_per_draw[again] * rounds[round_ + 1][0], NUMBERS_AT_ONCE)
        return [NextRound(batch[again[part]], proposal.take(part), round_ + 1) for part in parts]

    @np.errstate(all="ignore")
    def _summarise(
        self, rows: Ints, draws: RowDraws, chosen: Bools, goal: float, doubts: Floats, dimensions: int
    ) -> tuple[Bools, Bools]:
        """Store the chosen rows whose error meets the goal. Give those, and the ones that are undefined.

        `doubts` are the errors in the weights, as multiples of what is accepted for a row that they fully affect.
        """
        lognormal = self.out.predictive.lognormal[rows]
        tail = (1 - self.request.confidence) / 2
        is_exposure = self.engine.window[1] > self.engine.window[0]
        probabilities = np.array([0.5, tail, 1 - tail] if is_exposure else [0.5])
        by_row = ("solved", "unbounded", "latent_mean", "measured_mean", "mean_sd", "centre", "spread")
        s = Summaries(
            draws=draws,
            chosen=chosen,
            n_quantiles=len(probabilities),
            probabilities=probabilities,
            lane_errors=np.zeros((len(rows), EIGHTHS)),
            quantiles=np.zeros((len(rows), len(probabilities))),
            **{name: np.zeros(len(rows)) for name in (*by_row, "least_sd", "leverage")},
        )
        s.run(kernel("nlmeval.prediction.kernels.summaries", "summarise"))
        mc_error = standard_error(np.asarray(s.lane_errors), dimensions)
        # Far below the assay's noise, more relative precision is of no use.
        smallest_scale = np.where(lognormal, 1e-300, 0.1 * s.mean_sd + 1e-300)
        error = mc_error / np.maximum(np.abs(s.latent_mean), smallest_scale)
        has_mean = s.unbounded == 0
        error = np.where(has_mean, error, np.nan_to_num(mc_error))
        is_defined = chosen & (s.solved > 1 - _IGNORABLE_WEIGHT)
        is_doubtful = doubts * sensitivity(s.leverage, _USUAL_SCORE) > 1
        done = is_defined & (error <= goal) & ~is_doubtful
        found = {
            "latent_mean": np.where(has_mean, s.latent_mean, np.inf),
            "measured_mean": np.where(has_mean, s.measured_mean, np.inf),
            "mc_error": np.where(has_mean, mc_error, np.nan),
        }
        found |= zip(("latent_median", "latent_lower", "latent_upper"), s.quantiles.T, strict=False)
        for name, values in found.items():
            self.out.rows[name][rows[done]] = values[done]
        self.out.unstable[rows[done]] = error[done] > UNSTABLE_ERROR
        tabulate(s, done, rows[done], self.out.predictive)
        if self.outcomes:
            outcomes = self.outcomes(rows[done], self.out.predictive)
            locate(s, done, rows[done], outcomes, dimensions, self.out.at_levels)
        return done, chosen & ~done & ~(is_defined & (is_doubtful | (error > goal)))


def _is_near(modes: Modes, means: Floats) -> Bools:
    """Say whose draws lie about their best mode. An anchor's could lie about a lesser one, and look precise."""
    offsets = means - modes.points[:, 0]
    distances = np.einsum("ji,jik,jk->j", offsets, modes.curvatures[:, 0], offsets)
    return np.asarray(distances < _NEAR_MODE**2)


def _row_draws(engine: Engine, jobs: Jobs, solves: SharedSolves, drawn: Weighted) -> RowDraws:
    n_blocks = drawn.weights.shape[1] // WIDTH
    return RowDraws(
        n_rows=len(jobs.wanted),
        n_blocks=n_blocks,
        job=owners(jobs.wanted_starts),
        source=solves.rows,
        lognormal=engine.lognormal[jobs.wanted],
        job_weights=drawn.weights,
        solved_means=drawn.solution.mean,
        solved_sds=drawn.solution.sd,
        **{name: lane_array(n_blocks) for name in ("weights", "means", "sds")},
    )
