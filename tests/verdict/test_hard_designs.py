"""Designs on which a plain profile would mislead. The cohorts are simulated."""

import designs
import monitoring
import numpy as np
import polars as pl
import pytest
from support import LOG

from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.model.loading import load_model
from nlmeval.verdict.judgement import judge

RICH = (1.5, 2, 3, 4, 6, 8, 10, 11.9)


def judge_table(content, table, by=()):
    model = load_model(content)
    return judge(Engine(model, read_dataset(table, model)), by, 20, 1)


def model_with(error=0.15):
    content = designs.model_content("both")
    content["parameters"] |= {"prop_sd": error, "add_sd": error}
    return content


def cohort(n, times, error=0.15, clearance=1.0, between=1.0, correlation=0.0, drift=0.0):
    """Six doses of the monitoring model, with levels at these times."""
    rng = np.random.default_rng(1)
    times = np.array(times, float)
    rows = []
    for subject in range(n):
        first, second = between * rng.normal(size=2)
        second = correlation * first + (1 - correlation**2) ** 0.5 * second
        means = monitoring.concentration(
            np.full(6, 1000.0), times, 4 * clearance * np.exp(0.35 * first), 50 * np.exp(0.25 * second)
        )
        levels = np.exp(drift * (times - times.mean())) * rng.normal(means, error * np.hypot(1, means))
        rows += [{"ID": subject, "TIME": 12.0 * dose, "AMT": 1000, "DUR": 1} for dose in range(6)]
        rows += [{"ID": subject, "TIME": time, "DV": level} for time, level in zip(times, levels, strict=True)]
    return pl.DataFrame(rows).sort("ID", "TIME")


@pytest.mark.parametrize(
    ("changes", "verdict", "free"),
    [
        ({}, "holds", []),
        ({"clearance": 1.5}, "does-not-hold", ["TVCL"]),
        ({"clearance": 3}, "does-not-hold", ["TVCL"]),
        ({"between": 2}, "does-not-hold", ["eta_CL", "eta_V"]),
    ],
)
def test_rich_and_precise_levels(changes, verdict, free):
    judgement = judge_table(model_with(0.02), cohort(60, [*RICH, *np.add(RICH, 60)], 0.02, **changes))
    assert (judgement.verdict, judgement.free) == (verdict, free)


def test_a_large_change_has_its_whole_gain():
    judgement = judge_table(model_with(), cohort(60, (2, 11, 35, 59), clearance=2.5))
    n_levels = 60 * 4
    assert judgement.checks[0].name == "TVCL"
    assert judgement.checks[0].gain == pytest.approx(2 * n_levels * judgement.gain + 2, rel=0.05)


def test_a_wrong_correlation_is_freed():
    content = model_with(0.05) | {"correlations": [["eta_CL", "eta_V", 0.8]]}
    assert judge_table(content, cohort(100, (2, 11, 35), 0.05, correlation=-0.5)).free == ["eta_CL:eta_V"]


def test_wider_intervals_are_no_cure_for_a_trend():
    judgement = judge_table(model_with(), cohort(100, (11, 23, 47, 71), drift=0.013))
    assert judgement.advice == "no-simple-update" or {"TVV", "slope"} & set(judgement.free)


def test_heavy_censoring_hides_no_fault_and_makes_no_trend():
    table = cohort(100, (2, 11, 26, 35), clearance=2.5).with_columns(CENS=(pl.col("DV") < 17).cast(int))
    judgement = judge_table(model_with(), table.with_columns(pl.col("DV").clip(17)))
    assert (judgement.verdict, judgement.free) == ("does-not-hold", ["TVCL"])
    assert max(abs(check.effect) for check in judgement.checks) < 2


def test_zeros_before_the_first_dose_are_no_evidence():
    table = cohort(100, (2, 11, 35))
    zeros = table.unique("ID").select("ID", TIME=-0.1, DV=0.0)
    table = pl.concat([zeros, table], how="diagonal").sort("ID", "TIME").with_columns(pl.col("TIME") + 1)
    judgement = judge_table(model_with(), table)
    assert judgement.verdict == "holds"
    assert "100 levels of exactly 0" in judgement.reasons[-1].text


def test_an_endpoint_may_be_negative():
    content = LOG | {"observations": {"c": {"prediction": "-A * exp(-K * t + eta)", "sd": "5 * sigma"}}}
    rng = np.random.default_rng(1)
    times = np.tile([1, 6, 20], (150, 1))
    levels = rng.normal(-12 * np.exp(-0.15 * times + rng.normal(0, 0.5, (150, 1))), 1.5)
    table = pl.DataFrame({"ID": np.arange(150).repeat(3), "TIME": times.ravel(), "DV": levels.ravel()})
    assert judge_table(content, table).verdict == "holds"


def test_a_numeric_stratum_is_a_trend():
    table = cohort(100, (2, 11, 35)).with_columns(AGE=20 + pl.col("ID") / 2)
    table = table.with_columns(pl.col("DV") * (0.02 * (pl.col("AGE") - 45)).exp())
    judgement = judge_table(model_with(), table, ("AGE",))
    assert judgement.advice == "no-simple-update"
    assert any(check.name == "AGE" and check.flagged for check in judgement.checks)
