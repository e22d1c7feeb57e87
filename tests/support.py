"""Small builders that the tests share."""

import os
import tempfile
import textwrap
from pathlib import Path

import polars as pl
import pytest

from nlmeval.base.documents import parse_document
from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.targets import predict
from nlmeval.specs.request import Request

ROOT = Path(__file__).parents[1]

IV = {
    "name": "iv",
    "parameters": {"CL": 2, "V": 20},
    "structure": {"compartments": 1},
    "observations": {"c": {"prediction": "central / V", "sd": 0.2}},
}
ORAL = IV | {"parameters": {"CL": 2, "V": 20, "KA": 1}, "structure": {"compartments": 1, "absorption": "first_order"}}
LOG = {
    "name": "log",
    "parameters": {"A": 12, "K": 0.15, "sigma": 0.3},
    "random_effects": {"eta": {"variance": 0.25}},
    "observations": {"c": {"prediction": "A * exp(-K * t + eta)", "distribution": "lognormal", "sd": "sigma"}},
}


def reference(*parts):
    folder = os.environ.get("NLMEVAL_REFERENCE")
    if not folder:
        pytest.skip("NLMEVAL_REFERENCE does not name the folder of reference results")
    return Path(folder, *parts)


def read(path):
    return pl.read_csv(path, infer_schema_length=None)


def as_model(content):
    if isinstance(content, Model):
        return content
    if isinstance(content, dict):
        return Model.from_content(content, "model.yaml")
    return Model.from_document(parse_document(textwrap.dedent(content), "model.yaml"))


def csv_text(table):
    """From a frame, or from rows separated by blanks, where a missing ID column stands for one subject."""
    if isinstance(table, pl.DataFrame):
        return table.write_csv()
    header, *rows = table.split()
    if not header.startswith("ID,"):
        header, rows = f"ID,{header}", [f"1,{row}" for row in rows]
    return "\n".join([header, *rows]) + "\n"


def engine_for(model, table):
    model = as_model(model)
    if isinstance(table, Path):
        return Engine(model, read_dataset(table, model))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_text(csv_text(table))
        return Engine(model, read_dataset(path, model))


def typical(model, table):
    engine = engine_for(model, table)
    return engine.typical().mean[~engine.data.is_dose]


def forecast(engine, target, distributions=False, **options):
    return predict(engine, Request(target=target, **options), distributions=distributions)[0]


def as_odes(model):
    """The same closed-form model, written as differential equations."""
    structure = model["structure"]
    exchanges = {1: [], 2: [("peripheral", "Q", "V2")], 3: [("peripheral", "Q2", "V2"), ("peripheral2", "Q3", "V3")]}
    volume = "V" if structure["compartments"] == 1 else "V1"
    odes = {"depot": "-KA * depot"} if structure.get("absorption") else {}
    odes["central"] = ("KA * depot" if odes else "") + f" - CL * central / {volume}"
    for name, flow, size in exchanges[structure["compartments"]]:
        odes[name] = f"{flow} * (central / {volume} - {name} / {size})"
        odes["central"] += f" - {odes[name]}"
    return model | {"structure": {"odes": odes}}
