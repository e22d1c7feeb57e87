"""Which levels are known only to be below or above a limit, and what that limit is."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.data.cells import are_numbers, choose, flags, to_numbers, without_limit_sign
from nlmeval.data.covariates import MISSING_CODES, refuse_codes
from nlmeval.data.dataset import ABOVE_LIMIT, BELOW_LIMIT
from nlmeval.data.table import Table

# How laboratories write "below" and "above the limit of quantification".
_BELOW_IN_WORDS = r"(?i)^([<≤＜]=?\s*)?(b?l?loq|bql|blq|bllq)$"
_ABOVE_IN_WORDS = r"(?i)^([>≥＞]=?\s*)?(a?uloq|a?ulq|aloq|alq|aql)$|^[>≥＞]=?\s*loq$"


class Outcomes(NamedTuple):
    """DV and its limits, on the file's own scale. Each field is explained in `Dataset`."""

    level: Floats
    censored: Bools
    above_limit: Bools
    lloq: Floats
    uloq: Floats


def is_limit_in_words(cells: pl.Series) -> Bools:
    """Flag the cells such as BLQ."""
    return flags(cells.str.contains(_BELOW_IN_WORDS) | cells.str.contains(_ABOVE_IN_WORDS))


def read_outcomes(table: Table, is_observation: Bools, usable: Bools, is_dose: Bools, log_levels: bool) -> Outcomes:
    """Read DV, CENS, LLOQ and ULOQ. Only the `usable` records, which are observations, give a level."""
    cells, sign, below_in_words, above_in_words = _take_apart(table.text("DV"))
    value = table.numbers("DV", usable, cells)
    refuse_codes(table, "DV", np.isin(value, MISSING_CODES))

    cens = table.codes("CENS", (ABOVE_LIMIT, 0, BELOW_LIMIT), is_observation)
    below = (cens == BELOW_LIMIT) | (sign == BELOW_LIMIT) | below_in_words
    above = (cens == ABOVE_LIMIT) | (sign == ABOVE_LIMIT) | above_in_words
    hint = "CENS is 1 for a level below a limit, and -1 for one above."
    table.refuse(usable & below & above, "CENS", "DV puts the level on the other side of its limit", hint)
    for side, marked in (("below", below), ("above", above)):
        if (marked & is_observation & ~usable).any():
            remedy = "which can bias scores; MDV 0 would use them."
            table.warn_overall(f"some levels {side} the limit have MDV 1 and are left out, {remedy}")
    below &= usable
    above &= usable

    lloq = table.numbers("LLOQ", ~is_dose)
    refuse_codes(table, "LLOQ", np.isin(lloq, MISSING_CODES))
    uloq = _upper_limits(table, above, is_dose, log_levels)

    # A censored level holds its limit: the number after its sign, or else the column of limits, or else DV.
    level = np.where(below & (sign == 0) & ~np.isnan(lloq), lloq, value)
    level = np.where(above & (sign == 0) & ~np.isnan(uloq), uloq, level)
    _refuse_unknown_limits(table, level, below, above, log_levels)
    # Monolix and nlmixr2 always take the limit from DV, which matters if it is not beyond the column's.
    within = (below & (value > level)) | (above & (value < level) & (value != 0))
    table.findings.count("DV values on the measurable side of a censored level's limit, ignored", int(within.sum()))
    return Outcomes(
        level=level,
        censored=below | above,
        above_limit=above,
        lloq=np.where(below, level, lloq),
        uloq=np.where(above, level, uloq),
    )


def _take_apart(cells: pl.Series) -> tuple[pl.Series, Ints, Bools, Bools]:
    """Return DV's numbers, the codes of its limit signs, and which cells say "below" and "above" in words."""
    if are_numbers(cells):
        nowhere = np.zeros(len(cells), np.bool_)
        return cells, np.zeros(len(cells), np.int64), nowhere, nowhere
    below = flags(cells.str.contains(_BELOW_IN_WORDS))
    above = flags(cells.str.contains(_ABOVE_IN_WORDS))
    return *without_limit_sign(choose(below | above, None, cells)), below, above


def _upper_limits(table: Table, above: Bools, is_dose: Bools, log_levels: bool) -> Floats:
    """Read ULOQ. A filler such as 0 or -99 states no limit, and is an error only where a level needs one."""
    if "ULOQ" not in table:
        return np.full(len(table), np.nan)
    uloq = to_numbers(table.text("ULOQ"))
    is_filler = np.isin(uloq, MISSING_CODES) if log_levels else uloq <= 0
    is_limit = ~np.isnan(uloq) & ~is_filler & ~is_dose
    unusable = above & table.given("ULOQ") & ~is_limit
    table.refuse(unusable, "ULOQ", "this cannot be the limit that the level is above", "correct it, or clear it.")
    return np.where(is_limit, uloq, np.nan)


def _refuse_unknown_limits(table: Table, level: Floats, below: Bools, above: Bools, log_levels: bool) -> None:
    unknown = np.isnan(level)
    # A zero stands for "nothing measured", unless the levels are logarithms, as negative values also suggest.
    if not log_levels and not (level < 0).any():
        unknown |= level == 0
    for side, rows, column, example in (("below", below, "LLOQ", 0.5), ("above", above, "ULOQ", 40)):
        hint = f"give the limit in {column}, for instance with `derive: {{{column}: {example}}}` in a data description."
        table.refuse(rows & unknown, "DV", f"the level is {side} a limit that is not given", hint)
