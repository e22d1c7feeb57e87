"""Intervals for a score, and for the difference between two, that hold with as few as five subjects.

Resamples can only repeat the subjects at hand. A small cohort seldom includes the rare subject with large errors, and
then both its score and the spread of its resamples are too small. So the bootstrap's ends are moved out, by amounts
that fade as the cohort grows. No interval for a mean holds for every distribution (Bahadur and Savage 1956, Ann Math
Stat 27:1115): the constants were set on simulated monitoring cohorts, and benchmarks/study_conclusions.py tests them.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.base.special import ndtr, stdtrit
from nlmeval.scoring.bootstrap import interval, quantile_of_sorted
from nlmeval.specs.metrics import METRICS


class _Extension(NamedTuple):
    """How much further than the bootstrap's an interval's ends lie, in the smallest cohorts."""

    below: float  # these two are multiples of the end's distance from the estimate
    above: float
    # A cohort without large errors has a small spread too, and no multiple of that is enough. So the upper end of a
    # long-tailed metric also rises by this many times its `_scale` / √n.
    unseen: float = 0.0


SHARES = ("f20", "f30", "coverage_50", "coverage_90", "coverage_95", "range_agreement", "accuracy")
_USUAL_EXTENSION = _Extension(0.9, 0.9)
_EXTENSIONS = {
    "mdape": _Extension(1.2, 0.0, unseen=1.6),
    "rmse": _Extension(0.0, 1.0, unseen=3.8),
    "crps": _Extension(0.0, 0.0, unseen=2.8),
    "rms_log_residual": _Extension(0.0, 1.0, unseen=3.0),
    "mape": _Extension(0.0, 3.0, unseen=9.0),
    "relative_rmse": _Extension(0.0, 3.0, unseen=9.0),
    "relative_bias": _Extension(0.0, 3.0, unseen=1.5),
    "log_score": _Extension(0.4, 1.0, unseen=0.9),
    "npde_variance": _Extension(0.0, 0.0, unseen=2.3),
    "calibration_intercept": _Extension(2.6, 2.6),
    "calibration_slope": _Extension(2.6, 2.6),
}
_HALF_FADED = 20  # subjects; an extension is then halved, and with 100 it is down to 4%
# One level near zero can outweigh thousands in the relative RMSE, so fewer subjects than this set it no upper end.
_FEWEST_TO_BOUND_RELATIVE_RMSE = 30
_FEW_FOR_A_DIFFERENCE = 6  # subjects; a difference's interval is then doubled, and with 30 it is 4% wider
_ON_THE_LONG_SIDE = 0.8  # a difference's further extension, on the side towards which it is skewed
_LARGEST_ACCELERATION = 0.06  # more skewness than this comes from one subject, and says little about the others
_REACH = 3.0  # normal deviates; a thousand resamples have no quantile further out
_ROUNDING = 1e-9  # relative; an update that cannot move a metric still changes its last digits


@immutable
class Score:
    """One metric in one stratum: on the cohort, and on each of its resamples."""

    estimate: float
    resampled: Floats
    n_subjects: int
    n_observations: int
    tapered_levels: float  # the levels' tapered weights, added up


def difference(new: Score, old: Score) -> Score:
    """Give new − old, resample by resample, or exactly zero if they are the same. Both must come from one `Scorer`."""
    with np.errstate(invalid="ignore"):
        change = replace(new, estimate=new.estimate - old.estimate, resampled=new.resampled - old.resampled)
    if math.isfinite(old.estimate) and abs(change.estimate) <= _ROUNDING * abs(old.estimate):
        negligible = np.abs(change.resampled) <= _ROUNDING * np.abs(old.resampled)
        return replace(change, estimate=0.0, resampled=np.where(negligible, 0.0, change.resampled))
    return change


def shortfall(metric: str, score: Score) -> Score:
    """Give how far a score is from the ideal, so that lower is always better."""
    ideal = METRICS[metric].ideal
    if ideal is None:
        return score
    return replace(score, estimate=abs(score.estimate - ideal), resampled=np.abs(score.resampled - ideal))


def spread(score: Score) -> float:
    """Give the standard deviation of the finite resamples, which is the score's standard error."""
    finite = score.resampled[np.isfinite(score.resampled)]
    return float(finite.std()) if len(finite) else np.nan


def score_interval(metric: str, score: Score, confidence: float, is_distance: bool = False) -> tuple[float, float]:
    """Give the expanded percentile interval, with each end moved out by its `_Extension` / (1 + (n / 20)²).

    With `is_distance`, the score is not the metric's value but a `shortfall`.
    """
    lower, upper = interval(score.resampled, confidence, score.n_subjects)
    # Resamples that happen to lack an unbounded term would give an infinite score a finite interval.
    if math.isnan(lower) or math.isinf(score.estimate):
        return math.nan, math.nan
    if metric in SHARES and not is_distance:
        least, most = _share_interval(score, confidence)
        return min(lower, least), max(upper, most)
    extension = _EXTENSIONS.get(metric, _USUAL_EXTENSION)
    fading = _fading(score.n_subjects)

    is_a_size = METRICS[metric].ideal == 0 and not METRICS[metric].signed
    if not is_a_size:
        lower -= fading * extension.below * max(score.estimate - lower, 0)
    elif lower < score.estimate:  # on the log scale, to stay above zero
        lower *= (lower / score.estimate) ** (fading * extension.below)

    if metric == "relative_rmse" and score.n_subjects < _FEWEST_TO_BOUND_RELATIVE_RMSE:
        return lower, math.inf
    for_unseen = extension.unseen * _scale(metric, score.estimate) / math.sqrt(score.n_subjects)
    upper += fading * (extension.above * max(upper - score.estimate, 0) + for_unseen)
    return lower, min(upper, 1.0) if metric == "range_brier" else upper


def _fading(n_subjects: int) -> float:
    return 1 / (1 + (n_subjects / _HALF_FADED) ** 2)


def _scale(metric: str, estimate: float) -> float:
    """Give the size against which a metric's sampling error is measured."""
    match metric:
        case "log_score":  # its value depends on the units, but not its spread
            return 1.0
        case "npde_variance":
            return max(estimate, 1.0)
        case "relative_bias":  # the mean of 100 P / O
            return 100 + estimate
        case _:
            return abs(estimate)


def _share_interval(score: Score, confidence: float) -> tuple[float, float]:
    """Give Wilson's interval (1927, J Am Stat Assoc 22:209) for a percentage, with Student's quantile.

    Its sample size is the effective one, p (1 − p) / variance, after half a subject with only misses and half a
    subject with only hits have joined the cohort. If every level is a hit, that is about the number of subjects.
    """
    n = score.n_subjects
    share = score.estimate / 100
    steadied = (n * share + 0.5) / (n + 1)
    squares = (n * spread(score) / 100) ** 2 + (share**2 + (1 - share) ** 2) / 2
    size = min(steadied * (1 - steadied) * n * (n + 1) / squares, score.n_observations)
    pull = stdtrit(n - 1, (1 + confidence) / 2) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half_width = math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    return max(100 * (centre - half_width), 0.0), min(100 * (centre + half_width), 100.0)


def difference_interval(
    metric: str, change: Score, confidence: float, tail: float | None = None, n_rivals: int = 1
) -> tuple[float, float]:
    """Give the interval of a `difference`. Among `n_rivals` comparisons, `tail` is the chance beyond each end.

    The expanded percentiles are corrected for skewness as in the BCa interval (Efron 1987, J Am Stat Assoc 82:171),
    with a sixth of the resamples' skewness as both its constants, and are moved out by the factor 1 + (6 / n)², and
    further on the side of the long tail.

    A difference in log score is a log likelihood ratio per level. A wrong model's likelihood exceeds k times the true
    one's with a chance of at most 1 / k (Royall 2000, J Am Stat Assoc 95:760), however few the subjects. So each end
    lies at least log(n_rivals / (1 − confidence)) / levels from the estimate.
    """
    n = change.n_subjects
    error = spread(change)
    finite = np.sort(change.resampled[np.isfinite(change.resampled)])
    if n < 2 or not math.isfinite(change.estimate) or 2 * len(finite) < max(len(change.resampled), 1):
        return np.nan, np.nan
    if error == 0 and change.estimate == 0:
        return 0.0, 0.0

    standardised = (finite - finite.mean()) / (error or 1.0)
    skewness = float(standardised**2 @ standardised) / len(finite)
    acceleration = min(max(skewness / 6, -_LARGEST_ACCELERATION), _LARGEST_ACCELERATION)
    z = -stdtrit(n - 1, tail or (1 - confidence) / 2) * math.sqrt(n / (n - 1))
    shift = acceleration * (2 + min(z, _REACH) ** 2)
    for_few = 1 + (_FEW_FOR_A_DIFFERENCE / n) ** 2
    least = math.log(n_rivals / (1 - confidence)) / change.tapered_levels if metric == "log_score" else 0.0

    def distance(side: int) -> float:
        # Among many comparisons, some look skewed by chance, and those would be the ones to leave out zero.
        outward = side * shift if n_rivals == 1 else max(side * shift, 0.0)
        deviate = max(z + outward, 0.0)
        end = quantile_of_sorted(finite, float(ndtr(side * min(deviate, _REACH))))
        factor = for_few + _ON_THE_LONG_SIDE * _fading(n) if side * skewness > 0 else for_few
        return float(max(side * (end - change.estimate) * max(factor, deviate / _REACH), least))

    return change.estimate - distance(-1), change.estimate + distance(1)
