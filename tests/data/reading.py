"""Builders for the reader's tests."""

import pytest
from support import IV, as_model

from nlmeval.base.errors import InputError
from nlmeval.data.reader import read_dataset

UNITS = {"time": "h", "dose": "mg", "concentration": "mg/L"}
PLAIN = IV | {"units": UNITS}
WEIGHT = PLAIN | {
    "covariates": {"WT": {"unit": "kg", "range": [40, 150]}},
    "covariate_carry": "previous",
    "parameters": {"V": 20},
    "equations": "CL = 2 * WT / 70",
}
SEX = PLAIN | {"covariates": {"SEX": {}}, "parameters": {"V": 20}, "equations": 'CL = 1 if SEX == "F" else 2'}


def save(folder, table, description=None):
    """Text has its rows separated by ` / `; bytes are saved as they are."""
    path = folder / "data.csv"
    path.write_bytes(table if isinstance(table, bytes) else table.replace(" / ", "\n").encode())
    if description is not None:
        path = folder / "data.yaml"
        path.write_text(f"file: data.csv\n{description}\n", encoding="utf-8")
    return path


def load(folder, table, description=None, model=PLAIN):
    return read_dataset(save(folder, table, description), as_model(model))


def refusal(folder, table, description=None, model=PLAIN):
    with pytest.raises(InputError) as caught:
        load(folder, table, description, model)
    return str(caught.value)


def counts(data):
    return {count.what: count.number for count in data.counts}


def levels(data):
    return data.level[data.is_level].tolist()


def warned(data, text):
    return [warning for warning in data.warnings if text in warning]
