"""The likelihood along each parameter in turn, from a few passes over one set of draws."""

from typing import cast

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.free import Free
from nlmeval.verdict.departures import Departure, Kind, standard_error
from nlmeval.verdict.sizes import Yardstick

_FIRST_SIZE = 0.09  # of the first step to either side: far beyond numerical noise, and within the draws' reach
_TOO_SMALL = _FIRST_SIZE / 4  # a parameter that cannot change the model by this much is left alone
_NEAR_ENOUGH = 1.6  # a step within this factor of the size that was aimed at will do
_MOST_AIMS = 10
_LONGEST_STRIDE = 10.0  # coordinates are like logarithms, and a parameter that is stated as zero has far to go
_CLIFF = 6.0  # a side that is so much steeper, as where an SD vanishes, would distort the other's parabola
_MOST_STEPS_OUT = 4
_MOST_STEPS_IN = 3
_UNCONFIRMED = 2.0  # a promised gain of no more than this is taken on trust
_SAME_SIZE = 0.003
_TRUSTED = 1.4  # a parabola is followed to this multiple of its last step
_LEAST_CURVATURE = 0.1  # as a share of what the scores' scatter implies; a profile need not be convex
_KINDS: dict[str | None, Kind] = {"offset": "bias", "slope": "slope", "dispersion": "spread"}


@immutable
class _Step:
    stride: float  # along the coordinate
    size: float  # with the stride's sign
    rises: Floats  # [person]: in the objective


class Profiler:
    """Profiles about the parameters of the likelihood's own engine."""

    def __init__(self, likelihood: ExactLikelihood) -> None:
        self.likelihood = likelihood
        self.yardstick = Yardstick(likelihood.engine)
        self.contributions = likelihood.contributions(likelihood.engine.parameters[None])[0]

    def departure(self, free: Free) -> Departure | None:
        """Return the best change in this one number, or None if it has next to no effect on these levels."""
        line = _Line(self, Coordinates(self.likelihood.engine, [free]))
        steps = line.first_steps()
        if len(steps) < 3:
            return None
        scores = _parabolas(steps)[0]
        steps = line.confirmed(line.around_minimum(steps))
        effect, se, gain = _minimum(steps)
        furthest = max(step.size * np.sign(effect) for step in steps)
        # The reach only matters to an interval that goes beyond the steps, and an ODE is slow to solve out there.
        reach = max(line.reach(effect), furthest) if abs(effect) + 2 * se > furthest else np.inf
        effect = float(np.clip(effect, -reach, reach))
        kind = _KINDS.get(free.part) or cast(Kind, free.kind)
        coordinate = float(line.coordinates.stated[0]) + _stride_for(effect, steps)
        return Departure(kind, free.part or free.name, free.endpoint, effect, se, gain, scores, coordinate, reach)


@immutable
class _Line:
    profiler: Profiler
    coordinates: Coordinates

    def first_steps(self) -> list[_Step]:
        """The model itself and a step to either side; or two to one side, if the other is closed."""
        steps = [step for size in (-_FIRST_SIZE, _FIRST_SIZE) if (step := self._step(size, size))]
        if len(steps) == 2:
            gentler, steeper = sorted(steps, key=lambda step: step.rises.sum())
            if steeper.rises.sum() > _CLIFF * (abs(gentler.rises.sum()) + _CLIFF):
                steps = [gentler]
        if len(steps) == 1 and (further := self._beyond(steps[0], 2.0)):
            steps.append(further)
        itself = _Step(0.0, 0.0, np.zeros(self.profiler.likelihood.engine.data.n_people))
        return sorted([itself, *steps], key=lambda step: step.size)

    def around_minimum(self, steps: list[_Step]) -> list[_Step]:
        """Step out until the objective rises again, and return the lowest step with its neighbours."""
        for _ in range(_MOST_STEPS_OUT):
            lowest = min(steps, key=lambda step: step.rises.sum())
            if lowest is steps[1] or not lowest.size:
                break
            slopes, curvatures = _parabolas(steps)
            foreseen = -slopes.sum() / curvatures.sum() / lowest.size if curvatures.sum() > 0 else np.inf
            # A step out to the usual margin gives the curvature where it decides the verdict.
            least = max(_TRUSTED, 2 * _FIRST_SIZE / abs(lowest.size))
            further = self._beyond(lowest, float(np.clip(_TRUSTED * foreseen, least, max(least, 5))))
            if further is None:
                break
            steps = [further, *steps[:2]] if lowest is steps[0] else [*steps[1:], further]
        return steps

    def confirmed(self, steps: list[_Step]) -> list[_Step]:
        """Go to the parabola's minimum while it promises much more than was seen, as a profile may be no parabola."""
        for _ in range(_MOST_STEPS_IN):
            effect, _, gain = _minimum(steps)
            seen = -min(step.rises.sum() for step in steps)
            if gain < max(seen + _UNCONFIRMED, 1.05 * seen) or not steps[0].size < effect < steps[-1].size:
                break
            stride = _stride_for(effect, steps)
            step = self._taken(stride, self._size(stride))
            if step is None or min(abs(step.size - each.size) for each in steps) < _SAME_SIZE:
                break
            steps = sorted([*steps, step], key=lambda each: each.size)
            lowest = int(np.argmin([each.rises.sum() for each in steps]))
            steps = steps[:3] if lowest < 2 else steps[1:]
        return steps

    def reach(self, side: float) -> float:
        """The size of the furthest change to this side: an SD can fall no further than to zero."""
        stated = self.coordinates.stated
        return self._size(float((self.coordinates.clip(stated + np.copysign(_LONGEST_STRIDE, side)) - stated)[0]))

    def _beyond(self, step: _Step, factor: float) -> _Step | None:
        further = self._step(factor * step.size, factor * step.stride)
        return further if further and abs(further.size) > abs(step.size) + _TOO_SMALL else None

    def _step(self, size: float, stride: float) -> _Step | None:
        """A step of about this size, or as near as the parameter can come; `stride` is a first guess."""
        coordinates = self.coordinates
        short, short_size = 0.0, 0.0  # the longest stride that did not overshoot
        long = None
        for _ in range(_MOST_AIMS):
            x = coordinates.clip(coordinates.stated + np.clip(stride, -_LONGEST_STRIDE, _LONGEST_STRIDE))
            stride = float((x - coordinates.stated)[0])
            if abs(stride - short) < 1e-9:  # on a bound
                break
            reached = self._size(stride)
            if reached > _NEAR_ENOUGH * abs(size):
                long = stride
            else:
                short, short_size = stride, reached
                if reached > abs(size) / _NEAR_ENOUGH:
                    break
            stride = (short + long) / 2 if short and long else stride * np.clip(abs(size) / (reached + 1e-9), 0.1, 8)
        return self._taken(short, short_size) if short_size > _TOO_SMALL else None

    def _size(self, stride: float) -> float:
        return self.profiler.yardstick.size(self.coordinates.vector(self.coordinates.stated + stride))

    def _taken(self, stride: float, size: float) -> _Step | None:
        parameters = self.coordinates.vector(self.coordinates.stated + stride)
        likelihood = self.profiler.likelihood
        rises = likelihood.engine.data.sum_by_person(likelihood.far_off(parameters) - self.profiler.contributions)
        return _Step(stride, float(np.copysign(size, stride)), rises) if np.isfinite(rises.sum() + size) else None


def _stride_for(size: float, steps: list[_Step]) -> float:
    return float(np.interp(size, [step.size for step in steps], [step.stride for step in steps]))


def _parabolas(steps: list[_Step]) -> tuple[Floats, Floats]:
    """Each person's slope at a size of 0, and curvature, of the parabola through three steps."""
    sizes = np.array([step.size for step in steps])
    half_curvatures, slopes, _ = np.linalg.solve(np.vander(sizes), np.array([step.rises for step in steps]))
    return slopes, 2 * half_curvatures


def _minimum(steps: list[_Step]) -> tuple[float, float, float]:
    """The size at the minimum, its standard error, and the gain."""
    slopes, curvatures = _parabolas(steps)
    lowest = min(steps, key=lambda step: step.rises.sum())
    slopes = slopes + curvatures * lowest.size
    curvature = max(curvatures.sum(), _LEAST_CURVATURE * len(slopes) * slopes.var() / 2, 1e-9)
    ends = _TRUSTED * min(steps[0].size, 0.0), _TRUSTED * max(steps[-1].size, 0.0)
    move = np.clip(lowest.size - slopes.sum() / curvature, *ends) - lowest.size
    gain = -(lowest.rises.sum() + move * slopes.sum() + curvature * move**2 / 2)
    return float(lowest.size + move), standard_error(slopes + curvatures * move, curvature), float(gain)
