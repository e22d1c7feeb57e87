"""Which line names the columns, and which lines are comments."""

import csv
import re
from typing import NamedTuple

import polars as pl

from nlmeval.data.description import STANDARD_COLUMNS, Description, name_key

CELL_BREAK = "\x1f"  # between cells that are already told apart, as a workbook's are
SEPARATORS = ("\t", ";", ",", "|", " ")
HEAD_LINES = 500  # how far down the header may be
_HEAD_CHARACTERS = 100_000


class Header(NamedTuple):
    separator: str
    names: list[str]
    first_record: int  # position among the lines
    recognised: bool = True


def is_comment(lines: pl.Series, marks: list[str]) -> pl.Series:
    """NONMEM's IGNORE=c: the line starts with that character, and `@` stands for any letter, `@` or `#`."""
    starts = "|".join("[A-Za-z@#]" if mark == "@" else pl.escape_regex(mark) for mark in marks)
    pattern = f'^ *"?({starts})' if marks else r"^\b\B"
    return (lines.str.contains(pattern) & ~lines.str.contains("^#(N/A|REF!|VALUE!|DIV/0!)")).fill_null(False)


def find_header(lines: pl.Series, description: Description, separators: tuple[str, ...]) -> Header:
    head = lines.head(HEAD_LINES).str.slice(0, _HEAD_CHARACTERS)
    comments = is_comment(head, description.comment).to_list()
    sources = {name_key(name): name_key(name) for name in STANDARD_COLUMNS}
    sources |= {name_key(name): name_key(source) for name, source in description.columns.items()}
    if description.names:
        return _by_position(head.to_list(), comments, description.names, sources["time"], separators)
    known, required = set(sources.values()), {sources["id"], sources["time"]}
    best: tuple[tuple[int, ...], Header] = ((-1,), Header(",", [], 0, False))
    for position, line in enumerate(head):
        for separator in separators:
            names = header_names(line, separator)
            keys = {name_key(name) for name in names}
            rank = (len(keys & required), len(keys & known) > 1, not comments[position], len(keys & known))
            if rank > best[0] or (rank == best[0] and separator != " " and len(names) > len(best[1].names)):
                best = rank, Header(separator, names, position + 1, bool(keys & known))
        # A title can mention ID and TIME, but no record follows it.
        following = "".join(head.slice(position + 1, 1))
        if best[0][0] == 2 and best[0][2] and re.match(r"\W*\d", following):
            break
    return best[1]


def header_names(line: str, separator: str) -> list[str]:
    """
    >>> header_names('# ID, "Weight, kg" ,#', ",")
    ['ID', 'Weight, kg', '#']
    """
    line = re.sub(r'^\s*("?)[#@]\s*(?=\w)', r"\1", line)
    if separator == " ":
        line = " ".join(line.split())
    quoted = '"' in line and separator != CELL_BREAK
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if quoted else line.split(separator)
    return [" ".join(cell.split()) for cell in cells]


def _by_position(
    head: list[str], comments: list[bool], names: list[str], time: str, separators: tuple[str, ...]
) -> Header:
    """Records start at the first line with a digit where TIME is; anything above is the file's own header."""
    keys = [name_key(name) for name in names]
    column = keys.index(time) if time in keys else 0
    samples = [line for line, comment in zip(head, comments, strict=True) if not comment][-20:]
    separator = max(separators, key=lambda sep: sum(min(len(header_names(line, sep)), len(names)) for line in samples))
    for position, line in enumerate(head):
        if re.match(r"\W*\d|.*\d:\d", "".join(header_names(line, separator)[column : column + 1])):
            return Header(separator, names, position)
    return Header(separator, names, 0)
