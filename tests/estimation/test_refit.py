import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import reference_models as cases
from desk import log_cohort
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from support import LOG, as_model, engine_for, reference
from workloads import scaled, workload, workload_model

from nlmeval.estimation.focei import Objective
from nlmeval.estimation.refit import refit
from nlmeval.model.loading import load_model
from nlmeval.prediction.simulation import simulate


def refitted(desk, model, table, options, code=0):
    desk.write(model=model)
    if not isinstance(table, Path):
        desk.write(data=table)
        table = "data.csv"
    desk.run(f"score-frozen model.yaml {table} --target typical")
    result = desk.json(f"refit model.yaml {table} --out updated.yaml {options}", code)
    return result, {row["parameter"]: row for row in result.summary.get("estimates", ())}


@pytest.mark.parametrize(
    ("folder", "build"), [("phenobarbital", cases.phenobarbital), ("warfarin_focei", cases.warfarin)]
)
def test_nonmem_estimates_and_standard_errors(desk, folder, build):
    data, expected = reference(folder, "data.csv"), cases.expected(folder)
    result, rows = refitted(desk, build("initial"), data, "--free all")
    assert result.summary["ofv"] == pytest.approx(expected["ofv_at_final_estimates"], abs=0.01)
    assert result.summary["frozen_ofv"] == pytest.approx(expected["ofv_at_initial_estimates"], abs=0.002)
    assert {name: row["estimate"] for name, row in rows.items()} == pytest.approx(expected["final_estimates"], rel=0.01)
    assert {name: row["se"] for name, row in rows.items()} == pytest.approx(expected["standard_errors"], rel=0.02)
    updated = load_model("updated.yaml")
    assert Objective(engine_for(updated, data)).of_model().total == pytest.approx(result.summary["ofv"], abs=1e-5)
    assert updated.spec.equations == build("initial")["equations"]


@pytest.mark.parametrize(
    ("name", "subjects", "peer"), [("oral", 200, 2172.26), ("tdm", 200, 5560.58), ("mm", 100, 682.46)]
)
def test_objective_is_no_higher_than_nlmixr2s(name, subjects, peer):
    engine = engine_for(scaled(workload_model(name), lambda: 1.3), workload(name, subjects))
    assert refit(engine.model, engine.data, ("all",)).ofv <= peer + 0.1


@pytest.mark.parametrize("case", ["phenobarbital", "warfarin", "oral"])
def test_distant_starts_reach_the_same_minimum(case):
    if case == "oral":
        model, table = workload_model("oral"), workload("oral", 200)
    else:
        model, table = getattr(cases, case)("final"), reference(case.replace("warfarin", "warfarin_focei"), "data.csv")
    rng, data, values = np.random.default_rng(7), engine_for(model, table).data, []
    for _ in range(20):
        start = scaled(model, lambda: 3 ** rng.uniform(-1, 1))
        for name in (name for name in model["parameters"] if name.startswith("log_")):
            start["parameters"][name] = model["parameters"][name] + float(np.log(3)) * rng.uniform(-1, 1)
        values.append(refit(as_model(start), data, ("all",)).ofv)
    assert sum(value < min(values) + 0.1 for value in values) >= 19


def test_without_random_effects_it_is_maximum_likelihood(desk):
    observations = {"c": {"prediction": "5 * exp(beta * t)", "distribution": "lognormal", "sd": 0.1}}
    model = {"name": "decay", "parameters": {"beta": -0.12}, "observations": observations}
    result, rows = refitted(desk, model, "TIME,DV 1,4.3 2,3.7 4,2.7", "--free beta")
    assert rows["beta"]["estimate"] == pytest.approx(-0.1532, abs=5e-5)
    assert rows["beta"]["se"] == pytest.approx(0.1 / 21**0.5, rel=1e-3)
    assert result.summary["ofv_method"] == "maximum likelihood"
    assert desk.json("predict updated.yaml data.csv").table("predictions")["prediction"][2] == pytest.approx(
        2.709, abs=5e-4
    )


LINEAR = {
    "name": "linear",
    "parameters": {"A": 1.0, "sigma": 0.5},
    "random_effects": {"a": {"sd": 1}, "b": {"lognormal_cv": 0.5}, "c": {"variance": 0.3}},
    "correlations": [["a", "b", 0.1]],
    "covariances": [["c", "b", 0.01]],
    "observations": {"y": {"prediction": "A + a + b * t + c * t^2", "sd": "sigma"}},
}


def test_covariances_against_the_exact_likelihood_of_a_linear_model(desk):
    rng, times = np.random.default_rng(3), np.linspace(-2, 2, 6)
    design = times[:, None] ** np.arange(3)
    effects = rng.multivariate_normal(np.zeros(3), [[1, 0.5, 0], [0.5, 0.6, -0.2], [0, -0.2, 0.4]], 60)
    levels = 2 + effects @ design.T + rng.normal(0, 0.4, (60, 6))
    table = pl.DataFrame({"ID": np.arange(60).repeat(6), "TIME": np.tile(times, 60), "DV": levels.ravel()})
    result, rows = refitted(desk, LINEAR, table, "--free all")

    def deviance(p):
        omega = np.array([[p[2], p[5], 0], [p[5], p[3], p[6]], [0, p[6], p[4]]])
        marginal = stats.multivariate_normal(np.full(6, p[0]), design @ omega @ design.T + p[1] ** 2 * np.eye(6))
        return -2 * marginal.logpdf(levels).sum() - levels.size * np.log(2 * np.pi)

    ours = [rows[name]["estimate"] for name in ("A", "sigma", "a", "b", "c", "a:b", "c:b")]
    assert result.summary["ofv"] == pytest.approx(deviance(ours), abs=1e-5)
    assert_allclose(ours, minimize(deviance, ours, method="Nelder-Mead").x, rtol=2e-3)
    assert result.summary["ofv_importance_sampling"] == pytest.approx(result.summary["ofv"], abs=0.2)
    assert result.summary["n_changed"] == {"structural": 1, "residual": 1, "random": 5}
    updated = load_model("updated.yaml")
    assert_allclose(updated.omega, [[ours[2], ours[5], 0], [ours[5], ours[3], ours[6]], [0, ours[6], ours[4]]])
    assert updated.spec.random_effects["b"].lognormal_cv is not None
    only = desk.json("refit model.yaml data.csv --free b")
    assert load_model(only.file("model")).document.content["covariances"] == LINEAR["covariances"]


def test_censored_levels_use_laplace(desk):
    result, rows = refitted(desk, *cases.below_limit("laplace"), "--free all")
    assert result.summary["ofv_method"] == "Laplace"
    assert result.summary["ofv"] < result.summary["frozen_ofv"]
    assert_allclose(
        [rows[f"mu{i}"]["estimate"] for i in range(1, 5)],
        cases.expected("blq_m3")["importance_sampling"]["mu"],
        atol=0.05,
    )


def test_bounds_hold_and_are_named(desk):
    model = LOG | {"parameters": LOG["parameters"] | {"A": {"value": 12, "upper": 13}}}
    result, rows = refitted(desk, model, log_cohort(30, factor=2), "--free A,K")
    assert (rows["A"]["estimate"], rows["A"]["se"], result.summary["on_bound"]) == (pytest.approx(13), None, ["A"])


def test_a_variance_that_the_data_lack_ends_on_its_bound(desk):
    table = log_cohort(30).with_columns(DV=12 * (-0.15 * pl.col("TIME") + 0.3 * (pl.int_range(pl.len()) % 3 - 1)).exp())
    assert refitted(desk, LOG, table, "--free eta,sigma")[0].summary["on_bound"] == ["eta"]


def test_a_variance_of_zero_can_be_freed(desk):
    _, rows = refitted(desk, LOG | {"random_effects": {"eta": {"variance": 0}}}, log_cohort(300), "--free eta")
    assert (rows["eta"]["frozen"], rows["eta"]["estimate"]) == (0, pytest.approx(0.25, abs=0.05))


def test_what_the_data_cannot_identify_is_named(desk):
    observations = {"c": LOG["observations"]["c"] | {"prediction": "F * A * exp(-K * t + eta + LATE * (t > 99))"}}
    model = LOG | {"parameters": LOG["parameters"] | {"F": 1, "LATE": 0.2}, "observations": observations}
    result, rows = refitted(desk, model, log_cohort(40), "--free structural")
    assert result.summary["unidentified"] == ["A", "F", "LATE"]
    assert rows["K"]["se"] > 0
    assert rows["LATE"]["estimate"] == pytest.approx(0.2)


def test_a_prior_gives_the_conjugate_estimate(desk):
    model = LINEAR | {"parameters": {"A": {"value": 1, "se": 0.2}, "sigma": 0.5}}
    levels = np.array([2.1, 3.0, 1.4, 2.6, 3.3])
    _, rows = refitted(desk, model, pl.DataFrame({"ID": range(5), "TIME": 0, "DV": levels}), "--free A --prior")
    assert rows["A"]["estimate"] == pytest.approx((25 + levels.sum() / 1.25) / (25 + 5 / 1.25), rel=1e-4)
    assert "sigma has no `se`" in desk.run("refit model.yaml data.csv --free sigma --prior", 2).stderr


def test_the_bootstrap_resamples_subjects(desk):
    result, rows = refitted(desk, LOG, log_cohort(60), "--free A,K --bootstrap 150")
    assert result.summary["bootstrap"] == {"resamples": 150, "converged": 150}
    for row in rows.values():
        assert row["bootstrap_se"] == pytest.approx(row["se"], rel=0.2)


def test_a_failed_fit_is_recorded_and_leaves_no_model(desk):
    exact = log_cohort(10).with_columns(DV=12 * (-0.15 * pl.col("TIME")).exp())
    result, _ = refitted(desk, LOG, exact, "--free sigma", code=6)
    assert not [*desk.folder.glob("updated.yaml"), *desk.folder.glob("nlmeval-study/*/model.yaml")]
    assert "residual error went to zero" in result.stderr
    assert json.loads((desk.folder / "nlmeval-study/manifest.jsonl").read_text().splitlines()[-1])["exit_code"] == 6
    desk.run("refit model.yaml data.csv --free sigma", 6)


@pytest.mark.parametrize(("free", "message"), [("sigmma", "did you mean sigma"), ("K", "the model fixes it")])
def test_wrong_names(desk, free, message):
    desk.write(
        model=LOG | {"parameters": LOG["parameters"] | {"K": {"value": 0.15, "fixed": True}}}, data=log_cohort(3)
    )
    assert message in desk.run(f"refit model.yaml data.csv --free {free}", 2).stderr


def test_a_lag_that_passes_samples_still_converges():
    model = workload_model("oral")
    model["parameters"]["LAG"], model["random_effects"]["eta_LAG"] = 0.4, {"variance": 0.2}
    engine = engine_for(model | {"dosing": {"depot": {"lag": "LAG * exp(eta_LAG)"}}}, workload("oral", 50, seed=4))
    jobs = engine.subject_jobs(wanted=engine.data.is_level)
    engine.data.level[jobs.wanted] = simulate(engine, jobs, 1, np.random.default_rng(4))[0][:, 0]
    start = as_model(scaled(engine.model.document.content, lambda: 1.3))
    fit = refit(start, engine.data, ("all",))
    assert not fit.minimum.smooth
    assert (np.abs(fit.values - fit.frozen / 1.3) < 3 * fit.ses).all()


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
@pytest.mark.parametrize("start", [0, 1e-6])
def test_a_start_near_zero_reaches_the_minimum_in_any_unit(unit, start):
    model, table = workload_model("oral"), workload("oral", 60).with_columns(pl.col("AMT", "DV") * unit)
    model["parameters"]["add_sd"] *= unit
    engine = engine_for(model, table)
    best = refit(engine.model, engine.data, ("all",)).ofv
    model["parameters"]["add_sd"], model["random_effects"]["eta_KA"] = start * unit, {"sd": start}
    assert refit(as_model(model), engine.data, ("all", "eta_KA")).ofv == pytest.approx(best, abs=0.01)
