"""IPRED, IWRES and CWRES against Hooker's formula, worked in NumPy with analytic derivatives on simulated subjects."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from scipy.optimize import minimize
from support import engine_for

from nlmeval.scoring.residuals import fit_individuals

DOSE = 100
CL = 2.0
V = 20.0
SIGMA = 0.2
OMEGA = np.array([[0.16, 0.07], [0.07, 0.09]])
SCHEDULES = [(1, 4, 12, 24), (6,), (0.5, 18), (2, 8, 30), (3, 20), (1, 2, 9, 16)]
ERRORS = {
    "proportional": {"sd": f"{SIGMA} * central / V"},
    "lognormal": {"distribution": "lognormal", "sd": SIGMA},
}


def model(error):
    return {
        "name": "bolus",
        "parameters": {"TVCL": CL, "TVV": V},
        "random_effects": {"eta_cl": {"variance": OMEGA[0, 0].item()}, "eta_v": {"variance": OMEGA[1, 1].item()}},
        "covariances": [["eta_cl", "eta_v", OMEGA[0, 1].item()]],
        "equations": "CL = TVCL * exp(eta_cl)\nV = TVV * exp(eta_v)",
        "structure": {"compartments": 1},
        "observations": {"c": {"prediction": "central / V", **ERRORS[error]}},
    }


def concentration(eta, times):
    """Give the prediction after a bolus, and the derivatives of its logarithm by the two random effects."""
    volume = V * np.exp(eta[1])
    kt = CL * np.exp(eta[0]) / volume * times
    return DOSE / volume * np.exp(-kt), np.column_stack([-kt, kt - 1])


def on_error_scale(error, eta, times, levels):
    """Give y − f, the derivatives of f, and the residual SD."""
    f, log_derivatives = concentration(eta, times)
    if error == "lognormal":
        return np.log(levels / f), log_derivatives, np.full(len(times), SIGMA)
    return levels - f, f[:, None] * log_derivatives, SIGMA * f


def by_hand(error, times, levels):
    def minus_twice_log_posterior(eta):
        residual, _, sd = on_error_scale(error, eta, times, levels)
        return np.sum((residual / sd) ** 2 + 2 * np.log(sd)) + eta @ np.linalg.solve(OMEGA, eta)

    mode = minimize(minus_twice_log_posterior, [0.1, 0.1], method="Nelder-Mead", options={"xatol": 1e-9}).x
    residual, g, sd = on_error_scale(error, mode, times, levels)
    covariance = g @ OMEGA @ g.T + np.diag(sd**2)
    cwres = np.linalg.solve(sqrtm(covariance), residual + g @ mode)
    return concentration(mode, times)[0], residual / sd, cwres


@pytest.mark.parametrize("error", ERRORS)
def test_residuals_follow_hookers_formula(error):
    rng = np.random.default_rng(1)
    records = []
    expected = []
    for subject, schedule in enumerate(SCHEDULES, start=1):
        times = np.array(schedule, float)
        truth, _ = concentration(rng.multivariate_normal([0, 0], OMEGA, method="cholesky"), times)
        noise = rng.normal(0, SIGMA, len(times))
        levels = truth * (np.exp(noise) if error == "lognormal" else 1 + noise)
        records.append({"ID": subject, "TIME": 0.0, "AMT": DOSE, "DV": None})
        records += [{"ID": subject, "TIME": t, "AMT": None, "DV": y} for t, y in zip(times, levels, strict=True)]
        expected.append(by_hand(error, times, levels))
    ipred, iwres, cwres = np.concatenate(expected, axis=1)

    fits = fit_individuals(engine_for(model(error), pl.DataFrame(records)))

    assert_allclose(fits.ipred, ipred, rtol=1e-5)
    assert_allclose(fits.iwres, iwres, atol=1e-5)
    assert_allclose(fits.cwres, cwres, atol=1e-5)
