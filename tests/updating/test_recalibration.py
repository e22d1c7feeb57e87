"""Recalibration by least squares."""

import numpy as np
import polars as pl
import pytest
from desk import log_cohort
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize, minimize_scalar
from support import LOG


def given(sd="0.05", distribution="lognormal"):
    observations = {"c": {"prediction": "P", "distribution": distribution, "sd": sd}}
    return {"name": "given", "covariates": {"P": {}}, "observations": observations}


def one_each(predictions, levels, **more):
    return pl.DataFrame({"ID": range(len(levels)), "TIME": 1, "P": predictions, "DV": levels, **more}, strict=False)


def recalibrated(desk, model, table, options="", target=""):
    desk.write(model=model, data=table)
    desk.run(f"score-frozen model.yaml data.csv {target}")
    result = desk.json(
        f"recalibrate model.yaml data.csv --estimator least-squares --out updated.yaml {options} {target}"
    )
    return result, dict(result.table("estimates").select("parameter", "estimate").iter_rows())


@pytest.mark.parametrize(("factor", "offset"), [(0.9, -0.1054), (0.92, -0.08338)])
def test_offset(desk, factor, offset):
    predictions = np.array([5, 4, 2.5])
    result, estimates = recalibrated(desk, given(), one_each(predictions, factor * predictions))
    assert estimates == {"offset": pytest.approx(offset, abs=5e-5)}
    assert result.evidence == {"updated": "post_update_fit"}
    assert "rests on only 3 subjects" in result.stderr
    assert_allclose(desk.json("predict updated.yaml data.csv").table("predictions")["prediction"], factor * predictions)


def test_dispersion_widens_the_interval_and_leaves_the_point(desk):
    table = one_each([4.0] * 4, 4 * np.exp([0.08, -0.08, 0.04, -0.04]))
    _, estimates = recalibrated(desk, given(), table, "--method dispersion", "--target marginal")
    assert estimates == {"dispersion": pytest.approx(1.265, abs=5e-4)}
    for model, limits in (("model.yaml --target marginal", [3.627, 4.412]), ("updated.yaml", [3.534, 4.528])):
        row = desk.json(f"predict {model} data.csv").table("predictions").select("prediction", "lower", "upper").row(0)
        assert_allclose(row, [4, *limits], atol=5e-4)


def test_dispersion_about_the_offset_with_unequal_variances_and_the_correction(desk):
    rng = np.random.default_rng(1)
    predictions = rng.uniform(1, 4, 25)
    r = rng.normal(0.2, 0.15 * predictions)
    options = "--method offset+dispersion --df-correction"
    _, estimates = recalibrated(desk, given("0.1 * P"), one_each(predictions, predictions * np.exp(r)), options)
    c = np.sqrt(np.sum(((r - r.mean()) / (0.1 * predictions)) ** 2) / 24)
    assert estimates == pytest.approx({"offset": r.mean(), "dispersion": c}, rel=1e-6)


def test_dispersion_of_normal_errors_is_given_a_positive_level(desk):
    levels = np.array([0.3, 1.1, 2.5, 4.4, 6.0, 1.9, -0.2])
    result, estimates = recalibrated(desk, given("1.5", "normal"), one_each([2.0] * 7, levels), "--method dispersion")

    def deviance(c):
        plain = 2 * (levels[:-1] / 2) ** (1 / c)
        return -np.sum(stats.norm.logpdf(plain, 2, 1.5) + np.log(plain / c))

    assert estimates["dispersion"] == pytest.approx(minimize_scalar(deviance, bounds=(0.3, 3)).x, rel=1e-4)
    assert result.summary["n_left_out"] == 1


def test_slope_and_influence_are_weighted_least_squares(desk):
    table = log_cohort(20, times=(1, 4, 9)).filter(pl.int_range(pl.len()) % 3 <= pl.col("ID") % 3)
    result, estimates = recalibrated(desk, LOG, table, "--method slope")

    def fit(rows):
        weights = 1 / rows.select(pl.len().over("ID")).to_series()
        return np.polyfit(np.log(12) - 0.15 * rows["TIME"], rows["DV"].log(), 1, w=weights.sqrt())

    assert_allclose([estimates["slope"], estimates["offset"]], fit(table))
    assert result.table("influence").filter(id=5, parameter="slope")["without"].item() == pytest.approx(
        fit(table.filter(pl.col("ID") != 5))[0]
    )


def test_censored_regression(desk):
    rng = np.random.default_rng(2)
    predictions = rng.uniform(1, 10, 80)
    levels = 1.3 * predictions**0.8 * rng.lognormal(0, 0.4, 80)
    below, x = levels < 3, np.log(predictions)
    table = one_each(predictions, np.maximum(levels, 3), CENS=below.astype(int))
    result, estimates = recalibrated(desk, given("0.2"), table, "--method slope+dispersion")

    def fit(kept):
        def deviance(p):
            model = stats.norm(p[0] + p[1] * x, np.exp(p[2]))
            return -np.where(below, model.logcdf(np.log(3)), model.logpdf(np.log(levels)))[kept].sum()

        return minimize(deviance, [0, 1, 0], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12}).x

    a, b, log_sd = fit(np.arange(80))
    assert_allclose(list(estimates.values()), [a, b, np.exp(log_sd) / 0.2], rtol=1e-5)
    without = result.table("influence").filter(id=0, parameter="offset")["without"].item()
    assert without == pytest.approx(fit(np.arange(1, 80))[0], abs=1e-3)
    for row in result.table("estimates").iter_rows(named=True):
        assert row["lower"] < row["estimate"] < row["upper"]


def test_a_marginal_offset_is_about_the_median_and_moves_the_mean(desk):
    table = log_cohort(30, factor=1.5)
    _, estimates = recalibrated(desk, LOG, table, target="--target marginal")
    curve = 12 * np.exp(-0.15 * table["TIME"].to_numpy())
    offset = np.log(table["DV"].to_numpy() / curve).mean()
    assert estimates["offset"] == pytest.approx(offset, abs=1e-3)
    predictions = desk.json("predict updated.yaml data.csv").table("predictions")["prediction"]
    assert_allclose(predictions, curve * np.exp(offset + 0.125), rtol=2e-3)


def test_a_calibration_binds_its_target(desk):
    recalibrated(desk, LOG, log_cohort(12), target="--target map --using first:1")
    table = desk.json("predict updated.yaml data.csv").table("predictions")
    assert (set(table["target"]), table["n_used"].max()) == ({"map"}, 1)
    for option in ("--target typical", "--using previous", "--lead 2", "--covariates recorded"):
        assert "was recalibrated for" in desk.run(f"predict updated.yaml data.csv {option}", 2).stderr
    for command in ("simulate updated.yaml data.csv", "refit updated.yaml data.csv --free A"):
        assert "its frozen model, log" in desk.run(command, 2).stderr
    assert (
        "--target map --covariates known --using previous"
        in desk.run("recalibrate model.yaml data.csv --target map --estimator least-squares", 3).stderr
    )


def test_a_second_calibration_composes_with_the_first(desk):
    recalibrated(desk, LOG, log_cohort(20, factor=2), "--method slope")
    later = log_cohort(20, seed=2, first=100)
    desk.write(later=later)
    desk.run("score-frozen updated.yaml later.csv")
    desk.run("recalibrate updated.yaml later.csv --method slope --out twice.yaml")
    predictions = desk.json("predict twice.yaml later.csv").table("predictions")["prediction"]
    assert_allclose(predictions.log(), np.polyval(np.polyfit(later["TIME"], later["DV"].log(), 1), later["TIME"]))


def test_an_implausible_update_is_flagged(desk):
    assert "implausibly large" in recalibrated(desk, LOG, log_cohort(12, factor=9))[0].stderr
