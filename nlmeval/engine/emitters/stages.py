"""The stages of one step of DOP853, Dormand and Prince's Runge-Kutta method of order 8, written out for one model.

Each stage waits for the one before, so a step takes as long as that chain. Here little is in it but the equations.

A first-order depot is solved exactly, or its rate would keep the steps short long after it is empty. So is what it
passes on: for an amount y with a share q of the derivative of a depot D, the method integrates y − qD.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.cache import cached
from nlmeval.engine import layout
from nlmeval.engine.emitters.values import emit_values, needed
from nlmeval.engine.emitters.writer import Writer
from nlmeval.engine.native.vectors import Vector
from nlmeval.engine.routines import TIME_PLACE, Body, Depots, Place
from nlmeval.model.equations import Node

_STAGES = 12  # the step's result is one more
_MOST_COPIED = 24  # operations: longer equations are called at each stage, since copies would be slow to compile

Amounts = list[Vector]


def _tableau() -> Floats:
    """Return a row of weights for each stage and for the result, those of the two error estimates, and the times."""

    def build() -> bytes:
        from scipy.integrate import DOP853  # takes longer than compiling a model

        weights = np.pad(np.vstack([DOP853.A, DOP853.B]), ((0, 0), (0, 1)))
        return np.vstack([weights, DOP853.E5, DOP853.E3, np.append(DOP853.C, 1.0)]).tobytes()

    return np.frombuffer(cached("the tableau of DOP853", build)).reshape(-1, _STAGES + 1)


def add_stages(routine: Writer, nodes: Sequence[Node], kinetics: Body, depots: Depots) -> None:
    """Write the routine `layout.Equations.stages`."""
    *weights, fine, coarse, times = _tableau().tolist()
    step = _Step(routine, nodes, kinetics, depots)
    slopes = [step.without_depots(step.load(layout.START_SLOPE))]
    changes = step.depot_changes(times[1])
    for stage in range(1, _STAGES + 1):
        point = step.point(weights[stage], slopes, changes)
        if stage < _STAGES - 1:  # ahead of need, so that the processor works on them while it waits
            changes = step.depot_changes(times[stage + 1])
        slope = step.slope(times[stage], point)
        slopes.append(step.without_depots(slope))
        if stage >= _STAGES - 1:
            step.store(point, layout.TRIAL if stage == _STAGES else layout.STAGE_POINT)
            step.store(slope, layout.END_SLOPE if stage == _STAGES else layout.STAGE_SLOPE)
    for error_weights, where in ((fine, layout.FINE_ERROR), (coarse, layout.COARSE_ERROR)):
        errors = [_weighted(error_weights, slopes, i) for i in range(step.n)]
        step.store([routine.number(0.0) if i in step.rates else error for i, error in enumerate(errors)], where)


def _weighted(weights: list[float], slopes: list[Amounts], compartment: int) -> Vector:
    return reduce(add, (slope[compartment] * weight for weight, slope in zip(weights, slopes, strict=False) if weight))


class _Step:
    """Emits the parts of a step."""

    def __init__(self, routine: Writer, nodes: Sequence[Node], kinetics: Body, depots: Depots) -> None:
        self._routine = routine
        self._nodes = nodes
        self._kinetics = kinetics
        self.n = len(kinetics.stores)
        self._h = routine.load(self._place(layout.STEP_LENGTH))
        self._time = routine.load(TIME_PLACE)
        self.rates: dict[int, Vector] = {}  # by depot
        self._shares: list[dict[int, Vector]] = [{} for _ in range(self.n)]  # by receiver, and then by depot
        values = self._values(depots.body, {})
        roots = iter(depots.body.roots)
        for depot in depots.positions:
            self.rates[depot] = values[next(roots)]
            for shares, gain, root in zip(self._shares, self.load(layout.GAIN), roots, strict=False):
                if nodes[root] != Node("number", number=0.0):
                    shares[depot] = gain.compare(">", 0.0).choose(values[root], 0.0)
        start_slope = self.load(layout.START_SLOPE)
        self._excesses = {depot: start_slope[depot] / rate for depot, rate in self.rates.items()}  # over their limits

    def _place(self, vector: int, compartment: int = 0) -> Place:
        return "results", vector * self.n + compartment

    def load(self, vector: int) -> Amounts:
        return [self._routine.load(self._place(vector, i)) for i in range(self.n)]

    def store(self, amounts: Amounts, vector: int) -> None:
        for i, amount in enumerate(amounts):
            self._routine.store(amount, self._place(vector, i))

    def depot_changes(self, time: float) -> dict[int, Vector]:
        """Emit each depot's change over this share of the step."""
        return {i: self._excesses[i] * (self._h * rate * time).function("expm1") for i, rate in self.rates.items()}

    def without_depots(self, slope: Amounts) -> Amounts:
        """Emit the slope of each y − qD."""
        return [
            reduce(lambda rest, depot: rest - shares[depot] * slope[depot], shares, own)
            for own, shares in zip(slope, self._shares, strict=True)
        ]

    def point(self, weights: list[float], slopes: list[Amounts], changes: dict[int, Vector]) -> Amounts:
        """Emit the amounts at the stage after these slopes. The latest, which it must wait for, comes in last."""
        point = []
        for i, shares in enumerate(self._shares):
            amount = self._routine.load(("amounts", i))
            if i in changes:
                point.append(amount + changes[i])
                continue
            for depot, share in shares.items():
                amount += share * changes[depot]
            if len(slopes) > 1:
                amount += self._h * _weighted(weights, slopes[:-1], i)
            point.append(amount + self._h * weights[len(slopes) - 1] * slopes[-1][i])
        return point

    def slope(self, time: float, point: Amounts) -> Amounts:
        """Emit what `kernels.ode_space.find_slope` computes, at this share of the step."""
        now = self._time + self._routine.load(self._place(layout.STEP_ELAPSED)) * time
        terms = zip(self._derivatives(now, point), self.load(layout.INFLOW), self.load(layout.GAIN), strict=True)
        return [gain.compare(">", 0.0).choose(gain * (own + inflow), 0.0) for own, inflow, gain in terms]

    def _derivatives(self, time: Vector, point: Amounts) -> Amounts:
        body = self._kinetics
        routine = self._routine
        if sum(index not in body.loads for index in self._needed(body)) > _MOST_COPIED:
            routine.store(time, TIME_PLACE)
            self.store(point, layout.TRIAL)
            routine.call("kinetics", ("values", 0), self._place(layout.TRIAL), self._place(layout.END_SLOPE))
            return self.load(layout.END_SLOPE)
        values = self._values(body, {TIME_PLACE: time} | {("amounts", i): amount for i, amount in enumerate(point)})
        return [routine.number(0.0) if root is None else values[root] for root, _ in body.stores]

    def _needed(self, body: Body) -> list[int]:
        return needed(self._nodes, body.roots, body.loads.__contains__)

    def _values(self, body: Body, known: dict[Place, Vector]) -> dict[int, Vector]:
        places = {index: body.loads[index] for index in self._needed(body) if index in body.loads}
        given = {index: known.get(place) or self._routine.load(place) for index, place in places.items()}
        return emit_values(self._routine.builder, self._nodes, body.roots, given)
