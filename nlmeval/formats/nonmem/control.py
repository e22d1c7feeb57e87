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
_MORE_CODE = r"""
%extend atom: _lpar bool_expr _rpar -> real_expr
%extend _fn2: extreme
extreme: EXTREME
EXTREME.2: /D?(MIN|MAX)1?/i FOLLOWED_BY_A_PARENTHESIS_LOOKAHEAD
"""


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.", "check the path.") from None


@cache
def _code_parser() -> Any:
    base = parsers.CodeRecordParser
    path = parsers.grammar_root / base.grammar_filename
    lark = Lark(path.read_text() + _MORE_CODE, source_path=str(path), **base.lark_options | base.grammar_options)
    return type("ExtendedCodeParser", (base,), {"lark": lark})


@dataclass(frozen=True)
class Record:
    source: Path
    line: int
    name: str
    text: str  # what follows the name

    @property
    def code(self) -> str:
        """The text without its comments, line for line."""
        return re.sub(r";.*", "", self.text)

    def error(self, fault: str, hint: str = "", offset: int = 0) -> InputError:
        return InputError(f"{self.source}:{self.line + offset}: ${self.name}: {fault}", hint)

    def parsed(self, text: str) -> Any:
        """pharmpy's record. `text` has this record's lines, adapted to pharmpy's grammar."""
        return factory.known_records[self.name][0](self.name, f"${self.name}", self.tree(text))

    def tree(self, text: str) -> Any:
        """The syntax alone: pharmpy's own reading of code simplifies it, and fails on some."""
        parser = factory.known_records[self.name][1]
        try:
            return (_code_parser() if parser is parsers.CodeRecordParser else parser)(f"{text}\n").root
        except UnexpectedInput as error:
            lines = self.code.rstrip().split("\n")
            offset = min(error.line, len(lines)) - 1 if error.line > 0 else len(lines) - 1
            hint = "write this line in plain NM-TRAN, in a copy of the file."
            raise self.error(f"cannot read `{lines[offset].strip():.80}`.", hint, offset) from None

    def option(self, pattern: str) -> str | None:
        """An option's value, in a record that does not define the model and so need not parse."""
        found = re.search(rf"""\b(?:{pattern})\s*=\s*(?:"(.*?)"|'(.*?)'|([^\s,]+))""", self.code, re.IGNORECASE)
        return found[found.lastindex or 0] if found else None


@dataclass(frozen=True)
class ControlStream:
    path: Path
    records: tuple[Record, ...]
    notes: list[str] = field(default_factory=list)  # what the user should know about its translation

    def all(self, name: str) -> list[Record]:
        return [record for record in self.records if record.name == name]

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def refusal(self, construct: str, hint: str = "") -> InputError:
        return InputError(
            f"{self.path}: cannot be translated exactly: {construct}.", hint or "write this model's file by hand."
        )


def _canonical(name: str) -> str:
    return factory.get_canonical_record_name(name) or _SYNONYMS.get(name[1:], name[1:])


def read_control_stream(path: Path) -> ControlStream:
    text = read_text(path)
    starts = list(re.finditer(r"^[ \t]*(\$[A-Za-z]+)", text, re.MULTILINE))
    records = [
        Record(
            path,
            text.count("\n", 0, start.start()) + 1,
            _canonical(start[1].upper()),
            text[start.end() : end],
        )
        for start, end in zip(starts, [*(start.start() for start in starts[1:]), None], strict=False)
    ]
    problems = [position for position, record in enumerate(records) if record.name == "PROBLEM"]
    stream = ControlStream(path, tuple(records[: problems[1]] if problems[1:] else records))
    if problems[1:]:
        stream.note(f"Only the first of the {len(problems)} $PROBLEM records was imported.")
    for record in stream.records:
        for start, meaning in _UNTRANSLATABLE.items():
            if record.name.startswith(start):
                raise stream.refusal(f"${record.name} on line {record.line} is {meaning}")
        if record.name == "INFN" and re.search(r"\bPASS\b", record.code, re.IGNORECASE):
            raise stream.refusal(f"$INFN on line {record.line} passes through the data, and may change it")
    if not stream.all("INPUT") or not (stream.all("PRED") or (stream.all("PK") and stream.all("ERROR"))):
        raise InputError(
            f"{path}: needs $INPUT, and either $PK with $ERROR or $PRED.", "give the run's control stream."
        )
    return stream
