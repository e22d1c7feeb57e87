import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import reference_models as cases
from desk import log_cohort
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import IV, LOG, ORAL, as_odes, read, reference, typical


def test_help_imports_no_numerical_library():
    output = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nlmeval", "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in output.stderr.splitlines()}
    assert "score-frozen" in output.stdout and "click" in imported
    assert not imported & {"numpy", "scipy", "polars", "numba", "llvmlite", "matplotlib"}


def test_a_warm_run_needs_no_compiler(desk):
    desk.write(model=LOG, data=log_cohort(3))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "nlmeval",
        "predict",
        "model.yaml",
        "data.csv",
        "--target",
        "map",
    ]
    for study in ("first", "second"):
        output = subprocess.run([*command, "--study", study], capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in output.stderr.splitlines()}
    assert not imported & {"numba", "scipy", "nlmeval.cli.nonmem"}


def test_status_needs_no_numpy(desk):
    desk.write(model=LOG, data=log_cohort(12))
    desk.run("score-frozen model.yaml data.csv --target typical --holdout 0.3")
    desk.run("recalibrate model.yaml data.csv")
    command = [sys.executable, "-X", "importtime", "-m", "nlmeval", "status"]
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "nlmeval evaluate" in output.stdout
    assert "numpy" not in {line.split("|")[-1].strip() for line in output.stderr.splitlines()}


def test_a_report_loads_neither_scipy_nor_the_engine():
    code = "import sys, nlmeval.api.reporting; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "matplotlib" in imported and not {"scipy", "llvmlite"} & set(imported)


def test_phenobarbital_predictions_and_effects(desk):
    desk.write(model=cases.phenobarbital("final"))
    result = desk.json(
        f"predict model.yaml {reference('phenobarbital', 'data.csv')} --target typical --target map --using all"
    )
    ours, theirs = result.table("predictions"), read(reference("phenobarbital", "expected_observations.csv"))
    assert "observed" not in ours
    for target, column in (("typical", "PRED"), ("map", "IPRED")):
        assert ours.filter(target=target)["line"].equals(theirs["ROW"] + 1)
        assert_allclose(ours.filter(target=target)["prediction"], theirs[column], rtol=2e-4)
    modes = result.table("etas").pivot("effect", index="id", values="mode", aggregate_function="first").drop("id")
    assert_allclose(modes, read(reference("phenobarbital", "expected_subjects.csv")).select("ETA1", "ETA2"), atol=1e-4)


def test_effects_name_their_occasions(desk):
    effects = {"eta": {"variance": 0.25}, "none": {"variance": 0}, "kappa": {"variance": 0.16, "per": "OCC"}}
    observations = {"c": {"prediction": "exp(eta + none + kappa)", "distribution": "lognormal", "sd": 0.3}}
    desk.write(model=LOG | {"random_effects": effects, "observations": observations}, data="TIME,DV,OCC 1,3,x 3,.,y")
    rows = desk.json("predict model.yaml data.csv --target posterior").table("etas").filter(line=3)
    assert rows.select("effect", "occasion").rows() == [("eta", None), ("kappa", "x"), ("kappa", "y"), ("none", None)]
    assert_allclose(rows["mode"], np.array([0.5, 0.32, 0, 0]) * np.log(3), atol=1e-6)
    assert_allclose(rows["mean"], rows["mode"], atol=0.003)
    assert_allclose(rows["shrinkage"][:3], 1 - np.sqrt([0.5, 0.32, 0]), atol=0.01)


def test_a_failed_prediction_is_empty_and_exits_6(desk):
    desk.write(model=LOG | {"observations": {"c": {"prediction": "sqrt(0.5 + eta)", "sd": 1}}}, data="ID,TIME P7,1")
    result = desk.json("predict model.yaml data.csv --target marginal", 6)
    assert result.table("predictions").select("prediction", "status").row(0) == (None, "non-finite")
    assert "subject P7" in result.stderr


@pytest.mark.parametrize(
    "option",
    [
        "--level 1.5",
        "--level nan",
        "--using last",
        "--using earlier:NOPE",
        "--lead -1",
        "--seed -1",
        "--auc 5:2",
        "--bands 4",
        "--using all --lead 1",
    ],
)
def test_bad_options(desk, option):
    desk.write(model=LOG, data=log_cohort(3))
    assert "error:" in desk.run(f"predict model.yaml data.csv --target map {option}", 2).stderr


def test_scoring_refuses_a_level_without_a_logarithm(desk):
    desk.write(model=LOG, data="TIME,DV 1,4 2,0")
    assert "data.csv:3: subject 1: DV is 0" in desk.run("score-frozen model.yaml data.csv", 2).stderr


@pytest.mark.parametrize("out", ["new.csv", "new.parquet"])
def test_simulation_has_the_models_moments_and_the_datas_columns(desk, out):
    effects = {"eta": {"variance": 0.25}, "kappa": {"variance": 0.16, "per": "OCC"}}
    observations = {"c": {"prediction": "central / V * exp(eta + kappa)", "distribution": "lognormal", "sd": 0.3}}
    table = "ID,TIME,AMT,DV,OCC,NOTE B,0,100,.,1,=1+1 B,1,.,.,1,x B,2,.,9,1,x B,3,.,9,2,x A,0,100,.,1,x A,1,.,9,1,x"
    desk.write(model=IV | {"random_effects": effects, "observations": observations}, data=table)
    desk.run(f"simulate model.yaml data.csv --replicates 50001 --out {out}")
    new = pl.read_parquet(out) if out.endswith("parquet") else read(out)
    assert new.columns == ["REPLICATE", "ID", "TIME", "AMT", "DV", "OCC", "NOTE"]
    assert (new["ID"][:6].to_list(), new["REPLICATE"][-1]) == (list("BBBBAA"), 50001)
    assert new["NOTE"][0] == ("=1+1" if out.endswith("parquet") else "'=1+1")
    logs = np.log(new["DV"].drop_nulls().to_numpy().reshape(-1, 4))
    assert_allclose(logs.mean(axis=0), np.log(5) - [0.1, 0.2, 0.3, 0.1], atol=0.012)
    expected = [[0.5, 0.41, 0.25, 0], [0.41, 0.5, 0.25, 0], [0.25, 0.25, 0.5, 0], [0, 0, 0, 0.5]]
    assert_allclose(np.cov(logs.T), expected, atol=0.012)
    short = desk.json("simulate model.yaml data.csv --observations-only").table("simulations")
    assert (short.columns, len(short)) == (["REPLICATE", "ID", "TIME", "DV"], 4)


def test_a_failed_simulation_writes_nothing(desk):
    desk.write(model=LOG | {"observations": {"c": {"prediction": "sqrt(2.3 + eta)", "sd": 1}}}, data="ID,TIME P7,1")
    assert "subject P7" in desk.run("simulate model.yaml data.csv --replicates 3000000 --out new.parquet", 6).stderr
    assert not list(Path().rglob("*.parquet"))


VARIED = ORAL | {
    "parameters": {"V": 20, "KA": 1},
    "random_effects": {"eta": {"sd": 0.3}},
    "equations": "CL = 2 * exp(eta)",
}


@pytest.mark.parametrize("form", [dict, as_odes])
def test_auc_at_steady_state_is_dose_over_clearance(desk, form):
    desk.write(
        model=form(VARIED) | {"dosing": {"depot": {"lag": 1.5}}}, data="TIME,AMT,II,SS,ADDL 0,100,12,1,9 3,.,.,.,."
    )
    rows = desk.json("predict model.yaml data.csv --target typical --target marginal --auc 5:29 --bands 90,102").table(
        "exposure"
    )
    assert_allclose(rows["auc"], [100, 100 * np.exp(0.045)], rtol=5e-4)
    assert rows["auc"][0] == pytest.approx(100, rel=1e-6)
    assert_allclose(rows.select("lower", "upper").row(1), 100 * np.exp(0.3 * stats.norm.ppf([0.025, 0.975])), rtol=2e-3)
    assert rows["band"].to_list() == ["90 to 102", "above 102"]


def test_the_auc_of_an_explicit_function_includes_the_time_before_the_first_record(desk):
    desk.write(model=LOG, data="TIME,DV 1,9 3,7")
    exposure = desk.json("predict model.yaml data.csv --auc 0:6 --target typical --target map").table("exposure")
    assert exposure["auc"].to_list() == pytest.approx([12 / 0.15 * (1 - np.exp(-0.9))] * 2, rel=1e-6)


def test_auc_against_numerical_integration(desk):
    structure = {"odes": {"central": "-30 * central / (50 + central)"}}
    model, doses = IV | {"structure": structure}, [(0, 200, 80), (7, 100, 0)]
    desk.write(model=model, data="TIME,AMT,RATE 0,200,80 4,.,. 7,100,0")
    area = desk.json("predict model.yaml data.csv --auc 1:20").table("exposure")["auc"].item()
    total = 0
    for start, end in ((1, 2.5), (2.5, 7), (7, 20)):
        times = np.linspace(start, end, 201)
        rows = sorted(
            [*((t, amount, rate) for t, amount, rate in doses if t <= start), *((t, 0, 0) for t in times)],
            key=lambda row: row[0],
        )
        total += integrate.simpson(
            typical(model, pl.DataFrame(rows, ["TIME", "AMT", "RATE"], orient="row").with_columns(ID=1)), x=times
        )
    assert area == pytest.approx(total, rel=1e-6)


def test_a_forecast_of_auc_uses_only_levels_before_the_window(desk):
    desk.write(model=LOG, data="TIME,DV 1,20 5,1")
    row = desk.json("predict model.yaml data.csv --target map --auc 2:10").table("exposure").row(0, named=True)
    factor = (20 / 12 * np.exp(0.15)) ** (0.25 / 0.34)
    assert (row["n_used"], row["auc"]) == (1, pytest.approx(factor * 80 * (np.exp(-0.3) - np.exp(-1.5))))


def test_models_lists_and_prints(desk):
    assert len(desk.json("models").summary["models"]) == 7
    assert "name: vancomycin-goti-2018" in desk.run("models vancomycin-goti-2018").stdout
    assert "did you mean vancomycin-goti-2018" in desk.run("models vancomycin-goti", 2).stderr


def test_the_environment_can_name_the_study(desk, monkeypatch):
    monkeypatch.setenv("NLMEVAL_STUDY", "elsewhere")
    desk.write(model=LOG, data=log_cohort(3))
    assert desk.json("predict model.yaml data.csv").summary["directory"] == "elsewhere/001-predict"


def test_the_programs_special_functions_are_scipys_own():
    script = (
        "import sys; from nlmeval.cli.startup import load_special_functions; load_special_functions();"
        "from nlmeval.base import special; assert 'scipy.special' not in sys.modules;"
        "import scipy.special, scipy.stats;"
        "assert all(getattr(special, name) is getattr(scipy.special, name) for name in special.__all__);"
        "assert scipy.stats.t.ppf(0.975, 4) == special.stdtrit(4, 0.975)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
