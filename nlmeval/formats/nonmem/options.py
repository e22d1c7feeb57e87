"""The options of a record, read against a list of those that are translated, harmless or refused."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field, replace

from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import ControlStream, Record
from nlmeval.formats.nonmem.records import full_name

_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
_VALUE = rf"""(?:"[^"\n]*"|'[^'\n]*'|{_BRACKETS}|(?:[^\s,=()&]|{_BRACKETS})++(?!\s*=))"""
_NAME = re.compile(r"[^\s,=()&]+|[^\s,&]")
# NM-TRAN lets the equals sign be left out. Only where a word must follow can it be told from the next option.
_STATED_VALUE = re.compile(rf"\s*=[\s&]*({_VALUE})?|\s*({_BRACKETS})|[ \t]+(-?[\d.]+)(?![^\s,])")
_FOLLOWING_WORD = re.compile(rf"[ \t]+({_VALUE})")
_FORMAT_WITH_COMMA = re.compile(r"[ \t]*=?[ \t]*([cqCQ]?,\S*)")  # as in FORMAT=,1PE15.8
_FORMATS = ("FORMAT", "DELIM")
_FOLLOWED_BY_A_WORD = ("FILE", "MSFO", "OTHER", "PARAFILE", "FPARAFILE", "RANMETHOD", "GRD", "MUM", "ORDER", *_FORMATS)


@immutable
class Option:
    """One option, such as MAXEVAL=0. Its name is in upper case, and its value is as written, without quotes."""

    record: Record
    offset: int  # lines into the record
    name: str
    value: str

    def refusal(self, meaning: str, hint: str = "") -> InputError:
        """Return the error that refuses this option, where `meaning` continues a sentence about it."""
        return self.record.refusal(f"{self.name} in ${self.record.name} {meaning}", hint, self.offset)


@immutable
class OptionList:
    """All the options that NM-TRAN allows on one record. One that is not listed is refused."""

    translated: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    refused: Mapping[str, str] = field(default_factory=dict)  # each with the rest of a sentence that says why
    aliases: Mapping[str, str] = field(default_factory=dict)

    def name_of(self, word: str) -> str | None:
        """Return the full name of the option that a word stands for, if there is one."""
        name = full_name(word, [*self.translated, *self.refused, *self.harmless, *self.aliases])
        return self.aliases.get(name, name) if name else None

    def checked(self, option: Option) -> Option:
        """Return the option under its full name. Raise InputError if it is refused or unknown."""
        name = self.name_of(option.name)
        numbered = re.fullmatch(r"([A-Z]+)(\d+)", option.name)
        if not name and numbered and (name := self.name_of(numbered[1])):  # as in ADVAN2
            option = replace(option, value=option.value or numbered[2])
        if not name:
            hint = "correct its spelling or, if it cannot change the model, remove it from a copy of the file."
            raise option.refusal("is not an option that nlmeval knows", hint)
        option = replace(option, name=name)
        if name in self.refused:
            raise option.refusal(self.refused[name])
        return option

    def read(self, record: Record) -> list[Option]:
        """Check each of a record's options, and return them in order."""
        return [self.checked(option) for option in options_in(record)]

    def read_all(self, stream: ControlStream, record_name: str) -> list[Option]:
        """Check the options of all the records of one name, and return them in order."""
        return [option for record in stream.all(record_name) for option in self.read(record)]


def options_in(record: Record) -> Iterator[Option]:
    """Split a record into its options, with their names as they are spelled."""
    code = record.code
    position = 0
    while word := _NAME.search(code, position):
        name = word[0].upper()
        position = word.end()
        patterns = [_STATED_VALUE]
        if full_name(name, _FORMATS):
            patterns.insert(0, _FORMAT_WITH_COMMA)
        if full_name(name, _FOLLOWED_BY_A_WORD):
            patterns.append(_FOLLOWING_WORD)
        value = ""
        if found := next(filter(None, (pattern.match(code, position) for pattern in patterns)), None):
            value = found[found.lastindex].strip("\"'") if found.lastindex else ""
            position = found.end()
        yield Option(record, code.count("\n", 0, word.start()), name, value)
