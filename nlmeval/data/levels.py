"""The outcomes: which records are levels, of which endpoint, and whether they are below the limit."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import canonical, choose, flags, to_numbers, without_limit_sign
from nlmeval.data.covariates import MISSING_CODES, SENTINEL_FAULT, SENTINEL_HINT
from nlmeval.data.dataset import DOSE, OBSERVATION, RESET_AND_DOSE
from nlmeval.data.events import read_code
from nlmeval.data.table import Table
from nlmeval.data.units import Factors, scaled
from nlmeval.model.definition import Model

_BELOW_LIMIT = r"(?i)^(<\s*)?(b?l?loq|bql|blq|bllq)$"


class Levels(NamedTuple):
    endpoint: Ints
    level: Floats
    censored: Bools
    lloq: Floats


def read_levels(table: Table, model: Model, evid: Ints, factors: Factors, logged: bool) -> Levels:
    observation, dose = evid == OBSERVATION, np.isin(evid, (DOSE, RESET_AND_DOSE))
    usable = observation & (read_code(table, "MDV", (0, 1), observation) == 0)
    in_words = flags(table.text("DV").str.contains(_BELOW_LIMIT))
    cells, signed = without_limit_sign(choose(in_words, None, table.text("DV")))
    hint = "only levels below a limit can be censored; have it measured again in dilution, or set MDV to 1."
    table.refuse(usable & flags(cells.str.contains("^[>≥]")), "DV", "a level above a limit cannot be scored", hint)
    value, lloq = table.numbers("DV", usable, cells), table.numbers("LLOQ", ~dose)
    for name, values in (("DV", value), ("LLOQ", lloq)):
        table.refuse(np.isin(values, MISSING_CODES), name, SENTINEL_FAULT, SENTINEL_HINT)
    flagged = read_code(table, "CENS", (0, 1), observation) == 1
    censored = usable & (flagged | signed | in_words)
    level = np.where(censored & ~signed & ~np.isnan(lloq), lloq, value)
    # A zero stands for "nothing measured", unless the negative values show that the levels are logs.
    no_limit = censored & (np.isnan(level) | ((level == 0) & (not logged) & ~(level < 0).any()))
    hint = "give the limit in LLOQ, for instance with `derive: {LLOQ: 0.5}` in a data description."
    table.refuse(no_limit, "DV", "the level is below a limit that is not given", hint)
    lloq = np.where(censored, level, lloq)
    is_level = ~np.isnan(level)

    result = table.given("DV") & (to_numbers(table.text("DV")) != 0)
    set_aside = observation & ~usable
    if "DV" in table:
        table.findings.count("observation records without a DV, not scored", int((usable & ~is_level).sum()))
    table.findings.count("observation records with MDV 1, not scored", int(set_aside.sum()))
    if (set_aside & (flagged | signed | in_words)).any():
        oddity = "some levels below the limit have MDV 1 and are left out, which can bias scores; MDV 0 would use them."
        table.findings.warnings.append(f"{table.source}: {oddity}")
    table.findings.count("DV values on records that are not observations, ignored", int((result & ~observation).sum()))
    table.warn(result & dose & ~table.given("EVID"), "DV on a dose record is ignored; give the level a row of its own.")

    endpoint = _endpoints(table, model, is_level) * ~dose
    if logged:
        with np.errstate(over="ignore"):
            level, lloq = np.exp(level), np.exp(lloq)
        table.refuse(np.isinf(level) | np.isinf(lloq), "DV", "it is too large to be a logarithm", "check `dv_scale`.")
    for position, factor in enumerate(factors.levels):
        for values in (level, lloq) if factor != 1 else ():
            values[endpoint == position] = scaled(values[endpoint == position], factor)
    return Levels(endpoint, level, censored, lloq)


def _endpoints(table: Table, model: Model, is_level: Bools) -> Ints:
    entries, names = list(model.spec.observations.values()), model.endpoints
    by_own_dvid = _lookup([(entry.dvid, at) for at, entry in enumerate(entries)])
    by_position = {str(at + 1): at for at in range(len(entries))}
    if any(by_position.get(code, at) != at for code, at in by_own_dvid.items()):
        by_position = {}  # the model numbers its endpoints in another way
    by_dvid = by_position | _lookup([(name, at) for at, name in enumerate(names)]) | by_own_dvid
    dvid, cmt = (canonical(table.text(name)) for name in ("DVID", "CMT"))
    endpoint = dvid.replace_strict(by_dvid, default=-1, return_dtype=pl.Int64).to_numpy()
    unnamed = (endpoint < 0) & ~flags(dvid != "0")
    hint = (
        f"choose from {listing(list(by_dvid), 20)}, or leave these records out with `exclude:` in a data description."
    )
    table.refuse(is_level & (endpoint < 0) & ~unnamed, "DVID", "the model has no such endpoint", hint)
    if len(entries) == 1:
        sampled = cmt.filter(is_level & unnamed & flags(cmt != "0")).unique().sort().to_list()
        if len(sampled) > 1:
            oddity = f"levels have CMT {listing(sampled)}, but all are read as {names[0]}, the model's only endpoint."
            table.findings.warnings.append(f"{table.source}: {oddity}")
        return np.zeros(len(table), np.int64)

    by_cmt = _lookup([(entry.cmt, at) for at, entry in enumerate(entries)])
    for number, name in enumerate(model.compartments, 1):
        spellings = (str(number), name.lower())
        by_cmt |= {other: by_cmt[one] for one in spellings if one in by_cmt for other in spellings}
    stated = [entry.cmt for entry in entries if entry.cmt is not None]
    if stated and len(set(by_cmt.values())) == len(stated):  # endpoints that share a compartment need DVID
        endpoint = np.where(unnamed, cmt.replace_strict(by_cmt, default=-1, return_dtype=pl.Int64).to_numpy(), endpoint)
    hint = f"give each level a DVID ({listing(names)}), or each of the model's observations its own `cmt`."
    column = "CMT" if stated and "DVID" not in table else "DVID"
    table.refuse(is_level & unnamed & (endpoint < 0), column, "it does not say which endpoint was measured", hint)
    return np.where(endpoint > 0, endpoint, 0)


def _lookup(codes: list[tuple[str | None, int]]) -> dict[str, int]:
    spellings = canonical(pl.Series([code for code, _ in codes], dtype=pl.String))
    return {code: at for code, (_, at) in zip(spellings, codes, strict=True) if code is not None}
