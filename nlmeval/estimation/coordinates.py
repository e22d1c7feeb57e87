"""The coordinates that a refit searches in."""

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.engine.core import Engine
from nlmeval.estimation.covariance import CovarianceFactor
from nlmeval.estimation.free import Free, frozen_values, values_of
from nlmeval.estimation.probing import Probe

_KNEE = 0.2  # coordinates are like logarithms above this share of a size, and linear below, so a sign can change
_SMALLEST_SD = 1e-3  # as a share of its size; at 0 itself every gradient vanishes
_VANISHED_SD = 1e-2  # the same, for an SD that has no bound to rest on
_LARGEST_CORRELATION = 0.999
_STEP = 1e-6  # for the derivatives of the values, which have no error but rounding


class Coordinates:
    """Each coordinate is asinh(number / scale), for a parameter or one of the numbers of a `CovarianceFactor`."""

    def __init__(self, engine: Engine, free: list[Free]) -> None:
        self.free = free
        self._parameters = engine.model.parameter_values
        self._factor = CovarianceFactor(engine.model, free)
        self._places = [k for k, each in enumerate(free) if each.kind != "random"]
        self._indices = [free[k].index for k in self._places]

        self._sizes = np.ones(len(free))
        self._bounds = np.tile([-np.inf, np.inf], (len(free), 1))
        starts = frozen_values(engine.model, free)
        stated = np.where([each.is_variance for each in free], np.abs(starts) ** 0.5, starts)
        probe = Probe(engine)
        for k, each in enumerate(free):
            if each.other is not None:
                starts[k] = stated[k] = self._set_up_covariance(k, engine.effects.factor[each.index, each.other :])
            elif each.is_variance:
                starts[k] = self._set_up_variance(k, probe, starts[k] ** 0.5)
            elif each.part:
                self._set_up_calibration(k, starts[k])
            else:
                starts[k] = self._set_up_parameter(k, probe, starts[k])
        self._scale = _KNEE * self._sizes
        self.lower, self.upper = np.arcsinh(self._bounds.T / self._scale)
        self.start = self.clip(np.arcsinh(starts / self._scale))
        self.stated = self.clip(np.arcsinh(stated / self._scale))  # the model's own values, if only one is free

    def _set_up_parameter(self, k: int, probe: Probe, start: float) -> float:
        """Each of these three methods sets a number's size and bounds, and returns its start."""
        size = self._sizes[k] = probe.natural_size(self.free[k], start)
        self._bounds[k] = probe.engine.model.spec.parameters[self.free[k].name].bounds
        if not probe.is_residual_sd(self.free[k], size):
            return start
        self._bounds[k, 0] = min(_SMALLEST_SD * size, self._bounds[k, 1] / 2)
        return size  # an SD that is too small to matter has no gradient to follow, so it starts larger

    def _set_up_variance(self, k: int, probe: Probe, sd: float) -> float:
        row = self.free[k].index
        size = self._sizes[k] = probe.natural_size(self.free[k], sd)
        if row not in self._factor.direct:
            self._bounds[k, 0] = _SMALLEST_SD * size
            return size
        # By symmetry, a diagonal entry of zero has no gradient either.
        return size * max(float(probe.engine.effects.factor[row, row]) / sd, _KNEE)

    def _set_up_covariance(self, k: int, rest_of_row: Floats) -> float:
        row = self.free[k].index
        if row in self._factor.direct:
            self._sizes[k] = self._sizes[self._factor.variances[row]]
            return float(rest_of_row[0])
        self._sizes[k] = 1 / _KNEE  # so that a partial correlation is nearly its own coordinate
        self._bounds[k] = -_LARGEST_CORRELATION, _LARGEST_CORRELATION
        return float(rest_of_row[0] / np.linalg.norm(rest_of_row)) if rest_of_row.any() else 0.0

    def _set_up_calibration(self, k: int, start: float) -> None:
        """A slope keeps the size 1."""
        if self.free[k].part == "offset":
            self._sizes[k] = 1 / _KNEE  # it is a logarithm already, and so is nearly its own coordinate
        elif self.free[k].part == "dispersion":
            self._sizes[k] = start
            self._bounds[k, 0] = _SMALLEST_SD * start

    def clip(self, x: Floats) -> Floats:
        """Return the nearest point within the bounds."""
        return np.clip(x, self.lower, self.upper)

    def _unpack(self, x: Floats) -> tuple[Floats, Floats]:
        numbers = np.clip(self._scale * np.sinh(x), *self._bounds.T)
        parameters = np.empty((*x.shape[:-1], len(self._parameters)))
        parameters[:] = self._parameters
        parameters[..., self._indices] = numbers[..., self._places]
        return parameters, self._factor(numbers)

    def vector(self, x: Floats) -> Floats:
        """Return the parameters as the engine takes them. Like `values`, it takes one point or a row for each."""
        parameters, factor = self._unpack(x)
        return np.concatenate([parameters, factor.reshape(*x.shape[:-1], -1)], axis=-1)

    def values(self, x: Floats) -> Floats:
        """Return the free values as they are reported: parameters, variances and covariances."""
        parameters, factor = self._unpack(x)
        omega = factor @ factor.mT
        for row in self._factor.direct:  # this keeps the reported matrix positive definite
            least = (_SMALLEST_SD * self._sizes[self._factor.variances[row]]) ** 2
            omega[..., row, row] += np.maximum(least - factor[..., row, row] ** 2, 0.0)
        return values_of(self.free, parameters, omega)

    def jacobian(self, x: Floats) -> Floats:
        """Return the derivatives of the values, as [value, coordinate]."""
        steps = _STEP * np.eye(len(x))
        lows, highs = self.clip(x - steps), self.clip(x + steps)
        return np.nan_to_num((self.values(highs) - self.values(lows)).T / np.maximum(np.diag(highs - lows), 1e-300))

    def on_bound(self, x: Floats) -> Bools:
        """Tell which coordinates are on a bound."""
        return np.asarray((x <= self.lower) | (x >= self.upper))

    def at_limit(self, x: Floats) -> Bools:
        """Tell which values can go no further: those on a bound, variances of zero and correlations of ±1."""
        found = self.on_bound(x)
        _, factor = self._unpack(x)
        for row in self._factor.direct:
            variance = self._factor.variances[row]
            sd = np.linalg.norm(factor[row])
            if sd < _VANISHED_SD * self._sizes[variance]:
                found[[variance, *(k for pair, k in self._factor.pairs.items() if row in pair)]] = True
            elif np.linalg.norm(factor[row, :row]) > _LARGEST_CORRELATION * sd:
                # The earlier effects determine this one, which takes away the freedom of its last covariance.
                found[max((k for pair, k in self._factor.pairs.items() if pair[0] == row), default=variance)] = True
        return found
