"""From NM-TRAN's data items, as text, to numbers."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats
from nlmeval.data.cells import choose, flags, to_numbers
from nlmeval.data.nmtran.options import FORTRAN_NUMBER


def is_null(cells: pl.Series) -> Bools:
    """Flag the null items: a dot, an empty field, or one that a short line lacks."""
    return flags((cells == "") | (cells == "."))


def in_plain_form(cells: pl.Series) -> pl.Series:
    """Rewrite the numbers that only Fortran would read. A sign alone is zero.

    >>> in_plain_form(pl.Series(["1D2", "2-1", "-", "3", "x"])).to_list()
    ['1e2', '2e-1', '0', '3', 'x']
    """
    unread = np.isnan(cells.cast(pl.Float64, strict=False).to_numpy()) & ~is_null(cells)
    if not unread.any():
        return cells
    return choose(unread, cells.str.replace(FORTRAN_NUMBER, "${1}e${2}${3}").str.replace("^[-+]$", "0"), cells)


def item_numbers(cells: pl.Series, null: str = "0") -> Floats:
    """Read items as numbers, with `null` for the null ones, and NaN for other text."""
    return np.where(is_null(cells), float(null), to_numbers(in_plain_form(cells)))
