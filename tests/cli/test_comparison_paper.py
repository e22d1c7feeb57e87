"""What a paper on many models takes from `compare`, and the best set on the hold-out."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from desk import log_cohort
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from support import LOG

import nlmeval
from nlmeval.analyses import ranking, screening
from nlmeval.model.portrait import structure_in_brief
from nlmeval.report import contents
from nlmeval.report.figures import comparison as figures
from nlmeval.report.figures.topic import topics
from nlmeval.report.model_names import short_names
from nlmeval.report.sections import comparisons
from nlmeval.report.steps import ReportedStudy
from nlmeval.scoring.bins import assign_bins, default_edges
from nlmeval.study.history import History
from nlmeval.updating.selection import Standing

COHORT = log_cohort(30).with_columns(AGE=20 + pl.col("ID"), WT=60 + pl.col("ID"))


def variant(name, **values):
    return LOG | {"name": name, "parameters": LOG["parameters"] | values}


def test_every_model_is_judged_and_the_exit_code_is_the_winners(desk):
    without_error = variant("bare") | {"observations": {"c": {"prediction": "A * exp(-K * t + eta)"}}}
    desk.write(high=variant("high", A=60), right=variant("right"), bare=without_error, data=COHORT)
    criteria = "--require 'abs(mdpe) <= 50 and f30 >= 10' --require 'coverage_90 >= 60'"
    result = desk.json(f"compare high.yaml right.yaml bare.yaml data.csv {criteria} --junit j.xml")
    passes = result.table("passes").unique(["model", "criterion"], maintain_order=True)
    outcomes = dict(passes.group_by("model", maintain_order=True).agg("outcome").rows())
    assert outcomes == {"right": ["pass", "pass"], "high": ["fail", "fail"], "bare": ["pass", "inconclusive"]}
    alone = desk.json(f"score-frozen high.yaml data.csv {criteria}", code=4)
    assert alone.summary["criteria"] == result.summary["criteria_by_model"]["high"]

    suites = ElementTree.parse("j.xml").getroot()
    found = [(each.get("name").split()[-1], each.get("failures"), each.get("skipped")) for each in suites]
    assert found == [("right", "0", None), ("high", "0", "2"), ("bare", "0", "1")]
    failing = desk.run("compare high.yaml right.yaml data.csv --require 'mdape <= 5' --junit j.xml", code=4)
    assert "right, which ranks first, fails" in " ".join(failing.stdout.split())
    assert len(ElementTree.parse("j.xml").findall(".//failure")) == 1


@pytest.mark.parametrize("most_kept", [0, 10**6])
def test_a_model_in_full_has_its_frozen_score_and_the_rest_lack_only_simulations(desk, monkeypatch, most_kept):
    monkeypatch.setattr(ranking, "ALL_IN_FULL", 1)
    monkeypatch.setattr(ranking, "_FEWEST_IN_FULL", 1)
    monkeypatch.setattr(screening, "_MOST_LEVELS_KEPT", most_kept)
    models = [variant("high", A=60), variant("right")]
    result = nlmeval.Study("together").compare(models, COHORT)
    high, right = (nlmeval.Study(model["name"]).score_frozen(model, COHORT) for model in models)
    assert result.in_full == ["right"]
    for table in ("vpc", "vpc_one_step"):
        assert_frame_equal(getattr(result, table).drop("model", "evidence"), getattr(right, table))
    labels = ("model", "evidence")
    assert_frame_equal(result.scores.filter(model="right").drop(labels), right.scores.drop(labels))
    simulated = (pl.col("target") == "typical") & pl.col("metric").str.starts_with("npde")
    screened = (*labels, "expected_lower", "expected_upper")
    assert_frame_equal(result.scores.filter(model="high").drop(screened), high.scores.filter(~simulated).drop(screened))


def test_screening_keeps_the_ranking_and_the_leaders_exact_scores(desk, monkeypatch):
    monkeypatch.setattr(ranking, "ALL_IN_FULL", 1)
    monkeypatch.setattr(ranking, "_FEWEST_IN_FULL", 1)
    models = [variant(f"A{size}", A=size) for size in (60, 20, 35)] + [variant("right")]
    in_full = nlmeval.Study("full").compare(models, COHORT)
    monkeypatch.setattr(screening, "_FEWEST_LEVELS_SCREENED", 0)
    screened = nlmeval.Study("screened").compare(models, COHORT)
    assert screened.in_full == in_full.in_full
    assert screened.ranking["model"].to_list() == in_full.ranking["model"].to_list()
    is_leader = pl.col("model").is_in(in_full.in_full)
    assert_frame_equal(screened.scores.filter(is_leader), in_full.scores.filter(is_leader))
    rough, exact = (each.scores.filter(~is_leader, metric="log_score")["estimate"] for each in (screened, in_full))
    assert not rough.equals(exact)
    assert_allclose(rough, exact, atol=0.01)
    assert any("a quarter of the usual draws" in text for _, text in screened.messages())


@pytest.mark.parametrize(
    ("n_models", "best_set", "shown"),
    [(4, [0], [0, 1, 2, 3]), (60, [0], [0, 1, 2]), (60, [0, 1, 2, 9], [0, 1, 2, 9]), (60, range(40), range(9))],
)
def test_the_best_set_is_shown_in_full_within_limits(n_models, best_set, shown):
    standings = [Standing(str(rank), *[0.0] * 7, rank in best_set) for rank in range(n_models)]
    assert ranking.shown_in_full(standings) == [str(rank) for rank in shown]


def test_boxes_are_the_percentiles_of_the_errors_and_their_median_is_the_mdpe(desk):
    result = nlmeval.Study().compare([variant("high", A=20), variant("right")], COHORT, weight="observation")
    for box in result.errors.filter(stratum="n_used>=1").iter_rows(named=True):
        levels = result.predictions.filter(pl.col("n_used") > 0, model=box["model"], target="posterior")
        errors = 100 * (levels["prediction"] / levels["observed"] - 1)
        expected = np.percentile(errors, [5, 25, 50, 75, 95], method="averaged_inverted_cdf")
        assert_allclose([box[f"p{percent}"] for percent in (5, 25, 50, 75, 95)], expected)
    joined = result.errors.join(result.scores.filter(metric="mdpe"), on=["model", "target", "stratum"])
    assert len(joined) == 8
    assert_allclose(joined["p50"], joined["estimate"])


def test_the_table_of_models_counts_subjects_in_range_and_a_shared_one_sets_nobody_apart(desk, monkeypatch):
    reads_both = {"c": LOG["observations"]["c"] | {"prediction": "A * (WT * AGE / 2700)^0.01 * exp(-K * t + eta)"}}
    adults = variant("adults") | {
        "notes": "Built in Leeds. It had 40 adult patients, such as patient-7.",
        "covariates": {"WT": {"unit": "kg", "range": [40, 89]}, "AGE": {"unit": "years"}},
        "observations": reads_both,
    }
    listed = "Population:\n- n_subjects: 52\n- age_range: 2-30 years (model building)\n- disease_state: Young\n  people"
    models = [adults, variant("young", A=30) | {"notes": listed}, variant("plain", A=60)]
    study = nlmeval.Study()
    table = study.compare(models, COHORT).models
    assert table.select("model", "population", "n_developed_on", "ranges_of", "n_in_range").rows() == [
        ("adults", None, None, "WT", 29),
        ("young", "Young people", 52, "AGE", 10),
        ("plain", None, None, None, None),
    ]
    monkeypatch.setattr(comparisons, "topics", lambda step: [])  # figures would be most of the time
    monkeypatch.setattr(contents, "_SECTIONS", [each for each in contents._SECTIONS if comparisons.blocks in each])
    personal = ("patient-7", "97% (WT)", "WT 40 to 89: 3%")
    full, shared = (study.report(no_individuals=choice).html for choice in (False, True))
    assert [text in full for text in personal] == [True] * 3 and not any(text in shared for text in personal)
    assert "33% (AGE)" in shared


def test_no_shared_figure_of_a_comparison_follows_the_most_extreme_level(desk):
    def drawn(folder, individuals):
        (topic,) = topics(ReportedStudy(History.read(Path(folder)), individuals).comparisons[0])
        plates = [*figures.error_boxes(topic), *figures.observed_against_predicted(topic)]
        lines = [line for plate in plates for axes in plate.figure.axes for line in axes.lines]
        return np.concatenate([np.ravel(line.get_xydata()) for line in lines]).tolist()

    for factor in (3, 4):
        highest = pl.col("DV") == pl.col("DV").max()
        data = COHORT.with_columns(DV=pl.col("DV") * pl.when(highest).then(factor).otherwise(1))
        nlmeval.Study(str(factor)).compare([variant("high", A=60), variant("right")], data, target="typical")
    assert drawn("3", True) != drawn("4", True) and drawn("3", False) == drawn("4", False)


def test_the_best_set_is_scored_in_the_updates_own_look(desk):
    plan = {
        "models": ["a.yaml", "b.yaml", "far.yaml"],
        "data": "data.csv",
        "holdout": 0.4,
        "updates": [{"recalibrate": "offset"}],
        "evaluate": {"best_set": True},
    }
    desk.write(a=variant("a", A=11), b=variant("b", A=13), far=variant("far", A=200), data=COHORT, plan=plan)
    _, compared, _, _, evaluated = desk.json("run plan.yaml").summary["steps"]
    other = ({"a", "b"} - {compared["winner"]}).pop()
    (row,) = evaluated["best_set"]
    assert (row["model"], row["rank"], row["evidence"], evaluated["looks"]) == (other, 2, "frozen_external", 1)
    assert row["change"] == pytest.approx(evaluated["conclusions"][0]["updated"] - row["estimate"])

    held_out = pl.read_csv(evaluated["files"]["predictions"])["id"].to_list()
    alone = nlmeval.Study("alone").score_frozen(f"{other}.yaml", COHORT.filter(pl.col("ID").is_in(held_out)))
    beside = pl.read_csv(evaluated["files"]["best_set_scores"]).filter(target="posterior")
    assert_allclose(beside["estimate"], alone.scores.filter(target="posterior")["estimate"], rtol=1e-6)
    assert "new selection" in " ".join(str(nlmeval.Study().results()[-1]).split())

    model = "nlmeval-study/004-recalibrate/model.yaml"
    assert "reuses its own" in desk.run(f"evaluate {model} data.csv --best-set --folds 3", code=2).stderr
    assert "has not compared" in desk.run(f"evaluate {model} data.csv --best-set --study new", code=2).stderr


@pytest.mark.parametrize(
    ("odes", "words"),
    [
        ({"gut": "-K * gut", "x": "K * gut - K * x"}, "1 compartment, first-order absorption"),
        ({"x": "K * y - 2 * K * x", "y": "K * x - K * y", "auc": "x"}, "2 compartments"),
        ({"a": "-K * a", "b": "K * (a - b)", "x": "K * (b - x)"}, "1 compartment, absorption through 2 compartments"),
        ({"x": "-K * x / (1 + x)"}, "1 compartment, nonlinear or time-varying rates"),
    ],
)
def test_equations_are_described_by_their_compartments(odes, words):
    model = LOG | {
        "structure": {"odes": odes},
        "observations": {"c": {"prediction": "x * A * exp(eta)", "sd": "sigma"}},
    }
    assert structure_in_brief(nlmeval.load_model(model)) == words


def test_short_names_stay_distinct():
    names = ["Goti_2018_vancomycin_adults", "Goti-2018-vancomycin-adults"]
    assert list(short_names(names).values()) == names


def test_no_bin_joins_a_few_peaks_to_the_troughs():
    rng = np.random.default_rng(0)
    for n_peaks in range(10, 60):
        x = np.concatenate([rng.uniform(2, 3, n_peaks), rng.uniform(10.5, 12, 200)])
        bins = assign_bins(x, default_edges(x))
        assert bins[:n_peaks].max() < bins[n_peaks:].min() and np.bincount(bins).min() >= 10
        assert np.diff([np.median(x[bins == each]) for each in set(bins)]).min() > 0.3  # none hides another


def test_years_of_follow_up_leave_the_early_bins_apart(desk):
    hours = (72, 120, 168, 240, 336, 30_000)
    data = log_cohort(25, times=[0] * len(hours)).with_columns(TIME=pl.Series(hours * 25))
    models = [variant(name, K=0, A=level) | {"units": {"time": "h"}} for name, level in (("a", 12), ("b", 20))]
    nlmeval.Study().compare(models, data, target="typical")
    (topic,) = topics(ReportedStudy(History.read(Path("nlmeval-study")), True).comparisons[0])
    (plate,) = figures.predictive_checks(topic, one_step=True)
    axes = plate.figure.axes[0]
    across = axes.transLimits.transform(axes.transScale.transform(axes.lines[0].get_xydata()))[:, 0]
    assert axes.get_xlabel() == "Time (days)" and len(across) == 6 and np.diff(across).min() > 0.04
