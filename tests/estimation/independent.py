"""Models and likelihoods written out in NumPy, which share no code with nlmeval."""

import numpy as np
import polars as pl
from scipy.special import log_ndtr, logsumexp

BOLUS = {
    "name": "bolus",
    "parameters": {"TVCL": 2.0, "TVV": 20.0, "prop": 0.2, "add": 0.2},
    "random_effects": {"eta_CL": {"sd": 0.4}, "eta_V": {"sd": 0.3}},
    "equations": "CL = TVCL * exp(eta_CL)\nV = TVV * exp(eta_V)\n",
    "structure": {"compartments": 1},
    "observations": {"c": {"prediction": "central / V", "sd": "sqrt(add^2 + (prop * prediction)^2)"}},
}
BOLUS_VALUES = np.array([2.0, 20.0, 0.2, 0.2, 0.4, 0.3])


def bolus_table(times, levels, censored=None):
    """A dose of 100 for each row of levels."""
    levels = np.atleast_2d(levels)
    censored = np.broadcast_to(False if censored is None else censored, levels.shape)
    rows = []
    for subject, (own, flags) in enumerate(zip(levels, censored, strict=True)):
        rows.append((subject, 0.0, 100.0, None, 0))
        rows += [(subject, float(t), None, float(y), int(c)) for t, y, c in zip(times, own, flags, strict=True)]
    return pl.DataFrame(rows, ["ID", "TIME", "AMT", "DV", "CENS"], orient="row")


def bolus_levels(u, times, values=BOLUS_VALUES):
    """The means and SDs, as [..., time], for standard normal effects u as [2, ...]."""
    tvcl, tvv, prop, add, sd_cl, sd_v = values
    cl = tvcl * np.exp(sd_cl * u[0])[..., None]
    v = tvv * np.exp(sd_v * u[1])[..., None]
    mean = 100 / v * np.exp(-cl / v * np.asarray(times))
    return mean, np.hypot(add, prop * mean)


def deviance(levels, mean, sd, censored=False):
    z = (np.asarray(levels) - mean) / sd
    return np.where(censored, -2 * log_ndtr(z), z**2 + 2 * np.log(sd)).sum(axis=-1)


def on_grid(deviance_at, points=301, reach=7.0):
    """−2 log of the integral over two standard normal effects, by the trapezoidal rule."""
    z = np.linspace(-reach, reach, points)
    u = np.array(np.meshgrid(z, z))
    prior = -0.5 * (u**2).sum(axis=0)
    return -2 * (logsumexp(prior - 0.5 * deviance_at(u)) - logsumexp(prior))


def bolus_on_grid(times, levels, censored=False, values=BOLUS_VALUES, **grid):
    return on_grid(lambda u: deviance(levels, *bolus_levels(u, times, values), censored), **grid)


def simulated_bolus_levels(seed, subjects, times):
    rng = np.random.default_rng(seed)
    return rng.normal(*bolus_levels(rng.normal(size=(2, subjects)), times)).round(4)
