"""The Cholesky factor of the random effects' covariance, from the numbers that a search moves."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.estimation.free import Free
from nlmeval.model.definition import Model

_ROUNDING = 1e-12  # as a share of a variance


class CovarianceFactor:
    """Builds a lower triangular L, with Ω = L Lᵀ, row by row. What is not free keeps its stated value and form.

    In a `direct` row, whose variance is free along with a covariance, the numbers are L's own entries, of either sign
    (Pinheiro and Bates, Statistics and Computing 1996). A correlation of ±1 is then an ordinary point, where L's
    diagonal passes through zero. As a bound it would trap a search, since other correlations lose their effect there.
    In any other row, the numbers are the SD and partial correlations.
    """

    def __init__(self, model: Model, free: list[Free]) -> None:
        effects = list(model.spec.random_effects)
        self._stated = model.omega
        self.variances = {each.index: k for k, each in enumerate(free) if each.is_variance}
        self.pairs = {(each.index, each.other): k for k, each in enumerate(free) if each.other is not None}
        self._kept_correlations = set()
        for first, second, value in model.spec.correlations:
            earlier, later = sorted((effects.index(first), effects.index(second)))
            if value and (later, earlier) not in self.pairs:
                self._kept_correlations.add((later, earlier))
        paired = {effect for pair in self.pairs for effect in pair}
        self.direct = (paired & set(self.variances)) - {row for row, _ in self._kept_correlations}

    @np.errstate(divide="ignore", invalid="ignore")
    def __call__(self, numbers: Floats) -> Floats:
        """Return L from one number for each free value, or an L for each row of such numbers.

        It has NaN where the kept covariances leave no room.
        """
        factor = np.zeros((*numbers.shape[:-1], *self._stated.shape))
        for i in range(len(self._stated)):
            row = factor[..., i, :]
            if i in self.variances:
                variance = numbers[..., self.variances[i]] ** 2
            else:
                variance = np.full(numbers.shape[:-1], self._stated[i, i])
            rest = variance
            for j in range(i):
                if (i, j) in self.pairs:
                    row[..., j] = numbers[..., self.pairs[i, j]] * (1.0 if i in self.direct else _root(rest))
                elif self._stated[i, j] or row.any():
                    earlier = factor[..., j, :]
                    covariance = self._kept_covariance(i, j, variance * np.vecdot(earlier, earlier))
                    missing = covariance - np.vecdot(row, earlier)
                    row[..., j] = np.where(earlier[..., j], missing / earlier[..., j], 0.0)
                else:
                    continue
                rest = rest - row[..., j] ** 2
            if i in self.direct:
                row[..., i] = numbers[..., self.variances[i]]
            else:
                row[..., i] = np.where(rest >= -_ROUNDING * variance, _root(rest), np.nan)
        return factor

    def _kept_covariance(self, i: int, j: int, product_of_variances: Floats) -> Floats | float:
        stated = float(self._stated[i, j])
        if (i, j) not in self._kept_correlations or not stated:
            return stated
        return np.asarray(stated * np.sqrt(product_of_variances / (self._stated[i, i] * self._stated[j, j])))


def _root(variance: Floats) -> Floats:
    return np.sqrt(np.maximum(variance, 0.0))
