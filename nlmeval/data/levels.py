"""The outcomes: which records are levels, of which endpoint, and whether they are beyond a limit."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import canonical, flags
from nlmeval.data.censoring import read_outcomes
from nlmeval.data.compartments import OUTPUT, OUTPUT_NUMBERS, unsigned_cmt
from nlmeval.data.dataset import DOSE, OBSERVATION, RESET_AND_DOSE
from nlmeval.data.places import gives_only_covariates
from nlmeval.data.table import Table
from nlmeval.data.units import Factors, scaled
from nlmeval.model.definition import Model

_MDV_CODES = (0, 1, 100, 101)  # NONMEM's 100 and 101 leave a level out as 1 does
_UNKNOWN = -1  # stands for an endpoint that has not been identified


class Levels(NamedTuple):
    """The outcomes in the model's units. Each field is explained in `Dataset`."""

    endpoint: Ints
    level: Floats
    censored: Bools
    above_limit: Bools
    lloq: Floats
    uloq: Floats


def read_levels(table: Table, model: Model, evid: Ints, factors: Factors, log_levels: bool) -> Levels:
    """Read DV, MDV, CENS, the limits and DVID. With `log_levels`, DV and the limits are natural logarithms."""
    is_observation = evid == OBSERVATION
    is_dose = np.isin(evid, (DOSE, RESET_AND_DOSE))
    usable = is_observation & (table.codes("MDV", _MDV_CODES, is_observation) == 0)
    outcomes = read_outcomes(table, is_observation, usable, is_dose, log_levels)
    is_level = ~np.isnan(outcomes.level)

    findings = table.findings
    if "DV" in table:
        is_sample = usable & ~gives_only_covariates(table.source, table.line)
        findings.count("observation records without a DV, not scored", int((is_sample & ~is_level).sum()))
    findings.count("observation records with MDV 1, not scored", int((is_observation & ~usable).sum()))

    endpoint = np.where(is_dose, 0, _read_endpoints(table, model, is_level, usable))

    def in_model_units(column: str, values: Floats) -> Floats:
        if log_levels:
            values = np.exp(values)
            table.refuse(np.isinf(values), column, "it is too large to be a logarithm", "check `dv_scale`.")
        for position, factor in enumerate(factors.levels):
            if factor != 1:
                values = np.where(endpoint == position, scaled(values, factor), values)
        return values

    return Levels(
        endpoint=endpoint,
        level=in_model_units("DV", outcomes.level),
        censored=outcomes.censored,
        above_limit=outcomes.above_limit,
        lloq=in_model_units("LLOQ", outcomes.lloq),
        uloq=in_model_units("ULOQ", outcomes.uloq),
    )


def _read_endpoints(table: Table, model: Model, is_level: Bools, usable: Bools) -> Ints:
    """Return each record's endpoint, from 0. DVID decides; where it is missing or 0, CMT may."""
    names = model.endpoints
    if len(names) == 1 and "DVID" not in table:
        _warn_of_several_compartments(table, model, is_level)
        return np.zeros(len(table), np.int64)
    dvid = canonical(table.text("DVID"))
    by_dvid = endpoints_by_dvid(model)
    endpoint = _look_up(dvid, by_dvid)
    without_dvid = (endpoint == _UNKNOWN) & ~flags(dvid != "0")
    choices = listing(list(by_dvid), 20)
    hint = f"choose from {choices}, or leave these records out with `exclude:` in a data description."
    table.refuse(is_level & (endpoint == _UNKNOWN) & ~without_dvid, "DVID", "the model has no such endpoint", hint)
    unknown = usable & ~is_level & (endpoint == _UNKNOWN) & ~without_dvid
    table.warn(unknown, f"the model has no endpoint with this DVID, so {names[0]} is predicted.")
    if len(names) == 1:
        _warn_of_several_compartments(table, model, is_level & without_dvid)
        return np.zeros(len(table), np.int64)

    by_cmt = _endpoints_by_cmt(model)
    n_with_cmt = sum(observation.cmt is not None for observation in model.spec.observations.values())
    if n_with_cmt and len(set(by_cmt.values())) == n_with_cmt:  # endpoints that share a compartment need DVID
        endpoint = np.where(without_dvid, _look_up(unsigned_cmt(table.text("CMT")), by_cmt), endpoint)
    hint = f"give each level a DVID ({listing(names)}), or each of the model's observations its own `cmt`."
    column = "CMT" if n_with_cmt and "DVID" not in table else "DVID"
    unidentified = is_level & without_dvid & (endpoint == _UNKNOWN)
    table.refuse(unidentified, column, "it does not say which endpoint was measured", hint)
    if not is_level.any():  # in a design every observation is a sample; elsewhere it may only carry a covariate
        unnamed = usable & without_dvid & (endpoint == _UNKNOWN)
        table.warn(unnamed, f"the record does not say which endpoint it is of, so {names[0]} is predicted.")
    return np.maximum(endpoint, 0)


def _warn_of_several_compartments(table: Table, model: Model, levels: Bools) -> None:
    """Warn if these levels of a model's only endpoint name several compartments, or another than its own."""
    if "CMT" not in table:
        return
    sampled = sorted(set(unsigned_cmt(table.text("CMT").filter(levels).unique())) - {None, "0"})
    own_cmt = _endpoints_by_cmt(model)
    if len(sampled) > 1 or (own_cmt and not own_cmt.keys() >= set(sampled)):
        only = model.endpoints[0]
        table.warn_overall(
            f"levels have CMT {listing(sampled)}, but all are read as {only}, the model's only endpoint."
        )


def endpoints_by_dvid(model: Model) -> dict[str, int]:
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
        spellings = (str(number), name.lower(), *(OUTPUT_NUMBERS if name == OUTPUT else ()))
        stated = [by_cmt[spelling] for spelling in spellings if spelling in by_cmt]
        if stated:
            by_cmt |= dict.fromkeys(spellings, stated[-1])
    return by_cmt


def _positions(codes: list[str | None]) -> dict[str, int]:
    spellings = canonical(pl.Series(codes, dtype=pl.String))
    return {code: position for position, code in enumerate(spellings) if code is not None}


def _look_up(cells: pl.Series, endpoints: dict[str, int]) -> Ints:
    return cells.replace_strict(endpoints, default=_UNKNOWN, return_dtype=pl.Int64).to_numpy()
