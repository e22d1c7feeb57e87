"""The chance of being in range, the worth of each earlier level, and the AUC from few levels."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from desk import log_cohort
from range_calibration import checks
from scipy.special import ndtri
from support import LOG

import nlmeval
from nlmeval.base.errors import NumericalError
from nlmeval.report.sharing import without_individuals

WITH_COVARIATE = LOG | {
    "covariates": {"X": {"changes": "measured"}},
    "observations": {"c": LOG["observations"]["c"] | {"prediction": "X * A * exp(-K * t + eta)"}},
}


def mode(residuals):
    """Of the random effect, given [subject, level] residuals about the typical curve."""
    return residuals.sum(axis=1) / 0.09 / (1 / 0.25 + residuals.shape[1] / 0.09)


def test_the_chances_hold_under_titration_and_fail_under_a_shifted_assay():
    for check in checks("troughs", "model", 1, 600).values():
        assert check["calibrated"] and check["observed_in"] == pytest.approx(check["forecast_in"], abs=4)
    assert checks("troughs", "assay", 1, 200)["n_used=0"]["fault"] == "higher"
    assert not checks("troughs", "noise", 1, 200)["n_used>=1"]["calibrated"]


def test_an_assay_whose_limit_lies_in_the_range_gives_no_check(tmp_path):
    table = log_cohort(12).with_columns(CENS=(pl.col("DV") < 6).cast(int), DV=pl.col("DV").clip(6))
    result = nlmeval.Study(tmp_path).score_frozen(LOG, table, range="5:10")
    assert not result.range_checks and "range_agreement" in result.scores["metric"]
    assert any("not checked for 36 levels" in text for text in result.notes)


def test_each_row_forecasts_the_same_levels_from_what_it_may_know(tmp_path):
    times = np.array([1, 2, 4, 6])
    table = log_cohort(15, times=times).with_columns(X=pl.col("TIME") / 10 + 0.9)
    table = pl.concat([table, log_cohort(3, first=20).with_columns(X=1.0)])  # these have too few levels
    result = nlmeval.Study(tmp_path).score_frozen(WITH_COVARIATE, table, target="map", earlier_levels=3)
    levels = table["DV"].to_numpy()[:60].reshape(15, 4)
    covariate = times / 10 + 0.9
    residuals = np.log(levels / (covariate * 12 * np.exp(-0.15 * times)))
    rows = result.earlier_levels.filter(metric="bias")
    assert rows["n_used"].to_list() == [0, 1, 2, 3] and set(rows["n_observations"]) == {15}
    for count in range(4):
        known = covariate[2] if count else covariate[0]
        forecast = known * 12 * np.exp(-0.15 * 6 + mode(residuals[:, 3 - count : 3]))
        assert rows["estimate"][count] == pytest.approx((forecast - levels[:, 3]).mean(), abs=1e-4)
    assert rows["change"].to_list()[1:] == pytest.approx(np.diff(rows["estimate"]))
    assert "the same 15 later levels of 15 subjects" in str(result)


@pytest.mark.parametrize(("n_long", "most", "n_levels"), [(6, 3, 6), (2, 1, 14)])
def test_by_default_each_subject_gives_one_level_from_as_many_as_enough_have(tmp_path, n_long, most, n_levels):
    times = np.array([1, 2, 4, 6, 8])
    table = pl.concat([log_cohort(n_long, times=times), log_cohort(12, first=20, times=(1, 2))])
    study = nlmeval.Study(tmp_path)
    rows = study.score_frozen(LOG, table, target="map").earlier_levels.filter(metric="bias")
    assert rows["n_used"].to_list() == list(range(most + 1)) and set(rows["n_observations"]) == {n_levels}
    later = table.filter(TIME=times[most])["DV"].to_numpy()
    assert rows["estimate"][0] == pytest.approx((12 * np.exp(-0.15 * times[most]) - later).mean())
    assert study.score_frozen(LOG, table, target="map", earlier_levels=0).earlier_levels.is_empty()


def test_the_sparse_auc_is_set_against_the_fit_to_all_levels(tmp_path):
    times = np.array([1, 3, 6])
    table = log_cohort(12)
    result = nlmeval.Study(tmp_path).score_frozen(LOG, table, target="map", auc="2:6", bands="25")
    residuals = np.log(table["DV"].to_numpy().reshape(12, 3) / (12 * np.exp(-0.15 * times)))
    typical = 12 / 0.15 * (np.exp(-0.3) - np.exp(-0.9))
    whole = typical * np.exp(mode(residuals))
    assert result.exposure["auc_all_levels"].to_numpy() == pytest.approx(whole, rel=1e-4)
    for levels, used in (("as asked", [0]), ("last:1", [2]), ("last:2", [1, 2])):
        sparse = typical * np.exp(mode(residuals[:, used]))
        found = dict(result.auc_agreement.filter(levels=levels).select("metric", "estimate").iter_rows())
        assert found["mdape"] == pytest.approx(np.median(100 * np.abs(sparse / whole - 1)), rel=1e-3)
        assert found["same_band"] == pytest.approx(100 * np.mean((sparse > 25) == (whole > 25)))
    assert set(result.auc_agreement["evidence"]) == {"individual_fit"} and "not a measurement" in str(result)
    printed = str(nlmeval.predict(LOG, table, target="map", using="all", auc="2:6"))
    assert f"{np.median(whole):.1f}" in printed and "AUC from 2 to 6" in printed


def test_a_shared_result_drops_what_rests_on_few_subjects(tmp_path):
    table = pl.concat([log_cohort(8, times=(1,)), log_cohort(1, first=20)])
    result = nlmeval.Study(tmp_path).score_frozen(LOG, table, range="5:10", earlier_levels=2, auc="0:6")
    shared = str(without_individuals(result, "001"))
    for text in ("\n  later levels (2)", "of 1 subject", "the latest level"):
        assert text in str(result) and text not in shared
    assert "first levels (9)" in shared


def test_a_plan_answers_in_every_step_and_a_shared_report_names_nobody(desk):
    table = log_cohort(30, factor=1.6, times=(1, 2, 4)).with_columns(ID="patient-" + pl.col("ID").cast(str))
    extra = table.filter(ID="patient-1").tail(1).with_columns(TIME=pl.lit(5, pl.Int64))
    plan = {"models": ["a.yaml", "b.yaml"], "data": "data.csv", "holdout": 0.3, "updates": [{"recalibrate": "offset"}]}
    plan |= {"range": [5, 15], "tolerance": "1,20%", "earlier_levels": 2, "auc": "2:4", "prior_weight": 0.5}
    other = LOG | {"name": "other", "parameters": {"A": 30, "K": 0.4, "sigma": 0.2}}
    desk.write(
        a=LOG, b=other, data=pl.concat([table, extra]).sort("ID", "TIME"), plan=plan | {"evaluate": {"folds": 2}}
    )
    steps = desk.json("run plan.yaml --no-individuals").summary["steps"]
    scored = [step for step in steps if step["command"] in ("compare", "score-frozen", "evaluate")]
    assert [len({"earlier_levels", "auc_agreement"} & set(step["files"])) for step in scored] == [2, 2, 0, 2]
    assert all(step["range_checks"] for step in scored) and scored[-1]["evidence"] == "held_out"
    page = Path("nlmeval-study/report.html").read_text("utf-8")
    assert "Calibration of the chance of being in range" in page and "patient-" not in page
    assert min(map(int, re.findall(r">(\d+) / \d+</td><td[^>]*>\d+\.\d+</td>", page))) >= 5


def test_a_comparison_gives_each_model_its_heading_and_aucs_in_one_unit(tmp_path):
    in_mg = LOG | {"units": {"concentration": "mg/L"}}
    in_ug = LOG | {"name": "in-ug", "units": {"concentration": "ug/L"}, "parameters": LOG["parameters"] | {"A": 6000}}
    data = {"file": log_cohort(12), "units": {"concentration": "mg/L"}}
    result = nlmeval.Study(tmp_path).compare([in_mg, in_ug], data, auc="1:6")
    areas = result.exposure.filter(target="typical").group_by("model", maintain_order=True).agg(pl.mean("auc"))
    whole = 12 / 0.15 * (np.exp(-0.15) - np.exp(-0.9))
    assert dict(areas.rows()) == pytest.approx({LOG["name"]: whole, "in-ug": whole / 2})
    assert re.search(rf"\n  1\. {result.winner}\n  0 .*\n  1 ", str(result))


@pytest.mark.parametrize("options", [{}, {"prior_weight": 0.5}, {"using": "last:1"}])
def test_rows_that_are_taken_from_the_score_equal_those_of_their_own_rule(tmp_path, lean_scores, options):
    """Half of the subjects have a covariate that changes, so that their population prediction knows too much."""
    table = log_cohort(8, times=(1, 2, 4)).with_columns(X=1 + (pl.col("ID") % 2) * pl.col("TIME") / 10)
    study = nlmeval.Study(tmp_path)
    rows = study.score_frozen(WITH_COVARIATE, table, earlier_levels=2, **options).earlier_levels
    for count in (0, 2):
        asked = options | {"target": "posterior", "using": f"last:{count}", "earlier_levels": 0}
        last = study.score_frozen(WITH_COVARIATE, table, **asked).predictions.filter(time=4)
        errors = last["prediction"] - last["observed"]
        assert rows.filter(metric="bias", n_used=count)["estimate"].item() == pytest.approx(errors.mean(), abs=1e-3)
        scores = rows.filter(metric="npde_mean", n_used=count)["estimate"].item()
        assert scores == pytest.approx(ndtri(last["quantile"].to_numpy()).mean(), abs=1e-3)


def test_a_failure_in_the_usual_table_of_earlier_levels_is_reported(tmp_path, monkeypatch):
    def fail(*_):
        raise NumericalError("line 3: no posterior prediction (no-mode).")

    monkeypatch.setattr("nlmeval.scoring.earlier_levels.assess_records", fail)
    result = nlmeval.Study(tmp_path).score_frozen(LOG, log_cohort(6))
    assert result.earlier_levels.is_empty()
    assert any("earlier levels is left out" in text and "line 3" in text for text in result.warnings)
