"""NONMEM's objective function value, which is built on each subject's posterior mode.

With F = (deviance + |u|²) / 2, a subject's share is 2F + log det H at the mode of F. FOCE with interaction takes the
expected curvature for H, and Laplace's method the exact one (Wang, J Pharmacokinet Pharmacodyn 2007).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches, select_lists
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.base.settings import settings
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.estimation.layout import Approximation
from nlmeval.estimation.likelihood import Slopes
from nlmeval.prediction.modes import SEARCH_BLOCKS, find_modes, search_frame

_SMALLEST_BATCH = 600  # in effort; less is done sooner in one thread than it is handed out
_LARGE_BATCH = 4000
_BATCHES_PER_WORKER = 3  # so that none waits long for another
# The width of a bracket. An ODE solver's noise needs a wide one, and so do the second differences in Laplace's method.
_NARROW, _WIDE = 1e-5, 1e-4
_LONGEST_STRETCH = 0.01  # more, within one bracket, shows a Cholesky factor that is too near singular to divide by
_PREDICTABLE = 0.05  # the share of a change in the parameters that may lie outside the span of earlier ones
_SAME_MODE = 1e-4  # in prior SDs; two searches for one mode agree more closely
_SIDES = lane_array(1)
_SIDES[:3] = -1.0, 0.0, 1.0


@immutable
class Evaluation:
    """The objective at one set of parameters."""

    contributions: Floats  # [subject]; not finite where the model fails
    modes: Floats  # end to end

    @property
    def total(self) -> float:
        """The sum over subjects, which is infinite if the model fails for any."""
        return float(self.contributions.sum()) if np.isfinite(self.contributions).all() else np.inf


class Objective:
    """FOCE with interaction, or Laplace's method. Unless told which, it takes Laplace's if any level is censored."""

    def __init__(self, engine: Engine, laplace: bool | None = None) -> None:
        self.engine = engine
        self.jobs = engine.subject_jobs(used=engine.data.is_level)
        self.laplace = bool(engine.data.censored.any()) if laplace is None else laplace
        costs = (self.jobs.effort + 20) * (1 + self.jobs.dimensions // 4)
        self._batches = [(batch, self.jobs.take(batch)) for batch in _shares_of_workers(costs)]
        of_subject = np.array([each.per is None for each in engine.model.spec.random_effects.values()], np.bool_)
        self._own = np.flatnonzero(of_subject & (np.diag(engine.model.omega) > 0))  # in the order of their places

    @property
    def method(self) -> str:
        """The name of the approximation. Without random effects there is nothing to approximate."""
        if not self.jobs.dimensions.any():
            return "maximum likelihood"
        return "Laplace" if self.laplace else "FOCEI"

    def best_modes(self, parameters: Floats | None = None) -> Floats:
        """Search for each subject's mode from several starts, and return the modes end to end."""
        points = np.zeros(self.jobs.dimensions.sum())

        def search(batch: Ints) -> None:
            modes = find_modes(self.engine, self.jobs.take(batch), parameters)
            points[self.jobs.coordinates(batch)] = modes.points[:, 0]

        in_threads(search, self.jobs.batches(SEARCH_BLOCKS), "finding modes")
        return points

    def evaluate(self, parameters: Floats, starts: Floats) -> Evaluation:
        """Evaluate at these parameters, following the modes from `starts`."""
        values, modes, _ = self._run(parameters[None], starts)
        return Evaluation(values[:, 0], modes)

    def of_model(self) -> Evaluation:
        """Evaluate at the model's own values."""
        return self.evaluate(self.engine.parameters, self.best_modes())

    def at_each(self, parameter_sets: Floats, starts: Floats) -> Floats:
        """Return the objective as [set, subject].

        Each search for modes starts where those already found, as a linear function of the parameters, put it.
        """
        guides, mixes = _guides(parameter_sets)
        return self._run(parameter_sets, starts, n_guides=len(guides), guides=guides, mixes=mixes)[0].T

    def with_changes(self, parameters: Floats, nearby: Floats, starts: Floats) -> tuple[Evaluation, Floats]:
        """Evaluate at `parameters`, and give the first-order change to each set nearby, as [subject, set]."""
        stretches = self._stretches(parameters, nearby)
        solved = ~(np.abs(stretches).max(axis=1, initial=0) <= _LONGEST_STRETCH)
        if not self._own.size:
            solved = (nearby != parameters).any(axis=1)
        values, modes, scores = self._run(np.vstack([parameters, nearby[solved]]), starts, bracketing=True)
        changes = scores @ stretches.T
        changes[:, solved] = values[:, 1:]
        return Evaluation(values[:, 0], modes), changes

    def _stretches(self, parameters: Floats, nearby: Floats) -> Floats:
        """For each set that only turns the own effects' factor L into L (I + E), the entries of E. Others have NaN."""
        own = self._own
        entries = len(self.engine.model.parameter_values) + own[:, None] * len(self.engine.model.omega) + own
        moves = nearby - parameters
        if not np.diag(parameters[entries]).all():
            stretches = np.where(moves[:, entries], np.nan, 0.0)
        else:
            stretches = np.linalg.inv(parameters[entries]) @ moves[:, entries]
        stretches[np.delete(moves, entries.ravel(), axis=1).any(axis=1)] = np.nan
        return stretches.reshape(len(nearby), entries.size)

    def _run(self, parameter_sets: Floats, starts: Floats, **request: Any) -> tuple[Floats, Floats, Floats]:
        """Return the `values`, `modes` and `stretch_scores` of an `Approximation`, for all subjects."""
        values = np.zeros((len(self.jobs), len(parameter_sets)))
        modes = np.empty(len(starts))
        stretch_scores = np.zeros((len(self.jobs), len(self._own) ** 2))

        def contribute(item: tuple[Ints, Jobs]) -> None:
            batch, jobs = item
            search = search_frame(self.engine, jobs, parameter_sets)
            n = len(search.point)
            Approximation(
                search=search,
                laplace=self.laplace,
                n_sets=len(parameter_sets),
                set_size=parameter_sets.shape[1],
                n_own=len(self._own),
                coordinate_starts=self.jobs.coordinate_starts[batch],
                starts=starts,
                guide_moves=np.zeros(n * len(parameter_sets)),
                adjoint=np.zeros(n),
                mode_factor=np.zeros(n * n),
                mode_locations=np.zeros(len(jobs.used)),
                mode_sds=np.zeros(len(jobs.used)),
                sides=_SIDES,
                modes=modes,
                values=values[batch[0] :],
                stretch_scores=stretch_scores[batch[0] :],
                **request,
            ).run(kernel("nlmeval.estimation.kernels.focei", "contribute"))

        in_threads(contribute, self._batches)
        return values, modes, stretch_scores


def _shares_of_workers(costs: Ints) -> list[Ints]:
    """Give each worker as many batches as any other, and several only if they are large."""
    n_workers = int(np.clip(costs.sum() // _SMALLEST_BATCH, 1, settings().workers))
    each = np.clip(costs.sum() // (n_workers * _LARGE_BATCH), 1, _BATCHES_PER_WORKER) if n_workers > 1 else 1
    return batches(costs, costs.sum() / (n_workers * each) + 1)


def _guides(parameter_sets: Floats) -> tuple[Ints, Floats]:
    """Choose each set whose move from the first is no mix of earlier moves. Return those, and the others' mixes."""
    moves = parameter_sets - parameter_sets[0]
    moves /= np.maximum(np.abs(moves).max(axis=0), 1e-300)
    allowed = _PREDICTABLE * np.linalg.norm(moves, axis=1)
    rests = moves.copy()  # what the mixes leave of each move
    guides: list[int] = []
    mixes = np.zeros((len(moves), min(moves.shape)))
    while len(unpredicted := np.flatnonzero(np.linalg.norm(rests, axis=1) > allowed)):
        # Gram-Schmidt: the new guide's rest is its move, less its mix of the earlier guides.
        guide = int(unpredicted[0])
        in_guides = -mixes[guide]
        in_guides[len(guides)] = 1.0
        shares = rests[guide:] @ rests[guide] / (rests[guide] @ rests[guide])
        mixes[guide:] += np.outer(shares, in_guides)
        rests[guide:] -= np.outer(shares, rests[guide])
        guides.append(guide)
    return np.array(guides, np.int64), mixes[:, : len(guides)]


@dataclass(frozen=True, eq=False)
class ApproximateLikelihood:
    """NONMEM's objective for a search, which follows each subject's mode from one evaluation to the next."""

    objective: Objective
    modes: Floats

    @classmethod
    def at(cls, objective: Objective, parameters: Floats) -> "ApproximateLikelihood":
        """Start from the best modes at these parameters."""
        return cls(objective, objective.best_modes(parameters))

    @property
    def engine(self) -> Engine:
        """The model and the data."""
        return self.objective.engine

    @property
    def method(self) -> str:
        """The name of the approximation."""
        return self.objective.method

    @property
    def noisy(self) -> bool:
        """Whether it comes from an ODE solver."""
        return self.engine.integrates

    @property
    def bracket(self) -> float:
        """The width of a one-sided difference."""
        return _WIDE if self.noisy or self.objective.laplace else _NARROW

    def contributions(self, parameter_sets: Floats) -> Floats:
        """Return the objective as [set, subject]."""
        return self.objective.at_each(parameter_sets, self.modes)

    def slopes(self, parameters: Floats, lows: Floats, highs: Floats) -> Slopes:
        """Return the objective, and its change from each set in `lows` to the matching one in `highs`."""
        found, changes = self.objective.with_changes(parameters, np.vstack([lows, highs]), self.modes)
        differences = changes[:, len(lows) :] - changes[:, : len(lows)]
        return Slopes(found.contributions, differences, ApproximateLikelihood(self.objective, found.modes))

    def renewed(self, parameters: Floats) -> "ApproximateLikelihood":
        """Search for the modes afresh: the objective is defined at the best ones, even where that makes it higher."""
        fresh = self.at(self.objective, parameters)
        return self if np.allclose(fresh.modes, self.modes, rtol=0, atol=_SAME_MODE) else fresh

    def take(self, subjects: Ints) -> "ApproximateLikelihood":
        """Return the objective of these subjects alone, by the same method whether or not they have censored levels."""
        engine = Engine(self.engine.model, self.engine.data.take(subjects))
        _, coordinates = select_lists(self.objective.jobs.coordinate_starts, subjects)
        return ApproximateLikelihood(Objective(engine, self.objective.laplace), self.modes[coordinates])
