"""What a run wrote: its estimates and its tables, with any delimiter."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from nlmeval.base.errors import InputError
from nlmeval.formats.nonmem.control import ControlStream, Record, read_text

_CELL = re.compile(r'[^\s,"(]+(?:\([^)]*\))?')  # a comma inside brackets, as in OMEGA(2,1), divides nothing
_PARTIAL_TABLE = re.compile(r"\b(FIRST(LAST|REC\w*)?ONLY|LASTONLY|EXCLUDE_BY|BY)\b", re.IGNORECASE)
_APPENDED_PRED = -3  # NONMEM appends DV, PRED, RES and WRES to a table

# The "iterations" under which a .ext file gives its results.
_FINAL_ROW = "-1000000000"
_STANDARD_ERROR_ROW = "-1000000001"
_FIXED_ROW = "-1000000006"
_NO_STANDARD_ERROR = 1e10  # what NONMEM prints for a parameter that has none


def _number(cell: str, path: Path) -> Decimal:
    try:
        return Decimal(re.sub(r"(?<=\d)D?(?=[-+]\d)", "E", cell))  # Fortran drops the E of a long exponent
    except InvalidOperation:
        raise InputError(f"{path}: `{cell:.30}` is not a number.", "give the file as NONMEM wrote it.") from None


class _Table(NamedTuple):
    title: str
    rows: list[list[str]]  # labels included


def _tables(path: Path) -> list[_Table]:
    tables: list[_Table] = []
    for line in read_text(path).splitlines():
        if line.lstrip().startswith("TABLE NO."):
            tables.append(_Table(line, []))
            continue
        if not tables:
            tables.append(_Table("", []))
        if cells := _CELL.findall(line.upper()):
            tables[-1].rows.append(cells)
    return tables


@dataclass(frozen=True)
class Estimates:
    """The final estimates in a .ext file, keyed as THETA(1), OMEGA(2,1) and SIGMA(1,1)."""

    path: Path
    values: dict[str, float]
    standard_errors: dict[str, float]
    fixed: set[str]


def find_estimates(stream: ControlStream) -> Path | None:
    """Return the last file that $ESTIMATION names, or else the .ext file beside the stream, if it exists."""
    stated = _files(stream, "ESTIMATION", "FILE")
    candidates = [path for path, _ in stated[-1:]] + [stream.path.with_suffix(".ext")]
    return next((path for path in candidates if path.is_file()), None)


def read_estimates(path: Path) -> Estimates | None:
    """Read the first problem's last estimation step. Return None if that did not finish."""
    steps = [table for table in _tables(path) if not re.search(r" Problem=(?!1\b)", table.title)]
    rows = {row[0]: row for row in steps[-1].rows} if steps else {}
    if "ITERATION" not in rows or len(rows.get(_FINAL_ROW, ())) != len(rows["ITERATION"]):
        return None
    keys = [re.sub(r"^THETA(\d+)$", r"THETA(\1)", label) for label in rows["ITERATION"]]

    def numbers(row: str) -> dict[str, float]:
        return {key: float(_number(cell, path)) for key, cell in zip(keys, rows.get(row, ()), strict=False)}

    values = numbers(_FINAL_ROW)
    errors = {key: error for key, error in numbers(_STANDARD_ERROR_ROW).items() if 0 < error < _NO_STANDARD_ERROR}
    fixed = {key for key, flag in numbers(_FIXED_ROW).items() if flag}
    return Estimates(path, values, errors, fixed)


def _files(stream: ControlStream, record_name: str, option: str) -> list[tuple[Path, Record]]:
    """List the files that the records of one name write, each with its record."""
    files = []
    for record in stream.all(record_name):
        if name := record.option(option):
            files.append((stream.path.parent / name, record))
    return files


def _table_records(stream: ControlStream) -> dict[Path, Record]:
    return dict(_files(stream, "TABLE", "FILE?"))


def find_table(stream: ControlStream) -> Path | None:
    """Return the first table that exists and has PRED for every record."""
    for path, record in _table_records(stream).items():
        with suppress(InputError):  # a table that is absent or cut short proves nothing
            if not _PARTIAL_TABLE.search(record.code) and read_predictions(stream, path):
                return path
    return None


def read_predictions(stream: ControlStream, path: Path) -> list[Decimal]:
    """Return PRED of the first table in the file, with the digits that were printed; empty if it has none."""
    tables = _tables(path)
    # A long table repeats its title and labels.
    rows = [row for table in tables if table.title == tables[0].title for row in table.rows]
    records = {stated.name: record for stated, record in _table_records(stream).items()}
    code = records[path.name].code.upper() if path.name in records else "NOAPPEND"
    synonyms = {"PRED", *re.findall(r"\bPRED\s*=\s*(\w+)", code), *re.findall(r"(\w+)\s*=\s*PRED\b", code)}
    has_labels = bool(rows) and rows[0][0][0].isalpha()
    if has_labels:
        labels = rows[0]
        column = next((position for position, label in enumerate(labels) if label in synonyms), None)
        rows = [row for row in rows if row != labels]
    else:
        column = None if "NOAP" in code else _APPENDED_PRED
    if column is None:
        return []
    if any(len(row) != len(rows[0]) or len(row) <= abs(column) for row in rows):
        raise InputError(f"{path}: its rows are incomplete.", "give the file as NONMEM wrote it.")
    return [_number(row[column], path) for row in rows]
