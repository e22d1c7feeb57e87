"""Is there a pattern in the log residuals that the model itself would not produce, and large enough to matter?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from nlmeval.base.arrays import Floats, Ints, run_starts
from nlmeval.scoring.censoring import assay_limits
from nlmeval.scoring.metrics import row_weights
from nlmeval.scoring.rows import Rows

# The smallest departures that are worth an update, as log ratios.
BIAS_MARGIN = np.log(1.1)
SPREAD_MARGIN = np.log(1.15)
TREND_MARGIN = np.log(1.2)
_FALSE_ALARMS = {"bias": 0.01, "spread": 0.01, "trends": 0.03}  # the last is shared among all trends
_OUTLYING = np.log(4)  # a subject that is less far off is not taken for an error in the data
_CELLS = 1_200_000  # of simulated residuals; keeps an array to about 10 MB


@dataclass(frozen=True)
class Check:
    """One test. `effect` is a log ratio: of observed to expected, or of one end of a trend to the other."""

    kind: str
    name: str
    effect: float
    se: float
    p: float
    margin: float
    flagged: bool


class LogResiduals:
    """Observed and simulated log residuals, treated alike: a censored level counts as half its limit."""

    def __init__(self, rows: Rows) -> None:
        assert rows.simulated is not None
        usable = (rows.pivot > 0) & (rows.observed > 0) & np.isfinite(rows.simulated[:, 0])
        self.kept: Ints = np.flatnonzero(usable)
        self.subject: Ints = np.unique(rows.subject[usable], return_inverse=True)[1]
        self.n_subjects = int(self.subject.max(initial=-1)) + 1
        self.log_pivot = np.log(rows.pivot[usable])
        with np.errstate(all="ignore"):
            self._limit = (np.log(assay_limits(rows.data)[rows.records[usable]]) - self.log_pivot)[:, None]
            simulated = rows.simulated[usable, : max(20, _CELLS // max(len(usable), 1))]
            self._simulated = np.log(np.maximum(simulated, 0), dtype=np.float64) - self.log_pivot[:, None]
        self.observed = np.log(rows.observed[usable] / np.where(rows.censored[usable], 2, 1)) - self.log_pivot
        self._first_rows = run_starts(self.subject)
        self.weights = (
            row_weights(np.ones(len(self.kept), np.bool_), self._first_rows, True) if usable.any() else np.zeros(0)
        )

    def _as_reported(self, shift: Floats) -> tuple[Floats, Floats, Floats]:
        """Simulations moved by `shift`, less their row means; which of them count; and those means."""
        values = self._simulated + shift[:, None]
        values = np.where(values < self._limit, self._limit - np.log(2), values)
        counts = np.isfinite(values)
        values[~counts] = 0.0
        mean = values.sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
        return (values - mean[:, None]) * counts, counts / np.maximum(counts.sum(axis=1), 1)[:, None], mean

    def regress(self, values: Floats, features: list[Floats]) -> tuple[Floats, Floats, Floats]:
        """Give the coefficients, intercept first, their cluster-robust standard errors, and the fitted values.

        The covariance is the sandwich B (Σ uᵢ uᵢᵀ) B × n / (n − k), with B = (XᵀWX)⁻¹ of rank k, and uᵢ = XᵢᵀWᵢeᵢ for
        each of the n subjects' residuals eᵢ. See Liang and Zeger (1986), Biometrika 73:13.
        """
        design = np.column_stack([np.ones(len(values)), *features])
        weighted = design * self.weights[:, None]
        bread = np.linalg.pinv(design.T @ weighted, rcond=1e-10, hermitian=True)
        coefficients = bread @ (weighted.T @ values)
        fitted = design @ coefficients
        influence = np.column_stack([np.bincount(self.subject, column * (values - fitted)) for column in weighted.T])
        correction = self.n_subjects / max(self.n_subjects - np.linalg.matrix_rank(bread), 1)
        return coefficients, np.sqrt(((influence @ bread) ** 2).sum(axis=0) * correction), fitted

    def explain(self, features: list[Floats]) -> Floats:
        """The shift, linear in the features, at which simulated residuals match the observed on average."""
        shift = np.zeros(len(self.observed))
        for _ in range(12 if np.isfinite(self._limit).any() else 1):
            shift = shift + self.regress(self.observed - self._as_reported(shift)[2], features)[2]
        return shift

    def _judge(self, kind: str, name: str, effect: float, se: float, margin: float, alarms: float) -> Check:
        p = 2 * float(stdtr(max(self.n_subjects - 1, 1), -abs(effect) / max(se, 1e-12)))
        return Check(kind, name, float(effect), float(se), p, float(margin), bool(p < alarms and abs(effect) > margin))

    def bias(self) -> Check:
        """Test for a shift that is common to all levels."""
        shift = self.explain([])
        centred, _, mean = self._as_reported(shift)
        # Censored levels do not follow a shift, so the average moves by less than the shift does.
        response = np.average(self._as_reported(shift + 0.05)[2] - mean, weights=self.weights) / 0.05
        by_the_model = float(np.std(self.weights @ centred)) / self.n_subjects
        se = max(self.regress(self.observed - mean, [])[1][0], by_the_model if self.n_subjects < 10 else 0.0)
        return self._judge(
            "bias", "common bias", shift[0], se / max(response, 0.05), BIAS_MARGIN, _FALSE_ALARMS["bias"]
        )

    def spread(self, shift: Floats, least_shifted: bool = False) -> Check:
        """Test the mean absolute departure against the model's.

        A changed parameter also changes the scatter where it acts, so `least_shifted` uses only the other half.
        """
        centred, shares, mean = self._as_reported(shift)
        expected = (np.abs(centred) * shares).sum(axis=1)
        scale = np.maximum(expected, 0.3 * np.median(expected)) + 1e-12
        scale[least_shifted & (np.abs(shift) > np.median(np.abs(shift)))] = np.inf
        ratios = np.abs(self.observed - mean) / scale / np.average(expected / scale + 1e-12, weights=self.weights)
        (ratio,), (se,), _ = self.regress(ratios, [])
        ratio = max(ratio, 1e-6)
        return self._judge("spread", "spread", np.log(ratio), se / ratio, SPREAD_MARGIN, _FALSE_ALARMS["spread"])

    def departures(self, shift: Floats) -> Floats:
        """Give the observed residuals less the mean of the shifted simulations."""
        return np.asarray(self.observed - self._as_reported(shift)[2])

    def trends(self, departures: Floats, features: dict[tuple[str, str], Floats], given: list[Floats]) -> list[Check]:
        """Test for a trend with each feature, beyond those `given`. A coefficient is the change from end to end."""
        checks = []
        for (kind, name), feature in features.items():
            left = feature - self.regress(feature, given)[2]
            # What `given` leaves of a feature is all that can show a trend of its own.
            share = float(
                np.sqrt(np.average(left**2, weights=self.weights) / np.cov(feature, aweights=self.weights, ddof=0))
            )
            coefficients, ses, _ = self.regress(departures, [*given, feature])
            effect, se = (coefficients[-1] * share, ses[-1] * share) if share > 1e-4 else (0.0, 1.0)
            checks.append(self._judge(kind, name, effect, se, TREND_MARGIN, _FALSE_ALARMS["trends"] / len(features)))
        return checks

    def outlying_subjects(self, shift: Floats) -> tuple[Ints, Floats]:
        """Give the subjects whose mean departure is large and far beyond their simulations, and those departures."""
        centred, _, mean = self._as_reported(shift)
        departure = np.add.reduceat((self.observed - mean) * self.weights, self._first_rows)
        departure -= np.median(departure)
        simulated = np.add.reduceat(centred * self.weights[:, None], self._first_rows)
        # Judged against the cohort's own scatter too, so that a wide cohort is not taken for many errors.
        reach = np.maximum(np.abs(simulated).max(axis=1), 4 * simulated.std(axis=1))
        reach *= 1.5 * max(1.0, 1.48 * float(np.median(np.abs(departure) / (simulated.std(axis=1) + 1e-12))))
        outlying = np.flatnonzero(np.abs(departure) > np.maximum(reach, _OUTLYING))
        return outlying, departure[outlying]


def ranked(values: Floats) -> Floats:
    """Mid-ranks, scaled so that the 10th and 90th percentiles are 1 apart; a two-valued feature becomes 0 and 1."""
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= 2:
        return inverse.astype(np.float64)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse] / len(values) / 0.8)
