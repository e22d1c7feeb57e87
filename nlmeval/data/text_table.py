"""The records as text under their final names, before the description's formulas act on them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from nlmeval.base.immutable import immutable
from nlmeval.data.broken_cells import refuse_broken_cells
from nlmeval.data.decimals import use_decimal_points
from nlmeval.data.decoded import decoded
from nlmeval.data.description import name_key
from nlmeval.data.file_units import units_in_columns, units_in_names, with_units_of_the_file
from nlmeval.data.findings import Findings
from nlmeval.data.grid import Grid, read_grid, read_text_lines
from nlmeval.data.intake import note_export
from nlmeval.data.naming import clear_missing_codes, named_table, recode
from nlmeval.data.nmtran.reading import read_as_nm_tran
from nlmeval.data.opening import DescribedTable
from nlmeval.data.table import Table
from nlmeval.model.definition import Model


@immutable
class TextTable:
    """One file's records in its own order, or those of several in the order of subject and time."""

    table: Table
    as_written: pl.DataFrame  # the same rows before `recode` and `derive`
    described: DescribedTable  # with the units that the table has, and the formulas that are yet to be applied
    hash: str
    used: set[str]  # the `name_key` of every column that bears on the result
    report: Callable[[Table], None] = lambda table: None  # notes what matters only for the records that stay


def read_in_file_order(described: DescribedTable, used: set[str], model: Model | None, findings: Findings) -> TextTable:
    """Read the one table of a description."""
    description = described.description
    document = described.document
    grid, table_hash = grid_of(described, used, findings)
    table = named_table(described.name, grid, description, document, used, findings)
    writing = grid.writing
    del grid  # frees the columns of a large table that have been replaced

    table.require("ID", "which is always required")
    if "time" not in map(name_key, description.derive):
        table.require("TIME", "which is always required")
    findings.raise_errors()
    note_export(table, Path(described.name).name)

    if not table.as_nm_tran:
        use_decimal_points(table, description.decimal, writing, used)
    clear_missing_codes(table, description.missing, used)
    data_hash = described.hash([table_hash])
    as_written = pl.DataFrame(table.columns)
    recode(table, description, document)
    refuse_broken_cells(table, used)
    if not table.as_nm_tran:
        derived = set(map(name_key, description.derive))
        table.units = units_in_columns(table, used, derived) | units_in_names(description.columns, model) | table.units
    if table.units:
        described = replace(described, description=with_units_of_the_file(table, description, model, used, derived))
    return TextTable(table, as_written, described, data_hash, used)


def grid_of(described: DescribedTable, used: set[str], findings: Findings) -> tuple[Grid, str]:
    """Decode a table, and also return its hash."""
    description = described.description
    assert described.table is not None
    if description.reader is None:
        table = described.table if isinstance(described.table, Path) else id(described.table)
        keys = repr(vars(description) | {"models": None})  # one file may be listed twice, as for two sheets
        return decoded((table, keys), partial(read_grid, described.table, description), findings)
    lines, table_hash = read_text_lines(described.table, description.encoding, findings)
    return read_as_nm_tran(described.name, lines, description, used, findings), table_hash
