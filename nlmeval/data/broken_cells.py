"""Cells in which a spreadsheet has no value to give: errors, formulas never computed, and merges across columns."""

import numpy as np

from nlmeval.data.cells import FAILED_LOOKUP, MERGED_ACROSS, SPREADSHEET_ERROR, UNCOMPUTED, choose, columns_with, flags
from nlmeval.data.description import DOSING_COLUMNS, NUMBER_COLUMNS, name_key
from nlmeval.data.table import Table

_FAULTS = {
    UNCOMPUTED: (
        "the workbook does not hold the formula's result",
        "open the workbook in a spreadsheet program, recalculate it, and save it.",
    ),
    MERGED_ACROSS: ("it is unclear which column the value belongs to", "unmerge the cells."),
}
_ERROR_HINT = "correct the formula, or list the error under `missing:` in a data description."


def refuse_broken_cells(table: Table, used: set[str]) -> None:
    """Refuse such cells in the columns that are read, where they would pass for an empty cell or for a category."""
    n_errors = len(table.findings.errors)
    for name, cells in columns_with(table.columns, "^[#(]").items():
        not_found = flags(cells == FAILED_LOOKUP)
        if name_key(name) in used:
            for mark, (fault, hint) in _FAULTS.items():
                table.refuse(flags(cells == mark), name, fault, hint)
            if name not in NUMBER_COLUMNS:  # those refuse any text, on the records that stay
                is_error = flags(cells.str.contains(f"^{SPREADSHEET_ERROR}$"))
                table.refuse(is_error, name, "a spreadsheet's error value", _ERROR_HINT)
            if name in DOSING_COLUMNS:  # elsewhere, #N/A is a usual way to say missing
                may_be_a_dose = ~table.filled("DV") | flags(table.text("DV") == FAILED_LOOKUP)
                if name != "AMT":
                    may_be_a_dose = table.filled("AMT")
                table.refuse(not_found & may_be_a_dose, name, "a dose may be lost or changed", _ERROR_HINT)
            table.findings.count(f"{name} formulas that give #N/A, read as missing", int(np.sum(not_found)))
        table.columns[name] = choose(not_found, None, cells)
    if len(table.findings.errors) > n_errors:  # reading on would refuse the same cells as text
        table.findings.raise_errors()
