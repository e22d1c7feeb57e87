"""The columns that describe the subjects of a study, with each person's value at baseline."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.data.cells import canonical, to_numbers
from nlmeval.data.columns import text_column
from nlmeval.data.covariates import looks_coded
from nlmeval.data.description import name_key
from nlmeval.data.inputs import Inputs
from nlmeval.data.opening import open_source
from nlmeval.data.readings import Reading, columns_read
from nlmeval.model.clinical import AGE, CREATININE, HEIGHT, SEX

# What papers report, in their usual order, with the names that such a column goes by.
DEMOGRAPHICS = {
    "Age": AGE.names,
    "Gestational age": ("ga", "gage"),
    "Postnatal age": ("pna",),
    "Postmenstrual age": ("pma",),
    "Sex": SEX.names,
    "Race": ("race",),
    "Ethnicity": ("ethnicity",),
    "Weight": ("wt", "wgt", "tbw", "weight"),
    "Height": HEIGHT.names,
    "Body mass index": ("bmi",),
    "Body surface area": ("bsa",),
    "Serum creatinine": CREATININE.names,
    "Creatinine clearance": ("crcl", "clcr"),
    "Estimated GFR": ("egfr",),
}
_MOST_COVARIATES = 15  # of several models: those that most of them read
_UNIT_IN_HEADER = re.compile(r"(.*?)\s*[(\[](.+)[)\]]\s*")
_CODES = range(6)  # a column that holds only these numbers holds categories


class Described(NamedTuple):
    """A column, with a value for each subject: numbers or categories, and null where the person has none."""

    name: str
    unit: str | None
    values: pl.Series


def demographic(column: str) -> str | None:
    """Say which of the DEMOGRAPHICS a column's name stands for.

    >>> demographic("Weight (kg)"), demographic("WT_GAIN")
    ('Weight', None)
    """
    name = name_key(_name_and_unit(column)[0])
    return next((title for title, names in DEMOGRAPHICS.items() if name in names), None)


def described_columns(models: Sequence[Inputs], asked: Sequence[str], subjects: Bools) -> list[Described]:
    """Read the columns that were asked for, or else the usual ones. Only these subjects' values decide anything."""
    readers = {name_key(name): each for each in reversed(models) for name in columns_read(each.model)}

    def read(name: str) -> Described:
        return _read(readers.get(name_key(name), models[0]), name, subjects)

    if asked:
        return [read(name) for name in dict.fromkeys(asked)]
    covariates = Counter(name for each in models for name in columns_read(each.model) if _is_a_trait(each, name))
    most_read = [name for name, _ in covariates.most_common(_MOST_COVARIATES if len(models) > 1 else None)]
    of_the_file = [name for name in models[0].data.table if demographic(name)]
    chosen: dict[str, Described] = {}
    for column in map(read, dict.fromkeys([*most_read, *of_the_file])):
        title = demographic(column.name)
        values = column.values.filter(subjects)
        # A covariate that is the same for all is most often a value that a description assumes.
        is_copy = any(values.equals(other.values.filter(subjects)) for other in chosen.values())
        if not is_copy and values.drop_nulls().n_unique() > (0 if title else 1):
            chosen.setdefault(title or name_key(column.name), column)
    order = dict.fromkeys([*DEMOGRAPHICS, *chosen])
    return [chosen[key] for key in order if key in chosen]


def _is_a_trait(inputs: Inputs, name: str) -> bool:
    return name not in inputs.model.occasion_columns


def _read(inputs: Inputs, name: str, subjects: Bools) -> Described:
    data = inputs.data
    cells = text_column(data, name, carried=True)
    is_read = name_key(name) in map(name_key, columns_read(inputs.model))
    own_name = next((each for each in inputs.model.spec.covariates if name_key(each) == name_key(name)), cells.name)
    reading = Reading.of(inputs.model, own_name) if is_read else Reading("", own_name, None)
    bare_name, unit_in_header = _name_and_unit(cells.name)
    unit = data.column_units.get(name_key(name)) or reading.unit or unit_in_header or _unit_in_mapping(inputs, name)
    cells = cells.gather(data.baselines)
    if not is_read:  # nothing has checked such a column
        missing = open_source(inputs.source).description.missing
        cells = cells.set(cells.is_in(missing) | pl.Series(looks_coded(to_numbers(cells))), None)
    numbers = to_numbers(cells.str.replace(r"^(\d+),(\d\d?)$", "$1.$2"))
    given = numbers[subjects & cells.is_not_null().to_numpy()]
    is_declared = reading.is_text or (is_read and inputs.model.spec.covariates[own_name].categories is not None)
    is_coded = np.isin(given, _CODES).all() and not unit and demographic(name) in (None, "Sex", "Race", "Ethnicity")
    if not (is_declared or is_coded or np.isnan(given).any()):
        return Described(bare_name, unit, pl.Series(numbers).fill_nan(None))
    sexes = {code: sex for sex, code in reading.sex_codes.items()}
    return Described(bare_name, None, _one_spelling(cells).replace(sexes))


def _one_spelling(cells: pl.Series) -> pl.Series:
    """Write F and f, or 1 and 1.0, in the first of their spellings."""
    frame = pl.DataFrame({"cell": cells, "meaning": canonical(cells)})
    return frame.select(pl.col("cell").min().over("meaning")).to_series()


def _name_and_unit(header: str) -> tuple[str, str | None]:
    match = _UNIT_IN_HEADER.fullmatch(header)
    return (match[1], match[2]) if match and match[1] else (header, None)


def _unit_in_mapping(inputs: Inputs, name: str) -> str | None:
    """Find the unit in the header that a description maps to this name."""
    whole = open_source(inputs.source)
    mappings = (pair for table in (whole, *whole.parts) for pair in table.description.columns.items())
    return next((_name_and_unit(header)[1] for own, header in mappings if name_key(own) == name_key(name)), None)
