"""A dataset's columns as text, which are seldom read again and so are kept small."""

from collections.abc import Iterator, Mapping

import polars as pl

from nlmeval.base.arrays import Ints

_FEWEST_ROWS_TO_PACK = 250_000  # below this the text takes some tens of megabytes, which is not worth any time


class TextColumns(Mapping[str, pl.Series]):
    """Columns of text by name. A cell takes 16 bytes as text, and one to four as a code for its spelling."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def __getitem__(self, name: str) -> pl.Series:
        if name not in self:
            raise KeyError(name)
        cells = self._frame[name]
        return cells.cast(pl.String) if cells.dtype == pl.Enum else cells

    def __contains__(self, name: object) -> bool:
        return name in self._frame.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._frame.columns)

    def __len__(self) -> int:
        return self._frame.width

    def take(self, rows: Ints | slice) -> "TextColumns":
        """Keep these rows."""
        return TextColumns(self._frame[rows])

    def frame(self) -> pl.DataFrame:
        """Return all the columns as one table."""
        return pl.DataFrame(list(self.values()))


def packed(table: TextColumns, as_written: TextColumns) -> tuple[TextColumns, TextColumns]:
    """Store a large table's cells as codes, and only once where they are as written."""
    same = {name for name, cells in as_written.items() if name in table and table[name].equals(cells)}
    own = pl.DataFrame([_as_codes(cells) for cells in table.values()])
    if list(table) == list(as_written) and len(same) == len(table):
        return (TextColumns(own),) * 2
    written = [own[name] if name in same else _as_codes(cells) for name, cells in as_written.items()]
    return TextColumns(own), TextColumns(pl.DataFrame(written))


def _as_codes(cells: pl.Series) -> pl.Series:
    if len(cells) < _FEWEST_ROWS_TO_PACK:
        return cells
    spellings = cells.unique().drop_nulls()
    is_repetitive = len(spellings) < len(cells) / 4  # the list of spellings takes room too
    return cells.cast(pl.Enum(spellings)) if is_repetitive and cells.dtype == pl.String else cells
