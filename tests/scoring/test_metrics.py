"""Scores through the command line, against direct computation."""

import numpy as np
import polars as pl
import pytest
from desk import log_cohort
from numpy.testing import assert_allclose
from scipy import stats
from support import IV, LOG

from nlmeval.scoring.bootstrap import RankedRows, Resamples
from nlmeval.scoring.medians import weighted_medians, weighted_quantiles
from nlmeval.specs.metrics import METRICS


def directly(table, weights):
    observed, predicted = table["DV"].to_numpy(), 12 * np.exp(-0.15 * table["TIME"].to_numpy())
    pe, r, sd = 100 * (predicted - observed) / observed, np.log(observed / predicted), 0.34**0.5
    z = r / sd
    crps = observed * (2 * stats.norm.cdf(z) - 1) - 2 * predicted * np.exp(sd**2 / 2) * (
        stats.norm.cdf(z - sd) + stats.norm.cdf(sd / 2**0.5) - 1
    )
    slope, intercept = np.polyfit(np.log(predicted), np.log(observed), 1, w=np.sqrt(weights))

    def mean(values):
        return np.average(values, weights=weights)

    def median(values):
        return np.median(np.repeat(values, np.rint(60 * weights).astype(int)))

    exact = {
        "bias": mean(predicted - observed), "rmse": mean((predicted - observed) ** 2) ** 0.5, "relative_bias": mean(pe),
        "relative_rmse": mean(pe**2) ** 0.5, "mape": mean(abs(pe)), "mdpe": median(pe), "mdape": median(abs(pe)),
        "f20": 100 * mean(abs(pe) <= 20), "f30": 100 * mean(abs(pe) <= 30), "mean_log_residual": mean(r),
        "rms_log_residual": mean(r**2) ** 0.5, "calibration_intercept": intercept, "calibration_slope": slope,
        **{f"coverage_{c}": 100 * mean(abs(z) <= stats.norm.ppf(0.5 + c / 200)) for c in (50, 90, 95)},
    }  # fmt: skip
    return exact, {"crps": mean(crps), "log_score": -mean(stats.lognorm(sd, scale=predicted).logpdf(observed))}


@pytest.mark.parametrize("weight", ["subject", "observation"])
def test_every_metric(desk, weight):
    table = log_cohort(30, times=(1, 2, 4, 6, 9)).filter(pl.int_range(pl.len()) % 5 <= pl.col("ID") % 5)
    desk.write(model=LOG, data=table)
    result = desk.json(f"score-frozen model.yaml data.csv --weight {weight} --by SITE")
    assert set(result.table("scores")["metric"]) == {name for name, metric in METRICS.items() if not metric.needs}
    assert set(result.table("scores")["stratum"]) == {
        "all",
        "SITE=A",
        "SITE=B",
        "SITE=C",
        "first_levels",
        "n_used>=1",
        *(f"SITE={site}, n_used>=1" for site in "ABC"),
        *(f"n_used={n}" for n in range(5)),
    }
    for stratum, rows in (("all", table), ("SITE=B", table.filter(SITE="B"))):
        weights = (
            1 / rows.select(pl.len().over("ID")).to_series().to_numpy() if weight == "subject" else np.ones(len(rows))
        )
        for values, tolerance in zip(directly(rows, weights), (1e-9, 1e-3), strict=True):
            for metric, value in values.items():
                score = result.score(metric, target="typical", stratum=stratum)
                assert score["estimate"] == pytest.approx(value, rel=tolerance), metric
                assert (score["n_subjects"], score["n_observations"]) == (rows["ID"].n_unique(), len(rows))


def test_intervals_and_expected_ranges_have_the_width_of_subjects_not_rows(desk):
    desk.write(model=LOG, data=log_cohort(200))
    result = desk.json("score-frozen model.yaml data.csv --target typical --target map")
    score, reach = result.score("mean_log_residual", target="typical"), 1.96 * ((0.25 + 0.09 / 3) / 200) ** 0.5
    assert (score["upper"] - score["lower"]) / 2 == pytest.approx(reach, rel=0.15)
    first = result.score("mean_log_residual", target="typical", stratum="first_levels")
    reach = 1.96 * (0.34 / 200) ** 0.5
    assert_allclose([first["expected_lower"], first["expected_upper"]], [-reach, reach], rtol=0.15)
    # Given the earlier levels, a level's variance is the posterior's plus the error's.
    reach = 1.96 * (np.mean(1 / (4 + np.arange(3) / 0.09) + 0.09) / 600) ** 0.5
    assert (score["expected_upper"] - score["expected_lower"]) / 2 == pytest.approx(reach, rel=0.15)
    forecast, errors = result.score("rms_log_residual", target="map"), 1 / (4 + np.arange(3) / 0.09) + 0.09
    assert (forecast["expected_lower"] + forecast["expected_upper"]) / 2 == pytest.approx(
        errors.mean() ** 0.5, rel=0.01
    )


def test_repeating_a_subjects_rows_changes_no_error_metric_and_no_offset(desk):
    table = log_cohort(12)
    desk.write(model=LOG, once=table, often=pl.concat([table, *[table.filter(ID=3)] * 150]).sort("ID", "TIME"))
    results = []
    for name in ("once", "often"):
        frozen = desk.json(f"score-frozen model.yaml {name}.csv --target typical --weight subject --study {name}")
        scores = frozen.table("scores").filter(stratum="all")
        update = desk.json(f"recalibrate model.yaml {name}.csv --estimator least-squares --study {name}")
        offset = update.table("estimates")["estimate"]
        results.append([*scores.filter(~pl.col("metric").str.starts_with("npde"))["estimate"], *offset])
    assert_allclose(*results, rtol=1e-9)


def sorted_median(values, weights):
    return weighted_quantiles(values, weights * ~np.isnan(values), np.array([0.5]))[0]


@pytest.mark.parametrize("n_rows", [1, 2, 7, 300])
def test_resampled_medians_equal_the_medians_of_the_resamples(n_rows):
    rng = np.random.default_rng(2)
    subject = np.sort(rng.integers(40, size=n_rows))
    values = rng.normal(size=n_rows).round(1)
    weights = 1 / np.bincount(subject)[subject] * (rng.random(n_rows) > 0.1)
    resamples = Resamples.draw(40, 1, 200)
    direct = [sorted_median(values, counts * weights) for counts in resamples.counts[subject].T]
    rows = RankedRows.of(subject, values, weights)
    everyone = np.arange(40)
    assert_allclose(resamples.medians(rows, everyone, resamples.sums(everyone, rows.halves(40))), direct)


@pytest.mark.parametrize("n_rows", [1, 2, 8, 9, 200])
def test_selected_medians_equal_sorted_ones_with_ties_gaps_and_infinities(n_rows):
    rng = np.random.default_rng(n_rows)
    values = rng.normal(size=(100, n_rows)).round(1)
    values[rng.random(values.shape) < 0.1] = np.nan
    values[rng.random(values.shape) < 0.2] = np.inf
    members = np.flatnonzero(rng.random(n_rows) < 0.9)
    for weights in (np.full(n_rows, 0.1), rng.choice([0, 0.25, 1], n_rows)):
        direct = [sorted_median(cohort[members], weights[members]) for cohort in values]
        assert_allclose(weighted_medians(values, weights, members), direct)


def test_censored_and_zero_levels_are_counted_and_enter_the_likelihood(desk):
    desk.write(model=IV, data="TIME,EVID,AMT,DV 0,1,100,. 2,0,.,4.2 24,0,.,<0.5 48,0,.,0")
    result = desk.json("score-frozen model.yaml data.csv --target typical")
    counts = {
        metric: result.score(metric)["n_observations"] for metric in ("bias", "mdape", "rms_log_residual", "log_score")
    }
    assert counts == {"bias": 2, "mdape": 1, "rms_log_residual": 1, "log_score": 3}
    assert result.summary["levels_left_out"]["logarithmic"] == 2
    quantified = -stats.norm(5 * np.exp([-0.2, -4.8]), 0.2).logpdf([4.2, 0]).sum()
    assert result.score("log_score")["estimate"] == pytest.approx((quantified + 1.049339 / 2) / 3, abs=1e-6)


def test_endpoints_are_never_pooled(desk):
    observations = {"low": {"prediction": 1, "sd": 0.1}, "high": {"prediction": 100, "sd": 10}}
    desk.write(
        model={"name": "two", "observations": observations},
        data="ID,TIME,DVID,DV 1,1,1,1.5 1,1,2,80 2,1,1,1.5 2,2,2,80",
    )
    result = desk.json("score-frozen model.yaml data.csv")
    assert [result.score("bias", endpoint=name)["estimate"] for name in observations] == [-0.5, 20]


def test_baselines_share_the_forecasts_rows(desk):
    table = log_cohort(20)
    desk.write(model=LOG, data=table)
    baselines = desk.json("score-frozen model.yaml data.csv").table("baselines").filter(stratum="all", metric="bias")
    levels = table["DV"].to_numpy().reshape(20, 3)
    expected = {"last-level": levels[:, :2] - levels[:, 1:], "population": 12 * np.exp([-0.45, -0.9]) - levels[:, 1:]}
    assert baselines["n_observations"].to_list() == [40, 40, 40]
    for name, errors in expected.items():
        assert baselines.filter(target=name)["estimate"].item() == pytest.approx(errors.mean())


def test_results_depend_on_neither_workers_nor_the_order_of_subjects(desk):
    table = log_cohort(150)
    desk.write(model=LOG, data=table, shuffled=table.sort(pl.col("ID") * 37 % 151, maintain_order=True))
    one = desk.json("score-frozen model.yaml data.csv --holdout 0.2 --workers 1 --study one")
    other = desk.json("score-frozen model.yaml shuffled.csv --holdout 0.2 --workers 3 --study other")
    assert one.file("scores").read_bytes() == other.file("scores").read_bytes()
