from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import InputError
from nlmeval.base.executor import streamed
from nlmeval.data.dataset import OBSERVATION, Dataset
from nlmeval.data.writing import write_csv
from nlmeval.engine.core import Engine
from nlmeval.engine.native.frames import WIDTH, whole_blocks
from nlmeval.model.definition import Model
from nlmeval.prediction.simulation import simulate, stream
from nlmeval.study.options import Options
from nlmeval.study.store import Draft, Step
from nlmeval.study.visit import Inputs, Visit, dosing_notes

_ROWS_AT_ONCE = 250_000


def require_uncalibrated(model: Model, command: str) -> None:
    if model.spec.calibration:
        frozen = f"its frozen model, {model.frozen.name}" if model.frozen else "the model without its `calibration`"
        raise InputError(
            f"{model.document.source} is recalibrated: it corrects one target's predictions, and is not a model of how "
            f"levels arise, which `{command}` needs.",
            f"use {frozen}.",
        )


def simulate_step(root: Path, inputs: Inputs, options: Options) -> Step:
    require_uncalibrated(inputs.model, "simulate")
    with Visit.open(root, inputs, options, uses_outcomes=False) as visit:
        subjects = visit.unsealed()

        def write(draft: Draft) -> None:
            engine = visit.engine(subjects)
            draft.summary["notes"] += dosing_notes(engine)
            simulator = _Simulator(engine, options)
            if options.parquet:
                _write_parquet(simulator, draft.folder / "simulations.parquet")
            else:
                with (draft.folder / "simulations.csv").open("wb") as file:
                    for position, table in enumerate(simulator.tables()):
                        write_csv(table, file, header=position == 0)
            draft.summary["n_simulated"] = int(simulator.sampled.sum()) * options.replicates

        recorded = options.recorded(None, "replicates", "observations_only", "parquet")
        return visit.step("simulate", recorded, subjects, write)


def _sampled(data: Dataset) -> Bools:
    """Observations, whether or not they have a level yet."""
    unmeasured = data.table["MDV"].cast(pl.Float64, strict=False).fill_null(0).to_numpy() if "MDV" in data.table else 0
    sampled = data.is_level | ((data.evid == OBSERVATION) & (unmeasured == 0))
    if not sampled.any():
        raise InputError(f"{data.source}: has no observation records to simulate.", "they need EVID 0 and MDV not 1.")
    return np.asarray(sampled)


def _typed(column: pl.Series) -> pl.Series:
    """Numbers where nothing is lost by it: the ID 007 stays text."""
    whole = column.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).equals(column):
        return whole
    real = column.cast(pl.Float64, strict=False)
    return real if real.null_count() == column.null_count() and column.name != "ID" else column


class _Simulator:
    def __init__(self, engine: Engine, options: Options) -> None:
        data = engine.data
        self.engine, self.options, self.sampled = engine, options, _sampled(data)
        self.jobs = engine.subject_jobs(wanted=self.sampled)
        records = np.flatnonzero(self.sampled) if options.observations_only else np.arange(len(data.time))
        self.records: Ints = records[np.argsort(data.line[records], stable=True)]
        design = data.table.select("ID", "TIME") if options.observations_only else data.table
        design = design[self.records].with_columns(DV=pl.lit(None, pl.String))
        self.design = pl.DataFrame([_typed(column) for column in design]) if options.parquet else design
        self.size = WIDTH * max(1, _ROWS_AT_ONCE // (WIDTH * len(records)))
        self.batches = [
            (self.jobs.take(batch), self.jobs.rows(batch)) for batch in self.jobs.batches(whole_blocks(self.size))
        ]

    def _values(self, first: int, count: int) -> Floats:
        """[replicate, record]"""
        values = np.full((len(self.engine.data.time), count), np.nan)
        for position, (jobs, _) in enumerate(self.batches):
            rng = stream(self.options.seed, "simulate", first, position)
            values[jobs.wanted], solution = simulate(self.engine, jobs, count, rng)
            self.engine.require_solved(jobs, solution, slice(None), "for some simulated random effects")
        return np.ascontiguousarray(values[self.records].T)

    def _table(self, first: int) -> pl.DataFrame:
        data, count = self.engine.data, min(self.size, self.options.replicates - first)
        values = self._values(first, count)
        columns = {"DV": pl.Series(data.to_file_scale(values, data.endpoint[self.records]).ravel(), nan_to_null=True)}
        if "CENS" in self.design:
            limits = data.lloq[self.records] if "LLOQ" in self.design else np.nan
            columns["CENS"] = pl.Series((values < limits).ravel().astype(np.int64))
        replicate = pl.Series("REPLICATE", np.arange(first + 1, first + count + 1).repeat(len(self.records)))
        table = pl.concat([self.design.drop("REPLICATE", strict=False)] * count, rechunk=True).with_columns(**columns)
        return table.insert_column(0, replicate)

    def tables(self) -> Iterator[pl.DataFrame]:
        return streamed(self._table, range(0, self.options.replicates, self.size), "simulating")


def _write_parquet(simulator: _Simulator, path: Path) -> None:
    tables, failures = simulator.tables(), []
    first = next(tables)

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        yield first
        try:
            yield from tables
        except Exception as error:  # polars would wrap it in one of its own
            failures.append(error)

    try:
        register_io_source(source, schema=first.schema).sink_parquet(path, compression="lz4", statistics=False)
    except pl.exceptions.ComputeError as error:  # how polars reports a full disk
        raise OSError(str(error).rpartition(": ")[2]) from None
    if failures:
        raise failures[0]
