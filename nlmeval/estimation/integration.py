"""Each subject's marginal likelihood, by importance sampling that measures its own error.

With u the standard normal coordinates of the random effects, L = ∫ p(levels | u) φ(u) du. The objective is −2 log L
with NONMEM's constant: it has no 2π for a level, and a lognormal level counts on the log scale.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.engine.native.frames import WIDTH
from nlmeval.estimation.mixture import Draws, Mixture, moments
from nlmeval.estimation.placement import Placement
from nlmeval.estimation.transport import has_lag
from nlmeval.estimation.weights import weigh

_FEW_DIMENSIONS = 3
_NUMBERS_AT_ONCE = 400_000  # so that the arrays stay in the processor's cache


@immutable
class Precision:
    """A subject goes from round to round until the standard error of its objective is small enough."""

    replicates: int  # independent shifts of the lattice, whose scatter gives the error
    rounds: tuple[tuple[int, float], ...]  # the points about each mode, and the error that is accepted


@immutable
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


# Is shown some subjects that are finished, with the [subject, dimension] means of u and its covariances.
OnMoments = Callable[[Ints, Floats, Floats], None]


@immutable
class Integrals:
    """The objective of each subject, and what was found on the way to it."""

    objective: Floats  # [subject]: 0 without levels, and infinite where they are impossible
    error: Floats  # [subject]: its standard error
    rules: list[Rule]  # how to make the draws of those with levels again


def integrate(placement: Placement, precision: Precision, on_moments: OnMoments | None = None) -> Integrals:
    """Integrate over each subject's random effects. A subject's result depends on no other subject."""
    jobs = placement.jobs
    result = Integrals(np.zeros(len(jobs)), np.zeros(len(jobs)), [])
    if not jobs.dimensions.any():  # every draw is then the same
        precision = Precision(2, ((WIDTH, np.inf),))
    integrator = _Integrator(placement, precision, result, on_moments)
    tasks = []
    for subjects, mixture in placement.groups:
        # In many dimensions, or with a lag's cliffs, the smallest lattice could pass only by missing something.
        is_hard = mixture.means.shape[2] > _FEW_DIMENSIONS or has_lag(placement.engine)
        tasks += integrator.divided(subjects, mixture, int(is_hard and len(precision.rounds) > 1))
    found = in_threads(lambda task: list(integrator.refine(*task)), tasks, "integrating")
    return replace(result, rules=[rule for rules in found for rule in rules])


@immutable
class _Integrator:
    placement: Placement
    precision: Precision
    result: Integrals
    on_moments: OnMoments | None

    def divided(self, subjects: Ints, mixture: Mixture, round_: int) -> list[tuple[Ints, Mixture, int]]:
        """Divide the subjects into parts whose draws for this round take little memory."""
        n_draws = self.precision.replicates * mixture.count(self.precision.rounds[round_][0])
        numbers = np.full(len(subjects), n_draws * (2 + mixture.means.shape[2]))
        return [(subjects[part], mixture.take(part), round_) for part in batches(numbers, _NUMBERS_AT_ONCE)]

    def refine(self, subjects: Ints, mixture: Mixture, round_: int) -> Iterator[Rule]:
        """Store these subjects' integrals, from this round on."""
        placement = self.placement
        points, accepted = self.precision.rounds[round_]
        replicates = self.precision.replicates
        shifts = placement.shifts(subjects, mixture, 1 + round_, replicates)
        draws = mixture.draw(points, shifts)
        found = weigh(placement.engine, placement.jobs.take(subjects), draws, placement.parameters[None])
        error, cautious_error = _errors(found.weights.reshape(len(subjects), replicates, -1))
        self.result.objective[subjects] = -2 * (found.log_totals[0] - np.log(replicates))
        self.result.error[subjects] = error

        if len(done := np.flatnonzero(cautious_error <= accepted)):
            if self.on_moments:
                means, covariances = moments(draws.points, found.weights)
                self.on_moments(subjects[done], means[done], covariances[done])
            yield Rule(subjects, mixture, points, shifts[:, :1]).take(done)
        if len(again := np.flatnonzero(cautious_error > accepted)):
            adapted = mixture.take(again).adapted(draws.take(again), found.weights[again])
            for task in self.divided(subjects[again], adapted, round_ + 1):
                yield from self.refine(*task)


def _errors(weights: Floats) -> tuple[Floats, Floats]:
    """From [subject, replicate, draw] weights, give the objective's standard error, and a cautious one.

    A few replicates may agree by chance. But a lattice's even and odd points are two lattices of half the size, whose
    gap shows their error, and twice the points are trusted to do no more than halve it.
    """
    replicates = weights.shape[1]
    even, odd = weights[..., 0::2].sum(axis=2), weights[..., 1::2].sum(axis=2)
    error = 2 * replicates**0.5 * (even + odd).std(axis=1, ddof=1)
    of_halves = 2 * np.linalg.norm(even - odd, axis=1)
    return error, np.maximum(error, of_halves / 2)
