"""The files that go with a result. Each is an attribute, held in memory or read from the step's folder when asked."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, overload

import polars as pl

from nlmeval.base.immutable import immutable
from nlmeval.results.records import Columns
from nlmeval.results.table_files import read_written_csv, without_nan, write_csv, write_parquet

if TYPE_CHECKING:
    from nlmeval.model.definition import Model

T = TypeVar("T")


class _Holder(Protocol):
    def content_of(self, file: "File[T]") -> T: ...


class File(Generic[T]):
    """One file of a step. It is named as its attribute is."""

    suffix: str

    def __init__(self, stem: str = "") -> None:
        self.stem = stem

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute
        self.stem = self.stem or attribute

    @overload
    def __get__(self, result: None, owner: type) -> Self: ...
    @overload
    def __get__(self, result: _Holder, owner: type) -> T: ...
    def __get__(self, result: _Holder | None, owner: type) -> Self | T:
        return self if result is None else result.content_of(self)

    def name_for(self, content: Any) -> str:
        return self.stem + self.suffix

    def conformed(self, content: Any) -> Any:
        """The content as reading it back would give it."""
        return content

    def write(self, content: Any, path: Path) -> None:
        raise NotImplementedError

    def read(self, path: Path) -> T:
        raise NotImplementedError

    def absent(self) -> T:
        """What stands for a file that this result does not have."""
        raise AttributeError(f"this result has no {self.stem}{self.suffix}")


class Table(File[pl.DataFrame]):
    """A CSV file. A table need not have every column, and one that was not made is empty."""

    suffix = ".csv"

    def __init__(self, columns: Columns, others: type[pl.DataType] | None = None) -> None:
        """`others` is the type of any further columns, which are named after a model's covariates or parameters."""
        super().__init__()
        self.columns = columns
        self.others = others

    def _type(self, name: str) -> type[pl.DataType]:
        if name == "file":  # beside `line`, if the data have several tables
            return pl.String
        return self.others if self.others and name not in self.columns else self.columns[name]

    def conformed(self, content: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([without_nan(column.cast(self._type(column.name))) for column in content])

    def write(self, content: pl.DataFrame, path: Path) -> None:
        write_csv(content, path)

    def read(self, path: Path) -> pl.DataFrame:
        return read_written_csv(path, self._type)

    def absent(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)


@immutable
class Chunks:
    """A table that may be too large to hold, as the means to make it piece by piece."""

    pieces: Callable[[], Iterator[pl.DataFrame]]
    as_parquet: bool

    def whole(self) -> pl.DataFrame:
        return with_number_types(pl.concat(self.pieces()))


class ChunkedTable(File[pl.DataFrame]):
    """A table with the user's own columns, in CSV or Parquet."""

    suffix = ".csv"

    def name_for(self, content: Chunks) -> str:
        return self.stem + (".parquet" if content.as_parquet else self.suffix)

    def write(self, content: Chunks, path: Path) -> None:
        if content.as_parquet:
            write_parquet(content.pieces(), path)
            return
        with path.open("wb") as file:
            for position, table in enumerate(content.pieces()):
                write_csv(table, file, header=position == 0)

    def read(self, path: Path) -> pl.DataFrame:
        if path.suffix == ".parquet":
            return pl.read_parquet(path, glob=False)
        return with_number_types(read_written_csv(path, lambda name: pl.String))


def with_number_types(table: pl.DataFrame) -> pl.DataFrame:
    """Columns of the user's text become numbers where nothing is lost by it: the ID 007 stays text."""

    def typed(column: pl.Series) -> pl.Series:
        if column.dtype != pl.String:
            return column
        whole = column.cast(pl.Int64, strict=False)
        if whole.cast(pl.String).equals(column):
            return whole
        real = column.cast(pl.Float64, strict=False)
        return real if real.null_count() == column.null_count() and column.name != "ID" else column

    return pl.DataFrame([typed(column) for column in table])


class ModelFile(File["Model"]):
    suffix = ".yaml"

    def write(self, content: "Model", path: Path) -> None:
        path.write_bytes(content.to_yaml().encode())

    def read(self, path: Path) -> "Model":
        from nlmeval.model.loading import load_model  # with NumPy, which `status` is spared

        return load_model(path)


class CopiedFile(File[bytes]):
    """A YAML file, byte for byte as the user wrote it."""

    suffix = ".yaml"

    def write(self, content: bytes, path: Path) -> None:
        path.write_bytes(content)

    def read(self, path: Path) -> bytes:
        return path.read_bytes()


class JsonFile(File[T]):
    """A pydantic model, as JSON."""

    suffix = ".json"

    def __init__(self, parse: Callable[[bytes], T]) -> None:
        super().__init__()
        self.parse = parse

    def write(self, content: Any, path: Path) -> None:
        path.write_text(json.dumps(content.model_dump(mode="json")))

    def read(self, path: Path) -> T:
        return self.parse(path.read_bytes())
