"""From a DATA argument to a validated `Dataset`."""

from pathlib import Path

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model


def read_dataset(path: Path, model: Model) -> Dataset:
    table = pl.read_csv(path, infer_schema=False, null_values=[".", "NA"]).rename(str.upper)

    def number(name: str, default: float = 0.0) -> Floats:
        if name.upper() not in table.columns:
            return np.full(table.height, default)
        return table[name.upper()].cast(pl.Float64).fill_null(default).to_numpy(writable=True)

    ids = table["ID"] if "ID" in table.columns else pl.Series(["1"] * table.height)
    starts = np.append(np.flatnonzero(np.diff(ids.rle_id().to_numpy().astype(np.int64), prepend=-1)), table.height)
    time, amount, cmt = number("TIME"), number("AMT"), number("CMT")
    evid = (number("EVID") if "EVID" in table.columns else amount > 0).astype(np.int64)
    dose = np.isin(evid, (1, 4))
    endpoint = np.maximum(number("DVID") - 1, 0).astype(np.int64)
    if "DVID" not in table.columns:
        for position, entry in enumerate(model.spec.observations.values()):
            if entry.cmt:
                code = model.compartments.index(entry.cmt) + 1 if entry.cmt in model.compartments else int(entry.cmt)
                endpoint[cmt == code] = position
    censored, lloq, level = number("CENS") == 1, number("LLOQ", np.nan), number("DV", np.nan)
    level = np.where((evid == 0) & (number("MDV") != 1), np.where(censored & ~np.isnan(lloq), lloq, level), np.nan)
    covariates = [
        number(name) if text is None else (table[name.upper()] == text).to_numpy()
        for name, text in model.covariate_inputs
    ]
    occasions = [number(name) for name in model.occasion_columns]
    return Dataset(
        source=str(path), files=(path,), ids=tuple(ids.gather(starts[:-1])), starts=starts,
        line=np.arange(table.height) + 2, time=time, evid=evid, amount=amount * dose, rate=number("RATE") * dose,
        duration=number("DUR") * dose, interval=number("II") * dose,
        additional=(number("ADDL") * dose).astype(np.int64), steady_state=(number("SS") * dose).astype(np.int64),
        compartment=(np.maximum(cmt - 1, 0) * dose).astype(np.int64), endpoint=endpoint, level=level,
        censored=censored & ~np.isnan(level), lloq=lloq, available=np.fmax(number("AVAILABLE", np.nan), time),
        covariates=np.array(covariates, np.float64).reshape(-1, table.height).T.copy(),
        occasions=np.array(occasions, np.int64).reshape(-1, table.height).T.copy(), table=table,
    )  # fmt: skip
