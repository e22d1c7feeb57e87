"""New outcomes on a dataset's design, as a table like the dataset's own."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from nlmeval.analyses.bound_models import require_unbound
from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.remarks import dosing_notes
from nlmeval.analyses.sampling_design import sampling_design
from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import InputError, counted
from nlmeval.base.executor import streamed
from nlmeval.data.assay import Limits
from nlmeval.data.dataset import Dataset
from nlmeval.data.places import named_lines
from nlmeval.engine.core import Engine
from nlmeval.engine.native.frames import WIDTH, whole_blocks
from nlmeval.model.definition import Model
from nlmeval.prediction import simulation
from nlmeval.results.files import Chunks, with_number_types
from nlmeval.results.predictions import Simulation
from nlmeval.results.records import Remark, note, warning
from nlmeval.specs.commands import SimulateSpec

_ROWS_PER_STREAM = 250_000  # of random numbers; with another size, a seed would give other levels
_ROWS_AT_ONCE = 750_000  # some tens of megabytes for each worker; a subject's first replicates cost the most
_ENOUGH_TABLES = 12  # for the workers to share evenly


def simulate(model: Model, data: Dataset, spec: SimulateSpec) -> Simulation:
    """Simulate a level at each sample. The replicates are drawn only as the result's table is read or written."""
    require_unbound(model, spec.command)
    engine = Engine(model, data)
    design = sampling_design(model, data)
    if not design.sampled.any():
        raise InputError(f"{data.source}: has no observation records to simulate.", "they need EVID 0 and MDV not 1.")
    remarks = data_warnings(data) + dosing_notes(engine) + _covariate_row_notes(data, design.only_covariates)
    simulator = _Simulator(engine, spec, design.sampled)
    result = Simulation(
        **describe_inputs(model, data),
        options=spec,
        n_simulated=int(design.sampled.sum()) * spec.replicates,
        remarks=remarks + simulator.unbounded_warnings(),
    )
    return result.with_files(simulations=Chunks(simulator.tables, spec.parquet))


def _covariate_row_notes(data: Dataset, passed_over: Bools) -> list[Remark]:
    if not passed_over.any():
        return []
    lines = named_lines(data.source, np.sort(data.line[passed_over]))
    text = (
        f"No level is simulated on {counted(int(passed_over.sum()), 'record')} with a covariate but no DV "
        f"({lines}); MDV 0 on a record asks for one."
    )
    return [note(text, shareable=False)]


def _stated_limits(data: Dataset) -> Limits:
    """Give the limits in the columns LLOQ and ULOQ, by which a table's CENS can be set anew."""
    lower = np.where(("LLOQ" in data.table) & ~np.isnan(data.lloq), data.lloq, -np.inf)
    upper = np.where(("ULOQ" in data.table) & ~np.isnan(data.uloq), data.uloq, np.inf)
    return Limits(lower, upper)


class _Simulator:
    def __init__(self, engine: Engine, spec: SimulateSpec, sampled: Bools) -> None:
        data = engine.data
        self.engine = engine
        self.spec = spec
        records = np.flatnonzero(sampled) if spec.observations_only else np.arange(len(data.time))
        self.records: Ints = records[np.argsort(data.line[records], stable=True)]
        self.row_of: Ints = np.zeros(len(data.time), np.int64)  # each of those records' place in a replicate
        self.row_of[self.records] = np.arange(len(records))
        self.limits = _stated_limits(data).take(self.records)
        who = ["ID", "EPISODE"] if data.has_episodes else ["ID"]
        columns = data.table.take(self.records).frame()
        columns = columns.select(*who, "TIME") if spec.observations_only else columns
        design = columns.with_columns(DV=pl.lit(None, pl.String))
        design = (with_number_types(design) if spec.parquet else design).drop("REPLICATE", strict=False)
        self.per_stream = WIDTH * max(1, _ROWS_PER_STREAM // (WIDTH * len(records)))  # replicates
        most_at_once = min(_ROWS_AT_ONCE // len(records), spec.replicates // _ENOUGH_TABLES)
        self.replicates_at_once = self.per_stream * max(1, most_at_once // self.per_stream)
        self.designs = pl.concat([design] * min(self.replicates_at_once, spec.replicates), rechunk=True)
        jobs = engine.subject_jobs(wanted=sampled)
        self.batches = [jobs.take(batch) for batch in jobs.batches(whole_blocks(self.per_stream))]

    def tables(self) -> Iterator[pl.DataFrame]:
        return streamed(self._table, range(0, self.spec.replicates, self.replicates_at_once), "simulating")

    def unbounded_warnings(self) -> list[Remark]:
        """Warn if a steady state may not exist. The result is made before its table, so the first replicates tell."""
        if not (self.engine.model.program.derivatives and self.engine.data.steady_state.any()):
            return []
        values = self._first_values
        n_unbounded = int(np.isposinf(values).sum())
        among = "" if len(values) == self.spec.replicates else f" in the first {counted(len(values), 'replicate')}"
        text = (
            f"For {counted(n_unbounded, 'simulated level')}{among}, the dose exceeds what can be eliminated at steady "
            "state. Such a level is unboundedly high: its DV is inf or, with the columns CENS and ULOQ, that limit."
        )
        return [warning(text, shareable=True)] if n_unbounded else []

    @cached_property
    def _first_values(self) -> Floats:
        return self._values(0)

    def _table(self, first: int) -> pl.DataFrame:
        data = self.engine.data
        values = self._values(first) if first else self._first_values
        count = len(values)
        columns = self.designs.head(values.size).to_dict()
        if "CENS" in self.designs:
            columns["CENS"] = pl.Series(self.limits.sides(values.T).T.ravel().astype(np.int64))
            values = np.where(np.isposinf(values), self.limits.upper, values)
        as_in_file = data.to_file_scale(values, data.endpoint[self.records])
        columns["DV"] = pl.Series(as_in_file.ravel(), nan_to_null=True)
        replicate = np.arange(first + 1, first + count + 1).repeat(len(self.records))
        return pl.DataFrame({"REPLICATE": replicate} | columns)

    def _values(self, first: int) -> Floats:
        """Simulate one table's [replicate, record] levels."""
        count = min(self.replicates_at_once, self.spec.replicates - first)
        values = np.full((count, len(self.records)), np.nan)
        parts = [slice(start, min(start + self.per_stream, count)) for start in range(0, count, self.per_stream)]
        for position, jobs in enumerate(self.batches):
            rngs = [simulation.stream(self.spec.seed, "simulate", first + part.start, position) for part in parts]
            streams = list(zip(parts, rngs, strict=True))
            draws = [simulation.draw_effects(jobs, part.stop - part.start, rng) for part, rng in streams]
            solution = self.engine.run(jobs, np.concatenate(draws, axis=2), many=True)
            if not (np.isfinite(solution.mean).all() and np.isfinite(solution.sd).all()):
                self.engine.require_solved(jobs, solution, slice(None), "for some simulated random effects")
            lognormal = self.engine.lognormal[jobs.wanted]
            for part, rng in streams:
                levels = simulation.measure(solution.mean[:, part], solution.sd[:, part], lognormal, rng)
                values[part, self.row_of[jobs.wanted]] = levels.T
        return values
