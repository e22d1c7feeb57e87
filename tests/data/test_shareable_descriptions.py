"""What a report without individuals may show of a cohort and of its exclusions."""

import polars as pl
import pytest
from reading import PLAIN, SEX, WEIGHT
from support import as_model

from nlmeval.data.characteristics import Characteristic, Count, OutsideRange
from nlmeval.data.cohort import describe_cohort, outside_range
from nlmeval.data.reader import read_dataset


def cohort(**columns):
    return pl.DataFrame({"ID": range(1, 11), "TIME": 0, "AMT": 100} | columns)


def test_a_spread_is_shared_as_its_median():
    model = as_model(WEIGHT)
    data = read_dataset(cohort(WT=[41, *[70] * 8, 188]), model)
    rows = describe_cohort(model, data)
    assert rows[0] == Characteristic("Subjects", "10", "10")
    assert rows[-1] == Characteristic("WT (kg)", "median 70, range 41 to 188", "median 70")
    assert outside_range(model, data) == [OutsideRange("WT", (40, 150), 1, 0.1)]


@pytest.mark.parametrize(
    ("women", "shareable"), [(5, "F: 5 (50%), M: 5 (50%)"), (4, "not shown: a category has fewer than 5 subjects")]
)
def test_a_rare_category_is_not_shared(women, shareable):
    model = as_model(SEX)
    data = read_dataset(cohort(SEX=["F"] * women + ["M"] * (10 - women)), model)
    assert describe_cohort(model, data)[-1].shareable == shareable


@pytest.mark.parametrize("rule", ["id > 9", 'ID == "3"', "A == 7", "A > 8", "A in (0, 1)"])
def test_a_rule_is_never_shared(rule):
    frame = cohort(A=[*range(1, 10), None])
    for key in ("exclude", "exclude_subjects"):
        counts = read_dataset({"file": frame, key: rule}, as_model(PLAIN)).counts
        assert counts
        for count in counts:
            assert f"`{rule}`" in count.what
            hidden = count.what.replace(f"`{rule}`", "a rule that may identify them")
            assert count.shareable == hidden


def test_a_rule_given_twice_is_counted_once():
    data = read_dataset({"file": cohort(A=range(10)), "exclude": ["A > 7", "A > 7"]}, as_model(PLAIN))
    assert data.counts == (
        Count("records excluded by `A > 7`", 2, "records excluded by a rule that may identify them"),
    )
