"""TIME and AVAILABLE, in the model's time unit."""

from fractions import Fraction

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.data.cells import flags
from nlmeval.data.dates import DAY, Moments, holds_clock_times, read_moments
from nlmeval.data.description import Description, date_order
from nlmeval.data.table import Table
from nlmeval.data.units import scaled, unit_factor

_SERIAL_DATES = (29_221, 58_441)  # 1980 to 2060


def read_times(table: Table, description: Description, factor: Fraction, unit: str | None) -> tuple[Floats, Floats]:
    """Numbers are kept as they are; clock times count from the subject's first record."""
    hint = "give every record its time; start a line of notes or units with #."
    table.refuse(~table.given("TIME"), "TIME", "every record needs one", hint)
    if not holds_clock_times(table.text("TIME")):
        time = table.numbers("TIME")
        if (
            _SERIAL_DATES[0] < time.min()
            and time.max() < _SERIAL_DATES[1]
            and unit_factor("day", unit or "h") != factor
        ):
            oddity = "TIME looks like a spreadsheet's day numbers, but is not read as days; format it as dates."
            table.findings.warnings.append(f"{table.source}: {oddity}")
        if "DATE" in table and time.max() <= 24 and unit_factor("h", unit or "h") == factor:
            # Elapsed time starts at 0; these may be decimal hours of the day, as NONMEM would read them.
            first = table.starts[table.subject]
            later = flags(table.text("DATE") != table.text("DATE").gather(first)) & (time[first] > 0)
            hint = "write times of day as 20:30; or, if TIME is elapsed time, put `ignore: DATE` in a data description."
            table.refuse(later, "DATE", "the day changes, and TIME may be the time of day or elapsed time", hint)
        return scaled(time, factor), scaled(table.numbers("AVAILABLE"), factor)

    per_second = unit_factor("s", unit or "h")
    if per_second is None:
        hint = "use s, min, h, day or week in the model's `units`."
        table.findings.error(f"{table.source}: clock times cannot be converted to the model's {unit}.", hint)
    order = date_order(description.date_format)
    drawn = read_moments(table, "TIME", order)
    dated = not np.isnan(drawn.day).all()
    notes = {
        "the model states no time unit, so clock times are read as hours.": unit is None,
        "TIME holds dates without times of day, so every record is at midnight.": np.isnan(drawn.clock).all(),
        "no `timezone` is stated, so changes to and from summer time are not allowed for.": (
            dated and description.timezone is None and np.isnan(drawn.offset).all()
        ),
    }
    table.findings.warnings += [f"{table.source}: {note}" for note, applies in notes.items() if applies]
    time = _seconds(table, "TIME", drawn, drawn, description.timezone)
    available = np.full(len(table), np.nan)
    if table.given("AVAILABLE").any():
        available = _seconds(table, "AVAILABLE", read_moments(table, "AVAILABLE", order), drawn, description.timezone)
    origin = time[table.starts[table.subject]]
    return scaled(time - origin, per_second or factor), scaled(available - origin, per_second or factor)


def _seconds(table: Table, name: str, moments: Moments, time: Moments, zone: str | None) -> Floats:
    """Seconds on one clock, for moments that must have the parts that those of TIME have."""
    given = table.given(name)
    for part, values, pattern in zip(("date", "time of day"), moments, time, strict=False):
        unlike = given & (np.isnan(values) != np.isnan(pattern).all())
        table.refuse(unlike, name, f"only some times have a {part}", "write TIME and AVAILABLE one way throughout.")
    local = DAY * np.nan_to_num(moments.day) + np.nan_to_num(moments.clock)
    local[~given | (np.isnan(moments.day) & np.isnan(moments.clock))] = np.nan
    stated = ~np.isnan(moments.offset)
    if zone is None or np.isnan(time.day).all():
        if not np.isnan(time.offset).all() or stated.any():
            fault = "it has no UTC offset, while other times do"
            unstated = given & (~stated if not np.isnan(time.offset).all() else stated)
            table.refuse(unstated, name, fault, "state `timezone:` in a data description.")
        return local - np.nan_to_num(moments.offset)
    wall = pl.Series(np.round(local * 1000), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    utc = wall.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").dt.epoch("ms").to_numpy() / 1000
    fault = f"the clocks changed in {zone}, so this time occurred twice or not at all"
    table.refuse(
        np.isnan(utc) & ~np.isnan(local) & ~stated, name, fault, "correct it, or add its offset, as in +01:00."
    )
    return np.where(stated, local - moments.offset, utc)
