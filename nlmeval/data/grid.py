"""From a CSV, text, xlsx or Parquet file to columns of text that know their lines."""

import csv
import hashlib
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Ints
from nlmeval.base.errors import InputError, listing
from nlmeval.data.cells import NOT_TEXT, THREE_DECIMALS
from nlmeval.data.description import Description
from nlmeval.data.findings import Findings
from nlmeval.data.frames import frame_lines
from nlmeval.data.header import CELL_BREAK, SEPARATORS, Header, find_header, is_comment
from nlmeval.data.source import DATA_FRAME, Frame

MAX_BYTES = 2**30  # of a file, and of a workbook once unpacked
MAX_COLUMNS = 2_000
MAX_ROWS = 20_000_000
MAX_CELLS = 200_000_000
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


class Grid(NamedTuple):
    names: list[str]
    cells: list[pl.Series]
    line: Ints
    typed: bool  # numbers were stored as numbers, so their points do not show how text was typed


def read_grid(table: Path | Frame, description: Description, findings: Findings) -> tuple[Grid, str]:
    """Read a table. Also return the SHA-256 of the file's bytes, or of the frame's cells as text."""
    if not isinstance(table, Path):
        lines = frame_lines(table, decimal_commas=description.decimal == "comma")
        # Lengths first, because a cell may hold a line break.
        text = (lines.str.len_bytes().cast(pl.String) + ":" + lines).str.join("\n").item()
        grid = _from_lines(DATA_FRAME, lines, (CELL_BREAK,), description, findings)
        return grid, hashlib.sha256(text.encode()).hexdigest()
    path = table
    content = _read_bytes(path)
    content_hash = hashlib.sha256(content).hexdigest()
    if content.startswith(b"PAR1"):
        return _parquet(path, content, description, findings), content_hash
    if content.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path}: is compressed, encrypted or an old .xls workbook.", "save it as .xlsx or CSV.")
    typed = content.startswith(b"PK\x03\x04")
    if typed:
        from nlmeval.data.workbook import sheet_lines

        lines = sheet_lines(path, content, description, MAX_BYTES)
    else:
        lines = _text_lines(path, content)
    del content
    grid = _from_lines(str(path), lines, (CELL_BREAK,) if typed else SEPARATORS, description, findings)
    return grid._replace(typed=typed), content_hash


def _from_lines(
    path: str, lines: pl.Series, separators: tuple[str, ...], description: Description, findings: Findings
) -> Grid:
    filled = lines.str.contains(r'[^\s,;|"\x1f\x1a]')
    lines, line = lines.filter(filled), np.flatnonzero(filled.to_numpy()) + 1
    if lines.is_empty():
        raise InputError(f"{path}: is empty.", "export it again.")
    header = find_header(lines, description, separators)
    _check_size(path, len(lines), len(header.names))
    start = header.first_record
    findings.count("lines skipped above the first record, besides the header", max(start - 1, 0))
    repeated = lines[start:] == (lines[start - 1] if start else "")
    comments = is_comment(lines[start:], description.comment) & ~repeated
    findings.count("repeats of the header skipped", int(repeated.sum()))
    findings.count("comment lines excluded", int(comments.sum()))
    kept = ~(comments | repeated)
    cells, line = _split(path, lines[start:].filter(kept), line[start:][kept.to_numpy()], header, description, findings)
    return Grid(header.names, cells, line, typed=False)


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a table may hold at most {MAX_BYTES // 2**20:,} MiB.", "drop unused columns.")
        if not path.is_file():
            raise InputError(f"{path}: is not a regular file.", "name a table or a data description.")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}.", "check the path.") from None


def _check_size(path: Path | str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        limits = f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        raise InputError(f"{path}: a table may hold at most {limits}.", "drop unused columns, or split the cohort.")


def _text_lines(path: Path, content: bytes) -> pl.Series:
    encoding: str | None = "ascii"
    if not content.isascii() or b"\0" in content:  # spares plain files the import
        import chardet

        encoding = chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{path}: is not a table.", "give CSV or other delimited text, xlsx or Parquet.")
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()  # unifies line ends
    _check_size(path, text.count("\n"), 1)
    return pl.Series([text]).str.split("\n").explode().str.strip_chars_start("\ufeff")


def _split(
    path: str, lines: pl.Series, line: Ints, header: Header, description: Description, findings: Findings
) -> tuple[list[pl.Series], Ints]:
    separator, width = header.separator, len(header.names)
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"\s+", " ")
    if separator != CELL_BREAK and lines.str.contains('"', literal=True).any():
        lines, line = _unquote(path, lines, line, separator, width)
        separator = CELL_BREAK
    *cells, surplus = lines.str.splitn(separator, width + 1).struct.unnest().get_columns()
    if not header.recognised or lines.is_empty():
        return cells, line

    def where(rows: pl.Series) -> str:
        numbers = line[rows.to_numpy()].tolist()
        return f"{path}:{numbers[0]}" + (f" (also {listing(numbers[1:])})" if numbers[1:] else "")

    sizes = lines.str.count_matches(separator, literal=True) + 1
    usual = int(np.bincount(sizes.to_numpy()).argmax())
    long = surplus.str.contains(rf"[^\s{re.escape(separator)}]").fill_null(False)
    if long.any() and not description.names:
        hint = "quote cells that hold the separator, such as decimal commas, or name every column."
        raise InputError(f"{where(long)}: has more cells than the header's {width}.", hint)
    odd = sizes != (width if header.separator == " " and not description.names else usual)
    if odd.any() and header.separator == " ":
        raise InputError(f"{where(odd)}: has too few cells, or too many.", "between blanks, write . for an empty cell.")
    if odd.any() and header.separator != CELL_BREAK:
        findings.warnings.append(f"{where(odd)}: lacks the usual {usual} cells; check that no value is displaced.")
    return cells, line


def _unquote(path: str, lines: pl.Series, line: Ints, separator: str, width: int) -> tuple[pl.Series, Ints]:
    """Records with CELL_BREAK between their cells, and the line on which each starts."""
    reader = csv.reader((f"{text}\n" for text in lines), delimiter=separator, skipinitialspace=True)
    records, starts = [], [0]
    try:
        for cells in reader:
            if reader.line_num > starts[-1] + 1:
                spanned = lines[starts[-1] : reader.line_num].str.count_matches(separator, literal=True)
                if (spanned >= width - 1).sum() > 1:  # whole records have been swallowed
                    raise csv.Error
            records.append(CELL_BREAK.join(cells))
            starts.append(reader.line_num)
    except csv.Error:
        fault = "a quotation mark opens a cell that runs over other records, or is very long."
        raise InputError(f"{path}:{line[starts[-1]]}: {fault}", "remove the mark, or close it.") from None
    return pl.Series(records, dtype=pl.String), line[starts[:-1]]


def _parquet(path: Path, content: bytes, description: Description, findings: Findings) -> Grid:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        _check_size(path, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
        cells = [_as_text(column.alias("cell")) for column in frame.get_columns()]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}", "export it again.") from None
    if not cells:
        raise InputError(f"{path}: is empty.", "export it again.")
    comments = is_comment(cells[0], description.comment)
    findings.count("comment lines excluded", int(comments.sum()))
    names = (description.names or frame.columns)[: len(cells)]
    kept = [column.filter(~comments) for column in cells[: len(names)]]
    return Grid(names, kept, np.flatnonzero(~comments.to_numpy()) + 2, typed=True)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return pl.repeat(NOT_TEXT, len(column), eager=True)
    if column.dtype == pl.Duration:
        seconds = pl.lit(column).dt.total_seconds()
        minutes_and_seconds = (part.cast(pl.String).str.zfill(2) for part in (seconds // 60 % 60, seconds % 60))
        return pl.select(pl.concat_str(seconds // 3600, *minutes_and_seconds, separator=":")).to_series()
    text = column.cast(pl.String)
    return text.str.replace(THREE_DECIMALS, "${0}0") if column.dtype.is_numeric() else text
