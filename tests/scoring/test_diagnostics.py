import numpy as np
import polars as pl
import pytest
import reference_models as cases
from desk import log_cohort
from numpy.testing import assert_allclose
from scipy import stats
from support import IV, LOG, engine_for, read, reference

from nlmeval.results.frozen import VpcRow
from nlmeval.scoring.decorrelation import SingularCovariance, decorrelate
from nlmeval.scoring.dose_times import time_after_dose
from nlmeval.scoring.normality import shapiro_wilk
from nlmeval.scoring.npde import normal_scores, npde_tests
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.vpc import vpc_table


@pytest.mark.parametrize("root", ["cholesky", "symmetric"])
def test_npde_from_given_simulations(root):
    observed = read(reference("theophylline_npde", "data.csv"))["DV"].to_numpy().reshape(12, 10)
    simulated = read(reference("theophylline_npde", "data_simulated.csv")).drop("ROW").to_numpy().reshape(12, 10, 100)
    table, column = read(reference("theophylline_npde", "expected.csv")), f"NPDE_{root.upper()}"
    npde = normal_scores(*decorrelate(observed, simulated)[root]).ravel()
    assert_allclose(npde, table[column], atol=1e-8)
    assert_allclose(stats.norm.cdf(normal_scores(observed, simulated)).ravel(), table["PD"], atol=1e-8)
    assert npde_tests(npde).model_dump() == pytest.approx(cases.expected("theophylline_npde")[column], rel=1e-4)


@pytest.mark.parametrize("n", [3, 4, 5, 6, 11, 12, 50, 5000])
def test_shapiro_wilk_equals_scipys(n):
    rng = np.random.default_rng(n)
    one_outlier = np.append(np.zeros(n - 1), 1)
    for values in (rng.normal(size=n), rng.standard_t(8, n).round(1), rng.lognormal(size=n), one_outlier):
        assert shapiro_wilk(values) == pytest.approx(stats.shapiro(values).pvalue, rel=1e-4, abs=1e-12)


def test_phenobarbital_residuals(desk):
    desk.write(model=cases.phenobarbital("final"))
    result = desk.json(f"score-frozen model.yaml {reference('phenobarbital', 'data.csv')}")
    ours, theirs = result.table("residuals"), read(reference("phenobarbital", "expected_observations.csv"))
    assert result.summary["ofv"] == pytest.approx(586.276056, abs=1e-3)
    assert_allclose(ours["cwres"], theirs["CWRES"], atol=1e-3)
    assert_allclose(ours.select("pred", "ipred"), theirs.select("PRED", "IPRED"), rtol=2e-4)
    assert ((ours["npde_symmetric"] - theirs["NPDE"]) ** 2).mean() ** 0.5 < 0.2
    assert np.corrcoef(ours["npde_symmetric"], theirs["NPDE"])[0, 1] > 0.98


def test_npde_is_decorrelated_on_the_error_scale_and_clipped(desk):
    rows = " ".join(f"{i},1,18 {i},4,12" for i in range(60))
    desk.write(model=LOG, data=f"ID,TIME,DV {rows} far,1,5000")
    table = desk.json("score-frozen model.yaml data.csv --target typical").table("residuals")
    means = table.head(120).group_by("time").agg(pl.col("npd", "npde").mean()).sort("time").drop("time")
    assert_allclose(means, [[0.953, 0.953], [1.029, 0.485]], atol=0.025)
    assert table["npde"][-1] == pytest.approx(3.290527, abs=1e-6)


def test_singular_simulations_are_refused():
    with pytest.raises(SingularCovariance):
        decorrelate(np.ones((1, 2)), np.tile(np.arange(9.0), (1, 2, 1)))


def test_npde_of_a_true_model_is_standard_normal_under_censoring(desk):
    table = log_cohort(400).with_columns(CENS=(pl.col("DV") < 6).cast(int), DV=pl.col("DV").clip(6))
    desk.write(model=LOG, data=table)
    result = desk.json("score-frozen model.yaml data.csv")
    for target in ("typical", "posterior"):
        assert result.score("npde_mean", target=target)["estimate"] == pytest.approx(0, abs=0.1)
        assert result.score("npde_variance", target=target)["estimate"] == pytest.approx(1, abs=0.13)
    assert result.summary["advice"] == "none"


def vpc_of(table, edges, prediction=None):
    data = engine_for(LOG, table).data
    n = len(data.time)
    prediction = np.ones(n) if prediction is None else np.array(prediction, float)
    rows = Rows(data, np.arange(n), prediction, prediction, simulated=np.tile(data.level[:, None], 5))
    edges = edges and np.array(edges, float)
    return VpcRow.frame(vpc_table(rows, np.arange(n), data.time, 0.95, edges, endpoint="c", axis="time"))


def test_vpc_bins_hold_every_level_once():
    table = vpc_of("TIME,DV 1,5 2,1 3,2 3,3 4,4 4,10", [-3, 0, 2, 4]).filter(statistic="p95")
    assert table["n"].to_list() == [1, 5]
    assert_allclose(table["observed"], [5, 8.8])  # R's type 7
    assert_allclose(table["simulated"], table["observed"])
    assert vpc_of("ID,TIME,DV 1,2,5 2,2,7", None).filter(statistic="p50")["observed"].to_list() == [6]


def test_vpc_is_the_same_however_many_cohorts_are_taken_at_once(monkeypatch):
    data = engine_for(LOG, "TIME,DV,CENS,LLOQ 1,5,0,2 2,2,1,2 3,3,0,2 4,4,0,2 5,10,0,2").data
    prediction = np.arange(1.0, 6)
    rows = Rows(data, np.arange(5), prediction, prediction, simulated=np.random.default_rng(1).uniform(1, 9, (5, 51)))

    def table():
        return VpcRow.frame(vpc_table(rows, np.arange(5), data.time, 0.9, endpoint="c", axis="time"))

    at_once = table()
    monkeypatch.setattr("nlmeval.scoring.vpc._CELLS_AT_ONCE", 20)
    assert "below_limit" in at_once["statistic"] and table().equals(at_once)


def test_vpc_corrects_to_the_median_prediction():
    assert_allclose(vpc_of("TIME,DV 1,2 2,4 3,20", [0, 4], [1, 2, 10])["observed"], 4)


def test_random_effects_check_allows_for_shrinkage(desk):
    model = LOG | {"parameters": LOG["parameters"] | {"sigma": 1.0}}
    rng = np.random.default_rng(4)
    for name, sd, consistent in (("true", 0.5, True), ("wide", 1.0, False)):
        levels = 12 * np.exp(rng.normal(0, sd, 600) + rng.normal(0, 1, 600))
        desk.write(model=model, **{name: pl.DataFrame({"ID": range(600), "TIME": 0, "DV": levels})})
        (check,) = desk.json(f"score-frozen model.yaml {name}.csv --target typical --study {name}").summary[
            "random_effects"
        ]
        assert check["shrinkage"] > 0.35
        assert check["consistent"] is consistent


def test_time_after_dose_follows_implied_doses():
    table = (
        "TIME,EVID,AMT,II,ADDL 0,0,.,.,. 1,1,9,12,2 5,0,.,.,. 13,0,.,.,. 14,1,9,.,. 15,0,.,.,. 26,0,.,.,. 50,0,.,.,."
    )
    data = engine_for(IV, table).data
    assert_allclose(time_after_dose(data)[~data.is_dose], [np.nan, 4, 12, 1, 1, 25])


def test_a_subject_keeps_its_effects_when_covariates_stop_at_each_forecast(desk):
    desk.write(model=LOG, data=log_cohort(30, times=range(1, 9)))
    known, recorded = (
        desk.json(f"score-frozen model.yaml data.csv --target typical --covariates {rule}")
        for rule in ("known", "recorded")
    )
    for column in ("estimate", "expected_lower", "expected_upper"):
        assert_allclose(known.table("scores")[column], recorded.table("scores")[column], rtol=1e-9)
