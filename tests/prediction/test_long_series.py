"""Forecasts that share their draws along a subject's series, and screened ones."""

import numpy as np
import polars as pl
import pytest
from integration_accuracy import by_quadrature, log_densities_by_quadrature
from numpy.testing import assert_allclose, assert_array_equal
from support import engine_for, forecast
from workloads import workload, workload_model

from nlmeval.engine.core import Engine
from nlmeval.prediction.accuracy import SCREENING, at_accuracy
from nlmeval.prediction.simulation import simulate

MODEL = workload_model("tdm")


def troughs(n_levels, seed):
    """One subject's simulated troughs, whose posterior becomes a thin, curved surface."""
    hours = 12.0 * np.arange(n_levels)
    doses = pl.DataFrame({"TIME": hours, "AMT": 1000.0, "RATE": 500.0})
    design = pl.concat([doses, pl.DataFrame({"TIME": hours + 11, "DV": 1.0})], how="diagonal").sort("TIME")
    design = design.with_columns(ID=1, WT=70, CRCL=90)
    engine = engine_for(MODEL, design)
    levels = simulate(engine, engine.subject_jobs(wanted=engine.data.is_level), 1, np.random.default_rng(seed))
    return design.with_columns(DV=pl.when(pl.col("DV").is_not_null()).then(levels[:, 0].repeat(2)))


@pytest.mark.parametrize("seed", range(2))
def test_a_long_series_against_quadrature(seed):
    engine = engine_for(MODEL, troughs(60, seed))
    result = forecast(engine, "posterior", distributions=True)
    assert_allclose(result.prediction, by_quadrature(engine, 75), rtol=0.007)
    assert_allclose(result.levels.log_likelihood, log_densities_by_quadrature(engine, 75), atol=0.05)


@pytest.mark.parametrize("n_kept", [2, 5, 23, 70])
def test_later_levels_change_no_digit_of_an_earlier_forecast(n_kept):
    table = troughs(100, 3)
    is_later = pl.col("TIME") > 12 * n_kept
    whole, cut, spoilt = (
        forecast(engine_for(MODEL, each), "posterior", distributions=True)
        for each in (table, table.filter(~is_later), table.with_columns(DV=pl.col("DV") * (1 + 2 * is_later)))
    )
    for other in (cut, spoilt):
        assert_allclose(other.prediction[:n_kept], whole.prediction[:n_kept], rtol=1e-12)
        assert_allclose(other.columns["upper"][:n_kept], whole.columns["upper"][:n_kept], rtol=1e-12)
    assert_array_equal(spoilt.prediction[n_kept], whole.prediction[n_kept])


def test_the_solving_grows_about_as_the_series_does(monkeypatch):
    run, work = Engine.run, []

    def counted(engine, jobs, draws, *others, **options):
        work[-1] += jobs.effort.sum() * draws.shape[2]
        return run(engine, jobs, draws, *others, **options)

    engines = [engine_for(MODEL, troughs(n_levels, 1)) for n_levels in (50, 400)]
    monkeypatch.setattr(Engine, "run", counted)
    for engine in engines:
        work.append(0)
        forecast(engine, "posterior")
    assert work[1] < 24 * work[0]  # with draws for each forecast it would be 64 times


def test_screened_errors_cancel_over_a_cohort():
    engine = engine_for(MODEL, workload("tdm", 200, 5))
    full = forecast(engine, "posterior", distributions=True)
    with at_accuracy(SCREENING):
        screened = forecast(engine, "posterior", distributions=True)
    errors = screened.prediction / full.prediction - 1
    assert 0.002 < np.quantile(np.abs(errors), 0.99) < 0.02
    assert abs(errors.mean()) < 0.001
    assert np.mean(screened.levels.log_likelihood - full.levels.log_likelihood) == pytest.approx(0, abs=0.002)
