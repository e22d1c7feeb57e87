"""What spares a large cohort memory changes none of its results."""

import pytest
from desk import log_cohort
from polars.testing import assert_frame_equal
from support import LOG

import nlmeval


@pytest.mark.parametrize("options", [{}, {"range": "2:6", "target": "map"}])
def test_a_cohort_in_parts_has_the_tables_of_the_whole(tmp_path, monkeypatch, options):
    cohort = log_cohort(40)
    whole = nlmeval.Study(tmp_path / "whole").score_frozen(LOG, cohort, **options)
    monkeypatch.setattr("nlmeval.scoring.parts._LEVELS_AT_ONCE", 37)
    monkeypatch.setattr("nlmeval.scoring.outputs._FEWEST_ROWS_AS_CODES", 30)
    monkeypatch.setattr("nlmeval.data.text_columns._FEWEST_ROWS_TO_PACK", 1)
    monkeypatch.setattr("nlmeval.analyses.score._MOST_LEVELS_SIDE_BY_SIDE", 0)
    in_parts = nlmeval.Study(tmp_path / "parts").score_frozen(LOG, cohort, **options)
    for table in ("predictions", "etas", "residuals", "baselines", "earlier_levels", "curves", "checks"):
        assert_frame_equal(getattr(in_parts, table), getattr(whole, table))
    simulated = ("expected_lower", "expected_upper")  # each part has a random stream of its own
    assert_frame_equal(in_parts.scores.drop(simulated), whole.scores.drop(simulated))
    assert (in_parts.verdict, in_parts.range_checks) == (whole.verdict, whole.range_checks)
