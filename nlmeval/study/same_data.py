"""Recognising data that were only saved again: with other line ends, or other comments."""

import codecs
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from nlmeval.base.files import digest
from nlmeval.data.inputs import Inputs
from nlmeval.data.opening import open_source

_MOST_TABLES_COMBINED = 3  # each multiplies the combinations by up to nine
_FORMS_OF_A_TABLE = 9  # as it is, and with each line end, byte-order mark and last line
_ROWS_AT_ONCE = 200_000
_TEXT_SAMPLE_BYTES = 4096  # a workbook or a Parquet file has a zero byte well within these


def content_hash(inputs: Inputs) -> str:
    """Return a hash of the records that were kept and of the description's keys, whatever the files' layout."""
    records = hashlib.sha256()
    for first in range(0, max(len(inputs.data.time), 1), _ROWS_AT_ONCE):
        rows = inputs.data.table.take(slice(first, first + _ROWS_AT_ONCE)).frame()
        records.update(rows.write_csv(include_header=not first).encode())
    keys = open_source(inputs.source).description.stated("json")
    return digest([records.hexdigest(), keys])


def hash_among(inputs: Inputs, known: Iterable[str]) -> str | None:
    """Return the known hash that these data have, or would have if they were saved in another form."""
    known = set(known)
    if inputs.data.hash in known:
        return inputs.data.hash
    if not known or inputs.data_argument is None:
        return None
    forms = [_hashes_of_each_form(path) for path in inputs.data.files]
    return next((each for each in map(digest, _combinations(forms)) if each in known), None)


def _combinations(forms: list[list[str]]) -> Iterator[tuple[str, ...]]:
    """Give a hash for each file. Many tables have too many combinations: either all were saved alike, or only one."""
    first, *tables = forms
    if len(tables) <= _MOST_TABLES_COMBINED:
        yield from product(*map(set, forms))
        return
    as_they_are = [own[0] for own in tables]
    choices = set(zip(*tables, strict=False))
    for position, own in enumerate(tables):
        choices.update((*as_they_are[:position], each, *as_they_are[position + 1 :]) for each in own)
    for description, choice in product(set(first), choices):
        yield description, *choice


def under_hash(inputs: Inputs, known: str | None) -> Inputs:
    """Give the data the hash by which the study knows them, so that it finds the steps that it has for them."""
    if known is None or known == inputs.data.hash:
        return inputs
    return replace(inputs, data=replace(inputs.data, hash=known))


def _hashes_of_each_form(path: Path) -> list[str]:
    """Try each line end, with and without a byte-order mark, and a description without its lines of comment."""
    content = path.read_bytes()
    hashes = [hashlib.sha256(content).hexdigest()]
    if b"\0" in content[:_TEXT_SAMPLE_BYTES]:
        return hashes * _FORMS_OF_A_TABLE
    wordings = [content.removeprefix(codecs.BOM_UTF8).splitlines()]
    if path.suffix.lower() in (".yaml", ".yml"):
        wordings.append([line for line in wordings[0] if not line.lstrip().startswith(b"#")])
    for lines, end in product(wordings, (b"\n", b"\r\n")):
        text = end.join(lines)
        for mark, last in product((b"", codecs.BOM_UTF8), (end, b"")):
            hashes.append(hashlib.sha256(mark + text + last).hexdigest())
    return hashes
