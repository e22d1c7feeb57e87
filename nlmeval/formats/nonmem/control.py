"""A control stream's first problem, as records that pharmpy parses only when they are asked for."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark
from lark.exceptions import UnexpectedInput
from pharmpy.model.external.nonmem.records import factory, parsers

from nlmeval.base.errors import InputError

# The starts of record names, and what such a record means.
_UNTRANSLATABLE = {
    "MIX": "a mixture of subpopulations",
    "AES": "algebraic equilibrium compartments",
    "LEV": "random effects above the subject",
    "BIN": "a change to which record's values $PK sees",
    "THI": "a transformation of the THETAs",
    "THR": "a transformation of the THETAs",
    "THETAI": "a transformation of the THETAs",
    "THETAR": "a transformation of the THETAs",
    "INC": "text from another file",
}
# What NM-TRAN accepts and pharmpy lacks.
_SYNONYMS = {"ESTIMATE": "ESTIMATION", "THTA": "THETA", "INPT": "INPUT", "PRI": "PRIOR", "MSF": "MSFI"}
# Additions to pharmpy's grammar of code: a condition used as a number, and MIN and MAX.
_MORE_CODE = r"""
%extend atom: _lpar bool_expr _rpar -> real_expr
%extend _fn2: extreme
extreme: EXTREME
EXTREME.2: /D?(MIN|MAX)1?/i FOLLOWED_BY_A_PARENTHESIS_LOOKAHEAD
"""


def read_text(path: Path) -> str:
    """Read one of a run's files, tolerating comments in another encoding."""
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.", "check the path.") from None


def line_breaks(found: re.Match[str]) -> str:
    """Return only the line breaks of a match, so that removing it keeps the line numbers of later errors."""
    return re.sub(r"[^\n]", "", found[0])


@cache
def _code_parser() -> Any:
    base = parsers.CodeRecordParser
    path = parsers.grammar_root / base.grammar_filename
    options = base.lark_options | base.grammar_options
    lark = Lark(path.read_text() + _MORE_CODE, source_path=str(path), **options)
    return type("ExtendedCodeParser", (base,), {"lark": lark})


@dataclass(frozen=True)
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

    def parsed(self, text: str) -> Any:
        """Return pharmpy's record for `text`, which has this record's lines, adapted to pharmpy's grammar."""
        record_class, _ = factory.known_records[self.name]
        return record_class(self.name, f"${self.name}", self.tree(text))

    def tree(self, text: str) -> Any:
        """Return the syntax tree alone: pharmpy's own reading of code simplifies it, and fails on some."""
        _, parser = factory.known_records[self.name]
        if parser is parsers.CodeRecordParser:
            parser = _code_parser()
        try:
            return parser(f"{text}\n").root
        except UnexpectedInput as error:
            lines = self.code.rstrip().split("\n")
            line = min(error.line, len(lines)) if error.line > 0 else len(lines)  # an early end has no line
            offset = line - 1
            hint = "write this line in plain NM-TRAN, in a copy of the file."
            raise self.error(f"cannot read `{lines[offset].strip():.80}`.", hint, offset) from None

    def option(self, pattern: str) -> str | None:
        """Find an option's value without parsing, for a record that does not define the model."""
        found = re.search(rf"""\b(?:{pattern})\s*=\s*(?:"(.*?)"|'(.*?)'|([^\s,]+))""", self.code, re.IGNORECASE)
        return found[found.lastindex or 0] if found else None


@dataclass(frozen=True)
class ControlStream:
    """The records of one problem, and the notes that gather while it is translated."""

    path: Path
    records: tuple[Record, ...]
    notes: list[str] = field(default_factory=list)  # what the user should know about its translation

    def all(self, name: str) -> list[Record]:
        """Return the records of one name, in order."""
        return [record for record in self.records if record.name == name]

    def note(self, sentence: str) -> None:
        """Add a note for the user, unless it is there already."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def refusal(self, construct: str, hint: str = "") -> InputError:
        """Return the error for a construct that cannot be translated exactly."""
        return InputError(
            f"{self.path}: cannot be translated exactly: {construct}.", hint or "write this model's file by hand."
        )


def _canonical(name: str) -> str:
    """Return a record's full name without the $: ESTIMATION for $EST."""
    return factory.get_canonical_record_name(name) or _SYNONYMS.get(name[1:], name[1:])


def _split_into_records(path: Path) -> list[Record]:
    text = read_text(path)
    names = list(re.finditer(r"^[ \t]*(\$[A-Za-z]+)", text, re.MULTILINE))
    ends = [*(name.start() for name in names[1:]), len(text)]
    records = []
    for name, end in zip(names, ends, strict=False):
        line = text.count("\n", 0, name.start()) + 1
        records.append(Record(path, line, _canonical(name[1].upper()), text[name.end() : end]))
    return records


def read_control_stream(path: Path) -> ControlStream:
    """Read the first problem of a control stream, and refuse records that no model file could state."""
    records = _split_into_records(path)
    problems = [position for position, record in enumerate(records) if record.name == "PROBLEM"]
    if len(problems) > 1:
        stream = ControlStream(path, tuple(records[: problems[1]]))
        stream.note(f"Only the first of the {len(problems)} $PROBLEM records was imported.")
    else:
        stream = ControlStream(path, tuple(records))
    for record in stream.records:
        for start, meaning in _UNTRANSLATABLE.items():
            if record.name.startswith(start):
                raise stream.refusal(f"${record.name} on line {record.line} is {meaning}")
        if record.name == "INFN" and re.search(r"\bPASS\b", record.code, re.IGNORECASE):
            raise stream.refusal(f"$INFN on line {record.line} passes through the data, and may change it")
    has_code = stream.all("PRED") or (stream.all("PK") and stream.all("ERROR"))
    if not stream.all("INPUT") or not has_code:
        raise InputError(
            f"{path}: needs $INPUT, and either $PK with $ERROR or $PRED.", "give the run's control stream."
        )
    return stream
