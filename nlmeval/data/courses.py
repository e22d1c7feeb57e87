"""Dividing each person's records into courses of treatment: by EPISODE, or at the long pauses between doses."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, run_starts
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import canonical, choose, flags, to_numbers
from nlmeval.data.clock import read_clock
from nlmeval.data.dataset import DOSE, RESET_AND_DOSE
from nlmeval.data.deriving import DescriptionFormulas
from nlmeval.data.description import DATE_ORDERS, DOSING_COLUMNS, Description, name_key
from nlmeval.data.findings import Findings
from nlmeval.data.table import Table
from nlmeval.data.time_keys import gap_seconds
from nlmeval.data.timeline import hours_per_unit
from nlmeval.data.units import unit_factor

_COURSE_COLUMNS = ("EPISODE", "TIME", *DATE_ORDERS, "EVID", "DV", *DOSING_COLUMNS)  # what the division reads


def with_courses(
    table: Table, formulas: DescriptionFormulas, description: Description, factor: Fraction, unit: str | None
) -> Table:
    """Apply the formulas, and tell courses apart before any covariate is carried. Rows may change their order.

    `factor` turns elapsed times into the model's `unit`.
    """
    has_episodes = "EPISODE" in table or "episode" in map(name_key, description.derive)
    if table.as_nm_tran or not (has_episodes or gap_seconds(description.episode_gap)):
        return formulas.apply(table)

    def divided(table: Table) -> Table:
        order, episodes = _divide(formulas.preview(table, _COURSE_COLUMNS), description, factor, unit)
        columns = {name: cells.gather(order) for name, cells in table.columns.items()}
        return replace(table, columns=columns | {"EPISODE": episodes}, line=table.line[order])

    if "episode" in formulas.formula_inputs - set(map(name_key, description.derive)):
        table = divided(table)  # so that a condition on EPISODE finds one on every row
    table = divided(formulas.kept(table))
    episodes = table.text("EPISODE")
    n_later_courses = len(table.starts) - len(table.person_starts)  # this also fixes the subjects before any `derive`
    table.findings.count("courses after a subject's first, each with its own clock and random effects", n_later_courses)
    formulas.derived(table).columns["EPISODE"] = episodes
    return table


@immutable
class _Rows:
    """What the division needs of each row. Each person's rows are together."""

    person: Ints
    seconds: Floats
    dosing_ends: Floats  # when the last dose that the row implies has been given; its own time on other rows
    is_dose: Bools
    has_level: Bools

    def take(self, order: Ints) -> "_Rows":
        return _Rows(**{name: values[order] for name, values in vars(self).items()})


def _divide(table: Table, description: Description, factor: Fraction, unit: str | None) -> tuple[Ints, pl.Series]:
    """Return an order of the rows that puts each person's courses together, and the EPISODE of each in that order.

    Faults in the columns are left for the steps that read them.
    """
    gap = gap_seconds(description.episode_gap)
    if gap is None and not table.has_episodes:
        return np.arange(len(table)), table.text("EPISODE")
    rows, is_dated = _read_rows(table, description, factor, unit)
    order = _by_person_and_admission(table, rows, is_dated)
    rows = rows.take(order)
    episodes = _one_spelling(table.text("EPISODE")).gather(order)
    if episodes.is_not_null().any():
        if is_dated:
            episodes = _without_bare_episodes(table, episodes, rows)
        n_missing = episodes.null_count()
        episodes = _filled(episodes, rows)
        table.findings.count("records given the EPISODE of the nearest course", n_missing - episodes.null_count())
    if gap is not None:
        episodes = _divided_at_pauses(episodes, rows, gap)
    return order, episodes


def _read_rows(table: Table, description: Description, factor: Fraction, unit: str | None) -> tuple[_Rows, bool]:
    """Return the rows in the table's order, and whether they have dates."""
    hours = hours_per_unit(factor, unit)
    clock = read_clock(Table(table.source, table.columns, table.line, Findings()), description, hours)
    if gap_seconds(description.episode_gap) and unit_factor(unit or "h", "h") is None:
        hint = "use s, min, h, day or week in the model's `units`."
        table.findings.error(f"{table.source}: `episode_gap` cannot be converted to the model's {unit}.", hint)

    def numbers(name: str) -> Floats:
        return np.nan_to_num(to_numbers(table.text(name)))

    seconds = to_numbers(table.text("TIME")) * 3600 * hours if clock is None else clock.seconds
    has_drug = (numbers("AMT") > 0) | (numbers("SS") > 0) & (numbers("RATE") != 0)
    is_dose = has_drug & (np.isin(numbers("EVID"), (DOSE, RESET_AND_DOSE)) | ~table.given("EVID"))
    rate = numbers("RATE")
    infusion = np.where(rate > 0, numbers("AMT") / np.where(rate > 0, rate, 1), numbers("DUR"))
    dosing_lasts = np.maximum(numbers("ADDL") * numbers("II") + infusion, 0) * 3600 * hours
    rows = _Rows(
        person=_numbered(table.text("ID").fill_null(strategy="forward")),
        seconds=seconds,
        dosing_ends=seconds + np.where(is_dose, dosing_lasts, 0),
        is_dose=is_dose,
        has_level=table.given("DV") & ~is_dose,
    )
    return rows, clock is not None and clock.is_dated


def _numbered(cells: pl.Series) -> Ints:
    """Number the distinct values from 0, in the order in which they first appear."""
    firsts = cells.to_frame("cell").with_row_index().select(pl.col("index").min().over("cell")).to_series()
    return np.unique(firsts.to_numpy(), return_inverse=True)[1]


def _by_person_and_admission(table: Table, rows: _Rows, is_dated: bool) -> Ints:
    """Order the blocks in which a file lists admissions: by person and then, with dates, by time.

    A block is a run of rows with one ID and EPISODE. The rows within it are never sorted.
    """
    if not is_dated:
        return np.argsort(rows.person, stable=True)
    begins = np.fmin.reduceat(rows.seconds, table.starts[:-1])[table.subject]
    return np.lexsort((begins, rows.person))


def _one_spelling(episodes: pl.Series) -> pl.Series:
    """Write 2 and 2.0, or a and A, as the first of them is written."""
    frame = pl.DataFrame({"written": episodes, "meaning": canonical(episodes)})
    return frame.select(pl.col("written").first().over("meaning")).to_series()


def _without_bare_episodes(table: Table, episodes: pl.Series, rows: _Rows) -> pl.Series:
    """Clear the episodes without a dose or a level, such as a visit to the emergency room before an admission."""
    frame = pl.DataFrame({"person": rows.person, "episode": episodes, "dose": rows.is_dose, "level": rows.has_level})
    used = (pl.col("dose") | pl.col("level")) & pl.col("episode").is_not_null()
    # Where a person's doses have no EPISODE, the rows that have one are all that tells the admissions apart.
    doses_are_labelled = (~pl.col("dose") | pl.col("episode").is_not_null()).all().over("person")
    is_bare = ~used.any().over("person", "episode") & used.any().over("person") & doses_are_labelled
    bare = flags(frame.select(is_bare & pl.col("episode").is_not_null()).to_series())
    n_bare = frame.filter(bare).n_unique(["person", "episode"]) if bare.any() else 0
    table.findings.count("episodes without a dose or a level, joined to the nearest course", n_bare)
    return choose(bare, None, episodes)


def _filled(episodes: pl.Series, rows: _Rows) -> pl.Series:
    """Give an EPISODE to the rows that lack one. Two episodes divide in the longest pause between their doses.

    Where each is written once, it marks an admission, and so they divide in the last pause before that.
    """
    if not episodes.null_count():
        return episodes
    frame = pl.DataFrame({"person": rows.person, "episode": episodes})
    before = frame.select(pl.col("episode").forward_fill().over("person")).to_series()
    after = frame.select(pl.col("episode").backward_fill().over("person")).to_series()
    is_labelled = flags(episodes.is_not_null())
    stretch: Ints = np.cumsum(is_labelled, dtype=np.int64)  # a labelled row, and the unlabelled ones after it

    pauses = _Pauses.between(is_labelled | rows.is_dose, rows)
    is_written_once = frame.drop_nulls().is_unique().all()
    merit = np.where(np.isinf(pauses.length), np.inf, pauses.opens) if is_written_once else pauses.length
    best_first = np.lexsort((-merit, stretch[pauses.opens]))
    best = best_first[run_starts(stretch[pauses.opens][best_first])]
    cut = np.full(stretch[-1] + 1, len(stretch))
    cut[stretch[pauses.opens[best]]] = pauses.first_row_after[best]
    is_past_the_cut = np.arange(len(stretch)) >= cut[stretch]
    return choose(is_past_the_cut, after.fill_null(before), before.fill_null(after))


def _divided_at_pauses(episodes: pl.Series, rows: _Rows, gap: float) -> pl.Series:
    """Start a course in each pause between doses that is longer than `gap`. Without episodes, number them from 1."""
    frame = pl.DataFrame({"person": rows.person, "episode": episodes})
    block = frame.select(pl.struct("person", "episode").rle_id()).to_series().to_numpy().astype(np.int64)
    pauses = _Pauses.between(rows.is_dose, replace(rows, person=block))
    is_cut = np.zeros(len(block), np.bool_)
    is_cut[pauses.first_row_after[np.isfinite(pauses.length) & (pauses.length > gap)]] = True
    n_cuts = np.cumsum(is_cut)
    number = 1 + n_cuts - n_cuts[run_starts(block)][block]
    numerals = pl.Series(number).cast(pl.String)
    return choose(number == 1, episodes, episodes + " (" + numerals + ")").fill_null(numerals)


@immutable
class _Pauses:
    """The stretches of time between some of each person's rows."""

    opens: Ints  # the row before each
    length: Floats  # infinite where the clock starts again
    first_row_after: Ints  # the first row that is nearer to its end than to its beginning, or on the new clock

    @classmethod
    def between(cls, chosen: Bools, rows: _Rows) -> "_Pauses":
        anchors = np.flatnonzero(chosen)
        is_same_person = np.diff(rows.person[anchors]) == 0
        opens = anchors[:-1][is_same_person]
        closes = anchors[1:][is_same_person]

        restarts = np.diff(rows.seconds, prepend=-np.inf) < 0
        clock = np.cumsum(restarts | (np.diff(rows.person, prepend=-1) != 0))
        frame = pl.DataFrame({"clock": clock, "end": rows.dosing_ends})
        begins = frame.select(pl.col("end").fill_nan(None).cum_max().over("clock")).to_series().to_numpy()[opens]
        ends = rows.seconds[closes]
        on_one_clock = clock[opens] == clock[closes]
        # Complex numbers order by real part first, so these are in order of clock and then of time.
        moments = clock + 1j * np.nan_to_num(rows.seconds)
        after_middle = np.searchsorted(moments, clock[opens] + 1j * np.nan_to_num(begins + ends) / 2, side="right")
        first_row_after = np.where(on_one_clock, after_middle, np.searchsorted(clock, clock[closes]))
        return cls(opens, np.where(on_one_clock, ends - begins, np.inf), np.clip(first_row_after, opens + 1, closes))
