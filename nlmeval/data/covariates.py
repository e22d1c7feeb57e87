"""The model's covariates and occasions, with a value on every record."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import canonical, flags, holds_text
from nlmeval.data.table import Table
from nlmeval.data.units import ONE, Factors, scaled
from nlmeval.model.definition import Model

MISSING_CODES = (-99, -999, -9999, -99999)
_HIGH_CODES = (999, 9999, 99999)
SENTINEL_FAULT = "this looks like a code for a missing value"
SENTINEL_HINT = "if it is, declare it in a data description: `missing: [-99]`."


def looks_coded(values: Floats) -> Bools:
    """-99 and its kin; and 999 and its kin when they stand far above all the other values."""
    high = np.isin(values, _HIGH_CODES)
    others = values[~high & ~np.isnan(values)]
    return np.isin(values, MISSING_CODES) | (high & (values > 3 * others.max() if len(others) else False))


def refuse_sentinels(table: Table, name: str, values: Floats, usual: tuple[float, float] | None = None) -> None:
    in_range = (usual[0] <= values) & (values <= usual[1]) if usual else np.False_
    table.refuse(looks_coded(values) & ~in_range, name, SENTINEL_FAULT, SENTINEL_HINT)


def read_covariates(table: Table, model: Model, factors: Factors, standard: dict[str, Floats]) -> Floats:
    """`standard` holds TIME and the dosing columns, already in the model's units."""
    inputs = model.covariate_inputs
    covariates = np.zeros((len(table), len(inputs)))
    for name in dict.fromkeys(name for name, _ in inputs):
        if table.lacks(name, "which the model needs"):
            continue
        own, entry = table.find(name) or name, model.spec.covariates[name]
        texts = {position: text for position, (each, text) in enumerate(inputs) if each == name}
        rows = np.arange(len(table)) if own in standard else table.carry(own, table.given(own))
        _check_categories(table, own, [text for text in texts.values() if text is not None], entry.levels)
        for position, text in texts.items():
            if text is not None:
                values = holds_text(table.text(own), text)
            elif own in standard:
                values = standard[own]
            else:
                values = table.numbers(own)
                refuse_sentinels(table, own, values, entry.range)
                values = scaled(values, factors.covariates.get(name, ONE))
            covariates[:, position] = values[rows]
    return covariates


def _check_categories(table: Table, name: str, compared: list[str], levels: list[str] | None) -> None:
    """Any text but the one that an equation names gives 0, so another spelling of it must not pass unnoticed."""
    if not compared and levels is None:
        return
    cells = canonical(table.text(name))
    known = canonical(pl.Series(compared if levels is None else levels, dtype=pl.String)).to_list()
    hint = f"translate it in a data description: `recode: {{{name}: {{its spelling: the model's}}}}`"
    if levels is not None:
        table.refuse(flags(~cells.is_in(known)), name, f"the model's levels are {listing(levels, 20)}", f"{hint}.")
        return
    present = set(cells.drop_nulls().unique())
    others = sorted(present.difference(known))
    coded = present.isdisjoint(known) and all(map(str.isdigit, others)) and not any(map(str.isdigit, known))
    alike = [other for other in others if any(other.startswith(text) or text.startswith(other) for text in known)]
    suspect = others if coded else [other for other in alike if not other.isdigit()]
    fault = f"the model compares it with {listing(compared)}"
    table.refuse(flags(cells.is_in(suspect)), name, fault, f"{hint}; or list its `levels` in the model.")
    if not suspect and (len(others) > 1 or present.isdisjoint(known)):
        spelt = table.text(name).filter(cells.is_in(others)).unique().sort().to_list()
        oddity = f"{name} holds {listing(spelt)}, read as other than {listing(compared)}; if that is wrong, {hint}."
        table.findings.warnings.append(f"{table.source}: {oddity}")


def read_occasions(table: Table, model: Model) -> Ints:
    occasions = np.zeros((len(table), len(model.occasion_columns)), np.int64)
    for position, name in enumerate(model.occasion_columns):
        if not table.lacks(name, "which marks the model's occasions"):
            own = table.find(name) or name
            codes = canonical(table.text(own)).rank("dense").fill_null(0).to_numpy()
            occasions[:, position] = codes[table.carry(own, table.given(own))]
    return occasions
