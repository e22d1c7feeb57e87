"""Control streams for the reference cases, and pharmpy's example, against NONMEM's own results."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from nonmem_runs import engine_of, write_run
from numpy.testing import assert_allclose
from reference_models import expected
from support import forecast, read, reference

from nlmeval.estimation.focei import Objective
from nlmeval.formats.nonmem.importer import import_nonmem
from nlmeval.model.loading import load_model

pytest.importorskip("pharmpy")


def run_case(folder, case, suffix="", data=None, results="", **records):
    """Import the case with a table of NONMEM's PRED; give the engine and NONMEM's rows and subjects."""
    data = read(reference(case, f"data{suffix}.csv")) if data is None else data
    rows = read(reference(case, f"expected_observations{suffix}{results}.csv"))
    table = data.join(rows.select("ROW", "PRED"), on="ROW", how="left", maintain_order="left")
    (folder / "sdtab").write_text("TABLE NO.  1\n" + table.select("ID", "PRED").fill_null(0).write_csv(separator=" "))
    control = write_run(folder, data, INPUT=" ".join(data.columns), TABLE="ID PRED NOAPPEND FILE=sdtab", **records)
    result = import_nonmem(control, folder / "model.yaml", folder / "sdtab")
    assert result.proof.passed
    return result, rows, read(reference(case, f"expected_subjects{suffix}{results}.csv"))


def assert_reproduces(result, rows, subjects, pred, eta=1e-3, obj=0.005):
    engine = engine_of(result)
    assert result.proof.rows == len(rows)
    assert result.proof.largest_relative_difference < pred
    modes = forecast(engine, "map", using="all").inference.effect_modes.reshape(len(subjects), -1)
    assert_allclose(modes, subjects.select(pl.col(r"^ETA\d$")).to_numpy(), atol=eta)
    objective = Objective(engine).of_model()
    assert_allclose(objective.contributions, subjects["OBJ"], atol=obj)
    return objective.total


def write_ext(folder, case, labels):
    """With commas, as $ESTIMATION FORMAT=, writes it. `labels` maps NONMEM's to the case's, or to a constant."""
    values = expected(case)
    lines = [
        "TABLE NO.     1: First Order Conditional Estimation: Problem=1 Subproblem=0",
        f"ITERATION,{','.join(labels)},OBJ",
    ]
    for row, key in ((0, "initial_estimates"), (-1000000000, "final_estimates"), (-1000000001, "standard_errors")):
        lines.append(f"{row},{','.join(f'{values[key].get(name, name):.5E}' for name in labels.values())},0")
    (folder / "run1.ext").write_text("\n".join(lines))


def test_phenobarbital(tmp_path):
    labels = {"THETA1": "theta1", "THETA2": "theta2", "THETA3": "theta3", "SIGMA(1,1)": "sigma2"}
    write_ext(
        tmp_path, "phenobarbital", labels | {"OMEGA(1,1)": "omega2_CL", "OMEGA(2,1)": 0, "OMEGA(2,2)": "omega2_V"}
    )
    run = run_case(
        tmp_path,
        "phenobarbital",
        PK="""
            CL = THETA(1) * WGT * EXP(ETA(1))
            V = THETA(2) * WGT * EXP(ETA(2))
            IF (APGR .LT. 5) V = V * (1 + THETA(3))
            S1 = V""",
        THETA="(0, 0.005) ; CL per kg\n(0, 1) ; V per kg\n(-0.99, 0.1) ; asphyxia",
        OMEGA="0.03 0.03",
    )
    assert run[0].estimates == "final"
    assert assert_reproduces(*run, 2e-4, 1e-4, 1e-3) == pytest.approx(586.276056, abs=1e-3)
    asphyxia = load_model(run[0].model).spec.parameters["asphyxia"]
    assert (asphyxia.value, asphyxia.lower, asphyxia.se) == (0.15892, -0.99, 0.0837623)


def test_warfarin(tmp_path):
    thetas = {f"THETA{i}": name for i, name in enumerate(("log_ka", "log_CL", "log_V", "sd_prop", "sd_add"), 1)}
    omegas = {f"OMEGA({i},{i})": f"omega2_{name}" for i, name in enumerate(("ka", "CL", "V"), 1)}
    write_ext(tmp_path, "warfarin_focei", thetas | {"SIGMA(1,1)": 1} | omegas)
    run = run_case(
        tmp_path,
        "warfarin_focei",
        SUBROUTINES="ADVAN2 TRANS2",
        PK="".join(f"\nMU_{i} = THETA({i})\n{p} = EXP(MU_{i} + ETA({i}))" for i, p in enumerate(("KA", "CL", "V"), 1))
        + "\nS2 = V",
        ERROR="IPRED = F\nW = SQRT((THETA(4) * IPRED)**2 + THETA(5)**2)\nY = IPRED + W * EPS(1)",
        THETA="0.15 -2 2 (0, 0.2) (0, 0.5)",
        OMEGA="1 1 1",
        SIGMA="1 FIX",
        ESTIMATION="METHOD=1 INTER FORMAT=,1PE12.5",
    )
    assert assert_reproduces(*run, 2e-4, 2e-4, 2e-3) == pytest.approx(423.327289, abs=2e-3)


@pytest.mark.parametrize(
    ("suffix", "linear", "etas"), [("_saturable", "0", 4), ("_saturable_plus_linear", "4 * EXP(ETA(5))", 5)]
)
def test_michaelis_menten(tmp_path, suffix, linear, etas):
    run = run_case(
        tmp_path,
        "michaelis_menten",
        suffix,
        SUBROUTINES="ADVAN13 TOL=8",
        MODEL="COMP=(GUT, DEFDOSE) COMP=(PLASMA, DEFOBS)",
        PK=f"""
            VMAX = THETA(1) * EXP(ETA(1))
            V = THETA(2) * EXP(ETA(2))
            KA = THETA(3) * EXP(ETA(3))
            KM = THETA(4) * EXP(ETA(4))
            CL = {linear}
            S2 = V""",
        DES="C = A(2) / V\nDADT(1) = -KA * A(1)\nDADT(2) = KA * A(1) - VMAX * C / (KM + C) - CL * C",
        THETA="10000 70 1 2500",
        OMEGA=f"(0.2)x{etas}",
        SIGMA="0.05",
    )
    assert_reproduces(*run, 1e-6)


@pytest.mark.parametrize(
    ("choice", "per"),
    [
        ("IF (CYCLE.EQ.1) IOV = ETA(5)\nIF (CYCLE.EQ.2) IOV = ETA(6)", ["CYCLE"]),
        ("IOV = ETA(OCC_CYCLE)", ["CYCLE"]),
        ("IOV = ETA(6)\nIF (CYCLE.EQ.1) IOV = ETA(5)", [None, None]),  # a third cycle would share ETA(6)
    ],
)
def test_inter_occasion(tmp_path, choice, per):
    run = run_case(
        tmp_path,
        "inter_occasion",
        ABBREVIATED="REPLACE ETA(OCC_CYCLE)=ETA(5,6)",
        SUBROUTINES="ADVAN3 TRANS4",
        PK=f"""{choice}
            CL = THETA(1) * (SCR / 67)**(-0.43) * (AGE / 62)**(-0.22) * EXP(ETA(1) + IOV)
            V1 = THETA(2) * EXP(ETA(2))
            Q = THETA(3) * EXP(ETA(3))
            V2 = THETA(4) * EXP(ETA(4))
            S1 = V1 / 2.2""",
        ERROR="Y = F * (1 + EPS(1)) + EPS(2)",
        THETA="7.1 25.1 0.15 2.7",
        OMEGA="""BLOCK(2) 0.266256 0.002401 0.233289
            $OMEGA BLOCK(2) 0.430336 0.084164 0.4096
            $OMEGA BLOCK(1) 0.027225
            $OMEGA BLOCK(1) SAME""",
        SIGMA="0.2116 225",
    )
    assert [effect.per for effect in load_model(run[0].model).spec.random_effects.values()][4:] == per
    assert_reproduces(*run, 1e-6)


ORAL = "CL = 4 * EXP(ETA(1))\nV = 70 * EXP(ETA(2))\nKA = EXP(ETA(3))\nS2 = V\n"
MAP_CASES = {
    "_oral_lag": {"PK": ORAL + "ALAG1 = EXP(ETA(4))"},
    "_oral_log_additive": {"ERROR": "IPRED = -5\nIF (F.GT.0) IPRED = LOG(F)\nY = IPRED + EPS(1)"},
    "_zero_order": {"PK": ORAL + "D2 = 4 * EXP(ETA(3))"},
    "_two_compartment_oral": {"SUBROUTINES": "ADVAN4 TRANS4", "PK": ORAL + "V2 = V\nQ = 4\nV3 = 50 * EXP(ETA(4))"},
    "_parent_metabolite": {
        "SUBROUTINES": "ADVAN5",
        "MODEL": "COMP=(DEPOT) COMP=(CENTRAL) COMP=(METAB)",
        "PK": ORAL + "S3 = 60 * EXP(ETA(5))\nK12 = KA\nK2T3 = .7*CL/V\nK20 = .3*CL/V\nK30 = 2.5 * EXP(ETA(4)) / S3",
    },
}


@pytest.mark.parametrize("suffix", MAP_CASES)
def test_other_structures(tmp_path, suffix):
    base = {"SUBROUTINES": "ADVAN2 TRANS2", "PK": ORAL, "THETA": None, "OMEGA": "(0.2)x5", "SIGMA": "0.05"}
    result, _, subjects = run_case(tmp_path, "map_estimates", suffix, **base | MAP_CASES[suffix])
    assert result.proof.largest_relative_difference < 1e-6
    assert_allclose(Objective(engine_of(result)).of_model().contributions, subjects["OBJ"], atol=0.005)


@pytest.mark.parametrize("below", ["BLQ.EQ.1", "DV.LT.LOQ"])
def test_below_the_limit(tmp_path, below):
    values = expected("blq_m3")["laplace"]
    data = read(reference("blq_m3", "data.csv"))
    result, _, subjects = run_case(
        tmp_path,
        "blq_m3",
        data=data.with_columns(DV=pl.when(BLQ=1).then(-4.0).otherwise("DV")),
        results="_laplace",
        SUBROUTINES="ADVAN3 TRANS4",
        PK="\n".join(f"{p} = EXP(THETA({i}) + ETA({i}))" for i, p in enumerate(("CL", "V1", "Q", "V2"), 1)),
        ERROR=f"""
            LOQ = -3.5
            IPRED = LOG(A(1) / V1)
            IF ({below} .AND. NPDE_MODE.EQ.0) THEN
              F_FLAG = 1
              Y = PHI((LOQ - IPRED) / SQRT(SIGMA(1,1))) + 1D-30
            ELSE
              F_FLAG = 0
              Y = IPRED + EPS(1)
            ENDIF""",
        THETA=" ".join(map(str, values["mu"])),
        OMEGA="BLOCK(4) " + " ".join(str(values["omega"][i][j]) for i in range(4) for j in range(i + 1)),
        SIGMA=f"{values['sd']} SD",
    )
    engine, stable = engine_of(result), (subjects["UNSTABLE"] == 0).to_numpy()
    assert_allclose(engine.data.level[engine.data.censored], np.full(104, np.exp(-3.5)))
    assert_allclose(Objective(engine).of_model().contributions[stable], subjects["OBJ"].to_numpy()[stable], atol=0.005)


def test_the_example_that_pharmpy_ships(tmp_path):
    examples = Path(find_spec("pharmpy").origin).parent / "internals" / "example_models"
    result = import_nonmem(examples / "pheno.mod", tmp_path / "pheno.yaml")
    assert (result.estimates, result.proof.rows) == ("final", 155)
    assert result.proof.largest_relative_difference < 2e-4
    assert Objective(engine_of(result)).of_model().total == pytest.approx(586.276056, abs=1e-3)
    assert list(load_model(result.model).spec.random_effects) == ["ETA_CL", "ETA_VC"]
