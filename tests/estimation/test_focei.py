import numpy as np
import pytest
from independent import BOLUS, BOLUS_VALUES, bolus_levels, bolus_table, deviance, simulated_bolus_levels
from numpy.testing import assert_allclose
from scipy.differentiate import hessian, jacobian
from scipy.optimize import minimize
from support import engine_for

from nlmeval.estimation.focei import ApproximateLikelihood, Objective

TIMES = [1.0, 6.0, 24.0]
LIMIT = 0.8


def approximation(levels, censored, laplace, values=BOLUS_VALUES):
    """2F + log det H at the mode of F, with the expected curvature or the exact one."""

    def half(u):
        return 0.5 * (deviance(levels, *bolus_levels(u, TIMES, values), censored) + (u**2).sum(axis=0))

    mode = minimize(half, np.zeros(2), jac="3-point", options={"gtol": 1e-9}).x
    if laplace:
        curvature = hessian(half, mode, maxiter=3).ddf
    else:
        sd = bolus_levels(mode, TIMES, values)[1][:, None]
        means, sds = (
            jacobian(lambda u, k=k: np.moveaxis(bolus_levels(u, TIMES, values)[k], -1, 0), mode).df / sd for k in (0, 1)
        )
        curvature = np.eye(2) + means.T @ means + 2 * sds.T @ sds
    return 2 * half(mode) + np.linalg.slogdet(curvature)[1]


@pytest.mark.parametrize(("limit", "laplace"), [(-np.inf, False), (-np.inf, True), (LIMIT, True)])
def test_objective_and_scores_against_numpy(limit, laplace):
    levels = np.maximum(simulated_bolus_levels(1, 3, TIMES), limit)
    engine = engine_for(BOLUS, bolus_table(TIMES, levels, levels == limit))
    places = np.flatnonzero(engine.parameters)
    steps = 1e-3 * BOLUS_VALUES[:, None] * np.eye(len(engine.parameters))[places]
    likelihood = ApproximateLikelihood.at(Objective(engine, laplace), engine.parameters)
    found = likelihood.slopes(engine.parameters, engine.parameters - steps, engine.parameters + steps)

    def expected(step):
        return np.array([approximation(own, own == limit, laplace, BOLUS_VALUES + step) for own in levels])

    assert_allclose(found.contributions, expected(0), atol=1e-5)
    differences = np.transpose([expected(step) - expected(-step) for step in steps[:, places]])
    assert_allclose(found.differences / 2e-3, differences / 2e-3, atol=2e-3)


def test_subjects_without_censored_levels_keep_the_method_of_their_cohort():
    levels = np.array([[4.0, 2.0, LIMIT], [5.0, 3.5, 1.4]])
    engine = engine_for(BOLUS, bolus_table(TIMES, levels, levels == LIMIT))
    alone = ApproximateLikelihood.at(Objective(engine), engine.parameters).take(np.array([1]))
    assert alone.method == "Laplace"
    assert alone.contributions(engine.parameters[None])[0, 0] == pytest.approx(
        approximation(levels[1], False, laplace=True), abs=1e-5
    )
