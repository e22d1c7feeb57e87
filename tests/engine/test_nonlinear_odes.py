"""Nonlinear and stiff systems against SciPy."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.special import gamma
from support import typical

from nlmeval.base.errors import NumericalError

pytestmark = pytest.mark.usefixtures("ode_solver")

TIMES = [0.05, 0.5, 2, 7, 11.9, 24, 60, 150, 400]
SYSTEMS = {
    "saturable": ({"gut": "-1.2 * gut", "x": "1.2 * gut - 15 * x / (40 + x)"}, {}, "x"),
    "transit chain": (
        {"a": "-3 * a", "b": "3 * (a - b)", "c": "3 * (b - c)", "d": "3 * (c - d)", "x": "3 * d - 0.02 * x"}, {}, "x"),
    "transit in time": ({"gut": "0", "x": "gut * 2 * (2 * t)**3.5 * exp(-2 * t) / gamma(4.5) - 0.02 * x"}, {}, "x"),
    "turnover": ({"x": "-0.1 * x", "effect": "5 * (1 - x / (20 + x)) - 0.05 * effect"}, {"effect": 100}, "effect"),
    "daily rhythm": ({"x": "-0.01 * (1 + 0.8 * sin(0.26 * t)) * x"}, {}, "x"),
    "target-mediated": (
        {
            "x": "-0.02 * x - 500 * x * target + 0.5 * bound",
            "target": "0.4 - 0.1 * target - 500 * x * target + 0.5 * bound",
            "bound": "500 * x * target - 0.55 * bound",
        },
        {"target": 4},
        "x",
    ),
}  # fmt: skip


def model_of(name):
    odes, initial, observed = SYSTEMS[name]
    return {
        "name": name,
        "structure": {"odes": odes, "initial": initial},
        "observations": {"c": {"prediction": observed, "sd": 1}},
    }


def one_dose(times, amount=100, **dose):
    rows = [{"TIME": 0.0, "EVID": 1, "AMT": amount, **dose}, *({"TIME": float(time), "EVID": 0} for time in times)]
    return pl.DataFrame(rows).with_columns(ID=1)


@pytest.mark.parametrize("name", SYSTEMS)
def test_against_scipy(name):
    odes, initial, observed = SYSTEMS[name]
    slopes = compile(f"[{', '.join(odes.values())}]", name, "eval")
    functions = {"exp": np.exp, "sin": np.sin, "gamma": gamma}
    start = np.array([float(initial.get(state, 0)) for state in odes])
    start[0] += 100
    run = solve_ivp(
        lambda t, x: eval(slopes, functions | dict(zip(odes, x, strict=True), t=t)),
        (0, TIMES[-1]), start, "Radau", TIMES, rtol=1e-10, atol=1e-14,
    )  # fmt: skip
    assert_allclose(typical(model_of(name), one_dose(TIMES)), run.y[list(odes).index(observed)], rtol=2e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["saturable", "transit chain", "turnover", "target-mediated"])
@pytest.mark.parametrize("rate", [0, 40])
def test_steady_state_equals_a_long_run_in(name, rate):
    times = np.array([0.5, 5, 11, 30])
    run_in = typical(model_of(name), one_dose(times + 2400, RATE=rate, II=12, ADDL=200))
    assert_allclose(typical(model_of(name), one_dose(times, RATE=rate, II=12, SS=1)), run_in, rtol=1e-5)


def test_constant_infusion_below_capacity():
    assert_allclose(typical(model_of("saturable"), one_dose([0], 0, RATE=14, II=0, SS=1)), 40 * 14, rtol=1e-6)


@pytest.mark.parametrize("amount", [181, 400])
def test_no_steady_state_above_capacity(amount):
    with pytest.raises(NumericalError, match=r"subject 1: .*no steady state"):
        typical(model_of("saturable"), one_dose([1], amount, II=12, SS=1))


def eliminating(rate):
    return model_of("daily rhythm") | {"structure": {"odes": {"x": f"-({rate}) * x"}}}


@pytest.mark.parametrize(
    ("window", "hours"),
    [("44 <= t < 44.5", 0.5), ("abs(t - 46) < 0.1", 0.2), ("t % 24 > 23.75", 0.75), ("t > 72", 0), ("t > 0", 72)],
)
def test_no_window_in_time_is_stepped_over(window, hours):
    assert_allclose(
        typical(eliminating(f"0.01 + 0.2 * ({window})"), one_dose([72])), 100 * np.exp(-0.72 - 0.2 * hours), rtol=1e-7
    )


def test_steady_state_under_a_daily_rhythm_needs_a_daily_interval():
    model = eliminating("0.1 * (1 + 0.5 * sin(2 * pi * t / 24))")
    assert_allclose(
        typical(model, one_dose([5], II=24, SS=1)), typical(model, one_dose([485], II=24, ADDL=20)), rtol=1e-6
    )
    with pytest.raises(NumericalError, match="depend on `t`"):
        typical(model, one_dose([5], II=12, SS=1))


def test_tiny_amounts_keep_their_relative_precision():
    model = model_of("saturable") | {"structure": {"odes": {"gut": "-1.5 * gut", "x": "1.5 * gut - 0.5 * x"}}}
    assert_allclose(typical(model, one_dose([96])), 150 * np.exp(-48), rtol=1e-6)


@pytest.mark.parametrize("observed", ["x", "target"])
@pytest.mark.parametrize("stages", [0, 1, 2, 4])
def test_stiff_systems_of_each_size_whichever_amount_is_read(stages, observed):
    """The drug runs out between doses, so it and the target take turns at being the fast amount."""
    odes = {f"s{i}": f"2 * ({f's{i - 1}' if i else 0} - s{i})" for i in range(stages)} | SYSTEMS["target-mediated"][0]
    odes["x"] += " - 0.5 * x" + (f" + 2 * s{stages - 1}" if stages else "")
    slopes = compile(f"[{', '.join(odes.values())}]", "odes", "eval")
    amounts = 4.0 * np.array([name == "target" for name in odes])
    expected = []
    for _ in range(2):
        amounts[0] += 20
        run = solve_ivp(
            lambda _, x: eval(slopes, dict(zip(odes, x, strict=True))),
            (0, 24), amounts, "LSODA", [1, 5, 11, 24], rtol=1e-11, atol=1e-16,
        )  # fmt: skip
        amounts = run.y[:, -1].copy()
        expected += list(run.y[list(odes).index(observed), :3])
    model = model_of("target-mediated") | {"observations": {"c": {"prediction": observed, "sd": 1}}}
    model["structure"]["odes"] = odes
    assert_allclose(typical(model, one_dose([1, 5, 11, 25, 29, 35], 20, II=24, ADDL=1)), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_depot_that_is_solved_exactly_feeds_a_nonlinear_system(seed):
    rng = np.random.default_rng(seed)
    ka = [0.0, 1e-9, 2e3][seed] if seed < 3 else 10 ** rng.uniform(-2, 2)
    lost, vmax, km = rng.uniform(0, 0.5), 10 ** rng.uniform(0, 1.5), 10 ** rng.uniform(-1, 2)
    hours = rng.choice([0, 1.5, 30])  # of an infusion into the depot
    odes = {
        "gut": "-KA * gut",
        "x": "(1 - LOST) * KA * gut - VMAX * x / (KM + x) + 0.1",
        "metabolite": "LOST * KA * gut + VMAX * x / (KM + x) - 0.2 * metabolite",
    }
    values = {"KA": ka, "LOST": lost, "VMAX": vmax, "KM": km}
    model = model_of("saturable") | {"parameters": values, "structure": {"odes": odes}}
    model["observations"]["c"]["prediction"] = "x + metabolite"
    rate = 100 / hours if hours else 0
    slopes = compile(f"[{', '.join(odes.values())}]", "odes", "eval")

    def solved(start, span, inflow):
        return solve_ivp(
            lambda t, x: np.add(eval(slopes, values | dict(zip(odes, x, strict=True))), [inflow, 0, 0]),
            span, start, "LSODA", dense_output=True, rtol=1e-11, atol=1e-12,
        ).sol  # fmt: skip

    during = solved([0, 0, 0], (0, hours), rate) if hours else None
    afterwards = solved(during(hours) if hours else [100, 0, 0], (hours, TIMES[-1]), 0)
    expected = [(during if time < hours else afterwards)(time)[1:].sum() for time in TIMES]
    assert_allclose(typical(model, one_dose(TIMES, RATE=rate)), expected, rtol=2e-6)
