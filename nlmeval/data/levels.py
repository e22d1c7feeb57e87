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

_BELOW_LIMIT = r"(?i)^(<\s*)?(b?l?loq|bql|blq|bllq)$"  # how laboratories write "below the limit of quantification"
_UNKNOWN = -1  # stands for an endpoint that has not been identified


class Levels(NamedTuple):
    """The outcomes in the model's units. Each field is explained in `Dataset`."""

    endpoint: Ints
    level: Floats
    censored: Bools
    lloq: Floats


def read_levels(table: Table, model: Model, evid: Ints, factors: Factors, log_levels: bool) -> Levels:
    """Read DV, MDV, CENS, LLOQ and DVID. With `log_levels`, DV and LLOQ are natural logarithms."""
    is_observation = evid == OBSERVATION
    is_dose = np.isin(evid, (DOSE, RESET_AND_DOSE))
    usable = is_observation & (read_code(table, "MDV", (0, 1), is_observation) == 0)

    below_in_words = flags(table.text("DV").str.contains(_BELOW_LIMIT))
    cells, below_by_sign = without_limit_sign(choose(below_in_words, None, table.text("DV")))
    hint = "only levels below a limit can be censored; have it measured again in dilution, or set MDV to 1."
    table.refuse(usable & flags(cells.str.contains("^[>≥]")), "DV", "a level above a limit cannot be scored", hint)
    value = table.numbers("DV", usable, cells)
    lloq = table.numbers("LLOQ", ~is_dose)
    table.refuse(np.isin(value, MISSING_CODES), "DV", SENTINEL_FAULT, SENTINEL_HINT)
    table.refuse(np.isin(lloq, MISSING_CODES), "LLOQ", SENTINEL_FAULT, SENTINEL_HINT)
    below_by_cens = read_code(table, "CENS", (0, 1), is_observation) == 1
    below_limit = below_by_cens | below_by_sign | below_in_words

    # A censored level holds its limit: the number after a < sign, or else LLOQ, or else DV.
    censored = usable & below_limit
    level = np.where(censored & ~below_by_sign & ~np.isnan(lloq), lloq, value)
    _refuse_unknown_limits(table, level, censored, log_levels)
    lloq = np.where(censored, level, lloq)
    is_level = ~np.isnan(level)

    if "DV" in table:
        table.findings.count("observation records without a DV, not scored", int((usable & ~is_level).sum()))
    _report_mdv(table, is_observation & ~usable, below_limit)
    _report_ignored_values(table, is_observation, is_dose)

    endpoint = np.where(is_dose, 0, _read_endpoints(table, model, is_level))
    if log_levels:
        with np.errstate(over="ignore"):
            level = np.exp(level)
            lloq = np.exp(lloq)
        table.refuse(np.isinf(level) | np.isinf(lloq), "DV", "it is too large to be a logarithm", "check `dv_scale`.")
    for position, factor in enumerate(factors.levels):
        if factor != 1:
            rows = endpoint == position
            level[rows] = scaled(level[rows], factor)
            lloq[rows] = scaled(lloq[rows], factor)
    return Levels(endpoint, level, censored, lloq)


def _refuse_unknown_limits(table: Table, level: Floats, censored: Bools, log_levels: bool) -> None:
    unknown = np.isnan(level)
    # A zero stands for "nothing measured", unless the levels are logarithms, as negative values also suggest.
    if not log_levels and not (level < 0).any():
        unknown |= level == 0
    hint = "give the limit in LLOQ, for instance with `derive: {LLOQ: 0.5}` in a data description."
    table.refuse(censored & unknown, "DV", "the level is below a limit that is not given", hint)


def _report_mdv(table: Table, left_out: Bools, below_limit: Bools) -> None:
    table.findings.count("observation records with MDV 1, not scored", int(left_out.sum()))
    if (left_out & below_limit).any():
        table.warn_overall(
            "some levels below the limit have MDV 1 and are left out, which can bias scores; MDV 0 would use them."
        )


def _report_ignored_values(table: Table, is_observation: Bools, is_dose: Bools) -> None:
    has_value = table.given("DV") & (to_numbers(table.text("DV")) != 0)  # 0 is the usual filler on dose records
    n_ignored = int((has_value & ~is_observation).sum())
    table.findings.count("DV values on records that are not observations, ignored", n_ignored)
    oddity = "DV on a dose record is ignored; give the level a row of its own."
    table.warn(has_value & is_dose & ~table.given("EVID"), oddity)


def _read_endpoints(table: Table, model: Model, is_level: Bools) -> Ints:
    """Return each record's endpoint, from 0. DVID decides; where it is missing or 0, CMT may."""
    names = model.endpoints
    dvid = canonical(table.text("DVID"))
    cmt = canonical(table.text("CMT"))
    by_dvid = _endpoints_by_dvid(model)
    endpoint = _look_up(dvid, by_dvid)
    without_dvid = (endpoint == _UNKNOWN) & ~flags(dvid != "0")
    choices = listing(list(by_dvid), 20)
    hint = f"choose from {choices}, or leave these records out with `exclude:` in a data description."
    table.refuse(is_level & (endpoint == _UNKNOWN) & ~without_dvid, "DVID", "the model has no such endpoint", hint)
    if len(names) == 1:
        sampled = cmt.filter(is_level & without_dvid & flags(cmt != "0")).unique().sort().to_list()
        if len(sampled) > 1:
            table.warn_overall(
                f"levels have CMT {listing(sampled)}, but all are read as {names[0]}, the model's only endpoint."
            )
        return np.zeros(len(table), np.int64)

    by_cmt = _endpoints_by_cmt(model)
    n_with_cmt = sum(observation.cmt is not None for observation in model.spec.observations.values())
    if n_with_cmt and len(set(by_cmt.values())) == n_with_cmt:  # endpoints that share a compartment need DVID
        endpoint = np.where(without_dvid, _look_up(cmt, by_cmt), endpoint)
    hint = f"give each level a DVID ({listing(names)}), or each of the model's observations its own `cmt`."
    column = "CMT" if n_with_cmt and "DVID" not in table else "DVID"
    unidentified = is_level & without_dvid & (endpoint == _UNKNOWN)
    table.refuse(unidentified, column, "it does not say which endpoint was measured", hint)
    return np.maximum(endpoint, 0)


def _endpoints_by_dvid(model: Model) -> dict[str, int]:
    """DVID may hold an endpoint's position from 1, its name or its own `dvid`; the last of these prevails."""
    by_own_dvid = _positions([observation.dvid for observation in model.spec.observations.values()])
    by_number = {str(position + 1): position for position in range(len(model.endpoints))}
    if any(by_number.get(code, position) != position for code, position in by_own_dvid.items()):
        by_number = {}  # the model numbers its endpoints in another way
    return by_number | _positions(list(model.endpoints)) | by_own_dvid


def _endpoints_by_cmt(model: Model) -> dict[str, int]:
    """A compartment's number and its name mean the same endpoint, whichever of them the model states."""
    by_cmt = _positions([observation.cmt for observation in model.spec.observations.values()])
    for number, name in enumerate(model.compartments, 1):
        spellings = (str(number), name.lower())
        stated = [by_cmt[spelling] for spelling in spellings if spelling in by_cmt]
        if stated:
            by_cmt |= dict.fromkeys(spellings, stated[-1])
    return by_cmt


def _positions(codes: list[str | None]) -> dict[str, int]:
    spellings = canonical(pl.Series(codes, dtype=pl.String))
    return {code: position for position, code in enumerate(spellings) if code is not None}


def _look_up(cells: pl.Series, endpoints: dict[str, int]) -> Ints:
    return cells.replace_strict(endpoints, default=_UNKNOWN, return_dtype=pl.Int64).to_numpy()
