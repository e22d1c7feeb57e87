import monitoring
import numpy as np
import polars as pl
import pytest
from independent import (
    BOLUS,
    BOLUS_VALUES,
    bolus_levels,
    bolus_on_grid,
    bolus_table,
    deviance,
    on_grid,
    simulated_bolus_levels,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.special import softmax
from support import LOG, as_odes, engine_for

from nlmeval.base.executor import workers
from nlmeval.engine.core import Engine
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.objectives import exact_objective, objectives, posteriors

TIMES = [1.0, 6.0, 24.0]


def assert_within_its_error(engine, expected, largest):
    """With either of two seeds, each subject is within five of its standard errors, and these are small.

    The errors are pooled, as one from four replicates is rough.
    """
    runs = [exact_objective(engine, seed) for seed in (1, 2)]
    errors = np.sqrt(np.mean([run.exact_error**2 for run in runs], axis=0))
    for run in runs:
        assert (np.abs(run.exact - expected) < 5 * errors + 1e-4).all(), (run.exact, expected)
        assert run.exact_error.max() < largest


@pytest.mark.parametrize("design", monitoring.DESIGNS)
def test_monitoring_designs_against_their_grid(design):
    cohort = monitoring.simulate(1, 100, monitoring.DESIGNS[design])
    engine = engine_for(monitoring.MODEL_FILE, monitoring.as_csv(cohort))
    quantified = sum((~subject.censored).sum() for subject in cohort)
    grid = sum(monitoring.log_likelihood(subject, monitoring.MODEL, 81, 6.5) for subject in cohort)
    assert exact_objective(engine, 1).exact.sum() == pytest.approx(-2 * grid - quantified * np.log(2 * np.pi), abs=0.02)


def test_the_error_is_the_scatter_between_seeds_and_cancels_between_subjects():
    engine = engine_for(BOLUS, bolus_table(TIMES, [[4.0, 2.0, 0.9]] * 30))
    runs = [exact_objective(engine, seed) for seed in range(20)]
    misses = np.array([run.exact for run in runs]) - bolus_on_grid(TIMES, [4.0, 2.0, 0.9])
    claimed = np.sqrt(np.mean([run.exact_error**2 for run in runs]))
    assert np.sqrt((misses**2).mean()) == pytest.approx(claimed, rel=0.2)
    assert np.sqrt((misses.sum(axis=1) ** 2).mean()) == pytest.approx(claimed * 30**0.5, rel=0.5)


@pytest.mark.parametrize("model", [BOLUS, as_odes(BOLUS)], ids=["closed form", "ODEs"])
def test_censored_levels(model):
    levels = np.maximum(simulated_bolus_levels(2, 8, TIMES), 2.5)
    engine = engine_for(model, bolus_table(TIMES, levels, levels == 2.5))
    assert_within_its_error(engine, [bolus_on_grid(TIMES, own, own == 2.5) for own in levels], 0.004)


@pytest.mark.parametrize("level", [0.02, 12.0, 100.0])
@pytest.mark.parametrize("error", [0.02, 0.1])
def test_a_level_far_out_in_a_tail(level, error):
    model = BOLUS | {"parameters": BOLUS["parameters"] | {"prop": error, "add": 0.001}}
    expected = bolus_on_grid([12], [level], values=[2, 20, error, 0.001, 0.4, 0.3], points=1501, reach=16)
    assert_within_its_error(engine_for(model, bolus_table([12], [level])), expected, 0.03)


def test_two_hundred_levels_and_none():
    times = np.linspace(0.1, 20, 200)
    levels = simulated_bolus_levels(3, 1, times)[0]
    only_a_dose = bolus_table([], []).with_columns(ID=pl.lit(1))
    engine = engine_for(BOLUS, pl.concat([bolus_table(times, levels), only_a_dose], how="vertical_relaxed"))
    assert_within_its_error(engine, [bolus_on_grid(times, levels, points=241, reach=4.5), 0], 0.004)
    assert exact_objective(engine, 1).exact[1] == 0


def test_posterior_moments_against_a_grid():
    levels = np.maximum(simulated_bolus_levels(8, 4, TIMES), 2.5)
    only_a_dose = bolus_table([], []).with_columns(ID=pl.lit(4))
    table = pl.concat([bolus_table(TIMES, levels, levels == 2.5), only_a_dose], how="diagonal_relaxed")
    moments = posteriors(engine_for(BOLUS, table), 1).inference.moments
    u = np.array(np.meshgrid(*[np.linspace(-6, 6, 121)] * 2)).reshape(2, -1)
    deviances = [deviance(own, *bolus_levels(u, TIMES), own == 2.5) for own in levels] + [np.zeros(u.shape[1])]
    weights = softmax(-0.5 * (np.array(deviances) + (u**2).sum(axis=0)), axis=1)
    effects = u.T * BOLUS_VALUES[-2:]
    assert_allclose(moments.means, (weights @ effects).ravel(), atol=3e-4)
    assert_allclose(moments.sds, np.sqrt(weights @ effects**2 - (weights @ effects) ** 2).ravel(), rtol=3e-3)


def test_two_modes_against_quadrature():
    observations = {"c": {"prediction": "(0.2 + eta)^2", "sd": 0.05}}
    model = {"name": "square", "random_effects": {"eta": {"sd": 1}}, "observations": observations}

    def density(eta):
        return stats.norm.pdf(eta) * stats.norm.pdf(2.25, (0.2 + eta) ** 2, 0.05) * np.sqrt(2 * np.pi)

    engine = engine_for(model, "TIME,DV 1,2.25")
    expected = -2 * np.log(sum(integrate.quad(density, mode - 0.3, mode + 0.3)[0] for mode in (-1.7, 1.3)))
    assert_within_its_error(engine, expected, 0.001)
    assert objectives(engine, 1).approximate[0] > expected + 0.5  # it counts one mode


LAGGED = {
    "name": "lagged",
    "parameters": {"CL": 2.0, "V": 20.0, "TVKA": 1.5, "LAG": 0.4},
    "random_effects": {"eta_KA": {"sd": 0.5}, "eta_LAG": {"sd": 0.45}},
    "equations": "KA = TVKA * exp(eta_KA)\n",
    "structure": {"compartments": 1, "absorption": "first_order"},
    "dosing": {"depot": {"lag": "LAG * exp(eta_LAG)"}},
    "observations": {"c": {"prediction": "central / V", "sd": "sqrt(0.03^2 + (0.15 * prediction)^2)"}},
}
LAG_TIMES = np.array([0.25, 0.5, 1.0, 3.0])
LAG_LEVELS = [[0.02, -0.03, 1.5, 4.0], [-0.01, 0.8, 3.0, 3.6], [0.2, 1.9, 3.3, 4.1], [0.03, 0.05, 2.9, 3.5]]


def lagged_on_grid(levels, lag=0.4):
    def deviance_at(u):
        ka = 1.5 * np.exp(0.5 * u[0])[..., None]
        since = np.maximum(LAG_TIMES - lag * np.exp(0.45 * u[1])[..., None], 0)
        mean = 5 * ka / (ka - 0.1) * (np.exp(-0.1 * since) - np.exp(-ka * since))
        return deviance(levels, mean, np.hypot(0.03, 0.15 * mean))

    return on_grid(deviance_at, 801, 4.5)


def test_a_random_lag_and_its_score():
    engine = engine_for(LAGGED, bolus_table(LAG_TIMES, LAG_LEVELS))
    earlier, later = (np.array([lagged_on_grid(own, lag) for own in LAG_LEVELS]) for lag in (0.39, 0.41))
    assert_within_its_error(engine, [lagged_on_grid(own) for own in LAG_LEVELS], 0.02)
    parameters = engine.parameters
    step = 1e-6 * np.eye(len(parameters))[[3]]
    likelihood = ExactLikelihood.at(engine, parameters, 1)
    scores = likelihood.slopes(parameters, parameters - step, parameters + step).differences[:, 0] / 2e-6
    assert_allclose(scores, (later - earlier) / 0.02, atol=0.5)  # their SD is about 7


def test_a_dozen_effects_and_occasions_against_the_closed_form():
    rng = np.random.default_rng(5)
    times = np.linspace(0.5, 6, 12)
    occasions = np.arange(12) // 4
    shapes = [f"exp(-(t - {k / 2})^2) * e{k}" for k in range(1, 13)]
    model = {
        "name": "linear",
        "parameters": {"A": 1.0, "sigma": 0.3},
        "random_effects": {f"e{k}": {"sd": 0.5} for k in range(1, 13)} | {"kappa": {"sd": 0.4, "per": "OCC"}},
        "correlations": [["e1", "e2", 0.6]],
        "observations": {"y": {"prediction": f"A + kappa + {' + '.join(shapes)}", "sd": "sigma"}},
    }
    design = np.exp(-((times[:, None] - times) ** 2))
    omega = 0.25 * np.eye(12)
    omega[0, 1] = omega[1, 0] = 0.15
    between = design @ omega @ design.T + 0.16 * (occasions[:, None] == occasions)
    levels = rng.multivariate_normal(np.ones(12), between + 0.09 * np.eye(12), 6)

    def expected(typical, sigma):
        marginal = stats.multivariate_normal(np.full(12, typical), between + sigma**2 * np.eye(12))
        return -2 * marginal.logpdf(levels) - 12 * np.log(2 * np.pi)

    columns = {"ID": np.arange(6).repeat(12), "TIME": np.tile(times, 6), "OCC": np.tile(occasions, 6)}
    engine = engine_for(model, pl.DataFrame(columns | {"DV": levels.ravel()}))
    assert_within_its_error(engine, expected(1.0, 0.3), 0.02)

    # For a linear model the draws follow a change of the typical value exactly, however far it goes.
    likelihood = ExactLikelihood.at(engine, engine.parameters, 1)
    before, after = likelihood.contributions(np.array([engine.parameters, [4.0, *engine.parameters[1:]]]))
    assert_allclose(after - before, expected(4.0, 0.3) - expected(1.0, 0.3), rtol=1e-9)


def test_lognormal_levels_count_on_the_log_scale():
    found = objectives(engine_for(LOG, "TIME,DV 1,14 3,6"), 1)
    marginal = stats.multivariate_normal(np.log(12) - 0.15 * np.array([1, 3]), 0.25 + 0.09 * np.eye(2))
    expected = -2 * marginal.logpdf(np.log([14, 6])) - 2 * np.log(2 * np.pi)
    assert_allclose([found.exact[0], found.approximate[0]], expected, atol=1e-4)


def test_without_random_effects_it_is_the_deviance():
    model = BOLUS | {"random_effects": {"eta_CL": {"sd": 0}, "eta_V": {"sd": 0}}}
    levels = simulated_bolus_levels(1, 3, TIMES)
    engine = engine_for(model, bolus_table(TIMES, levels))
    found = objectives(engine, 1)
    expected = deviance(levels, *bolus_levels(np.zeros(2), TIMES))
    assert_allclose([found.exact, found.approximate], [expected, expected])
    assert_allclose(
        ExactLikelihood.at(engine, engine.parameters, 1).contributions(engine.parameters[None])[0], expected
    )
    assert (found.method, found.exact_error.max()) == ("maximum likelihood", 0)


def test_impossible_levels_have_an_infinite_objective():
    observations = {"c": {"prediction": "t * exp(eta)", "distribution": "lognormal", "sd": 0.1}}
    found = objectives(engine_for(LOG | {"observations": observations}, "ID,TIME,DV 1,0,1 2,1,1"), 1)
    assert (found.exact[0], found.exact_error[0]) == (np.inf, 0)
    assert np.isfinite(found.exact[1])


@pytest.mark.parametrize("times", [[12.0], TIMES, np.linspace(0.5, 24, 40)], ids=["one level", "three", "forty"])
def test_scores_against_differences_of_the_grid(times):
    levels = simulated_bolus_levels(4, 3, times)
    engine = engine_for(BOLUS, bolus_table(times, levels))
    places = np.flatnonzero(engine.parameters)
    steps = 1e-5 * BOLUS_VALUES[:, None] * np.eye(len(engine.parameters))[places]
    likelihood = ExactLikelihood.at(engine, engine.parameters, 1)
    found = likelihood.slopes(engine.parameters, engine.parameters - steps, engine.parameters + steps)

    def difference(own, step):
        low, high = (bolus_on_grid(times, own, values=BOLUS_VALUES + s, points=161, reach=5) for s in (-step, step))
        return high - low

    expected = [[difference(own, step) for step in steps[:, places]] for own in levels]
    assert_allclose(found.differences / 2e-5, np.array(expected) / 2e-5, atol=0.02)  # their SDs are from 1 to 10


def test_draws_follow_rich_data_and_are_renewed_when_stale():
    times = np.linspace(0.5, 24, 100)
    levels = simulated_bolus_levels(6, 2, times)
    engine = engine_for(BOLUS, bolus_table(times, levels))
    likelihood = ExactLikelihood.at(engine, engine.parameters, 1)
    near, far = (engine.parameters * [factor, *[1] * 7] for factor in (1.15, 20))
    expected = [bolus_on_grid(times, own, values=[2.3, *BOLUS_VALUES[1:]], points=241, reach=4) for own in levels]
    assert_allclose(likelihood.contributions(near[None])[0], expected, atol=0.01)
    assert likelihood.renewed(engine.parameters * [1.03, *[1] * 7]) is likelihood
    assert_array_equal(likelihood.renewed(far).origin, far)


def test_a_subjects_result_depends_on_no_other_subject_and_on_no_worker():
    engine = engine_for(BOLUS, bolus_table(TIMES, simulated_bolus_levels(7, 150, TIMES)))
    with workers(1):
        whole = objectives(engine, 3)
    with workers(3):
        assert_array_equal(objectives(engine, 3).exact, whole.exact)
    chosen = np.arange(149, 0, -2)
    assert_allclose(
        objectives(Engine(engine.model, engine.data.take(chosen)), 3).exact, whole.exact[chosen], rtol=1e-12
    )
    assert_allclose(whole.approximate, Objective(engine).of_model().contributions, rtol=1e-9)
