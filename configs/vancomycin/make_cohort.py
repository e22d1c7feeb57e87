"""Writes cohort.csv: 500 simulated adults on vancomycin, whose clearance is 20% below Thomson 2009's."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from nlmeval.data.reader import read_dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.model.loading import load_model
from nlmeval.prediction.simulation import simulate


def design(rng, n):
    rows = []
    for patient in range(1, n + 1):
        female, age = rng.random() < 0.45, int(np.clip(rng.normal(62, 15), 18, 92))
        height = round(rng.normal(163 if female else 176, 7))
        weight = round(float(np.clip(rng.lognormal(np.log(27), 0.18) * (height / 100) ** 2, 42, 150)), 1)
        creatinine = round(float(np.clip(rng.lognormal(0, 0.3), 0.5, 3)), 2)
        person = {"AGE": age, "WT": weight, "HT": height, "SCR": creatinine, "SEX": "MF"[female], "DIAL": 0, "HAEM": 0}
        clearance = (140 - age) * weight / (72 * creatinine) * (0.85 if female else 1)
        interval = 12 if clearance > 55 else 24
        amount = 250 * int(np.clip(round(clearance * interval / 250), 2, 6))
        rows.append(
            {"ID": patient, "TIME": 0.0, "AMT": amount, "RATE": 500, "II": interval, "ADDL": 11, "DV": None} | person
        )
        for dose in np.sort(rng.choice(np.arange(1, 11), rng.integers(2, 6), replace=False)):
            after = amount / 500 + rng.uniform(1, 2) if rng.random() < 0.3 else interval - rng.uniform(0.2, 1.5)
            rows.append({"ID": patient, "TIME": round(dose * interval + after, 1), "DV": 1.0} | person)
    return pl.DataFrame(rows, infer_schema_length=None)


def cohort(model, n=500, seed=2009):
    """Levels are rounded as a laboratory would, and censored below 2 mg/L."""
    rng = np.random.default_rng(seed)
    table = design(rng, n)
    with TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder, "design.csv"))
        engine = Engine(model, read_dataset(path, model))
    levels = np.full(len(table), np.nan)
    levels[engine.data.is_level] = simulate(engine, engine.subject_jobs(wanted=engine.data.is_level), 1, rng)[0][:, 0]
    return table.with_columns(
        DV=pl.Series(np.maximum(levels, 2).round(1), nan_to_null=True), CENS=(levels < 2).astype(int)
    )


if __name__ == "__main__":
    content = load_model("vancomycin-thomson-2009").document.content
    content["parameters"]["TVCL"]["value"] *= 0.8
    cohort(Model.from_content(content, "simulating model")).write_csv(Path(__file__).with_name("cohort.csv"))
