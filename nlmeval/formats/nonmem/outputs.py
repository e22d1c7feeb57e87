"""What a run wrote: its estimates and its tables, with any delimiter."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

from nlmeval.base.errors import InputError
from nlmeval.formats.nonmem.control import ControlStream, Record, read_text

_CELL = re.compile(r'[^\s,"(]+(?:\([^)]*\))?')
_FINAL_ROW, _STANDARD_ERROR_ROW, _FIXED_ROW = "-1000000000", "-1000000001", "-1000000006"
_NO_STANDARD_ERROR = 1e10


def _number(cell: str, path: Path) -> Decimal:
    try:
        return Decimal(re.sub(r"(?<=\d)D?(?=[-+]\d)", "E", cell))  # Fortran drops the E of a long exponent
    except InvalidOperation:
        raise InputError(f"{path}: `{cell:.30}` is not a number.", "give the file as NONMEM wrote it.") from None


def _tables(path: Path) -> list[tuple[str, list[list[str]]]]:
    """Each table's title and rows, labels included."""
    tables: list[tuple[str, list[list[str]]]] = []
    for line in read_text(path).splitlines():
        is_title = line.lstrip().startswith("TABLE NO.")
        if is_title or not tables:
            tables.append((line if is_title else "", []))
        if not is_title and (cells := _CELL.findall(line.upper())):
            tables[-1][1].append(cells)
    return tables


@dataclass(frozen=True)
class Estimates:
    """Keyed as THETA(1), OMEGA(2,1) and SIGMA(1,1)."""

    path: Path
    values: dict[str, float]
    standard_errors: dict[str, float]
    fixed: set[str]


def find_estimates(stream: ControlStream) -> Path | None:
    steps = stream.all("ESTIMATION")
    stated = [stream.path.parent / name for record in reversed(steps) if (name := record.option("FILE"))]
    return next((path for path in (*stated[:1], stream.path.with_suffix(".ext")) if path.is_file()), None)


def read_estimates(path: Path) -> Estimates | None:
    """The first problem's last estimation step; None if that did not finish."""
    tables = [rows for title, rows in _tables(path) if not re.search(r" Problem=(?!1\b)", title)]
    rows = {row[0]: row for row in tables[-1]} if tables else {}
    if "ITERATION" not in rows or len(rows.get(_FINAL_ROW, ())) != len(rows["ITERATION"]):
        return None
    keys = [re.sub(r"^THETA(\d+)$", r"THETA(\1)", label) for label in rows["ITERATION"]]
    values, errors, fixed = (
        {key: float(_number(cell, path)) for key, cell in zip(keys, rows.get(row, ()), strict=False)}
        for row in (_FINAL_ROW, _STANDARD_ERROR_ROW, _FIXED_ROW)
    )
    errors = {key: error for key, error in errors.items() if 0 < error < _NO_STANDARD_ERROR}
    return Estimates(path, values, errors, {key for key, flag in fixed.items() if flag})


def _table_records(stream: ControlStream) -> dict[Path, Record]:
    return {stream.path.parent / name: record for record in stream.all("TABLE") if (name := record.option("FILE?"))}


def find_table(stream: ControlStream) -> Path | None:
    """The first table that exists, and has PRED for every record."""
    for path, record in _table_records(stream).items():
        is_partial = re.search(r"\b(FIRST(LAST|REC\w*)?ONLY|LASTONLY|EXCLUDE_BY|BY)\b", record.code, re.IGNORECASE)
        with suppress(InputError):  # a table that is absent or cut short proves nothing
            if not is_partial and read_predictions(stream, path):
                return path
    return None


def read_predictions(stream: ControlStream, path: Path) -> list[Decimal]:
    """PRED of the first table in the file, with the digits that were printed; empty if it has none."""
    tables = _tables(path)
    rows = [row for title, part in tables if title == tables[0][0] for row in part]
    records = {stated.name: record for stated, record in _table_records(stream).items()}
    code = records[path.name].code.upper() if path.name in records else "NOAPPEND"
    labels = {"PRED", *re.findall(r"\bPRED\s*=\s*(\w+)", code), *re.findall(r"(\w+)\s*=\s*PRED\b", code)}
    if rows and rows[0][0][0].isalpha():
        columns = [position for position, label in enumerate(rows[0]) if label in labels]
        rows = [row for row in rows if row != rows[0]]
    else:
        columns = [] if "NOAP" in code else [-3]  # NONMEM appends DV, PRED, RES and WRES
    if columns and any(len(row) != len(rows[0]) or len(row) <= max(columns[0], -columns[0]) for row in rows):
        raise InputError(f"{path}: its rows are incomplete.", "give the file as NONMEM wrote it.")
    return [_number(row[columns[0]], path) for row in rows] if columns else []
