"""Whether one dataset doses several models alike, although they number their compartments in their own ways."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nlmeval.base.errors import listing
from nlmeval.base.immutable import immutable
from nlmeval.data.cells import canonical, to_numbers
from nlmeval.data.dataset import MODELLED_DURATION, MODELLED_RATE
from nlmeval.data.description import Description
from nlmeval.data.directions import NO_CMT, dose_rows
from nlmeval.data.needs import Need
from nlmeval.data.own_columns import OwnColumns
from nlmeval.data.stop_times import stop_column
from nlmeval.data.table import Table
from nlmeval.model.definition import Model
from nlmeval.model.divided_doses import JOINT, compartments_in, divided_doses
from nlmeval.model.inlets import ROUTES, Route, inlet, route_of
from nlmeval.model.schema import Dosing


@immutable
class Doses:
    """The doses that have one CMT."""

    code: str
    has_infusions: bool
    has_boluses: bool
    has_own_rates: bool  # of any dose in the table
    sampled: frozenset[str]  # the CMT of the levels

    def __str__(self) -> str:
        return "doses without a CMT" if self.code == NO_CMT else f"doses with CMT {self.code}"

    @property
    def shown(self) -> tuple[Route, str] | None:
        """The route, if the records show it, and what does."""
        if self.has_infusions and not self.has_boluses:
            return "intravenous", "they are infusions"
        if NO_CMT in (self.code, *self.sampled) or len(self.sampled) != 1:
            return None
        if self.code in self.sampled:
            return "intravenous", "the levels are drawn from that compartment"
        return "oral", "the levels are drawn from another"


class Routes(NamedTuple):
    """What each model needs to be dosed rightly, and any doubt that is only worth a warning."""

    needs: list[tuple[str, Need]]
    warnings: list[str]


def doses_in(table: Table, description: Description) -> list[Doses]:
    """Group the shared table's doses by their CMT."""
    is_dose = dose_rows(table)
    codes = canonical(table.text("CMT")).fill_null(NO_CMT).to_numpy()
    rate = np.nan_to_num(to_numbers(table.text("RATE")))
    is_infused = (rate > 0) | table.filled(stop_column(table, description) or "DUR")
    is_bolus = table.filled("AMT") & ~is_infused & (rate == 0)
    has_own_rates = bool((is_dose & (is_infused | (rate != 0))).any())
    sampled = frozenset(codes[~is_dose & table.filled("DV")])
    groups = {code: is_dose & (codes == code) for code in sorted(set(codes[is_dose]))}
    return [
        Doses(code, bool(is_infused[rows].any()), bool(is_bolus[rows].any()), has_own_rates, sampled)
        for code, rows in groups.items()
    ]


def check_routes(models: Sequence[tuple[Model, OwnColumns]], all_doses: Sequence[Doses]) -> Routes:
    """Check where each kind of dose would go in each model, and whether it would use the model's own input."""
    routes = Routes([], [])
    models = [(model, own) for model, own in models if model.compartments]
    dosed: dict[str, set[str]] = {model.name: set() for model, _ in models}
    zero_order: dict[str, list[Need]] = {model.name: [] for model, _ in models}
    for doses in all_doses:
        targets = {model.name: own.compartment_for(doses.code) for model, own in models}
        undirected = [
            (model, target)
            for model, own in models
            if doses.code.isdigit() and not own.directs_doses and (target := targets[model.name])
        ]
        misdirected = dict(_misdirected(undirected, doses, len(all_doses) == 1, routes.warnings))
        routes.needs.extend(misdirected.items())
        for model, own in models:
            need = misdirected.get(model.name)
            target = (need and need.suggestion) or targets[model.name]
            if target in ROUTES and target not in model.compartments:
                fault = f"the model has no one compartment for {target} doses"
                routes.needs.append((model.name, _compartment_need(model, fault)))
            elif target in model.compartments and model.is_from_code:
                zero_order[model.name] += _zero_order_needs(model, own, target, doses)
            dosed[model.name].update(compartments_in(target or ""))
    for model, own in models:
        shares = [(model.name, need) for need in _undosed_shares(model, own, dosed[model.name], all_doses)]
        routes.needs[:0] = shares  # first, since a draft that only named the usual compartment would hide them
        if not shares:  # each share finds its own RATE
            routes.needs.extend((model.name, need) for need in zero_order[model.name])
    return routes


def _misdirected(
    targets: Sequence[tuple[Model, str]], doses: Doses, are_the_only: bool, warnings: list[str]
) -> Iterator[tuple[str, Need]]:
    """Find the models in which a CMT's number, or the default, would mean another route than in the data."""
    found = {model.name: route_of(model, name) if name in model.compartments else None for model, name in targets}
    differ = set(ROUTES) <= set(found.values())
    # The files of nlmixr2 and mrgsolve do not say where a dose goes.
    has_imported = any(model.is_from_code for model, _ in targets)
    shown, why = doses.shown or (None, "")
    if differ and not shown and doses.code == NO_CMT and not has_imported:  # their authors chose the default
        with_depot = [name for name, route in found.items() if route == "oral"]
        warnings.append(f"{doses} enter a depot in {listing(with_depot)}, but not in the other models.")
        return
    for model, target in targets:
        route = found[model.name]
        is_checked = differ or model.is_from_code
        if shown and route != shown and is_checked:
            fault = f"{doses} would enter {target}, although {why}"
        elif route is None and (doses.code != NO_CMT or model.is_from_code):
            fault = f"{doses} would enter {target}, which is neither sampled nor the first stage of absorption"
        elif differ and not shown:
            fault = f"{doses} would enter a depot in some models and the sampled compartment in others"
        else:
            continue
        # Some datasets number every record 1, so a CMT that doses share with the levels settles nothing.
        if are_the_only and shown and (shown == "oral" or doses.has_infusions):
            yield model.name, _compartment_need(model, fault, inlet(model, shown))
        else:
            yield model.name, Need("route", "route", f"{fault}.")


def _partly_dosed(model: Model, own: OwnColumns, dosed: set[str]) -> list[tuple[str, ...]]:
    """List the groups that divide a dose and would get only a part of it, unless the user has named that very part."""
    named = compartments_in(own.directions.compartment[0]) if own.directions.compartment else []
    groups = [group for group in divided_doses(model) if dosed.intersection(group) and not dosed.issuperset(group)]
    return [group for group in groups if set(named).isdisjoint(group)]


def _undosed_shares(model: Model, own: OwnColumns, dosed: set[str], all_doses: Sequence[Doses]) -> Iterator[Need]:
    """Ask for the compartments that divide each dose. Infusions may be meant to bypass a division of oral doses."""
    for group in _partly_dosed(model, own, dosed):
        fault = f"the model divides each dose between {' and '.join(group)}"
        is_plain = len(all_doses) == 1 and not all_doses[0].has_infusions
        if len(all_doses) > 1:
            fault += f", so recode those doses' CMT to {JOINT.join(group)}"
        yield _compartment_need(model, fault, JOINT.join(group) if is_plain else None)


def _zero_order_needs(model: Model, own: OwnColumns, target: str, doses: Doses) -> Iterator[Need]:
    """Find doses that would be boluses, although the model has a duration or a rate for them."""
    dosing = model.spec.dosing.get(target, Dosing())
    if doses.has_boluses and (dosing.duration or dosing.rate) and not own.pattern_for("RATE"):
        code = f"{MODELLED_DURATION if dosing.duration else MODELLED_RATE:g}"
        fault = f"the model has a zero-order input into {target}, but its doses would be boluses."
        definition = f"{code} uses the model's input, and 0 is a bolus."
        yield Need("column", "RATE", fault, definition=definition, suggestion=None if doses.has_own_rates else code)


def _compartment_need(model: Model, fault: str, suggestion: str | None = None) -> Need:
    definition = f"Its compartments are {listing(model.compartments, 20)}."
    return Need("dose_compartment", "dose_compartment", f"{fault}.", definition=definition, suggestion=suggestion)
