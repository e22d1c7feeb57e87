"""Data descriptions, formulas over columns, `check`, and the sample data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import PLAIN, WEIGHT, counts, levels, load, refusal, save, warned
from support import IV, ROOT, as_model

from nlmeval.analyses.check import check
from nlmeval.base.errors import InputError
from nlmeval.data.columns import column_formula, evaluate_formula, text_column
from nlmeval.data.reader import read_dataset
from nlmeval.model.equations import Origin
from nlmeval.model.loading import load_model


def test_units_are_converted_and_can_be_undone(tmp_path):
    table = "Patient,TIME,AMT,RATE,II,ADDL,DV,WT / 1,0,1,0.01,720,1,,70000 / 1,180,,,,,<500,"
    description = "columns: {id: patient}\nunits: {time: min, dose: g, concentration: ng/mL, WT: g}"
    data = load(tmp_path, table, description, WEIGHT)
    assert (data.time[1], data.amount[0], data.rate[0], data.interval[0]) == (3, 1000, 600, 12)
    assert (levels(data), data.lloq[1], data.covariates[1, 0]) == ([0.5], 0.5, 70)
    assert_allclose(data.to_file_scale(data.level, data.endpoint)[1], 500)


def test_logged_levels(tmp_path):
    data = load(tmp_path, "ID,TIME,DV,LLOQ / 1,0,1,-1", "dv_scale: log")
    assert_allclose([data.level[0], data.lloq[0]], [np.e, 1 / np.e])
    assert_allclose(data.to_file_scale(data.level, data.endpoint), [1])


@pytest.mark.parametrize(
    ("description", "fault"),
    [
        ("units: {concentration: umol/L}", "data.yaml:2: units.concentration: umol/L cannot be converted"),
        ("units: {concentraton: mg/L}", "did you mean concentration?"),
        ("colums: {}", "did you mean columns?"),
        ("columns: {WT: Wieght}", "did you mean Weight?"),
        ("timezone: Berlin", "not a known time zone"),
        ("derive: {WT: DV * 2}", "predict itself"),
        ("columns: {WT: DV}", "predict itself"),
        ("derive: {WT: Weight / 0}", "no finite WT"),
        ("derive: {WT: Mass}", "has no column Mass"),
        ("exclude: [TIME >= 0]", "leaves no records"),
    ],
)
def test_faults_in_a_description(tmp_path, description, fault):
    assert fault in refusal(tmp_path, "ID,TIME,DV,Weight / 1,0,1,70", description, WEIGHT)


def test_a_unit_needs_the_models(tmp_path):
    assert "does not state its unit" in refusal(tmp_path, "ID,TIME / 1,0", "units: {time: min}", IV)


def test_derived_covariates_join_values_from_different_rows(tmp_path):
    table = "ID,TIME,A,B,PERKG / 1,0,60,,2 / 1,1,,5, / 1,2,900,, / 1,3,,10,"
    data = load(tmp_path, table, "derive: {WT: A + B, AMT: PERKG * WT}\nexclude: [A > 500]", WEIGHT)
    assert (data.covariates[:, 0].tolist(), data.amount.tolist()) == ([65, 65, 70], [130, 0, 0])
    assert counts(data)["records excluded by `A > 500`"] == 1
    assert "A is `-99`" in refusal(tmp_path, "ID,TIME,A / 1,0,-99", "derive: {WT: A / 2}", WEIGHT)


def test_deriving_dv_keeps_its_censoring(tmp_path):
    data = load(tmp_path, "ID,TIME,DV / 1,0,<2 / 1,1,3", "derive: {DV: DV * 10}")
    assert (levels(data), data.censored.tolist()) == ([20, 30], [True, False])


def test_exclusions_of_records_and_of_subjects(tmp_path):
    table = "ID,TIME,AMT,DIAL / 1,0,5,1 / 1,1,,0 / 2,0,5,0"
    assert load(tmp_path, table, "exclude_subjects: [DIAL == 1]").ids == ("2",)
    assert warned(load(tmp_path, table, "exclude: [DIAL == 1]"), "line 2: a dose is excluded while its subject stays")


def test_formulas_over_text_numbers_and_dates(tmp_path):
    data = load(tmp_path, "ID,TIME,Site,X / 1,2024-05-31 23:00,A,1 / 1,2024-06-01 08:00,, / 2,2024-06-02 08:00,B,3")

    def evaluate(text):
        return evaluate_formula(data, column_formula(text, Origin("--where")))

    assert_array_equal(evaluate('SITE == "B"'), [0, np.nan, 1])
    assert_array_equal(evaluate("2\xa0* x"), [2, np.nan, 6])
    assert_array_equal(evaluate('TIME == "2024-06-01"'), [0, 1, 0])
    assert_array_equal(evaluate('TIME <= "2024-06-01"'), [1, 1, 0])
    with pytest.raises(InputError, match="mixes a date with plain numbers"):
        evaluate("TIME > 48")
    assert text_column(data, "site", carried=True).to_list() == ["A", "A", "B"]
    with pytest.raises(InputError, match="did you mean Site"):
        text_column(data, "Sitte")


def run_check(folder, table, model=PLAIN):
    return check(as_model(model), save(folder, table), lambda data: np.array([each == "sealed" for each in data.ids]))


def test_check_names_a_suspected_unit_error(tmp_path):
    result = run_check(tmp_path, "ID,TIME,AMT,DV / 1,0,100, / 1,2,,4100")
    assert result.power_of_ten == 3 and not result.errors and warned(result, "a factor of 1,000")
    assert warned(run_check(tmp_path, "ID,TIME,AMT,DV / 1,0,100, / 1,120,,4.1"), "minutes for hours")


def test_check_tells_nothing_of_sealed_outcomes_and_only_the_magnitude_of_others(tmp_path):
    results = [
        run_check(tmp_path, f"ID,TIME,AMT,DV / 1,0,100, / 1,2,,{seen} / sealed,0,100, / sealed,2,,{sealed}").summary()
        for seen, sealed in [(4, 4), (6, 9999), (3, "<1"), (4, 0)]
    ]
    assert len({json.dumps(result) for result in results}) == 1
    assert results[0]["cohort"][0] == {"characteristic": "Subjects", "value": "1", "shareable": "1"}


def test_check_lists_errors_beside_warnings(tmp_path):
    result = run_check(tmp_path, "ID,TIME,AMT,DV / 1,0,,1 / 1,1,-5, / 1,2,5, / 1,3,,x")
    assert len(result.errors) == 2 and warned(result, "before any dose")
    model = WEIGHT | {"covariate_carry": None}
    assert "covariate_carry" in run_check(tmp_path, "ID,TIME,AMT,WT / 1,0,1,70 / 1,1,,80", model).errors[0]


def test_the_sample_data():
    real = read_dataset(ROOT / "sample_data/phenobarbital.csv", as_model(PLAIN))
    assert (real.n_subjects, real.is_level.sum()) == (59, 155)
    model = load_model("vancomycin-thomson-2009")
    result = check(model, ROOT / "sample_data/vancomycin_hospital.yaml", lambda data: np.zeros(data.n_subjects, bool))
    assert (result.errors, result.power_of_ten, result.cohort[0].value) == ([], 0, "60")


def test_the_table_as_written_has_the_rows_that_stay_before_any_arithmetic(tmp_path):
    description = "recode: {S: {a: b}}\nderive: {DV: DV * 2, X: 1}\nexclude: [TIME == 1]\nmissing: [-99]"
    data = load(tmp_path, "ID,TIME,DV,S / 1,0,>3,a / 1,1,4,a / 1,2,5,-99", description)
    assert data.as_written.frame().rows() == [("1", "0", ">3", "a"), ("1", "2", "5", None)]
    assert (levels(data), data.censoring.tolist()) == ([6, 10], [-1, 0])


def test_a_formula_can_keep_the_value_of_the_first_record(tmp_path):
    description = "derive: {WT: W if FIRST_RECORD == 1 else 0 / 0}\nexclude: [W == 50]"
    data = load(tmp_path, "ID,TIME,W / 1,0,50 / 1,1,60 / 1,2,70 / 2,0,80 / 2,1,90", description, WEIGHT)
    assert data.covariates[:, 0].tolist() == [60, 60, 80, 80]
