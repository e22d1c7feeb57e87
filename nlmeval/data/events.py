"""Who each record belongs to, what kind it is, and the doses."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import canonical, flags
from nlmeval.data.dataset import DOSE, MODELLED_DURATION, MODELLED_RATE, RESET, RESET_AND_DOSE
from nlmeval.data.table import SHOWN_PER_KIND, Table
from nlmeval.data.units import Factors, scaled
from nlmeval.model.definition import Model

MAX_ADDITIONAL = 100_000  # on one record
MAX_IMPLIED_DOSES = 50_000_000  # in all


class Events(NamedTuple):
    evid: Ints
    amount: Floats
    rate: Floats
    duration: Floats
    interval: Floats
    additional: Ints
    steady_state: Ints
    compartment: Ints


def read_ids(table: Table) -> tuple[str, ...]:
    hint = "repeat the ID on each of a subject's records; start a line of notes or units with #."
    table.refuse(~table.given("ID"), "ID", "every record needs one", hint)
    firsts = table.starts[:-1]
    ids = table.text("ID").gather(firsts).fill_null("")
    summary = firsts[flags(ids.str.contains("(?i)^((grand )?totals?|sum|mean|average):?$"))]
    table.refuse(np.isin(np.arange(len(table)), summary), "ID", "a summary row is not a record", "remove the row.")
    again = np.flatnonzero(~flags(ids.is_first_distinct()))
    faults = []
    for run in again[:SHOWN_PER_KIND].tolist():
        ended = table.line[table.starts[np.flatnonzero(flags(ids[:run] == ids[run]))[-1] + 1] - 1]
        faults.append(f"ID {ids[run]} ends on line {ended} and is used again on line {table.line[firsts[run]]}.")
    table.refuse_each(
        firsts[again], faults, "keep each subject's records together, or give different people different IDs."
    )
    distinct = ids.unique(maintain_order=True)
    if alike := distinct.filter(canonical(distinct).is_duplicated()).to_list():
        table.findings.warnings.append(f"{table.source}: IDs {listing(alike)} look alike but are different subjects.")
    commented = distinct.filter(distinct.str.contains(r"^[Cc]\d*$") & distinct.str.slice(1).is_in([*distinct, ""]))
    if len(commented):
        oddity = (
            f"IDs {listing(commented.to_list())} may mark comment rows; if so, state `comment: C` in a description."
        )
        table.findings.warnings.append(f"{table.source}: {oddity}")
    return tuple(ids)


def refuse_backward_time(table: Table, time: Floats, evid: Ints) -> None:
    rows = np.flatnonzero((np.diff(time) < 0) & (np.diff(table.subject) == 0) & (evid[1:] < RESET)) + 1
    cells = table.text("TIME")
    faults = [
        f"TIME runs backwards, from {cells[row - 1]} on line {table.line[row - 1]} to {cells[row]}."
        for row in rows[:SHOWN_PER_KIND].tolist()
    ]
    hint = "put the records in order (they are never sorted), or mark a restarted clock with EVID 3 or 4."
    table.refuse_each(rows, faults, hint)


def read_code(table: Table, name: str, codes: tuple[int, ...], rows: Bools | bool = True) -> Ints:
    """0 where missing."""
    values = np.nan_to_num(table.numbers(name, rows))
    known = np.isin(values, codes)
    table.refuse(~known, name, f"it must be one of {listing(codes)}", "correct it.")
    return np.where(known, values, 0).astype(np.int64)


def read_events(table: Table, model: Model, factors: Factors) -> Events:
    def quantity(name: str, rows: Bools | bool) -> Floats:
        values = np.nan_to_num(table.numbers(name, rows))
        table.refuse(values < 0, name, "it cannot be negative", "correct it, or remove the record.")
        return values

    amount, evid = quantity("AMT", True), read_code(table, "EVID", tuple(range(5)))
    unstated = ~table.given("EVID")
    if "EVID" in table:
        table.findings.count("records without an EVID, read as doses if they have an AMT", int(unstated.sum()))
    may_dose = unstated | np.isin(evid, (DOSE, RESET_AND_DOSE))
    steady_state, rate = read_code(table, "SS", (0, 1, 2), may_dose), np.nan_to_num(table.numbers("RATE", may_dose))
    evid[unstated & ((amount > 0) | ((steady_state > 0) & (rate != 0)))] = DOSE
    dose = np.isin(evid, (DOSE, RESET_AND_DOSE))
    if model.compartments:  # an explicit model may read AMT as a covariate, on any record
        table.refuse(~dose & (amount > 0), "AMT", "only EVID 1 and 4 give a dose", "correct EVID, or clear AMT.")
        if dose.any() and not steady_state.any():
            table.lacks("AMT", "which the doses need")
    amount, rate, steady_state = amount * dose, rate * dose + 0.0, steady_state * dose
    duration, interval, additional = (quantity(name, dose) for name in ("DUR", "II", "ADDL"))
    _check_repeats(table, amount, rate, interval, additional, steady_state)
    endless = (steady_state > 0) & (amount == 0) & (rate != 0)
    table.warn(dose & (amount == 0) & ~endless, "a dose record has no amount, and gives nothing.")
    compartment = _compartments(table, model, dose)
    rate, duration = _infusions(table, model, amount, rate, duration, compartment)
    return Events(
        evid,
        scaled(amount, factors.dose),
        np.where(rate > 0, scaled(rate, factors.dose / factors.time), rate),
        scaled(duration, factors.time),
        scaled(interval, factors.time),
        np.clip(additional, 0, MAX_ADDITIONAL).astype(np.int64),
        steady_state,
        compartment,
    )


def _check_repeats(
    table: Table, amount: Floats, rate: Floats, interval: Floats, additional: Floats, steady_state: Ints
) -> None:
    table.refuse(additional % 1 != 0, "ADDL", "it must be a whole number", "ADDL counts the doses after this one.")
    hint = "describe a long regimen by its steady state, with SS 1."
    table.refuse(additional > MAX_ADDITIONAL, "ADDL", f"a record may imply at most {MAX_ADDITIONAL:,} doses", hint)
    if np.minimum(additional, MAX_ADDITIONAL).sum() > MAX_IMPLIED_DOSES:
        table.findings.error(f"{table.source}: ADDL may imply at most {MAX_IMPLIED_DOSES:,} doses in all.", hint)
    table.refuse((additional > 0) & (interval == 0), "ADDL", "further doses need a positive II", "give their interval.")
    steady = steady_state > 0
    endless = steady & (amount == 0) & ((rate > 0) | (rate == MODELLED_RATE))
    hint = "give AMT and II or, for a constant infusion, RATE with AMT 0 and II 0."
    table.refuse(steady & ~endless & (interval == 0), "SS", "a steady state needs a positive II", hint)
    table.refuse(endless & (interval > 0), "II", "a constant infusion has no interval", hint)
    table.warn(
        (interval > 0) & (additional == 0) & ~steady & ("ADDL" not in table),
        "II is given without ADDL or SS, so the dose is given once.",
    )


def _compartments(table: Table, model: Model, dose: Bools) -> Ints:
    names = model.compartments
    if not names or "CMT" not in table:
        return np.zeros(len(table), np.int64)
    lookup = {"0": 0} | {key: at for at, name in enumerate(names) for key in (name.lower(), str(at + 1))}
    found = canonical(table.text("CMT")).fill_null("0").replace_strict(lookup, default=-1, return_dtype=pl.Int64)
    choices = listing([f"{at} ({name})" for at, name in enumerate(names, 1)], 20)
    table.refuse(dose & flags(found < 0), "CMT", "the model has no such compartment", f"choose from {choices}.")
    return np.where(dose, np.maximum(found.to_numpy(), 0), 0)


def _infusions(
    table: Table, model: Model, amount: Floats, rate: Floats, duration: Floats, compartment: Ints
) -> tuple[Floats, Floats]:
    """RATE and DUR, of which at most one is left standing on each record."""
    coded = np.isin(rate, (MODELLED_RATE, MODELLED_DURATION))
    table.refuse((rate < 0) & ~coded, "RATE", "the only negative codes are -1 and -2", "correct it.")
    # Recorded rates and durations are rounded, so they need agree only roughly.
    conflict = (rate > 0) & (duration > 0) & (amount > 0) & (np.abs(rate * duration - amount) > 0.02 * amount)
    table.refuse(
        conflict, "DUR", "it disagrees with AMT / RATE", "give only one of RATE and DUR, or check their units."
    )
    rate = rate.copy()
    for position, name in enumerate(model.compartments):
        here, dosing = compartment == position, model.spec.dosing.get(name)
        infused = (rate > 0) | (duration > 0)
        if (here & infused).any():
            blank = here & (amount > 0) & ~table.given("RATE") & ~table.given("DUR")
            table.warn(blank, f"a dose has no RATE or DUR and is a bolus, while others into {name} are infused.")
        for key, code in (("duration", MODELLED_DURATION), ("rate", MODELLED_RATE)):
            if getattr(dosing, key, None) is None:
                rate[here & (rate == code) & (duration > 0) & (key == "duration")] = 0.0
                hint = f"add `dosing: {{{name}: {{{key}: ...}}}}` to the model, or give RATE or DUR in the data."
                table.refuse(here & (rate == code), "RATE", f"the model has no {key} for doses into {name}", hint)
            else:
                oddity = f"the dose is a bolus, although the model has a {key} for {name}; RATE {code:g} would use it."
                table.warn(here & (amount > 0) & (rate == 0) & (duration == 0), oddity)
    return rate, np.where((rate == 0) & (amount > 0), duration, 0.0)
