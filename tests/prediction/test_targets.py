"""Targets and integrals against closed forms and quadrature."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from integration_accuracy import by_quadrature
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from support import IV, LOG, ORAL, engine_for, forecast
from workloads import workload, workload_model

from nlmeval.base.errors import InputError
from nlmeval.estimation.focei import Objective
from nlmeval.prediction.modes import find_modes
from nlmeval.prediction.simulation import simulate
from nlmeval.prediction.targets import STATUSES


def exact_case(times, levels):
    curve = 12 * np.exp(-0.15 * times)
    v = 1 / (1 / 0.25 + np.arange(len(times)) / 0.09)
    return curve, v * np.append(0, np.cumsum(np.log(levels / curve))[:-1]) / 0.09, v


@pytest.mark.parametrize(("n", "factor"), [(4, 1.3), (4, 200), (50, 0.7), (50, 0.01)])
@pytest.mark.parametrize("seed", [1, 2])
def test_exact_case(n, factor, seed):
    times = np.linspace(1, 12, n)
    levels = factor * 12 * np.exp(-0.15 * times + np.random.default_rng(0).normal(0, 0.3, n))
    engine = engine_for(LOG, pl.DataFrame({"ID": 1, "TIME": times, "DV": levels}))
    curve, mean, variance = exact_case(times, levels)
    assert_allclose(forecast(engine, "typical").prediction, curve)
    assert_allclose(forecast(engine, "map").prediction, curve * np.exp(mean), rtol=1e-6)
    assert_allclose(forecast(engine, "eta-mean", seed=seed).prediction, curve * np.exp(mean), rtol=0.002)
    for target, m, v in (("posterior", mean, variance), ("marginal", 0, 0.25)):
        result, reach = forecast(engine, target, seed=seed), stats.norm.ppf(0.975) * np.sqrt(v + 0.09)
        expected = {
            "latent_median": m, "measured_median": m, "latent_mean": m + v / 2, "measured_mean": m + (v + 0.09) / 2,
            "lower": m - reach, "upper": m + reach,
        }  # fmt: skip
        for name, log_factor in expected.items():
            assert_allclose(result.columns[name], curve * np.exp(log_factor), rtol=0.002, err_msg=f"{target} {name}")


def test_same_time_levels_never_inform_each_other():
    engine = engine_for(LOG, "TIME,DV 1,14 4,9 4,5")
    assert_allclose(forecast(engine, "map").prediction, [10.328496, 8.236264, 8.236264], atol=1e-6)
    assert_allclose(forecast(engine, "posterior").prediction[1:], 8.513346, rtol=0.001)
    assert_allclose(forecast(engine, "posterior", point="measured-mean").prediction[1:], 8.905197, rtol=0.001)


def test_mode_with_interaction_and_an_effect_without_variance():
    model = IV | {
        "parameters": {},
        "random_effects": {"a": {"variance": 0.09}, "b": {"variance": 0}},
        "equations": "CL = 2 * exp(a)\nV = 20 * exp(b)",
        "observations": {"c": {"prediction": "central / V", "sd": "0.3 * prediction"}},
    }
    engine = engine_for(model, "TIME,EVID,AMT,DV 0,1,100,. 10,0,.,1 12,2,.,.")
    assert_allclose(forecast(engine, "map", using="all").inference.effect_modes, [0.338936], atol=1e-6)
    assert Objective(engine).of_model().total == pytest.approx(0.866715, abs=1e-6)


def test_two_modes_either_side_of_a_maximum_at_zero():
    model = IV | {
        "parameters": {"CL": 2},
        "random_effects": {"eta": {"variance": 0.5}},
        "equations": "V = 20 * exp(eta)",
        "observations": {"c": {"prediction": "central / V", "sd": 0.1}},
    }
    engine = engine_for(model, "TIME,EVID,AMT,DV 0,1,100,. 10,0,.,1 24,2,.,.")
    mode = forecast(engine, "map")
    assert mode.inference.effect_modes[-1] == pytest.approx(-0.925415, abs=1e-6)
    assert mode.prediction[1] == pytest.approx(0.029595, abs=1e-6)
    assert STATUSES[mode.status[1]] == "several-modes"
    assert forecast(engine, "posterior").prediction[1] == pytest.approx(0.332768, rel=0.003)


def test_the_better_of_two_close_modes():
    engine = engine_for(workload_model("tdm"), workload("tdm", [945]))
    assert_allclose(forecast(engine, "map", using="all").inference.effect_modes, [1.257, -1.013, 0.150], atol=1e-3)


def test_both_modes_are_followed_from_points_near_them():
    engine = engine_for(workload_model("tdm"), workload("tdm", [945]))
    jobs = engine.subject_jobs(used=engine.data.is_level)
    searched = find_modes(engine, jobs)
    moved = replace(searched, points=searched.points + 0.1)
    followed = find_modes(engine, jobs, near=moved)
    assert np.isfinite(followed.values).sum() == 2
    assert_allclose(followed.points, searched.points, atol=1e-5)
    assert_allclose(followed.curvatures, searched.curvatures, atol=1e-2)


@pytest.mark.parametrize("name", ["tdm", "oral"])
def test_posterior_means_against_quadrature(name):
    engine = engine_for(workload_model(name), workload(name, 12, seed=5))
    result = forecast(engine, "posterior")
    errors = result.prediction - by_quadrature(engine, points=57)
    assert np.abs(errors / result.prediction).max() < 0.005
    assert 0.5 < np.sqrt(np.mean((errors / result.columns["mc_error"]) ** 2)) < 2


def test_one_step_ahead_intervals_cover():
    table, model = workload("oral", 200), workload_model("oral")
    engine = engine_for(model, table)
    values = simulate(engine, engine.subject_jobs(wanted=engine.data.is_level), 1, np.random.default_rng(3))
    levels = table["DV"].to_numpy().copy()
    levels[engine.data.is_level] = values[:, 0]
    predictive = forecast(engine_for(model, table.with_columns(DV=levels)), "posterior").predictive
    for level in (0.5, 0.9, 0.95):
        lower, upper = predictive.interval(level).T
        covered = np.mean((lower <= values[:, 0]) & (values[:, 0] <= upper))
        assert abs(covered - level) < 3 * np.sqrt(level * (1 - level) / len(values))


def test_unseen_occasions_come_from_the_prior():
    model = LOG | {
        "random_effects": {"eta": {"variance": 0.25}, "kappa": {"variance": 0.16, "per": "OCC"}},
        "observations": {"c": {"prediction": "exp(eta + kappa)", "distribution": "lognormal", "sd": "sigma"}},
    }
    result = forecast(engine_for(model, "TIME,DV,OCC 1,3,1 2,.,1 3,.,2"), "posterior")
    gain = np.array([0.41, 0.25]) / 0.5
    assert_allclose(result.prediction[1:], np.exp(gain * np.log(3) + (0.41 - gain**2 * 0.5) / 2), rtol=0.002)


def test_a_censored_level_informs_the_posterior():
    eta = np.linspace(-4, 4, 4001)
    weights = stats.norm.pdf(eta, 0, 0.5) * stats.norm.cdf((np.log(4 / 12) + 0.15 - eta) / 0.3)
    result = forecast(engine_for(LOG, "TIME,DV,CENS 1,4,1 2,.,0"), "posterior")
    assert result.prediction[1] == pytest.approx(np.average(12 * np.exp(-0.3 + eta), weights=weights), rel=0.002)


@pytest.mark.parametrize(("limit", "contribution"), [(0.5, 1.049339), (5 * np.exp(-2.4) - 8, 1609.216884)])
def test_censored_likelihood_stays_finite(limit, contribution):
    model = IV | {"observations": {"c": {"prediction": "central / V + 10", "sd": 0.2}}}
    engine = engine_for(model, f"TIME,AMT,DV,CENS 0,100,.,0 24,.,{limit + 10},1")
    assert Objective(engine).of_model().total == pytest.approx(contribution, abs=1e-6)


def test_random_effect_on_the_residual_sd():
    model = LOG | {"observations": {"c": {"prediction": "10", "distribution": "lognormal", "sd": "sigma * exp(eta)"}}}
    eta = np.linspace(-4, 4, 4001)
    weights = stats.norm.pdf(eta, 0, 0.5) * stats.norm.pdf(np.log(2.5), 0, 0.3 * np.exp(eta))
    upper = forecast(engine_for(model, "TIME,DV 1,25 2,."), "posterior").columns["upper"][1]
    covered = np.average(stats.norm.cdf(np.log(upper / 10) / (0.3 * np.exp(eta))), weights=weights)
    assert covered == pytest.approx(0.975, abs=3e-4)


def test_modes_in_kinks_match_a_search_without_derivatives():
    """Lags that pass a sampling time make the objective kinked, and some trial points impossible."""
    model = ORAL | {
        "parameters": {"V": 20},
        "random_effects": {name: {"variance": 0.2} for name in "abc"},
        "equations": "CL = 2 * exp(a)\nKA = exp(b)",
        "dosing": {"depot": {"lag": "exp(c)"}},
        "observations": {"c": {"prediction": "central / V", "sd": "sqrt(0.01 + 0.04 * prediction^2)"}},
    }
    rows = [f"{i},{row}" for i in range(25) for row in ("0,100,.", *(f"{t},.,1" for t in (0.5, 1, 1.5, 3, 8)))]
    engine = engine_for(model, "ID,TIME,AMT,DV " + " ".join(rows))
    jobs = engine.subject_jobs(used=engine.data.is_level, wanted=engine.data.is_level)
    engine.data.level[jobs.wanted] = simulate(engine, jobs, 1, np.random.default_rng(1))[:, 0]
    engine = type(engine)(engine.model, engine.data)
    inference = forecast(engine, "map", using="all").inference
    assert inference.found.all()
    for job, mode in enumerate(inference.modes.reshape(-1, 3)):
        one = jobs.take(np.array([job]))

        def objective(u, one=one):
            return engine.run(one, u[None, :, None]).deviance[0, 0] + u @ u

        best = min(minimize(objective, [0, 0, start], method="Nelder-Mead").fun for start in (-1.5, 0.5, 1.5))
        assert objective(mode) < best + 1e-3


def test_a_failed_fit_is_never_the_population_curve():
    model = LOG | {"observations": {"c": {"prediction": "10 if eta == 0 else log(-1)", "sd": 1}}}
    result = forecast(engine_for(model, "TIME,DV 1,12 2,."), "map")
    assert np.isnan(result.prediction[1])
    assert STATUSES[result.status[1]] == "no-mode"


@pytest.mark.parametrize(
    ("prediction", "status"), [("sqrt(0.5 + eta)", "non-finite"), ("1 / eta^2", "unstable-integral")]
)
def test_a_bad_integral_is_reported(prediction, status):
    model = LOG | {"observations": {"c": {"prediction": prediction.replace("eta^2", "(eta - 0.1)^2"), "sd": 1}}}
    assert STATUSES[forecast(engine_for(model, "TIME,DV 1,."), "marginal").status[0]] == status


def test_a_level_without_likelihood_is_refused():
    model = ORAL | {
        "random_effects": {"eta": {"sd": 0.3}},
        "observations": {"c": {"prediction": "central / V * exp(eta)", "sd": "0.2 * prediction"}},
    }
    engine = engine_for(model, "TIME,EVID,AMT,DV 0,0,.,0.3 0,1,100,. 4,0,.,3.5")
    assert_allclose(forecast(engine, "typical").prediction, [0, 3.622247], atol=1e-6)
    with pytest.raises(InputError, match=r"(?s)data.csv:2: .*prediction is 0.*dose history.*additive.*exclude"):
        forecast(engine, "map")


@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_predictive_table_against_a_known_mixture(distribution):
    model = LOG | {"observations": {"c": {"prediction": "10 * exp(eta)", "distribution": distribution, "sd": "sigma"}}}
    model["observations"]["c"]["sd"] += " * prediction" * (distribution == "normal")
    predictive = forecast(engine_for(model, "TIME,DV 1,."), "marginal").predictive
    latent, y = (
        10 * np.exp(0.5 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000))[:, None],
        np.array([3.0, 7, 10, 19, 35]),
    )
    parts = stats.norm(latent, 0.3 * latent) if distribution == "normal" else stats.lognorm(0.3, scale=latent)
    scores, log_density = predictive.locate(y[None])
    assert_allclose(stats.norm.cdf(scores[0]), parts.cdf(y).mean(axis=0), atol=5e-4)
    assert_allclose(log_density[0], np.log(parts.pdf(y).mean(axis=0)), atol=0.005)
    grid = np.arange(-30, 200, 0.1) + 0.05
    crps = ((parts.cdf(grid).mean(axis=0) - (grid > y[:, None])) ** 2).sum(axis=1) * 0.1
    assert_allclose(predictive.crps(y[None], scores)[0], crps, rtol=0.002)


@pytest.mark.parametrize(("prediction", "cv"), [("10 * exp(-6 * exp(eta))", 0.15), ("10 * exp(eta)", 0.002)])
def test_density_when_the_error_is_narrow_beside_the_spread(prediction, cv):
    model = LOG | {"observations": {"c": {"prediction": prediction, "sd": f"{cv} * prediction"}}}
    predictive = forecast(engine_for(model, "TIME,DV 1,."), "marginal").predictive
    eta, curve = np.linspace(-3, 2.2, 200_001), eval(f"lambda eta, exp=np.exp: {prediction}")
    y, latent = curve(np.linspace(-1.2, 1.2, 9)), curve(eta)[:, None]
    density = np.average(stats.norm.pdf(y, latent, cv * latent), axis=0, weights=stats.norm.pdf(eta, 0, 0.5))
    assert_allclose(
        predictive.locate(y[None])[1][0], np.log(density), atol=0.1
    )  # a dozen draws lie between the outer knots
