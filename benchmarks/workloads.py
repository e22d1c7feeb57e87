"""The simulated workloads of make_workloads.py, one at a time, with their models."""

from pathlib import Path

import make_workloads
import numpy as np
import polars as pl

from nlmeval.base.documents import read_document
from nlmeval.data.reader import read_dataset
from nlmeval.model.loading import load_model

MODELS = Path(__file__).parent / "models"


def workload(name, subjects, seed=1):
    """`subjects` is a number of them, or their IDs."""
    stream = ["tdm", "oral", "mm"].index(name)
    rows = [
        (i, *row)
        for i in (range(1, subjects + 1) if isinstance(subjects, int) else subjects)
        for row in getattr(make_workloads, name)(np.random.default_rng([seed, stream, i]))[0]
    ]
    table = pl.DataFrame(rows, make_workloads.HEADER.split(","), orient="row")
    return table.with_columns(pl.col("EVID", "MDV", "CMT").cast(pl.Int64))


def workload_model(name):
    return read_document(MODELS / f"{name}.yaml").content


def scaled(content, factor):
    """With each parameter and variance multiplied by `factor()`."""
    parameters = {
        name: value | {"value": value["value"] * factor()} if isinstance(value, dict) else value * factor()
        for name, value in content["parameters"].items()
    }
    effects = {
        name: each | {"variance": each["variance"] * factor()} for name, each in content["random_effects"].items()
    }
    return content | {"parameters": parameters, "random_effects": effects}


def load_workload(folder, name, subjects, seed):
    model, path = load_model(MODELS / f"{name}.yaml"), folder / f"{name}.csv"
    workload(name, subjects, seed).write_csv(path)
    return model, read_dataset(path, model)
