"""From a file's grid to a table with the standard column names and one spelling of missing values and IDs."""

import re
from collections import Counter

import numpy as np
import polars as pl

from nlmeval.base.documents import Document
from nlmeval.base.errors import InputError, listing, near_miss
from nlmeval.data.cells import canonical, choose, flags, to_numbers, to_text, trimmed
from nlmeval.data.description import STANDARD_COLUMNS, Description, name_key
from nlmeval.data.findings import Findings
from nlmeval.data.grid import Grid
from nlmeval.data.table import Table

_OTHER_NAMES = {
    "AMT": ("dose", "amount"), "DV": ("conc", "concentration", "level"), "DUR": ("duration", "tinf"),
    "CENS": ("blq", "bql", "bloq"), "II": ("tau", "interval"), "RATE": (), "ADDL": (), "SS": (), "CMT": (),
    "EVID": (), "MDV": (), "LLOQ": ("loq",),
}  # fmt: skip


def standard_name(name: str) -> str:
    return name_key(name).upper() if name_key(name).upper() in STANDARD_COLUMNS else name


def named_table(
    source: str, grid: Grid, description: Description, document: Document, used: set[str], findings: Findings
) -> Table:
    """`used` holds the `name_key` of every column that will be read."""
    keys = [name_key(name) for name in grid.names]
    ignored = {name_key(name) for name in description.ignore}
    targets = {name_key(name) for name in description.columns}
    wanted = {(("columns", name), own) for name, own in description.columns.items()}
    for place, own in sorted(wanted | {(("ignore", ""), own) for own in description.ignore}):
        if name_key(own) not in keys:
            findings.errors.append(document.error(place, f"{source} has no column {own}.", near_miss(own, grid.names)))
    if len(targets) < len(description.columns):
        findings.errors.append(document.error(("columns",), "maps one name twice, in two letter cases.", "keep one."))
    needed = (used - targets - ignored) | {name_key(own) for own in description.columns.values()}
    for key in (key for key, times in Counter(keys).items() if times > 1 and key in needed):
        twins = [f"{grid.names[at]} (column {at + 1})" for at in range(len(keys)) if keys[at] == key]
        findings.error(f"{source}: the header has a duplicate column: {listing(twins)}.", "rename or remove one.")
    findings.raise_errors()

    table = Table(source, {}, grid.line, findings)
    for position, (name, key, cells) in enumerate(zip(grid.names, keys, map(trimmed, grid.cells), strict=True), 1):
        mapped = [standard_name(new) for new, own in description.columns.items() if name_key(own) == key]
        if key in ignored or (not key and cells.null_count() == len(cells)):
            continue
        if not mapped and (not key or key in targets or keys.index(key) + 1 < position):
            mapped = [f"{name} (column {position})".strip()]
            if key not in targets and position > 1:
                findings.warnings.append(f"{source}: column {position} has no name of its own, and is not used.")
        table.columns.update(dict.fromkeys(mapped or [standard_name(name)], cells))
    if not len(table) and table.columns:
        raise InputError(
            f"{source}: has a header but no records.", "export it again; lines that start with # are skipped."
        )
    if "ID" in table:
        table.columns["ID"] = _plain_ids(table)
    return table


def _plain_ids(table: Table) -> pl.Series:
    """Programs that hold IDs as floating-point numbers write 7 as 7.0 or 7.0000E+00."""
    ids = table.text("ID").str.replace(r"^(\d+)[.,]0*$", "$1")
    scientific = flags(ids.str.contains(r"^\d[.,]\d+[eE]\+\d+$"))
    if not scientific.any():
        return ids
    numbers = to_numbers(ids.str.replace(",", "."))
    digits = ids.str.extract(r"(\d+)[eE]").str.len_chars().to_numpy()
    whole = scientific & (numbers < 10.0 ** np.minimum(digits + 1, 15))
    table.warn(scientific & ~whole, "the ID is in scientific notation and may have lost digits, merging subjects.")
    return choose(whole, to_text(numbers), ids)


def apply_codes(table: Table, description: Description, document: Document, used: set[str]) -> None:
    """The description's `missing` and `recode`."""
    codes = canonical(pl.Series(description.missing, dtype=pl.String)).to_list()
    for name, cells in table.columns.items() if codes else ():
        if name != "ID":
            coded = flags(canonical(cells).is_in(codes))
            table.columns[name] = choose(coded, None, cells)
            if name_key(name) in used:
                table.findings.count(f"{name} cells with a missing-value code", int(coded.sum()))
    for name, meanings in description.recode.items():
        if (own := table.find(name)) is None:
            raise document.error(("recode", name), "is not a column.", near_miss(name, table.columns))
        old = canonical(pl.Series(list(meanings), dtype=pl.String))
        lookup = dict(zip(old, meanings.values(), strict=True))
        cells = table.columns[own]
        table.columns[own] = trimmed(canonical(cells).replace_strict(lookup, default=cells, return_dtype=pl.String))


def warn_of_unmapped(table: Table, used: set[str]) -> None:
    """A column such as `RATE (mg/h)` is not read, and the result would look plausible without it."""
    first_words = {name: re.split(r"[\s(\[_]", name_key(name))[0] for name in table.columns}
    for standard, others in _OTHER_NAMES.items():
        for name, word in first_words.items():
            if word in (standard.lower(), *others) and name_key(name) not in used and standard not in table:
                remedy = f"if it holds {standard}, map it in a data description: `columns: {{{standard}: {name}}}`."
                table.findings.warnings.append(f"{table.source}: column {name} is not used; {remedy}")
