"""The order of the records: by subject and time, and then by kind and content. The files' order has no say."""

from dataclasses import fields, replace

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import canonical, flags, to_numbers
from nlmeval.data.description import Description
from nlmeval.data.findings import Findings
from nlmeval.data.intake import note_removal
from nlmeval.data.joining.kinds import (
    GIVES_COVARIATES,
    IS_DOSE,
    IS_OTHER,
    IS_RESET,
    IS_RESET_AND_DOSE,
    IS_SAMPLE,
    Kinds,
)
from nlmeval.data.joining.stack import Stack
from nlmeval.data.table import Table

_ORDER_OF_KINDS = {
    "level-first": (IS_SAMPLE, IS_OTHER, IS_RESET, IS_RESET_AND_DOSE, IS_DOSE, GIVES_COVARIATES),
    "dose-first": (IS_RESET, IS_RESET_AND_DOSE, IS_DOSE, IS_OTHER, IS_SAMPLE, GIVES_COVARIATES),
}
_N_KINDS = len(_ORDER_OF_KINDS["level-first"])
_LARGEST_KEY = 2**30  # 34 years of seconds; the product of two, with the kinds, still fits in 64 bits
_REPLACES_THE_AMOUNTS = (1, 3)  # codes of SS; such a dose would wipe out one of the same time that came before it


@immutable
class Order:
    """The rows of the tables with times, sorted. A moment is one subject's one time."""

    rows: Ints  # in the stack
    kinds: Kinds
    moments: Ints  # numbered from 0
    is_record: Bools  # a row that only gives covariates is none, unless it is the first of its moment
    is_repeat: Bools  # a dose or a level that is like the row before in every column

    def keep(self, rows: Bools) -> "Order":
        """Return the flagged rows."""
        return Order(*(getattr(self, each.name)[rows] for each in fields(self)))

    def moments_with(self, rows: Bools) -> Ints:
        """Count, for each row, the flagged rows of its moment."""
        return np.bincount(self.moments[rows], minlength=self.moments[-1] + 1)[self.moments]


def sort_rows(stack: Stack, rows: Ints, keys: list[Ints | Floats], kinds: Kinds, same_time: str) -> Order:
    """Sort these rows of the stack. `keys` give each of them its moment, and `kinds` its kind."""
    rank = np.argsort(_ORDER_OF_KINDS[same_time]).astype(np.int8)[kinds]
    moment = _one_key(keys)
    order = np.argsort(moment * _N_KINDS + rank)
    starts_moment = np.append(True, np.diff(moment[order]) != 0)
    rows = rows[order]
    kinds = kinds[order]

    follows_its_like = np.append(False, np.diff(kinds) == 0) & ~starts_moment & (kinds != GIVES_COVARIATES)
    tied = np.flatnonzero(follows_its_like | np.append(follows_its_like[1:], False))
    is_repeat = np.zeros(len(rows), np.bool_)
    if len(tied):
        by_content, is_repeat[tied] = _by_content(stack, rows[tied], np.cumsum(~follows_its_like)[tied])
        rows[tied] = rows[tied][by_content]
    return Order(rows, kinds, np.cumsum(starts_moment) - 1, starts_moment | (kinds != GIVES_COVARIATES), is_repeat)


def _one_key(keys: list[Ints | Floats]) -> Ints:
    """Make one whole number that orders the rows as these keys do in turn, since that sorts several times quicker."""
    combined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        numbers = key - key.min()
        if numbers.max() >= _LARGEST_KEY or (numbers.astype(np.int64) + key.min() != key).any():
            numbers = _ranks(key)
        if combined.max() >= _LARGEST_KEY:
            combined = _ranks(combined)
        combined = combined * (int(numbers.max()) + 1) + numbers.astype(np.int64)
    return combined


def _ranks(values: Ints | Floats) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def settle_repeats(stack: Stack, order: Order, description: Description, findings: Findings) -> Order:
    """Drop the rows that were exported twice. A dose stays flagged if no rule says that, as it may be a second vial."""
    rule = description.repeats or (None if description.is_an_export else "each")
    if not order.is_repeat.any():
        return order
    if rule == "each":
        return replace(order, is_repeat=np.zeros_like(order.is_repeat))
    is_dose = np.isin(order.kinds, (IS_DOSE, IS_RESET_AND_DOSE))
    dropped = order.is_repeat & (~is_dose | (rule == "once"))
    for what, rows in (("doses", is_dose), ("samples", ~is_dose)):
        findings.count(f"{what} that repeat another row in every column, used once", int((dropped & rows).sum()))
    if dropped.any():
        cells = {name: stack.text(name).gather(order.rows[dropped]) for name in stack.names}
        repeats = Table("", cells, order.rows[dropped], findings)
        note_removal(repeats, dropped[dropped], "as exact repeats of other rows")
    return order.keep(~dropped)


def _by_content(stack: Stack, rows: Ints, groups: Ints) -> tuple[Ints, Bools]:
    """Order rows within their groups by their values, however spelt. Also flag, in that order, the repeats."""
    cells = {name: stack.text(name).gather(rows) for name in stack.names if name not in ("ID", "TIME")}
    keys: list[Ints | Floats | Bools | pl.Series] = [groups]
    if "SS" in cells:
        keys.append(~np.isin(to_numbers(cells["SS"]), _REPLACES_THE_AMOUNTS))
    for name in sorted(cells, key=lambda name: (name not in ("CMT", "DVID"), name not in ("AMT", "DV"), name)):
        keys += [to_numbers(cells[name]), canonical(cells[name])]
    frame = pl.DataFrame({f"key {position}": key for position, key in enumerate(keys)})
    order = frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy()
    return order, ~flags(frame[order].to_struct().is_first_distinct())


def episode_ranks(episodes: pl.Series) -> Ints:
    """Number the values of EPISODE in rising order, with 2 before 10. A missing one gets 0."""
    frame = pl.DataFrame({"number": to_numbers(episodes), "text": canonical(episodes)})
    ranks = frame.select(pl.when(pl.col("text").is_not_null()).then(pl.struct("number", "text").rank("dense")))
    return ranks.to_series().fill_null(0).to_numpy().astype(np.int64)
