"""What a file says of a subject besides its ID and levels: covariates, the first dose and the first sampling time."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.data.cells import are_given, to_numbers
from nlmeval.data.dataset import Dataset
from nlmeval.data.description import DOSING_COLUMNS, STANDARD_COLUMNS, name_key
from nlmeval.identity.hashing import Hashes, hash_texts, leading_digits, mix

TIME = "time"
MISSING = 0  # in place of a hash
N_HASHES = 255  # so few that a hash leaves many values possible, for all but the smallest vocabularies
_DIGITS = (4, 2)  # a value is hashed as written, and as an export may round it
_MOST_COLUMNS = 12  # keeps model files small; the columns with the most values are kept
_FEWEST_TO_CORRELATE = 6  # subjects; fewer can be in the same order by chance
_SAME_ORDER = 0.95  # the rank correlation at which one column only repeats another


class CovariateHashes(NamedTuple):
    """One byte for each subject, column and number of digits."""

    names: Hashes
    cells: NDArray[np.uint8]  # [subject, column, as written or rounded]

    def take(self, subjects: Ints) -> "CovariateHashes":
        """Keep these subjects."""
        return CovariateHashes(self.names, self.cells[subjects])


class Covariates(NamedTuple):
    """Each subject's first value in each column, whether or not a model uses it. A power of ten makes no difference."""

    names: list[str]
    codes: Hashes  # [subject, column, as written or rounded]; MISSING where there is no value

    @classmethod
    def of(cls, data: Dataset, first_levels: Floats) -> "Covariates":
        """Read the columns as the file has them. `first_levels` shows which of them only repeat the outcome."""
        columns = {}
        for cells in data.as_written.values():
            records = _records_of(cells.name, data)
            if records is not None:
                columns[name_key(cells.name)] = _first_values(cells, records, data)
        names = _independent({name: numbers for name, (_, numbers) in columns.items()}, first_levels)
        names = sorted(names, key=lambda name: -len(np.unique(columns[name][0][:, 0])))[:_MOST_COLUMNS]
        codes = np.zeros((data.n_subjects, len(names), len(_DIGITS)), np.uint64)
        for position, name in enumerate(names):
            codes[:, position] = columns[name][0]
        return cls(names, codes)

    def hashed(self, salt: bytes) -> CovariateHashes:
        """Give the form that is stored and compared."""
        names = hash_texts(self.names, salt)
        hashes = mix(names[:, None], self.codes) % np.uint64(N_HASHES) + np.uint64(1)
        return CovariateHashes(names, np.where(self.codes == MISSING, MISSING, hashes).astype(np.uint8))


def _records_of(column: str, data: Dataset) -> Bools | None:
    """Flag the records on which a column describes the subject, or give None if it never does."""
    if column == "TIME":
        return data.is_level
    if column in DOSING_COLUMNS:
        return data.is_dose
    if column in STANDARD_COLUMNS and column != "DATE":
        return None
    return np.ones(len(data.time), np.bool_)


def _first_values(cells: pl.Series, records: Bools, data: Dataset) -> tuple[Hashes, Floats]:
    """Give each subject's codes, and its value as a number, which is NaN for text."""
    given = np.flatnonzero(records & are_given(cells))
    subjects, first = np.unique(data.subject[given], return_index=True)
    texts = cells.gather(given[first])
    values = to_numbers(texts)
    codes = np.zeros((data.n_subjects, len(_DIGITS)), np.uint64)
    for position, count in enumerate(_DIGITS):
        codes[subjects, position] = np.where(values == 0, 1, leading_digits(np.nan_to_num(values), count)[0])
    is_text = np.isnan(values)
    if is_text.any():
        codes[subjects[is_text]] = hash_texts(texts.filter(is_text).str.to_lowercase())[:, None]
    numbers = np.full(data.n_subjects, np.nan)
    numbers[subjects] = values
    return codes, numbers


def _independent(columns: dict[str, Floats], first_levels: Floats) -> list[str]:
    """Leave out row numbers, and a column that only repeats another, as a dose per kilogram repeats the weight."""
    kept = {"": first_levels}
    for name in sorted(columns, key=lambda name: (name.upper() in STANDARD_COLUMNS, name)):
        values = columns[name]
        counts_rows = len(values) >= _FEWEST_TO_CORRELATE and (np.diff(values) > 0).all() and (values % 1 == 0).all()
        if not counts_rows and not any(_in_same_order(values, other) for other in kept.values()):
            kept[name] = values
    return [name for name in kept if name]


def _in_same_order(first: Floats, second: Floats) -> bool:
    """Say whether two columns rise and fall together, by Spearman's correlation on the ranks of distinct values."""
    both = np.flatnonzero(~np.isnan(first + second))[:1000]  # these are plenty
    if len(both) < _FEWEST_TO_CORRELATE:
        return False
    x, y = (np.searchsorted(np.sort(values[both]), values[both]) for values in (first, second))
    x, y = x - x.mean(), y - y.mean()
    return bool((x @ y) ** 2 > _SAME_ORDER**2 * (x @ x) * (y @ y))
