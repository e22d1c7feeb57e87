"""From whatever was given as data to a validated `Dataset`. This module shows the order of the steps."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.errors import InputError
from nlmeval.base.memory import compact
from nlmeval.data.cells import flags
from nlmeval.data.computed import add_computed
from nlmeval.data.courses import with_courses
from nlmeval.data.covariates import read_carried_back, read_covariates, read_occasions
from nlmeval.data.dataset import Dataset
from nlmeval.data.decoded import columns_of_all_models
from nlmeval.data.decoding import naming_the_guess
from nlmeval.data.deriving import DescriptionFormulas
from nlmeval.data.description import date_order
from nlmeval.data.events import Events, read_events
from nlmeval.data.file_units import units_in_names
from nlmeval.data.findings import Findings
from nlmeval.data.incomplete import without_incomplete_subjects
from nlmeval.data.intake import intake_of
from nlmeval.data.joining.unread import refuse_doses_not_given
from nlmeval.data.levels import read_levels
from nlmeval.data.naming import warn_of_unmapped
from nlmeval.data.oddities import warn_of_oddities
from nlmeval.data.opening import DescribedTable, open_source
from nlmeval.data.own_columns import OwnColumns
from nlmeval.data.passed_over import report_passed_over
from nlmeval.data.pauses import warn_of_joined_courses
from nlmeval.data.reserved import report_reserved_columns
from nlmeval.data.source import DataSource
from nlmeval.data.stop_times import use_stop_times
from nlmeval.data.table import Table
from nlmeval.data.text_columns import TextColumns, packed
from nlmeval.data.text_table import TextTable, grid_of, read_in_file_order
from nlmeval.data.timeline import read_timeline
from nlmeval.data.units import Factors, scaled, unit_factor
from nlmeval.data.unmatched import unmatched
from nlmeval.model.definition import Model

_OFTEN_EMPTY = (
    "rate",
    "duration",
    "interval",
    "additional",
    "steady_state",
    "compartment",
    "switch",
    "endpoint",
    "lloq",
    "uloq",
)


def read_dataset(source: DataSource, model: Model, findings: Findings | None = None) -> Dataset:
    """Read a table, a data frame or a data description, in the model's units.

    The InputError lists every fault that was found. A caller that wants them one by one passes its own `findings`.
    """
    findings = findings or Findings()
    with naming_the_guess(findings):
        return _read(open_source(source), model, findings)


def _read(described: DescribedTable, model: Model, findings: Findings) -> Dataset:
    own, factors, formulas = _rules(described, model)
    text = _read_text(described, formulas, model, findings)
    if text.described is not described:
        described = text.described
        own, factors, formulas = _rules(described, model)
    table, as_written = _apply_formulas(text, formulas, factors.time, model.spec.units.time)
    if not (described.parts or table.as_nm_tran):  # each of several tables has had its own turned into DUR
        use_stop_times(
            table, described.description, factors.time * (unit_factor(model.spec.units.time or "h", "s") or 1)
        )
    used = text.used
    data_hash = text.hash
    del text  # frees the records that have been excluded
    own.apply(table)
    # Values that have been refused still pass through, so that the other faults are found too.
    with np.errstate(all="ignore"):
        data = _interpret(table, as_written, described, model, factors)
        for statement in unmatched(findings):
            table.warn_overall(statement)
        report_reserved_columns(table, data, model, used)
        report_passed_over(table, data, model)
        warn_of_oddities(table, model, data)
        warn_of_joined_courses(table, described.description, model, data)
    findings.raise_errors()
    columns: dict[str, Any] = {name: compact(getattr(data, name)) for name in _OFTEN_EMPTY}
    kept_table, kept_as_written = packed(data.table, data.as_written)
    return replace(
        data,
        **columns,
        table=kept_table,
        as_written=kept_as_written,
        counts=tuple(findings.counts),
        warnings=tuple(findings.warnings),
        intake=intake_of(table, data.is_level, described.description.match_ids == "loose"),
        column_units={key: stated.unit for key, stated in own.units.items()},
        hash=data_hash,
        encoding_guess=findings.guess,
    )


def read_shared_table(described: DescribedTable) -> Table:
    """Read the columns that a description gives to every model, as text and without interpreting them."""
    findings = Findings()
    with naming_the_guess(findings):
        formulas = DescriptionFormulas(described.description, described.document, set())
        text = _read_text(described, formulas, None, findings)
        formulas = DescriptionFormulas(text.described.description, text.described.document, set())
        table, _ = _apply_formulas(text, formulas)
        findings.raise_errors()
    return table


def as_joined(described: DescribedTable) -> DescribedTable:
    """Return the description of the joined table, with the units that single tables, their rows or the file state."""
    if not described.parts and not _gives_units(described):
        return described
    formulas = DescriptionFormulas(described.description, described.document, set(columns_of_all_models()))
    try:
        return _read_text(described, formulas, None, Findings()).described
    except InputError:  # each model that the fault concerns reports it
        return described


def _gives_units(described: DescribedTable) -> bool:
    description = described.description
    if description.reader:
        return False
    return bool(units_in_names(description.columns, None)) or any(grid_of(described, set(), Findings())[0].units)


def _read_text(
    described: DescribedTable, formulas: DescriptionFormulas, model: Model | None, findings: Findings
) -> TextTable:
    if not described.parts:
        return read_in_file_order(described, formulas.used_columns, model, findings)
    from nlmeval.data.joining.join import join_tables  # a tidy table is spared the import

    return join_tables(described, formulas, model, findings)


def _rules(described: DescribedTable, model: Model) -> tuple[OwnColumns, Factors, DescriptionFormulas]:
    """Parse what the description says of the columns' values, so that a fault in it is found before a long reading."""
    own = OwnColumns(described.description, described.document, model)
    return own, own.factors(), DescriptionFormulas(described.description, described.document, own.shared_columns)


def _apply_formulas(
    text: TextTable, formulas: DescriptionFormulas, factor: Fraction = Fraction(1), unit: str | None = None
) -> tuple[Table, pl.DataFrame]:
    """Return the records that stay, by course and with their derived columns, and the same as written."""
    description = text.described.description
    table = without_incomplete_subjects(text.table, description, text.described.document)
    table = with_courses(table, formulas, description, factor, unit)
    as_written = text.as_written
    if not np.array_equal(table.line, text.table.line):
        as_written = as_written[np.searchsorted(text.table.line, table.line)]
    text.report(table)
    if not table.as_nm_tran:  # there a column means only what $INPUT says
        warn_of_unmapped(table, text.used)
        _refuse_marked_rows(table, text.used)
        if not description.is_an_export:  # whose tables have each been looked at
            refuse_doses_not_given(table, text.used)
    return table, as_written


def _refuse_marked_rows(table: Table, used: set[str]) -> None:
    if "C" in table and "c" not in used:
        hint = "state `comment: C` in a data description to leave such rows out, or `ignore: C` to keep them."
        marked = flags(table.text("C").str.contains("^[Cc]"))
        table.refuse(marked, "C", "column C marks this as a comment row, but no rule says so", hint)


def _interpret(
    table: Table, as_written: pl.DataFrame, described: DescribedTable, model: Model, factors: Factors
) -> Dataset:
    """Turn the columns of text into times, doses, levels and covariates."""
    description = described.description
    log_levels = description.dv_scale == "log"
    events = read_events(table, model, factors)
    timeline = read_timeline(table, description, events, factors.time, model.spec.units.time)
    time = timeline.time
    levels = read_levels(table, model, events.evid, factors, log_levels)
    _check_availability(table, time, timeline.available, is_level=~np.isnan(levels.level))
    standard = _standard_columns(table, model, factors, time, events)
    standard |= add_computed(table, model, factors, standard, events.evid, timeline.lead_in)
    return Dataset(
        source=table.source,
        files=described.files,
        starts=table.starts,
        line=table.line,
        **timeline._replace(available=np.fmax(timeline.available, time))._asdict(),
        **events._asdict(),
        **levels._asdict(),
        covariates=read_covariates(table, model, factors, standard),
        carried_back=read_carried_back(table, model, time),
        occasions=read_occasions(table, model),
        table=TextColumns(pl.DataFrame(table.columns)),
        as_written=TextColumns(as_written),
        cohort=description.cohort,
        level_factors=tuple(map(float, factors.levels)),
        log_levels=log_levels,
        date_order=date_order(description.date_format),
    )


def _check_availability(table: Table, time: Floats, available: Floats, is_level: Bools) -> None:
    table.refuse(is_level & (available < time), "AVAILABLE", "it is before the sample was drawn", "correct it.")
    if "AVAILABLE" in table:
        unstated = is_level & np.isnan(available)
        table.findings.count("levels without AVAILABLE, taken as known at once", unstated.sum())


def _standard_columns(table: Table, model: Model, factors: Factors, time: Floats, events: Events) -> dict[str, Floats]:
    """Return TIME and the dosing columns in the model's units, for a model that reads them as covariates."""
    # An explicit model may read AMT on any record, not only on doses.
    amount = events.amount if model.compartments else scaled(np.nan_to_num(table.numbers("AMT")), factors.dose)
    return {
        "TIME": time,
        "AMT": amount,
        "RATE": events.rate,
        "DUR": events.duration,
        "II": events.interval,
        "ADDL": events.additional.astype(np.float64),
        "SS": events.steady_state.astype(np.float64),
    }
