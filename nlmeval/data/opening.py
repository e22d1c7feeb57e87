"""From whatever was given as data to its description and its tables."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlmeval.base.documents import Document, Key, read_document
from nlmeval.base.errors import InputError
from nlmeval.base.files import digest, file_hash
from nlmeval.base.mappings import document_from_mapping
from nlmeval.data.description import Description
from nlmeval.data.frames import is_frame
from nlmeval.data.joining.inheritance import table_description, table_document, with_keys_of_the_whole
from nlmeval.data.model_keys import UNFILLED, unfilled_error
from nlmeval.data.source import DATA_FRAME, DataSource, Frame

_MAPPING = "data description"  # what messages call a description that has no file


@dataclass(frozen=True, eq=False)
class DescribedTable:
    """Data that are yet to be read, and how to read them. A bare table has the default description."""

    table: Path | Frame | None  # None if the description lists `tables`
    description: Description
    document: Document  # places the description's keys in messages
    files: tuple[Path, ...]  # the description's file, if any, and then each table's, once
    name: str  # what messages call the table
    label: str = ""  # the table as the description names it
    parts: tuple["DescribedTable", ...] = ()  # the tables that are to be sorted and joined, each with all its keys
    in_memory: bool = False  # given as a frame or a mapping

    def hash(self, table_hashes: list[str]) -> str:
        """Return the hash of the tables and their description together, given the hash of each table."""
        if not self.in_memory:
            of_files = dict(zip((str(part.table) for part in self.parts or (self,)), table_hashes, strict=True))
            return digest([of_files.get(str(path)) or file_hash(path) for path in self.files])
        tables = table_hashes if self.description.tables else table_hashes[0]
        stated = self.description.stated()
        ordered = _with_pairs(stated)
        if self.description.tables:
            ordered["tables"] = [_with_pairs(keys) for keys in stated["tables"]]
        return digest({"table": tables, "description": ordered})


def _with_pairs(keys: dict[str, Any]) -> dict[str, Any]:
    """Write each mapping as pairs, because the order of entries can matter and `digest` sorts a mapping's keys."""
    return {key: list(value.items()) if isinstance(value, dict) else value for key, value in keys.items()}


def open_source(source: DataSource) -> DescribedTable:
    """Find the tables and validate their description, without reading them."""
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(source))
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if is_frame(source):
        description = Description.model_construct(file=DATA_FRAME)
        return DescribedTable(source, description, Document(DATA_FRAME, {}, {}), (), DATA_FRAME, in_memory=True)
    hint = "give a path, a polars or pandas DataFrame, or a data description as a dict."
    raise InputError(f"data cannot be read from a value of type {type(source).__name__}.", hint)


def _from_path(path: Path) -> DescribedTable:
    if os.path.isdir(path):  # noqa: PTH112 - unlike `Path.is_dir`, it raises for no name, however long
        hint = "name a table, or list its files under `tables` in a data description, which `check` drafts."
        raise InputError(f"{path}: is a folder, not a regular file.", hint)
    if path.suffix.lower() not in (".yaml", ".yml"):
        description = Description.model_construct(file=path.name)
        return DescribedTable(path, description, Document(str(path), {}, {}), (path,), str(path))
    document = read_document(path)
    _refuse_model(document.content, document)
    return _described(document, lambda file: path.parent / file.replace("\\", "/"), own_file=path)


def _from_mapping(keys: Mapping[str, Any]) -> DescribedTable:
    _refuse_model(keys, Document(_MAPPING, {}, {}))
    if "file" not in keys and "tables" not in keys:
        hint = "put the path or the data frame under `file`; make a dict of columns into a DataFrame first."
        raise InputError(f"{_MAPPING}: has no key `file`.", hint)
    tables: dict[str, Path | Frame] = {}

    def with_name_of_table(entry: Any, key: Key, name_of_frame: str) -> Any:
        """A document holds only text and numbers, so the table waits under its name."""
        if not isinstance(entry, Mapping) or "file" not in entry:
            return entry
        table = entry["file"]
        if isinstance(table, str | os.PathLike):
            table = Path(table)
        elif not is_frame(table):
            path = ".".join(str(part + 1) if isinstance(part, int) else part for part in key)
            fault = f"a table cannot be read from a value of type {type(table).__name__}."
            raise InputError(
                f"{_MAPPING}: {path}: {fault}", "give the path of a table, or a polars or pandas DataFrame."
            )
        name = str(table) if isinstance(table, Path) else name_of_frame
        tables[name] = table
        return {**entry, "file": name}

    content = dict(with_name_of_table(keys, ("file",), DATA_FRAME))
    if isinstance(content.get("tables"), list | tuple):
        entries = [
            {"file": entry} if is_frame(entry) or isinstance(entry, os.PathLike) else entry for entry in keys["tables"]
        ]
        content["tables"] = [
            with_name_of_table(entry, ("tables", position, "file"), f"{DATA_FRAME} {position + 1}")
            for position, entry in enumerate(entries)
        ]
    return _described(document_from_mapping(content, _MAPPING), lambda file: tables.get(file, Path(file)))


def _described(document: Document, find: Callable[[str], Path | Frame], own_file: Path | None = None) -> DescribedTable:
    """Validate a description. `find` gives the table that a `file` names."""
    if places := list(_unfilled({key: value for key, value in document.content.items() if key != "models"})):
        raise unfilled_error(places, document)
    description = with_keys_of_the_whole(document.validate(Description), document)
    if fault := description.fault_in_sorting():
        raise document.error((fault[0],), fault[1])
    for position, own in enumerate(description.tables or [description]):
        if own.file is None and description.file is None:
            key: Key = ("tables", position, "file") if description.tables else ("file",)
            raise document.error(key, "this key is required.", "add `file:`.")

    def one_table(keys: Description, placed: Document) -> DescribedTable:
        assert keys.file is not None
        table = find(keys.file)
        sheet = f"[{keys.sheet}]" if keys.sheet and description.tables else ""
        name = str(table) if isinstance(table, Path) else keys.file
        return DescribedTable(table, keys, placed, (), name + sheet, label=keys.file + sheet)

    parts = [
        one_table(table_description(description, own), table_document(document, position))
        for position, own in enumerate(description.tables)
    ]
    only = None if parts else one_table(description, document)
    if only and description.is_sorted:
        parts = [one_table(table_description(description, Description.model_construct()), document)]
    paths = [each.table for each in ([only] if only else parts) if isinstance(each.table, Path)]
    return DescribedTable(
        table=only.table if only else None,
        description=description,
        document=document,
        files=tuple(dict.fromkeys([*filter(None, [own_file]), *paths])),
        name=only.name if only else document.source,
        parts=tuple(parts),
        in_memory=own_file is None,
    )


def _unfilled(content: Any, key: Key = ()) -> Iterator[Key]:
    """Give the places that still hold a draft's placeholder."""
    if isinstance(content, dict | list):
        for name, entry in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _unfilled(entry, (*key, name))
    elif isinstance(content, str) and UNFILLED in content and key[-1] != "file":
        yield key


def _refuse_model(keys: Mapping[str, Any], document: Document) -> None:
    if "observations" in keys:
        raise document.error((), "is a model, not a data description.", "check the order of the arguments.")
