"""The exact likelihood as a smooth function of the parameters, on draws that are made once and then moved."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.estimation.integration import Precision, Rule, integrate
from nlmeval.estimation.likelihood import Slopes
from nlmeval.estimation.mixture import Draws
from nlmeval.estimation.placement import Placement, place
from nlmeval.estimation.transport import Transport, guiding_jobs
from nlmeval.estimation.weights import Weights, weigh

# An estimate's numerical error, in standard errors, is about the relative error of one subject's score, however many
# subjects there are. So a fit needs fewer draws than an objective that is reported.
_FOR_A_FIT = Precision(4, ((128, 0.02), (128, 0.03), (256, 0.04), (512, 0.06), (2048, np.inf)))
# With ODEs a draw costs tens of times as much, so a subject that is easy to integrate gets half as many.
_FOR_ODES = Precision(4, ((64, 0.02), *_FOR_A_FIT.rounds[1:]))
# Draws are stale once their effective number has fallen to these shares: on average, or for any one subject.
_STALE_ON_AVERAGE = 0.9
_STALE_FOR_ONE = 0.4
_FEWEST_DRAWS = 4  # effective ones; draws that have missed a posterior have one
_NUMBERS_KEPT = 2_000_000  # more draws than fit in some 30 MB are made again for each pass
_SETS_AT_ONCE = 32  # of parameters, each of which needs a map for each subject
_WORK_IN_A_BATCH = 1_000_000  # draws times their effort: some milliseconds, so that threads can share the work


@dataclass(frozen=True, eq=False)
class ExactLikelihood:
    """−2 log likelihood by importance sampling, near the parameters `origin` that the draws were made for.

    The numerical error is nearly the same for all parameters nearby, so it cancels in differences and scores.
    """

    engine: Engine
    seed: int
    origin: Floats
    rules: list[Rule]
    precision: Precision | None = None  # for any new draws, if not that of a fit

    method = "exact likelihood"
    bracket = 1e-5  # it moves an estimate by half its width, and a narrower one would feel an ODE solver's noise
    noisy = True

    @classmethod
    def at(cls, engine: Engine, parameters: Floats, seed: int, precision: Precision | None = None) -> "ExactLikelihood":
        """Find each subject's posterior at these parameters, and place the draws there."""
        return cls.placed(place(engine, parameters, seed), precision)

    @classmethod
    def placed(cls, placement: Placement, precision: Precision | None = None) -> "ExactLikelihood":
        """Make the draws for posteriors that have been found."""
        engine = placement.engine
        precision = precision or (_FOR_ODES if engine.integrates else _FOR_A_FIT)
        return cls(engine, placement.seed, placement.parameters, integrate(placement, precision).rules, precision)

    def contributions(self, parameter_sets: Floats) -> Floats:
        """Return the objective as [set, subject]. Each set costs one pass over the draws."""
        return self._summarise(parameter_sets, lambda found: -2 * found.log_totals)

    @np.errstate(invalid="ignore")
    def slopes(self, parameters: Floats, lows: Floats, highs: Floats) -> Slopes:
        """Return the objective, and its change from each set in `lows` to the matching one in `highs`."""
        distinct, position = np.unique(np.vstack([parameters, lows, highs]), axis=0, return_inverse=True)
        values = self.contributions(distinct)[position.ravel()]
        at_lows, at_highs = np.split(values[1:], 2)
        return Slopes(values[0], (at_highs - at_lows).T, self)

    def renewed(self, parameters: Floats) -> "ExactLikelihood":
        """Keep the draws if they still suit these parameters, and else make new ones."""
        sets = np.array([self.origin, parameters])
        before, after = self._summarise(sets, lambda found: found.squares)
        kept = before[after > 0] / after[after > 0]
        if kept.size and kept.mean() > _STALE_ON_AVERAGE and kept.min() > _STALE_FOR_ONE:
            return self
        return ExactLikelihood.at(self.engine, parameters, self.seed, self.precision)

    def far_off(self, parameters: Floats) -> Floats:
        """Return each subject's objective at any parameters. One whose draws cannot follow is integrated afresh."""

        def summary(found: Weights) -> Floats:
            return np.where(found.squares * _FEWEST_DRAWS > 1, np.inf, -2 * found.log_totals)

        objective: Floats = self._summarise(parameters[None], summary, far=True)[0]
        if len(lost := np.flatnonzero(~np.isfinite(objective))):
            theirs = Engine(self.engine.model, self.engine.data.take(lost))
            objective[lost] = integrate(place(theirs, parameters, self.seed), self.precision or _FOR_A_FIT).objective
        return objective

    def take(self, subjects: Ints) -> "ExactLikelihood":
        """Return the objective of these subjects alone, on the same draws."""
        rules = []
        for rule in self._merged_rules:
            kept = rule.take(np.flatnonzero(np.isin(rule.subjects, subjects)))
            if kept.subjects.size:
                rules.append(replace(kept, subjects=np.searchsorted(subjects, kept.subjects)))
        return replace(self, engine=Engine(self.engine.model, self.engine.data.take(subjects)), rules=rules)

    @cached_property
    def _merged_rules(self) -> list[Rule]:
        ordered = sorted(self.rules, key=lambda rule: rule.shape)
        return [Rule.joined(list(alike)) for _, alike in groupby(ordered, lambda rule: rule.shape)]

    @cached_property
    def _batches(self) -> list["_Batch"]:
        engine = self.engine
        used = engine.subject_jobs(used=engine.data.is_level)
        guiding = guiding_jobs(engine)
        effort = used.effort + 5 * used.dimensions + 10  # to solve a draw, to move it and to weigh it
        n_numbers = sum(rule.mixture.means.size * rule.mixture.count(rule.points) for rule in self.rules)
        found = []
        for rule in self._merged_rules:
            work = effort[rule.subjects] * rule.mixture.count(rule.points)
            for part in map(rule.take, batches(work, _WORK_IN_A_BATCH)):
                posterior = part.mixture.maps[:, 0]
                transport = None
                if posterior.size:
                    transport = Transport(engine, guiding.take(part.subjects), posterior, self.origin)
                kept = part.draw() if n_numbers < _NUMBERS_KEPT else None
                found.append(_Batch(part, used.take(part.subjects), transport, kept))
        return found

    def with_draws(self, work: Callable[[Ints, Draws], None]) -> None:
        """Call `work` on all threads, with some subjects and their draws for the engine's own parameters.

        There are twice the usual number, since a posterior mean's error does not cancel as that of a difference does.
        Each subject's multipliers are right but for a common factor.
        """

        @np.errstate(all="ignore")
        def for_batch(batch: _Batch) -> None:
            draws = replace(batch.rule, points=2 * batch.rule.points).draw()
            if batch.transport and not np.array_equal(self.engine.parameters, self.origin):
                (maps,) = batch.transport.to(self.engine.parameters[None])
                draws = replace(draws, points=maps[..., :1] + maps[..., 1:] @ draws.points)
            work(batch.rule.subjects, draws)

        in_threads(for_batch, self._batches)

    def _summarise(self, parameter_sets: Floats, summary: Callable[[Weights], Floats], far: bool = False) -> Floats:
        """A summary of the weights, as [set, subject]. It is 0 for a subject without levels."""
        result = np.zeros((len(parameter_sets), self.engine.data.n_subjects))

        def work(batch: _Batch) -> None:
            draws = batch.draws()
            for sets in batches(np.ones(len(parameter_sets), np.int64), _SETS_AT_ONCE):
                maps = batch.transport.to(parameter_sets[sets], far) if batch.transport else None
                found = weigh(self.engine, batch.jobs, draws, parameter_sets[sets], maps)
                result[sets[:, None], batch.rule.subjects] = summary(found)

        in_threads(work, self._batches)
        return result


@immutable
class _Batch:
    rule: Rule
    jobs: Jobs
    transport: Transport | None
    kept: Draws | None

    def draws(self) -> Draws:
        return self.kept or self.rule.draw()
