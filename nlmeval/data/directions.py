"""Which of one model's compartments the doses enter, and which of its endpoints the levels are."""

from typing import NamedTuple

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.base.documents import Document, Key
from nlmeval.base.errors import listing, near_miss
from nlmeval.data.cells import are_numbers, canonical, choose, flags, to_numbers
from nlmeval.data.dataset import DOSE, RESET_AND_DOSE
from nlmeval.data.table import Table
from nlmeval.model.definition import Model
from nlmeval.model.divided_doses import JOINT, compartments_in
from nlmeval.model.inlets import ROUTES, inlet

NO_CMT = "0"
USUAL_ENDPOINT = "Cc"  # what nlmixr2's library calls the concentration of the drug itself

Stated = tuple[str, Key]  # a value in a description, and its place


class Directions(NamedTuple):
    """A description's `dose_compartment` and `endpoint` for one model. A route may stand for a compartment."""

    model: Model
    document: Document
    compartment: Stated | None
    endpoint: Stated | None

    @property
    def main_endpoint(self) -> str:
        """The endpoint of the levels, unless the table says otherwise."""
        names = self.model.endpoints
        return next(name for name in (*(self.endpoint or ())[:1], USUAL_ENDPOINT, names[0]) if name in names)

    def compartment_for(self, code: str) -> str:
        """Name the compartments for the doses with this CMT. What the model does not have is returned as it is."""
        names = self.model.compartments
        code = self.compartment[0] if self.compartment else code
        if code == NO_CMT:
            return names[self.model.default_dose]
        known: dict[str, str] = {route: inlet(self.model, route) or route for route in ROUTES}
        known |= {spelling: name for name in names for spelling in _spellings(name, self.model)}
        return JOINT.join(known.get(part.lower(), part) for part in compartments_in(code))

    def apply(self, table: Table) -> None:
        """Write the names into the model's own table."""
        model = self.model
        if self.compartment and model.compartments:
            code, key = self.compartment
            names = compartments_in(code)
            for name in names:
                self._require(name, key, model.compartments if names[1:] else (*model.compartments, *ROUTES))
            if len(set(names)) < len(names):
                raise self.document.error(key, "names a compartment twice.", "keep one.")
            self._set_everywhere(table, "CMT", dose_rows(table), code, key)
        if "CMT" in table and model.compartments and not are_numbers(table.text("CMT")):
            self._replace_routes(table)
        if self.endpoint:
            self._require(*self.endpoint, model.endpoints)
            self._set_everywhere(table, "DVID", ~dose_rows(table), *self.endpoint)
        elif len(model.endpoints) > 1 and USUAL_ENDPOINT in model.endpoints and not self._names_endpoints(table):
            table.columns["DVID"] = pl.repeat(USUAL_ENDPOINT, len(table), eager=True)
            table.warn_overall(
                f"no DVID says which endpoint was measured, so the levels are read as {USUAL_ENDPOINT}; "
                "`endpoint` under `models:` names another."
            )

    def _replace_routes(self, table: Table) -> None:
        """A route that the model has no compartment for stays, and is refused with the model's choices."""
        codes = table.text("CMT").str.to_lowercase()
        for route in ROUTES:
            rows = flags(codes == route)
            if rows.any() and route not in self.model.compartments and (name := inlet(self.model, route)):
                table.columns["CMT"] = choose(rows, pl.repeat(name, len(table), eager=True), table.text("CMT"))

    def _names_endpoints(self, table: Table) -> bool:
        stated = [each.cmt for each in self.model.spec.observations.values() if each.cmt]
        spellings = [spelling for cmt in stated for spelling in _spellings(cmt, self.model)]
        return bool(table.filled("DVID").any() or table.text("CMT").str.to_lowercase().is_in(spellings).any())

    def _require(self, name: str, key: Key, choices: tuple[str, ...]) -> None:
        if name not in choices:
            raise self.document.error(key, f"the model has no {name}.", near_miss(name, choices))

    def _set_everywhere(self, table: Table, column: str, rows: Bools, name: str, key: Key) -> None:
        """Write a compartment's or an endpoint's name on these rows, unless the column tells several apart."""
        codes = canonical(table.text(column)).filter(rows & table.filled(column)).unique().sort().to_list()
        if len(codes) > 1:
            hint = f"name each in its place: `recode: {{{column}: {{{codes[0]}: {name}, {codes[1]}: ...}}}}`."
            raise self.document.error(key, f"would merge the records with {column} {listing(codes)}.", hint)
        table.columns[column] = choose(rows, pl.repeat(name, len(table), eager=True), table.text(column))


def dose_rows(table: Table) -> Bools:
    """Flag the doses in a table that has not been interpreted yet."""
    by_event = np.isin(to_numbers(table.text("EVID")), (DOSE, RESET_AND_DOSE))
    is_steady_input = table.filled("SS") & table.filled("RATE") & ~table.filled("DV")
    return np.asarray(by_event | table.filled("AMT") | is_steady_input)


def _spellings(compartment: str, model: Model) -> list[str]:
    """Give what CMT may hold for a compartment: its name, and its number if it has one."""
    numbers = [str(number) for number, name in enumerate(model.compartments, 1) if name == compartment]
    return [compartment.lower(), *numbers]
