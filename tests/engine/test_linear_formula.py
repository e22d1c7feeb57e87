"""The formula for a linear system's exponential keeps each amount's relative precision, however its rates meet."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import engine_for

from nlmeval.engine.core import PRECISE

OUT = None
# The flows of each, as (giver, receiver, rate). Those with the same number have the same rate.
SYSTEMS = {
    "stages, a depot and two compartments": [
        *((i, i + 1, 0) for i in range(4)), (4, 5, 1), (5, 6, 2), (6, 5, 3), (5, OUT, 4),
    ],
    "three compartments and a metabolite": [
        (0, 1, 0), (1, 0, 1), (0, 2, 2), (2, 0, 3), (0, 3, 4), (3, OUT, 5),
    ],
    "two chains in a row, and a sink": [(0, 1, 0), (1, 2, 0), (2, 3, 1), (3, 4, 1), (4, 5, 2)],
    "a ring, reached in two ways": [(0, 1, 0), (0, 2, 1), (1, 3, 2), (2, 3, 3), (3, 4, 4), (4, 2, 5), (4, OUT, 6)],
}  # fmt: skip


def model_of(flows):
    """Each rate is the exponential of a random effect, and each compartment is an endpoint."""
    odes = {f"x{i}": "0" for i in sorted({state for flow in flows for state in flow[:2]} - {OUT})}
    for giver, receiver, rate in flows:
        odes[f"x{giver}"] += f" - exp(e{rate}) * x{giver}"
        if receiver is not OUT:
            odes[f"x{receiver}"] += f" + exp(e{rate}) * x{giver}"
    return {
        "name": "linear",
        "parameters": {},
        "random_effects": {f"e{rate}": {"sd": 1} for *_, rate in flows},
        "structure": {"odes": odes},
        "observations": {name: {"prediction": name, "sd": 1, "dvid": i} for i, name in enumerate(odes)},
    }


def solved(flows, log_rates, cases):
    """Return the amounts as [case, compartment, draw], and the engine. A case is a time and a rate, 0 for a bolus."""
    model = model_of(flows)
    n = len(model["observations"])
    rows = []
    for subject, (time, rate) in enumerate(cases):
        rows.append({"ID": subject, "TIME": 0.0, "EVID": 1, "AMT": 1e4 if rate else 1.0, "RATE": rate, "CMT": 1})
        rows += [{"ID": subject, "TIME": time, "EVID": 0, "DVID": i} for i in range(n)]
    engine = engine_for(model, pl.DataFrame(rows))
    solution = engine.run(engine.subject_jobs(wanted=~engine.data.is_dose), log_rates[None])
    return solution.mean.reshape(len(cases), n, -1), engine


def by_positive_series(flows, rates, n, time, rate):
    """Shifted by the fastest loss, no term of Taylor's series is negative, so nothing cancels."""
    matrix = np.zeros((rates.shape[1], n + 1, n + 1), np.longdouble)
    matrix[:, 0, n] = 1
    for giver, receiver, number in flows:
        matrix[:, giver, giver] -= rates[number]
        if receiver is not OUT:
            matrix[:, receiver, giver] += rates[number]
    shift = 1 - matrix.min(axis=(1, 2), keepdims=True)
    squarings = max(int(np.log2(float(shift.max()) * time)) + 1, 0)
    step = time / 2**squarings
    power = identity = np.identity(n + 1)
    for order in range(25, 0, -1):
        power = identity + (matrix + shift * identity) * step / order @ power
    power *= np.exp(-shift * step)
    for _ in range(squarings):
        power = power @ power
    return power[:, :n, n if rate else 0].T.astype(float)


@pytest.mark.parametrize("name", SYSTEMS)
def test_rates_that_are_equal_close_or_far_apart(name):
    flows = SYSTEMS[name]
    rng = np.random.default_rng(1)
    spreads = np.concatenate([np.zeros(2), np.logspace(-15, 0, 22), np.ones(16)])
    log_rates = rng.normal(-1, 1, 40) + spreads * rng.normal(size=(flows[-1][2] + 1, 40))
    log_rates[2:, ::2] = rng.normal(-1, 1, log_rates[2:, ::2].shape)  # so that only the first two rates meet
    cases = [(time, rate) for time in (1e-4, 0.05, 0.7, 3.1, 11.0, 60.0) for rate in (0, 1)]
    amounts, _ = solved(flows, log_rates, cases)
    expected = [by_positive_series(flows, np.exp(log_rates), amounts.shape[1], *case) for case in cases]
    assert_allclose(amounts, expected, rtol=1e-10, atol=1e-200)


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("stages, a depot and two compartments", [2, 2, 0.11, 0.17, 0.08]),
        ("three compartments and a metabolite", [0.3, 0.055, 0.2, 0.0035, 0.44, 0.1]),
    ],
)
def test_usual_rates_need_no_powers(name, rates):
    _, engine = solved(SYSTEMS[name], np.log(rates)[:, None], [(4.0, 0), (4.0, 1)])
    assert not engine.solver(PRECISE).linear.powers.any()
