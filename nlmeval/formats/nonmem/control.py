"""A control stream's first problem, as records that pharmpy parses only when they are asked for."""

import re
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark
from lark.exceptions import UnexpectedInput
from pharmpy.model.external.nonmem.records import factory, parsers

from nlmeval.base import spelling
from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.records import HARMLESS, REFUSED, TRANSLATED, record_name

# INCLUDE needs no $. A file of this name only declares NONMEM's own variables.
_DECLARATIONS = re.compile(r"\$?\bINCLUDE[ \t]+\S*NONMEM_RESERVED.*", re.IGNORECASE)
_RECORD_NAME = re.compile(
    r"^[ \t]*(?:\$([A-Z]+)|(INCLUDE)(?=[ \t]+[^\s=;]+[ \t\d]*(?:;|$)))", re.IGNORECASE | re.MULTILINE
)
# In a listing, NONMEM's report follows the copy of the control stream and whichever of these messages there are.
_REPORT = re.compile(r"^[1 ]?NONLINEAR MIXED EFFECTS MODEL PROGRAM", re.MULTILINE)
_MESSAGES = re.compile(
    r"^ *(?:NM-TRAN MESSAGES|WARNINGS AND ERRORS \(IF|License Registered to|\*+ NONMEM LIC)", re.MULTILINE
)
_CODE_RECORDS = ("PK", "DES", "ERROR", "PRED", "INFN")
_BY_HAND = "write this model's file by hand."
# Additions to pharmpy's grammar of code: a condition used as a number, MIN and MAX, and more statements.
_MORE_CODE = r"""
%extend atom: _lpar bool_expr _rpar -> real_expr
%extend _fn2: extreme
%extend logical_if: IF _condition return
%extend _double_subscript: _lpar name _sep (name | index) _rpar | _lpar index _sep name _rpar
extreme: EXTREME
EXTREME.2: /D?(MIN|MAX)1?/i FOLLOWED_BY_A_PARENTHESIS_LOOKAHEAD
"""


def read_text(path: Path) -> str:
    """Read one of a run's files, tolerating comments in another encoding."""
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.", "check the path.") from None


def is_listing(path: Path) -> bool:
    """Say whether a file holds NONMEM's report of a run."""
    return bool(_REPORT.search(read_text(path)))


def holds_control_stream(listing: Path) -> bool:
    """Say whether a listing starts with a copy of its control stream."""
    return any(record.name == "INPUT" for record in _split_into_records(listing))


def _before_the_report(text: str) -> str:
    report = _REPORT.search(text)
    if report is None:
        return text
    return text[: (_MESSAGES.search(text, 0, report.start()) or report).start()]


def line_breaks(found: re.Match[str]) -> str:
    """Return only the line breaks of a match, so that removing it keeps the line numbers of later errors."""
    return re.sub(r"[^\n]", "", found[0])


def refusal_at(path: Path, line: int | None, construct: str, hint: str = "") -> InputError:
    """Return the error for a construct that cannot be translated exactly, with its line if that is known."""
    place = f"{path}:{line}" if line else path
    return InputError(f"{place}: cannot be translated exactly: {construct}.", hint or _BY_HAND)


@cache
def _code_parser() -> Any:
    base = parsers.CodeRecordParser
    path = parsers.grammar_root / base.grammar_filename
    options = base.lark_options | base.grammar_options
    lark = Lark(path.read_text() + _MORE_CODE, source_path=str(path), **options)
    return type("ExtendedCodeParser", (base,), {"lark": lark})


@immutable
class Record:
    """One record of a control stream, such as $PK, under its full name."""

    source: Path
    line: int
    name: str
    text: str  # what follows the name

    @property
    def code(self) -> str:
        """The text without its comments, line for line."""
        return re.sub(r";.*", "", self.text)

    def error(self, fault: str, hint: str = "", offset: int = 0) -> InputError:
        """Return an error that points `offset` lines into this record."""
        return InputError(f"{self.source}:{self.line + offset}: ${self.name}: {fault}", hint)

    def refusal(self, construct: str, hint: str = "", offset: int = 0) -> InputError:
        """Return the error for a construct, `offset` lines into this record, that cannot be translated exactly."""
        return refusal_at(self.source, self.line + offset, construct, hint)

    def parsed(self, text: str) -> Any:
        """Return pharmpy's record for `text`, which has this record's lines, adapted to pharmpy's grammar."""
        record_class, _ = factory.known_records[self.name]
        return record_class(self.name, f"${self.name}", self.tree(text))

    def tree(self, text: str) -> Any:
        """Return the syntax tree alone: pharmpy's own reading of code simplifies it, and fails on some."""
        parser = _code_parser() if self.name in _CODE_RECORDS else factory.known_records[self.name][1]
        try:
            return parser(f"{text}\n").root
        except UnexpectedInput as error:
            lines = self.code.rstrip().split("\n")
            line = min(error.line, len(lines)) if error.line > 0 else len(lines)  # an early end has no line
            offset = line - 1
            hint = "write this line in plain NM-TRAN, in a copy of the file."
            raise self.error(f"cannot read `{lines[offset].strip():.80}`.", hint, offset) from None


@immutable
class ControlStream:
    """The records of one problem, and the notes that gather while it is translated."""

    path: Path
    records: tuple[Record, ...]
    later_records: tuple[Record, ...] = ()  # those of the problems after the first
    notes: list[str] = field(default_factory=list)  # what the user should know about its translation
    lines: dict[str, int] = field(default_factory=dict)  # where the code first assigns each name, or else reads it

    def all(self, name: str) -> list[Record]:
        """Return the records of one name, in order."""
        return [record for record in self.records if record.name == name]

    def note(self, sentence: str) -> None:
        """Add a note for the user, unless it is there already."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def refusal(self, construct: str, hint: str = "", about: str = "") -> InputError:
        """Return the error for a construct that cannot be translated exactly, at the line of the name `about`."""
        return refusal_at(self.path, self.lines.get(about), construct, hint)


def _split_into_records(path: Path) -> list[Record]:
    text = _DECLARATIONS.sub("", _before_the_report(read_text(path)))
    names = list(_RECORD_NAME.finditer(text))
    ends = [*(name.start() for name in names[1:]), len(text)]
    records = []
    for name, end in zip(names, ends, strict=False):
        line = text.count("\n", 0, name.start()) + 1
        word = name[1] or name[2]
        records.append(Record(path, line, record_name(word.upper()), text[name.end() : end]))
    return records


def read_control_stream(path: Path) -> ControlStream:
    """Read the first problem of a control stream, and refuse records that no model file could state."""
    records = _split_into_records(path)
    if not records and is_listing(path):
        hint = f"give the control stream as the file to import, and this one with {spelling.option('listing')}."
        raise InputError(f"{path}: is a listing that holds no copy of its control stream.", hint)
    problems = [position for position, record in enumerate(records) if record.name == "PROBLEM"]
    end = problems[1] if len(problems) > 1 else len(records)
    stream = ControlStream(path, tuple(records[:end]), tuple(records[end:]))
    if stream.later_records:
        stream.note(
            f"Only the first of the {len(problems)} $PROBLEM records was imported. Nothing from line "
            f"{records[end].line} on was used, nor any estimates that the later problems gave."
        )
    for record in stream.records:
        _require_translatable(record)
    has_code = stream.all("PRED") or (stream.all("PK") and stream.all("ERROR"))
    if not stream.all("INPUT") or not has_code:
        raise InputError(
            f"{path}: needs $INPUT, and either $PK with $ERROR or $PRED.", "give the run's control stream."
        )
    return stream


def _require_translatable(record: Record) -> None:
    if record.name in REFUSED:
        hint = "put that text in its place, in a copy of the file." if record.name == "INCLUDE" else ""
        raise record.refusal(f"${record.name} is {REFUSED[record.name]}", hint)
    if record.name not in TRANSLATED and record.name not in HARMLESS:
        hint = near_miss(record.name, [*TRANSLATED, *HARMLESS, *REFUSED])
        raise record.refusal(f"${record.name} is not a record that nlmeval knows", hint)
    if record.name == "BIND" and (changed := re.search(r"\b(?!NEXT|SKIP|DROP)\w+", record.code.upper())):
        fault = f"{changed[0]} in $BIND changes which record's values a lagged or additional dose takes"
        raise record.refusal(fault, offset=record.code.count("\n", 0, changed.start()))
