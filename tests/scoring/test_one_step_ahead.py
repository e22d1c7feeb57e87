"""Forecasts of each level from those before it, and the weights that go with them."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import LOG, engine_for

from nlmeval.scoring.assessment import assess, one_step_ahead
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.request import Request

DRIFTING = LOG | {
    "covariates": {"X": {"changes": "measured"}},
    "observations": {"c": LOG["observations"]["c"] | {"prediction": "X * A * exp(-K * t + eta)"}},
}


@pytest.mark.parametrize(
    ("table", "reused"),
    [
        ("TIME,DV,X 1,14,1 2,9,1 4,8,1", True),
        ("TIME,DV,X 1,14,1 2,9,1.5 4,8,2", False),
        ("TIME,DV,X 1,14,1 2,9,1 2,13,1", False),
        ("TIME,DV,X,AVAILABLE 1,14,1,3 2,9,1,2 4,8,1,4", False),
    ],
)
def test_log_scores_add_up_to_the_exact_likelihood(table, reused):
    engine = engine_for(DRIFTING, table)
    request = Request(target=["typical", "posterior"])
    assessment = assess(engine, request, expected=False)
    stepwise = one_step_ahead(engine, request, assessment)
    data = engine.data
    centre = np.log(12 * data.covariates[:, 0]) - 0.15 * data.time
    exact = stats.multivariate_normal(centre, 0.25 + 0.09 * np.eye(3)).logpdf(np.log(data.level))
    assert stepwise.primary_rows.log_likelihood.sum() == pytest.approx(exact - np.log(data.level).sum(), abs=0.01)
    assert (stepwise.forecasts["posterior"] is assessment.forecasts["posterior"]) == reused


def test_a_much_sampled_subject_has_a_bounded_weight_and_later_levels_change_no_earlier_weight():
    counts = [200] + [3] * 30
    rows = [(subject, (k + 1) / 50, 10.0) for subject, count in enumerate(counts) for k in range(count)]
    engine = engine_for(LOG, pl.DataFrame(rows, ["ID", "TIME", "DV"], orient="row"))
    frame = assess(engine, Request(), expected=False).primary_rows.frame()
    weights = Scorer.of(engine.data.ids, "tapered", 0.95, 1).weights(frame, "r")
    assert weights[:200].sum() < 0.1 * weights.sum()
    assert weights[:3].tolist() == weights[200:203].tolist() == [1, 1, 1]
