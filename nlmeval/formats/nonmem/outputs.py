"""The files that a run wrote, with any delimiter, and the estimates among them."""

import re
from dataclasses import field
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import read_text
from nlmeval.formats.nonmem.estimation import Estimation

_CELL = re.compile(r'[^\s,"(]+(?:\([^)]*\))?')  # a comma inside brackets, as in OMEGA(2,1), divides nothing

# The "iterations" under which a .ext file gives its results.
_FINAL_ROW = "-1000000000"
_STANDARD_ERROR_ROW = "-1000000001"
_FIXED_ROW = "-1000000006"
_NO_STANDARD_ERROR = 1e10  # what NONMEM prints for a parameter that has none
_FOR_A_TIE = 1.01  # a value of more digits that lies halfway was itself rounded, and may have gone either way


def printed_number(cell: str, path: Path) -> Decimal:
    """Read a number as Fortran prints it, and keep its digits."""
    try:
        return Decimal(re.sub(r"(?<=\d)D?(?=[-+]\d)", "E", cell))  # Fortran drops the E of a long exponent
    except InvalidOperation:
        raise InputError(f"{path}: `{cell:.30}` is not a number.", "give the file as NONMEM wrote it.") from None


def half_a_digit(printed: Decimal) -> float:
    """Return half a unit of the last printed digit. A printed zero is exact, since the format has an exponent."""
    if not printed.is_finite() or printed == 0:
        return 0.0
    return 10.0 ** int(printed.as_tuple().exponent) / 2


def rounds_to(value: float, printed: Decimal) -> bool:
    """Say whether a value may have been printed as this number."""
    return abs(value - float(printed)) <= half_a_digit(printed) * _FOR_A_TIE


class Section(NamedTuple):
    """The lines of a file under one title, as cells."""

    title: str
    rows: list[list[str]]  # labels included


def read_sections(path: Path) -> list[Section]:
    """Split a file at its titles. What precedes the first one has an empty title."""
    tables: list[Section] = []
    for line in read_text(path).splitlines():
        if line.lstrip().startswith("TABLE NO."):
            tables.append(Section(line.strip(), []))
            continue
        if not tables:
            tables.append(Section("", []))
        if cells := _CELL.findall(line.upper()):
            tables[-1].rows.append(cells)
    return tables


@immutable
class Estimates:
    """The final estimates in an .ext file or a listing, keyed as THETA(1), OMEGA(2,1) and SIGMA(1,1)."""

    path: Path
    values: dict[str, float]
    standard_errors: dict[str, float]
    fixed: set[str]
    rounding: dict[str, float] = field(default_factory=dict)  # how far a listing's values may be from the run's


def find_estimates(estimation: Estimation) -> Path | None:
    """Return the file that the last $ESTIMATION names, or else the .ext file beside the stream, if it exists."""
    control = estimation.stream.path
    candidates = [control.parent / estimation.file] if estimation.file else []
    candidates.append(control.with_suffix(".ext"))
    return next((path for path in candidates if path.is_file()), None)


def read_estimates(path: Path) -> Estimates | None:
    """Read the first problem's last estimation step. Return None if that did not finish."""
    steps = [table for table in read_sections(path) if not re.search(r" Problem=(?!1\b)", table.title)]
    rows: dict[str, list[str]] = {}
    for row in steps[-1].rows if steps else ():
        if row[0] == "ITERATION":  # without titles, only the labels begin a step
            rows.clear()
        rows[row[0]] = row
    if "ITERATION" not in rows or len(rows.get(_FINAL_ROW, ())) != len(rows["ITERATION"]):
        return None
    keys = [re.sub(r"^THETA(\d+)$", r"THETA(\1)", label) for label in rows["ITERATION"]]

    def numbers(row: str) -> dict[str, float]:
        return {key: float(printed_number(cell, path)) for key, cell in zip(keys, rows.get(row, ()), strict=False)}

    values = numbers(_FINAL_ROW)
    errors = {key: error for key, error in numbers(_STANDARD_ERROR_ROW).items() if 0 < error < _NO_STANDARD_ERROR}
    fixed = {key for key, flag in numbers(_FIXED_ROW).items() if flag}
    return Estimates(path, values, errors, fixed)
