"""A data frame gives what the same table gives as a CSV file."""

import datetime as dt
import hashlib
import subprocess
import sys
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from reading import PLAIN, SEX, WEIGHT, levels, save
from support import as_model

from nlmeval.base.errors import InputError
from nlmeval.base.files import digest, file_hash
from nlmeval.data.reader import read_dataset

COLUMNS = {"ID": [1, 1, 2, 2], "TIME": [0, 1.5, 0, 2], "AMT": [100, None, 50, None], "DV": [None, 3.1, None, 0.1]}


@pytest.fixture(scope="module")
def pd():
    return pytest.importorskip("pandas")


def polars_frame(**columns):
    return pl.DataFrame(COLUMNS | columns, strict=False)


def read(source, model=PLAIN):
    return read_dataset(source, as_model(model))


def assert_same_as_csv(frame, folder, model=PLAIN, index=False):
    path = folder / "data.csv"
    if isinstance(frame, pl.DataFrame):
        frame.write_csv(path)
    else:
        frame.to_csv(path, index=index)
    data, expected = read(frame, model), read(path, model)
    assert (data.source, data.files) == ("data frame", ())
    assert data.warnings == tuple(text.replace(str(path), "data frame") for text in expected.warnings)
    assert data.table.frame().equals(expected.table.frame())
    for name in {field.name for field in fields(data)} - {"source", "files", "hash", "warnings", "table", "intake"}:
        assert_array_equal(getattr(data, name), getattr(expected, name), err_msg=name)
    return data


NUMBERS = st.floats(0.001, 1e6)
RECORDS = st.tuples(
    NUMBERS,
    st.one_of(st.none(), NUMBERS, st.just("<0.5")),
    st.one_of(st.none(), NUMBERS),
    st.sampled_from([None, "", "seen, twice", 'a "b"', "µ", "NA"]),
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(subjects=st.lists(st.lists(RECORDS, max_size=4), min_size=1, max_size=4), gap=st.booleans())
def test_any_frame_equals_its_csv(pd, tmp_path_factory, subjects, gap):
    rows = []
    for number, records in enumerate(subjects, 1):
        rows.append((number, 0.0, 100.0, None, 70.0, None))
        for time, level, weight, note in sorted(records, key=lambda record: record[0]):
            rows.append((number, time, None, level, weight, note))
        if gap:
            rows.append((None,) * 6)
    names = ["ID", "TIME", "AMT", "DV", "WT", "NOTE"]
    folder = tmp_path_factory.mktemp("frames")
    from_pandas = assert_same_as_csv(pd.DataFrame(rows, columns=names), folder, WEIGHT)
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    columns["DV"] = [None if level is None else str(level) for level in columns["DV"]]
    from_polars = assert_same_as_csv(pl.DataFrame(columns), folder, WEIGHT)
    assert_array_equal(from_pandas.level, from_polars.level)
    assert from_polars.line.tolist() == [position + 2 for position, row in enumerate(rows) if row[0]]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "Float64", "object", "category", "string"])
def test_pandas_types_of_a_level(pd, tmp_path, dtype):
    frame = pd.DataFrame(COLUMNS).astype({"DV": dtype, "ID": "float64", "AMT": "Int64"})
    before = frame.copy()
    data = assert_same_as_csv(frame, tmp_path)
    assert (data.ids, levels(data)) == (("1", "2"), [3.1, 0.1])
    pd.testing.assert_frame_equal(frame, before)


def test_every_kind_of_missing_value_in_pandas(pd, tmp_path):
    extra = {"DV": [pd.NA, "<0.5", pd.NaT, 2], "X": [None, np.nan, True, 1], "Y": pd.Categorical([None] * 4)}
    data = assert_same_as_csv(pd.DataFrame(COLUMNS | extra | {"MDV": [True, False, True, False]}), tmp_path)
    assert (levels(data), data.censored.tolist()) == ([0.5, 2], [False, True, False, False])


def test_polars_types(tmp_path):
    frame = polars_frame(SEX=["F", "F", "M", None], MDV=[True, False, True, False], EMPTY=[None] * 4)
    frame = frame.cast({"DV": pl.Float32, "SEX": pl.Categorical, "ID": pl.UInt8, "TIME": pl.Decimal(5, 1)})
    assert levels(assert_same_as_csv(frame, tmp_path, SEX)) == [3.1, 0.1]
    assert read(frame.lazy()).hash == read(frame).hash
    assert levels(read(polars_frame(DV=[np.nan, 1.0, np.nan, np.nan], LIST=[[1]] * 4))) == [1]


@pytest.mark.parametrize(("zone", "hours"), [(None, 12), ("Europe/Berlin", 11)])
def test_datetimes_across_a_change_of_clocks(pd, tmp_path, zone, hours):
    moments = [dt.datetime(2024, 3, 30, 20), dt.datetime(2024, 3, 31, 8)] * 2
    in_polars = polars_frame(TIME=moments).with_columns(pl.col("TIME").dt.replace_time_zone(zone))
    in_pandas = pd.DataFrame(COLUMNS | {"TIME": pd.DatetimeIndex(moments).tz_localize(zone)})
    for frame in (in_polars, in_pandas):
        assert assert_same_as_csv(frame, tmp_path).time.tolist() == [0, hours] * 2


def test_dates_and_durations(pd, tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-02"] * 2)
    assert assert_same_as_csv(pd.DataFrame(COLUMNS | {"TIME": days}), tmp_path).time.tolist() == [0, 24] * 2
    elapsed = [dt.timedelta(), dt.timedelta(hours=32, minutes=30)] * 2
    for frame in (polars_frame(TIME=elapsed), pd.DataFrame(COLUMNS | {"TIME": elapsed})):
        assert read(frame).time.tolist() == [0, 32.5] * 2


def test_a_named_index_holds_columns(pd, tmp_path):
    frame = pd.DataFrame(COLUMNS)
    for keys in ("ID", ["ID", "TIME"]):
        assert_same_as_csv(frame.set_index(keys), tmp_path, index=True)
    assert read(frame.set_index("ID", drop=False)).hash == read(frame).hash == read(frame.set_axis([9, 7, 5, 3])).hash


def test_odd_column_names(pd, tmp_path):
    frame = pd.DataFrame(COLUMNS | {0: 1, "X": 2, "Y": 3})
    assert_same_as_csv(frame.rename(columns={"Y": "X"}), tmp_path)
    with pytest.raises(InputError, match="duplicate column: DV"):
        read(frame.rename(columns={"Y": "DV"}))


def test_a_stored_number_never_has_a_thousands_separator(pd):
    assert levels(read(pd.DataFrame(COLUMNS | {"TIME": [0, 1, 0, 1], "DV": [None, 1.234, None, "2,5"]}))) == [
        1.234,
        2.5,
    ]
    assert levels(read({"file": polars_frame(DV=[None, 1.234, None, 2.0]), "decimal": "comma"})) == [1.234, 2]


def test_an_error_names_the_row():
    frame = polars_frame(AMT=[100, None, -5, None], NOTE=["two\nlines", "a\x1fb", None, None])
    with pytest.raises(InputError, match="data frame:4: row 2 counted from 0: subject 2: AMT is `-5`"):
        read(frame)


def test_what_is_not_a_table_is_refused(pd):
    for source in ([1], np.zeros((2, 2)), pl.Series([1]), pd.Series([1]), None, {"file": [1]}):
        with pytest.raises(InputError, match="cannot be read from a value of type"):
            read(source)
    for source in (pl.DataFrame(), polars_frame().clear(), pd.DataFrame(), pd.DataFrame(COLUMNS).iloc[:0]):
        with pytest.raises(InputError, match="data frame: is empty"):
            read(source)
    with pytest.raises(InputError, match="has no key `file`"):
        read(COLUMNS)
    with pytest.raises(InputError, match="cannot be collected"):
        read(polars_frame().lazy().select("absent"))


def test_a_mapping_describes_a_frame_or_a_file(tmp_path):
    frame = polars_frame().rename({"DV": "Level"})
    frame.write_csv(path := tmp_path / "data.csv")
    keys = {"columns": {"DV": "Level"}, "units": {"concentration": "g/L"}, "exclude": ("TIME > 1.5",), "cohort": "B"}
    for table, files in ((frame, ()), (path, (path,)), (str(path), (path,))):
        data = read(keys | {"file": table})
        assert (levels(data), data.cohort, data.files) == ([3100], "B", files)
    with pytest.raises(InputError, match="did you mean columns"):
        read({"file": frame, "colums": {}})


def test_the_hash_of_files(tmp_path):
    for description in (None, "cohort: B"):
        data = read(str(save(tmp_path, "ID,TIME,AMT / 1,0,100", description)))
        assert data.hash == digest([file_hash(path) for path in data.files])


def test_the_hash_of_a_frame_is_that_of_its_text_and_description():
    frame = pl.DataFrame({"ID": [1], "TIME": [1e-7]})
    text = hashlib.sha256(b"7:ID\x1fTIME\n7:1\x1f1e-07").hexdigest()
    assert read(frame).hash == read({"file": frame}).hash == digest({"table": text, "description": {}})
    derived = [{"A": "1", "B": "2"}, {"B": "2", "A": "1"}, {}]
    assert len({read({"file": frame, "derive": each}).hash for each in derived}) == 3


def test_pandas_is_not_imported():
    code = f"""
import sys, polars
from nlmeval.data.reader import read_dataset
from nlmeval.model.loading import load_model
read_dataset(polars.DataFrame({COLUMNS}, strict=False), load_model({PLAIN}))
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
