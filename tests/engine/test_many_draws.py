"""A job's later draws replay the steps of its first. Each must give what a model with those effects fixed would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from support import IV, as_odes, engine_for, typical
from test_engine_properties import history, random_doses, random_model

from nlmeval.engine.core import PRECISE


def in_concentrations(model):
    """The same as ODEs whose peripheral compartment holds a concentration, which the closed form must scale."""
    odes = as_odes(model)["structure"]["odes"]
    if "peripheral" in odes:
        odes = {name: slope.replace("peripheral / V2", "peripheral") for name, slope in odes.items()}
        odes["peripheral"] += " / V2"
    return model | {"structure": {"odes": odes}}


def has_replayed(engine):
    schedule = engine.solver(PRECISE).schedule
    return schedule._words[schedule._fields["step"][0]] > 0


@pytest.mark.parametrize("written", [dict, as_odes, in_concentrations])
@pytest.mark.parametrize("seed", range(12))
def test_each_draw_gives_the_model_with_its_effects_fixed(seed, written):
    rng, model = random_model(seed)
    has_random_sizes = seed >= 6
    doses = [  # no two infusions run at once, and only a bolus has a random size
        dose | {"TIME": 6.0 * k, "RATE": dose["AMT"] if dose["RATE"] and not has_random_sizes else 0.0}
        for k, dose in enumerate(random_doses(rng, model, 12))
    ]
    table = history(doses, rng.uniform(0, 80, 4)).with_columns(WT=np.repeat(rng.uniform(50, 90, 4), 4))
    model["parameters"]["TVCL"] = model["parameters"].pop("CL")
    model = written(model) | {
        "covariates": {"WT": {}},
        "covariate_carry": ("next", "previous")[seed % 2],
        "equations": "CL = TVCL * exp(a) * (WT / 70)^exp(b)",
        "dosing": {route: {"bioavailability": "F * exp(b)" if has_random_sizes else "F"} for route in model["dosing"]},
    }

    engine = engine_for(model | {"random_effects": {"a": {"sd": 1}, "b": {"sd": 1}}}, table)
    first_block = rng.normal(0, 0.4, (1, 2, 8))
    means = engine.run(engine.subject_jobs(wanted=~engine.data.is_dose), np.tile(first_block, 2)).mean
    assert has_replayed(engine)
    assert_array_equal(means[:, 8:], means[:, :8])
    for lane in (0, 7):
        a, b = first_block[0, :, lane].tolist()
        fixed = model | {"parameters": model["parameters"] | {"a": a, "b": b}}
        assert_allclose(means[:, 8 + lane], typical(fixed, table), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("unit", [1e-120, 1e-7, 1, 1e7, 1e120])
def test_the_deviance_of_many_levels_in_any_unit(unit):
    """The product of these levels' SDs is beyond the range of a double."""
    model = IV | {"observations": {"c": {"prediction": "central / V", "sd": "0.2 * prediction"}}}
    times = np.linspace(0.1, 20, 200)
    table = history([{"TIME": 0.0, "AMT": 100 * unit}], times)
    means = typical(model, table)
    levels = means * np.random.default_rng(1).lognormal(0, 0.2, len(times))
    engine = engine_for(model, table.with_columns(DV=np.append(np.nan, levels)).fill_nan(None))
    found = engine.at_zero(engine.subject_jobs(used=engine.data.is_level)).deviance.item()
    expected = -2 * norm.logpdf(levels, means, 0.2 * means).sum() - len(times) * np.log(2 * np.pi)
    assert found == pytest.approx(expected, rel=1e-12)
