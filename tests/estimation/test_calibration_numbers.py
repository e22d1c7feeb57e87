"""A calibration's offset, slope and dispersion, as numbers that the likelihood can move."""

from dataclasses import replace

import monitoring
import numpy as np
import polars as pl
import pytest
import yaml
from desk import log_cohort
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from support import LOG, as_model, engine_for

from nlmeval.base.errors import InputError
from nlmeval.engine.core import Engine
from nlmeval.estimation.early_levels import early_levels
from nlmeval.estimation.free import all_values, choose_free, with_neutral_calibration, with_values
from nlmeval.estimation.objectives import exact_objective
from nlmeval.estimation.refit import intervals, refit

MONITORING = yaml.safe_load(monitoring.MODEL_FILE)
TWO_ENDPOINTS = LOG | {
    "observations": {name: LOG["observations"]["c"] | {"dvid": str(code)} for code, name in enumerate("ab", 1)}
}


def truth(offset, dispersion):
    spreads = {name: dispersion * getattr(monitoring.MODEL, name) for name in ("sd_cl", "sd_v", "prop", "add")}
    return replace(monitoring.MODEL, factor=np.exp(offset), **spreads)


@pytest.mark.parametrize("design", ["both", "troughs", "censored"])
def test_likelihood_is_that_of_the_grid(design):
    cohort = monitoring.simulate(1, 30, monitoring.DESIGNS[design], truth(0.2, 1.4))
    calibration = {"dispersion": 1.4, "endpoints": {"level": {"offset": 0.2}}}
    engine = engine_for(MONITORING | {"calibration": calibration}, monitoring.as_csv(cohort))
    constants = [np.log(2 * np.pi) * (~subject.censored).sum() for subject in cohort]
    grid = [-2 * monitoring.log_likelihood(subject, truth(0.2, 1.4), 121, 6.5) for subject in cohort]
    assert_allclose(exact_objective(engine, 1).exact + constants, grid, atol=0.02)


def test_a_neutral_calibration_changes_no_bit():
    plain = engine_for(MONITORING, monitoring.as_csv(monitoring.simulate(1, 10, monitoring.DESIGNS["censored"])))
    model = with_neutral_calibration(plain.model, plain.data)
    assert_array_equal(exact_objective(Engine(model, plain.data), 1).exact, exact_objective(plain, 1).exact)
    geometric_mean = np.exp(np.log(plain.typical().mean[plain.data.is_level]).mean())
    assert model.calibration.endpoints["level"].reference == pytest.approx(geometric_mean, rel=0.005)
    assert with_neutral_calibration(model, plain.data) is model
    assert not model.is_bound


def test_all_three_are_estimated_as_in_a_linear_mixed_model():
    engine = engine_for(LOG, log_cohort(60, factor=1.3, spread=1.5))
    model = with_neutral_calibration(engine.model, engine.data)
    fit = refit(model, engine.data, ("offset", "slope", "dispersion"))

    logs = np.log(engine.data.level).reshape(-1, 3)
    typical = np.log(12) - 0.15 * np.array([1, 3, 6])
    centred = typical - np.log(model.calibration.endpoints["c"].reference)

    def objective(x):
        offset, slope, dispersion = x
        covariance = dispersion**2 * (0.25 + 0.09 * np.eye(3))
        return -multivariate_normal(typical + offset + (slope - 1) * centred, covariance).logpdf(logs).sum()

    assert_allclose(fit.values, minimize(objective, [0, 1, 1]).x, atol=0.004)
    lower, upper = intervals(model, fit, 0.95)
    assert_allclose((lower + upper)[:2] / 2, fit.values[:2])
    assert np.sqrt(lower[2] * upper[2]) == pytest.approx(fit.values[2])
    written = all_values(as_model(with_values(model, fit.free, fit.values, fit.ses)))
    assert [written[name] for name in ("offset", "slope", "dispersion")] == fit.values.tolist()


def test_a_prior_shrinks_an_offset():
    engine = engine_for(LOG, log_cohort(20, factor=1.5))
    model = with_neutral_calibration(engine.model, engine.data)
    (plain,) = refit(model, engine.data, ("offset",)).values
    (shrunk,) = refit(model, engine.data, ("offset",), width=0.1).values
    variance = (0.25 + 0.09 / 3) / 20
    assert shrunk == pytest.approx(plain * 0.01 / (0.01 + variance), abs=0.003)
    with pytest.raises(InputError, match="offset has no `se`"):
        refit(model, engine.data, ("offset",), prior=True)


def test_names():
    def names(model, *free):
        return [each.name for each in choose_free(as_model(model | {"calibration": {}}), free)]

    assert names(LOG, "all") == ["A", "K", "sigma", "eta"]
    assert names(LOG, "dispersion", "offset:c", "K") == ["K", "offset", "dispersion"]
    assert names(TWO_ENDPOINTS, "offset", "slope:b") == ["offset:a", "offset:b", "slope:b"]
    own = LOG | {"parameters": LOG["parameters"] | {"slope": 1, "dispersion": 1}}
    assert choose_free(as_model(own | {"calibration": {}}), ("slope",))[0].kind == "structural"
    assert names(own, "slope:c", "dispersion:all") == ["slope:c", "dispersion:all"]


def test_early_levels_are_counted_by_subject_and_endpoint():
    table = pl.DataFrame({"ID": [1] * 30 + [2] * 22, "TIME": range(52), "DVID": [1] * 25 + [2] * 27, "DV": 1.0})
    data = engine_for(TWO_ENDPOINTS, table).data
    early = early_levels(data)
    assert np.flatnonzero(~early.is_level).tolist() == [20, 21, 22, 23, 24, 50, 51]
    assert early_levels(early) is early


@pytest.mark.parametrize("factor", [0.9, 3, 1000])
def test_subjects_that_agree_exactly_still_converge(factor):
    model = LOG | {"random_effects": {"eta": {"variance": 0}}, "calibration": {}}
    model["parameters"] = LOG["parameters"] | {"sigma": 0.01}
    engine = engine_for(model, log_cohort(30, factor=factor, spread=0, digits=12))
    assert refit(engine.model, engine.data, ("offset",)).values[0] == pytest.approx(np.log(factor), abs=1e-5)
