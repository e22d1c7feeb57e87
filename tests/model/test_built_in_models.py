"""Each built-in model on a reference patient, against the published formulas and a matrix exponential."""

import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from support import ROOT, engine_for, read, typical

from nlmeval.base.documents import parse_document
from nlmeval.model.loading import built_in_models, load_model

PHENOBARBITAL = "phenobarbital-voller-2017"
MAN = {"AGE": 35, "WT": 70, "HT": 175, "SCR": 0.83, "SEX": "M", "DIAL": 0, "HAEM": 0}
PATIENTS = {
    "reference": MAN,
    "elderly woman": {"AGE": 70, "WT": 110, "HT": 160, "SCR": 0.6, "SEX": "F", "DIAL": 1, "HAEM": 1},
    "fast clearance": MAN | {"AGE": 20, "WT": 95, "SCR": 0.5},
}
TIMES = (0.5, 2.0, 12.0, 48.0)


def cockcroft_gault(p, weight=None, creatinine=None):
    return (140 - p["AGE"]) * (weight or p["WT"]) / 72 / (creatinine or p["SCR"]) * {"M": 1, "F": 0.85}[p["SEX"]]


# Each gives CL, V1, Q, V2, and the proportional and additive SD.
def thomson(p):
    return 2.99 * (1 + 0.0154 * (cockcroft_gault(p) - 66)), 0.675 * p["WT"], 2.28, 0.732 * p["WT"], 0.15, 1.6


def goti(p):
    renal = min(cockcroft_gault(p, creatinine=1 if p["AGE"] > 65 and p["SCR"] < 1 else None), 150)
    on_clearance, on_volume = (0.7, 0.5) if p["DIAL"] else (1, 1)
    return 4.5 * (renal / 120) ** 0.8 * on_clearance, 58.4 * p["WT"] / 70 * on_volume, 6.5, 38.4, 0.227, 3.4


def buelga(p):
    return 1.08 * cockcroft_gault(p) * 60 / 1000, 0.98 * p["WT"], 0, 1, 0, 3.52


def colin(p):
    age, size = p["AGE"] + 40 / 52, p["WT"] / 70
    maturation = (52 * age) ** 2.89 / ((52 * age) ** 2.89 + 46.4**2.89)
    standard = math.exp(-1.228 + 0.672 * math.log10(age) + 6.27 * math.exp(-3.11 * age))
    clearance = 5.31 * size**0.75 * maturation / (1 + (age / 61.6) ** 2.24) * math.exp(-0.649 * (p["SCR"] - standard))
    return clearance * (1 + 0.294 * p["HAEM"]), 42.9 * size, 3.22 * size**0.75, 41.7 * size, 0.215, 1.23


def roberts(p):
    return 0.0458 * cockcroft_gault(p) * 1.73 * 60 / math.sqrt(p["HT"] * p["WT"]), 1.53 * p["WT"], 0, 1, 0.199, 2.4


def hughes(p):
    intercept, slope = {"M": (6680, 216), "F": (8780, 244)}[p["SEX"]]
    lean = 9270 * p["WT"] / (intercept + slope * 1e4 * p["WT"] / p["HT"] ** 2)
    clearance = 5.0627 * (cockcroft_gault(p, lean) / 100) ** 0.8509
    return clearance, 64.339 * lean / 70, 6.2402, 59.019 * lean / 70, 0.1334, 0.001


VANCOMYCIN = {
    "vancomycin-thomson-2009": (thomson, np.diag([0.0729, 0.0225, 0.2401, 1.69])),
    "vancomycin-goti-2018": (goti, np.diag([0.1584, 0.6659, 0.326])),
    "vancomycin-buelga-2005": (buelga, [[0.07930, 0.02419], [0.02419, 0.13801]]),
    "vancomycin-colin-2019": (colin, np.diag([0.0750, 0.0719, 0.672])),
    "vancomycin-roberts-2011": (roberts, np.diag([0.1409, 0.1309])),
    "vancomycin-hughes-2024": (
        hughes,
        [[0.0473154, 0.00271032, 0.0132618], [0.00271032, 0.0322236, 0.138593], [0.0132618, 0.138593, 0.634656]],
    ),
}


def records(patient, dose):
    return pl.DataFrame([{"ID": 1, "TIME": 0.0, "AMT": 0} | dose | patient] + [
        {"ID": 1, "TIME": time, "AMT": 0} | patient for time in TIMES
    ])  # fmt: skip


@pytest.mark.parametrize("name", [*VANCOMYCIN, PHENOBARBITAL])
def test_each_model_describes_itself(name):
    assert len(built_in_models()) == 7
    spec = load_model(name).spec
    assert spec.name == name
    assert "doi:" in spec.source
    assert "Transcribed from secondary sources" in spec.notes
    assert "Not for dosing" in spec.notes
    assert (spec.units.time, spec.units.dose, spec.units.concentration) == ("h", "mg", "mg/L")
    assert spec.covariate_carry == "next"
    assert all(covariate.changes for covariate in spec.covariates.values())
    assert {*spec.covariates, *spec.parameters, *spec.random_effects} <= load_model(name).used_names


@pytest.mark.parametrize("patient", PATIENTS)
@pytest.mark.parametrize("name", VANCOMYCIN)
def test_vancomycin_levels_after_one_gram(name, patient):
    formulas, omega = VANCOMYCIN[name]
    clearance, v1, q, v2, proportional, additive = formulas(PATIENTS[patient])
    rates = np.array([[-(clearance + q) / v1, q / v2], [q / v1, -q / v2]])
    levels = np.array([1000 * expm(rates * time)[0, 0] / v1 for time in TIMES])
    model = load_model(name)
    ours = engine_for(model, records(PATIENTS[patient], {"AMT": 1000})).typical()
    assert_allclose(ours.mean[1:], levels, rtol=1e-9)
    assert_allclose(ours.sd[1:], np.hypot(proportional * levels, additive), rtol=1e-9)
    assert_allclose(model.omega, omega, rtol=1e-3)  # the sources round to three or four digits


def test_colin_reference_clearance():
    table = pl.DataFrame([{"ID": 1, "TIME": 0, "AMT": 0, "RATE": 100, "SS": 1, "EVID": 1} | MAN])
    table = pl.concat([table, table.with_columns(RATE=0, SS=0, EVID=0)], how="vertical_relaxed")
    assert 100 / typical(load_model("vancomycin-colin-2019"), table)[0] == pytest.approx(4.10, abs=0.005)


NEWBORN = {"WT": 3.2, "BW": 3.0, "AGE0": 2}
NEWBORN_VOLUME = 2.38 * (1 + 0.309 * 0.5)


def newborn_levels(amounts):
    levels = []
    for start, end in zip((0, *TIMES), TIMES, strict=False):
        clearance = 0.00909 * (1 + 0.0533 * (2 + end / 24 - 4.5)) * (1 + 0.369 * 0.41)
        amounts = expm(np.array([[-50, 0], [50, -clearance / NEWBORN_VOLUME]]) * (end - start)) @ amounts
        levels.append(amounts[1] / NEWBORN_VOLUME)
    return np.array(levels)


def test_phenobarbital_is_intravenous_by_default():
    model = load_model(PHENOBARBITAL)
    ours = engine_for(model, records(NEWBORN, {"AMT": 60})).typical()
    assert_allclose(ours.mean[1:], newborn_levels([0, 60]), rtol=1e-9)
    assert_allclose(ours.sd[1:] ** 2, 0.0258 * ours.mean[1:] ** 2)
    assert_allclose(model.omega, np.diag([0.0898, 0.0504]))


@pytest.mark.parametrize(("compartment", "amounts"), [(1, [60 * 0.594, 0]), (2, [0, 60])])
def test_phenobarbital_notes_give_the_oral_route(compartment, amounts):
    model = load_model(PHENOBARBITAL)
    oral = model.document.content | parse_document("\n".join(model.spec.notes.splitlines()[-2:]), "notes").content
    table = records(NEWBORN, {"AMT": 60, "CMT": compartment})
    assert_allclose(typical(oral, table), newborn_levels(amounts), rtol=1e-9)


def test_phenobarbital_on_the_sample_data():
    table = read(ROOT / "sample_data" / "phenobarbital.csv").with_columns(BW="WT", AGE0=1)
    levels = table.filter(EVID=0)
    observed, predicted = levels["DV"].cast(float).to_numpy(), typical(load_model(PHENOBARBITAL), table)
    residuals = np.log(observed / predicted)
    assert len(residuals) == 155
    assert residuals.mean() == pytest.approx(-0.027, abs=0.0005)
    assert 100 * np.median(np.abs(predicted / observed - 1)) == pytest.approx(13.1, abs=0.05)
    assert np.corrcoef(residuals, levels["WT"])[0, 1] == pytest.approx(-0.37, abs=0.005)
