"""What a level that is only known to lie below a limit adds to the scores of a predictive distribution F.

Leaving such levels out would keep the forecasts that were too low and drop those that were too high.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from nlmeval.base.arrays import Floats
from nlmeval.data.dataset import Dataset
from nlmeval.prediction.predictive import Predictive

_NODES = 24  # of Gauss-Legendre quadrature; the error is then below that of the table of quantiles


def assay_limits(data: Dataset) -> Floats:
    """Give the limit below which each record would have been censored: its own, or else its endpoint's lowest."""
    limits = np.where(data.censored, data.level, data.lloq)
    for endpoint in set(data.endpoint[data.censored].tolist()):
        own = data.endpoint == endpoint
        limits[own & np.isnan(limits)] = data.level[own & data.censored].min()
    # A laboratory that reports values below its stated limit, and censors none, has no limit in effect.
    reports_all = (data.level < limits).any() and not data.censored.any()
    return np.full_like(limits, np.nan) if reports_all else limits


@np.errstate(all="ignore")
def censored_coverage(limit_scores: Floats, nominal: float) -> Floats:
    """Give the probability that a censored level lies in the central interval, from its limit's normal score.

    Its quantile is uniform between 0 and F(limit): the non-randomised probability integral transform of Czado,
    Gneiting and Held (2009), Biometrics 65:1254.

    >>> censored_coverage(np.array([-3.0, 0.0]), 0.5).tolist()
    [0.0, 0.5]
    """
    below = ndtr(limit_scores)
    tail = (1 - nominal) / 2
    return np.asarray(np.clip(below - tail, 0, nominal) / np.maximum(below, tail))


@np.errstate(all="ignore")
def crps_below(predictive: Predictive, limits: Floats) -> Floats:
    """Give ∫ F(x)² dx up to each row's limit L, or 0 where it has none.

    Taking that from the CRPS of max(level, L) leaves the integral above the limit, which a censored level settles too.
    That is still a proper score: see Gneiting and Ranjan (2011), J Bus Econ Stat 29:411. With p = F(L) and the
    quantile function Q, the integral is 2 p² ∫ t (L − Q(p t)) dt from 0 to 1.
    """
    result = np.zeros(len(limits))
    rows = np.flatnonzero(np.isfinite(limits))
    if not len(rows):
        return result
    predictive = predictive.take(rows)
    limit = limits[rows, None]
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    shares = (nodes + 1) / 2
    log_below = log_ndtr(predictive.locate(limit)[0])
    gaps = limit - predictive.quantile(ndtri_exp(log_below + np.log(shares)))
    result[rows] = np.nan_to_num(np.exp(2 * log_below[:, 0]) * (gaps @ (shares * weights)))
    return result
