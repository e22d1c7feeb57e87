"""From a DATA argument to a validated `Dataset`."""

from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.data.cells import flags
from nlmeval.data.clock import read_times
from nlmeval.data.covariates import read_covariates, read_occasions
from nlmeval.data.dataset import Dataset
from nlmeval.data.decimals import use_decimal_points
from nlmeval.data.deriving import Recipe
from nlmeval.data.description import date_order, name_key
from nlmeval.data.events import read_events, read_ids, refuse_backward_time
from nlmeval.data.findings import Findings
from nlmeval.data.grid import read_grid
from nlmeval.data.levels import read_levels
from nlmeval.data.naming import apply_codes, named_table, warn_of_unmapped
from nlmeval.data.oddities import warn_of_oddities
from nlmeval.data.opening import DescribedTable, open_source
from nlmeval.data.source import DataSource
from nlmeval.data.table import Table
from nlmeval.data.units import conversion_factors, scaled
from nlmeval.model.definition import Model


def read_dataset(source: DataSource, model: Model, findings: Findings | None = None) -> Dataset:
    """Read a table, a data frame or a data description. The error lists every fault; `findings` keeps them apart."""
    findings = findings or Findings()
    described = open_source(source)
    description = described.description
    factors = conversion_factors(description.units, described.document, model)
    table, table_hash = _read_table(described, model, findings)
    # Values that have been refused still pass through, so that the other faults are found too.
    with np.errstate(all="ignore"):
        ids = read_ids(table)
        time, available = read_times(table, description, factors.time, model.spec.units.time)
        events = read_events(table, model, factors)
        refuse_backward_time(table, time, events.evid)
        logged = description.dv_scale == "log"
        levels = read_levels(table, model, events.evid, factors, logged)
        is_level = ~np.isnan(levels.level)
        table.refuse(is_level & (available < time), "AVAILABLE", "it is before the sample was drawn", "correct it.")
        if "AVAILABLE" in table:
            findings.count("levels without AVAILABLE, taken as known at once", (is_level & np.isnan(available)).sum())
        standard = {
            "TIME": time, "RATE": events.rate, "DUR": events.duration, "II": events.interval,
            "ADDL": events.additional.astype(np.float64), "SS": events.steady_state.astype(np.float64),
            "AMT": events.amount if model.compartments else scaled(np.nan_to_num(table.numbers("AMT")), factors.dose),
        }  # fmt: skip
        data = Dataset(
            source=table.source,
            files=described.files,
            hash=described.hash(table_hash),
            ids=ids,
            starts=table.starts,
            line=table.line,
            time=time,
            **events._asdict(),
            **levels._asdict(),
            available=np.fmax(available, time),
            covariates=read_covariates(table, model, factors, standard),
            occasions=read_occasions(table, model),
            table=pl.DataFrame(table.columns),
            cohort=description.cohort,
            level_factors=tuple(map(float, factors.levels)),
            log_levels=logged,
            date_order=date_order(description.date_format),
        )
        warn_of_oddities(table, model, data)
    findings.raise_errors()
    return replace(data, counts=tuple(findings.counts), warnings=tuple(findings.warnings))


def _read_table(described: DescribedTable, model: Model, findings: Findings) -> tuple[Table, str]:
    """The records that stay, as text under their final column names."""
    description = described.description
    document = described.document
    needed = [*(name for name, _ in model.covariate_inputs), *model.occasion_columns]
    recipe = Recipe(description, document, set(map(name_key, needed)))
    grid, table_hash = read_grid(described.table, description, findings)
    table = named_table(described.name, grid, description, document, recipe.used, findings)
    typed = grid.typed
    del grid
    for name in ("ID", "TIME"):
        if name == "ID" or "time" not in map(name_key, description.derive):
            table.lacks(name, "which is always required")
    findings.raise_errors()
    use_decimal_points(table, description.decimal, typed, recipe.used)
    apply_codes(table, description, document, recipe.used)
    table = recipe.apply(table)
    warn_of_unmapped(table, recipe.used)
    if "c" not in recipe.used:
        hint = "state `comment: C` in a data description to leave such rows out, or `ignore: C` to keep them."
        marked = flags(table.text("C").str.contains("^[Cc]"))
        table.refuse(marked, "C", "column C marks this as a comment row, but no rule says so", hint)
    return table, table_hash
