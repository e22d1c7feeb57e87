"""Each subject's marginal likelihood, by importance sampling that measures its own error.

With u the standard normal coordinates of the random effects, L = ∫ p(levels | u) φ(u) du. The objective is −2 log L
with NONMEM's constant: it has no 2π for a level, and a lognormal level counts on the log scale.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.estimation.mixture import Draws, Mixture
from nlmeval.prediction.modes import find_modes
from nlmeval.prediction.simulation import stream

_PILOT_POINTS = 128  # these only place the first round's draws
_RIVAL_MODE = 12.0  # a mode whose log density is this much lower holds no weight worth drawing for
_BLOCKS = 200  # what one subject costs, roughly, in blocks of draws
_NUMBERS_AT_ONCE = 200_000  # so that the arrays stay in the processor's cache


@dataclass(frozen=True)
class Precision:
    """A subject goes from round to round until the standard error of its objective is small enough."""

    replicates: int  # independent shifts of the lattice, whose scatter gives the error
    rounds: tuple[tuple[int, float], ...]  # the points about each mode, and the error that is accepted


@dataclass(frozen=True)
class Rule:
    """All that is needed to make one replicate of some subjects' draws again, in far less memory than the draws."""

    subjects: Ints
    mixture: Mixture
    points: int
    shifts: Floats  # [subject, 1, part, dimension]

    @classmethod
    def joined(cls, rules: list["Rule"]) -> "Rule":
        """Make one rule of several with the same shape."""
        means = np.concatenate([rule.mixture.means for rule in rules])
        axes = np.concatenate([rule.mixture.axes for rule in rules])
        subjects = np.concatenate([rule.subjects for rule in rules])
        return cls(subjects, Mixture(means, axes), rules[0].points, np.concatenate([rule.shifts for rule in rules]))

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of points, modes and dimensions."""
        return self.points, *self.mixture.means.shape[1:]

    def take(self, chosen: Ints) -> "Rule":
        """Return the rule for the subjects at these positions."""
        return Rule(self.subjects[chosen], self.mixture.take(chosen), self.points, self.shifts[chosen])

    def draw(self) -> Draws:
        """Make the draws."""
        return self.mixture.draw(self.points, self.shifts)


@dataclass(frozen=True)
class Integrals:
    """The objective of each subject, and what was found on the way to it."""

    objective: Floats  # [subject]: 0 without levels, and infinite where they are impossible
    error: Floats  # [subject]: its standard error
    modes: Floats  # the best mode of each subject, end to end
    rules: list[Rule]  # for the subjects that have levels


def integrate(engine: Engine, parameters: Floats, seed: int, precision: Precision) -> Integrals:
    """Integrate over each subject's random effects. A subject's result depends on no other subject."""
    jobs = engine.subject_jobs(used=engine.data.is_level)
    result = Integrals(np.zeros(len(jobs)), np.zeros(len(jobs)), np.zeros(jobs.dimensions.sum()), [])
    if not jobs.dimensions.any():  # every draw is then the same
        precision = Precision(2, ((4, np.inf),))

    def work(batch: Ints) -> list[Rule]:
        modes = find_modes(engine, jobs.take(batch), parameters)
        result.modes[jobs.coordinates(batch)] = modes.points[:, 0]
        # Where no mode was found, the draws start from the prior.
        modes.curvatures[~modes.found, 0] = np.eye(modes.points.shape[2])
        n_modes = np.maximum((modes.values < modes.values[:, :1] + _RIVAL_MODE).sum(axis=1), 1)
        n_modes[np.diff(jobs.used_starts)[batch] == 0] = 0
        streams = {subject: _own_stream(seed, engine.data.ids[subject]) for subject in batch.tolist()}
        integrator = _Integrator(engine, jobs, parameters, precision, streams, result)
        rules: list[Rule] = []
        for count in np.unique(n_modes[n_modes > 0]):
            alike = n_modes == count
            mixture = Mixture.about_modes(modes.points[alike, :count], modes.curvatures[alike, :count])
            rules += integrator.run(batch[alike], mixture)
        return rules

    rules = [rule for found in in_threads(work, jobs.batches(_BLOCKS), "integrating") for rule in found]
    return replace(result, rules=rules)


def log_weights(engine: Engine, jobs: Jobs, parameters: Floats, points: Floats, log_multipliers: Floats) -> Floats:
    """Return the logarithm of each draw's term in the likelihood. A draw that cannot be solved has no weight."""
    deviance = engine.run(jobs, points, many=True, parameters=parameters).deviance
    return np.asarray(log_multipliers - 0.5 * (deviance + np.einsum("sdk,sdk->sk", points, points)))


@np.errstate(divide="ignore")
def normalised(logs: Floats) -> tuple[Floats, Floats]:
    """From [subject, draw] logarithms, return weights that add up to 1, and the logarithm of their sum before."""
    highest = np.maximum(logs.max(axis=1, keepdims=True), -1e300)
    weights = np.exp(logs - highest)
    total = weights.sum(axis=1, keepdims=True)
    return weights / np.maximum(total, 1.0), (highest + np.log(total))[:, 0]


def _own_stream(seed: int, subject_id: str) -> np.random.Generator:
    """Subjects with the same shifts would err in the same direction, and their errors would add up."""
    return stream(seed, "likelihood", zlib.crc32(subject_id.encode()))


@dataclass(frozen=True)
class _Integrator:
    engine: Engine
    jobs: Jobs
    parameters: Floats
    precision: Precision
    streams: dict[int, np.random.Generator]
    result: Integrals

    def run(self, subjects: Ints, mixture: Mixture) -> Iterator[Rule]:
        """Store these subjects' integrals, and yield their rules."""
        if mixture.means.size:
            draws = mixture.draw(_PILOT_POINTS, self._shifts(subjects, mixture, 1))
            mixture = mixture.adapted(draws, self._weigh(subjects, draws)[0])
        return self._refine(subjects, mixture, 0)

    def _shifts(self, subjects: Ints, mixture: Mixture, replicates: int) -> Floats:
        _, n_modes, dimensions = mixture.means.shape
        return np.array(
            [self.streams[each].random((replicates, n_modes + 1, dimensions)) for each in subjects.tolist()]
        )

    def _weigh(self, subjects: Ints, draws: Draws) -> tuple[Floats, Floats]:
        jobs = self.jobs.take(subjects)
        return normalised(log_weights(self.engine, jobs, self.parameters, draws.points, draws.log_multipliers))

    def _refine(self, subjects: Ints, mixture: Mixture, round_: int) -> Iterator[Rule]:
        points, accepted = self.precision.rounds[round_]
        replicates = self.precision.replicates
        numbers = replicates * mixture.count(points) * (1 + mixture.means.shape[2])
        for part in batches(np.full(len(subjects), numbers), _NUMBERS_AT_ONCE):
            own = subjects[part]
            shifts = self._shifts(own, mixture, replicates)
            rule = Rule(own, mixture.take(part), points, shifts[:, :1])
            draws = rule.mixture.draw(points, shifts)
            weights, log_total = self._weigh(own, draws)
            ratios = replicates * weights.reshape(len(own), replicates, -1).sum(axis=2)
            error = 2 * ratios.std(axis=1, ddof=1) / replicates**0.5
            self.result.objective[own] = -2 * (log_total - np.log(replicates))
            self.result.error[own] = error

            done = np.flatnonzero(error <= accepted)
            again = np.flatnonzero(error > accepted)
            if len(done):
                yield rule.take(done)
            if len(again):
                theirs = Draws(draws.points[again], draws.log_multipliers[again], draws.shares[again])
                yield from self._refine(
                    own[again], rule.mixture.take(again).adapted(theirs, weights[again]), round_ + 1
                )
