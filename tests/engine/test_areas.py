"""Areas under a closed form, against the matrix exponential."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from support import IV, ORAL, as_model, as_odes, engine_for

from nlmeval.data.added_records import with_closing_records
from nlmeval.engine import layout
from nlmeval.engine.core import PRECISE, Engine
from nlmeval.model.linear import is_affine
from nlmeval.prediction.exposure import exposures
from nlmeval.specs.phrases import Window
from nlmeval.specs.request import Request

NAMES = {1: ["CL", "V"], 2: ["CL", "V1", "Q", "V2"], 3: ["CL", "V1", "Q2", "V2", "Q3", "V3"]}


def random_model(rng, n, has_depot):
    """Rates span seven powers of ten, so some spans lose too little for a mass balance."""
    values = {name: float(10 ** rng.uniform(-1.5, 2)) for name in [*NAMES[n], *["KA"] * has_depot]}
    structure = {"compartments": n} | ({"absorption": "first_order"} if has_depot else {})
    observation = {"prediction": f"3 + central / {NAMES[n][1]}", "sd": 1}
    return {"name": "random", "parameters": values, "structure": structure, "observations": {"c": observation}}


def exact_area(model, doses, start, end):
    """By the matrix exponential, with a state for the area and one for the infusions."""
    values = list(model["parameters"].values())
    first = int("KA" in model["parameters"])
    n = first + model["structure"]["compartments"]
    rates = np.zeros((n + 2, n + 2))
    rates[first, first] = -values[0] / values[1]
    flows = [(0, 1, values[-1])] * first
    for i in range(1, n - first):
        flows += [(first, first + i, values[2 * i] / values[1]), (first + i, first, values[2 * i] / values[2 * i + 1])]
    for giver, receiver, rate in flows:
        rates[[giver, receiver], giver] += -rate, rate
    rates[n, first] = 1 / values[1]

    def after(span, compartment, is_infusion):
        driven = rates.copy()
        driven[compartment, n + 1] = 1
        return expm(driven * max(span, 0))[n, n + 1 if is_infusion else compartment]

    def until(moment, time, amount, rate, compartment):
        if not rate:
            return amount * after(moment - time, compartment, False)
        return rate * (
            after(moment - time, compartment, True) - after(moment - time - amount / rate, compartment, True)
        )

    return 3 * (end - start) + sum(until(end, *dose) - until(start, *dose) for dose in doses)


@pytest.mark.parametrize("written", [dict, as_odes])
@pytest.mark.parametrize("has_depot", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_random_regimens(n, has_depot, written):
    rng = np.random.default_rng([n, has_depot])
    for _ in range(12):
        model = random_model(rng, n, has_depot)
        times = [0, *np.sort(rng.uniform(0, 40, 3))]
        doses = [(float(t), 100.0, float(rng.choice([0, 7, 400])), int(rng.integers(1 + has_depot))) for t in times]
        table = pl.DataFrame(doses, ["TIME", "AMT", "RATE", "CMT"], orient="row").with_columns(pl.col("CMT") + 1, ID=1)
        engine = engine_for(written(model), table)
        start, end = np.cumsum(rng.uniform(0, 30, 2))
        area = exposures(engine.model, engine.data, Request(target="typical"), Window(start, end), ())
        assert_allclose(area["auc"], exact_area(model, doses, start, end), rtol=1e-7)


def test_each_draw_has_its_own_lag_and_area():
    varying = {"random_effects": {"a": {"sd": 1}}, "dosing": {"central": {"lag": "3 * exp(a)"}}}
    engine = engine_for(IV | varying, "TIME,AMT 0,100")
    data = with_closing_records(engine.data, 9.0, layout.EXPOSURE)
    engine = Engine(engine.model, data, (2.0, 9.0, 0))
    draws = np.linspace(-2, 2, 16)
    areas = engine.run(engine.subject_jobs(wanted=~data.is_dose), draws[None, None]).mean[0]
    lags = 3 * np.exp(draws)
    assert_allclose(areas, 50 * (np.exp(-0.1 * np.maximum(2 - lags, 0)) - np.exp(-0.1 * np.maximum(9 - lags, 0))))


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        ("central / V", True),
        ("(central if CL > 1 else 0) / V + CL^2", True),
        ("CL", True),
        ("central^2", False),
        ("central * t", False),
        ("central + exp(-t)", False),
        ("central / (V + central)", False),
        ("central if central > 1 else 0", False),
        ("central if time_since_dose() > 0 else 0", False),
    ],
)
def test_only_an_affine_prediction_may_take_mean_amounts(prediction, expected):
    program = as_model(IV | {"observations": {"c": {"prediction": prediction, "sd": 1}}}).program
    assert is_affine(program, program.predictions[0]) == expected


@pytest.mark.parametrize("prediction", ["central / V", "central^2 * t"])
@pytest.mark.parametrize("written", [dict, as_odes])
def test_draws_that_replay_the_first_solve_get_the_same_area(prediction, written):
    model = ORAL | {
        "parameters": {"V": 20, "KA": 1},
        "random_effects": {"a": {"sd": 1}},
        "equations": "CL = 2 * exp(a)",
        "observations": {"c": {"prediction": prediction, "sd": 1}},
    }
    table = "TIME,AMT,RATE,SS,II,ADDL,EVID,CMT 0,100,0,1,6,2,1,1 13,50,10,0,0,0,1,2 20,100,0,0,4,3,4,1"
    engine = engine_for(written(model), table)
    data = with_closing_records(engine.data, 30.0, layout.EXPOSURE)
    engine = Engine(engine.model, data, (2.5, 30.0, 0))
    draws = np.tile(np.linspace(-2, 2, 8), 3)
    areas = engine.run(engine.subject_jobs(wanted=~data.is_dose), draws[None, None]).mean.reshape(3, 8)
    assert engine.solver(PRECISE).schedule.kind.tolist().count(layout.MEASURE) >= 8
    assert_allclose(areas[1:], areas[[0, 0]], rtol=1e-13)
