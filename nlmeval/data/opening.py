"""From whatever was given as data to its description and its table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlmeval.base.documents import Document, document_from_mapping, read_document
from nlmeval.base.errors import InputError
from nlmeval.base.files import digest, file_hash
from nlmeval.data.description import Description
from nlmeval.data.frames import is_frame
from nlmeval.data.source import DATA_FRAME, DataSource, Frame

_MAPPING = "data description"  # what messages call a description that has no file


@dataclass(frozen=True, eq=False)
class DescribedTable:
    """A table that is yet to be read, and how to read it. A bare table has the default description."""

    table: Path | Frame
    description: Description
    document: Document  # places the description's keys in messages
    files: tuple[Path, ...]  # the description's file, if any, and then the table's, if any
    in_memory: bool = False  # given as a frame or a mapping

    @property
    def name(self) -> str:
        """What messages call the table."""
        return str(self.table) if isinstance(self.table, Path) else DATA_FRAME

    def hash(self, table_hash: str) -> str:
        """Return the hash of the table and its description together."""
        if not self.in_memory:
            return digest([*map(file_hash, self.files[:-1]), table_hash])
        stated = self.description.model_dump(exclude={"file"}, exclude_defaults=True)
        # As pairs, because the order of entries can matter and `digest` sorts a mapping's keys.
        ordered = {key: list(value.items()) if isinstance(value, dict) else value for key, value in stated.items()}
        return digest({"table": table_hash, "description": ordered})


def open_source(source: DataSource) -> DescribedTable:
    """Find the table and validate its description, without reading the table."""
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(source))
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if is_frame(source):
        description = Description.model_construct(file=DATA_FRAME)
        return DescribedTable(source, description, Document(DATA_FRAME, {}, {}), files=(), in_memory=True)
    hint = "give a path, a polars or pandas DataFrame, or a data description as a dict."
    raise InputError(f"data cannot be read from a value of type {type(source).__name__}.", hint)


def _from_path(path: Path) -> DescribedTable:
    if path.suffix.lower() not in (".yaml", ".yml"):
        description = Description.model_construct(file=path.name)
        return DescribedTable(path, description, Document(str(path), {}, {}), files=(path,))
    document = read_document(path)
    _refuse_model(document.content, document)
    description = document.validate(Description)
    table = path.parent / description.file.replace("\\", "/")
    return DescribedTable(table, description, document, files=(path, table))


def _from_mapping(keys: Mapping[str, Any]) -> DescribedTable:
    _refuse_model(keys, Document(_MAPPING, {}, {}))
    if "file" not in keys:
        hint = "put the path or the data frame under `file`; make a dict of columns into a DataFrame first."
        raise InputError(f"{_MAPPING}: has no key `file`.", hint)
    table = keys["file"]
    if isinstance(table, str | os.PathLike):
        table = Path(table)
    elif not is_frame(table):
        hint = "give the path of a table, or a polars or pandas DataFrame."
        raise InputError(f"{_MAPPING}: file: a table cannot be read from a value of type {type(table).__name__}.", hint)
    files = (table,) if isinstance(table, Path) else ()
    document = document_from_mapping({**keys, "file": str(table) if files else DATA_FRAME}, _MAPPING)
    return DescribedTable(table, document.validate(Description), document, files, in_memory=True)


def _refuse_model(keys: Mapping[str, Any], document: Document) -> None:
    if "observations" in keys:
        raise document.error((), "is a model, not a data description.", "check the order of the arguments.")
