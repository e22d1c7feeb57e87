"""What moves the amounts: a closed form's clearances and volumes, or derivatives, and how doses enter."""

import math
import re
from dataclasses import dataclass

from nlmeval.formats.nonmem.code import Variables
from nlmeval.formats.nonmem.compartments import CLOSED_FORMS, GENERAL_LINEAR, MICHAELIS_MENTEN, Compartments
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.terms import (
    ONE,
    ZERO,
    Term,
    bare,
    comparisons,
    constant,
    item,
    leaf,
    leaves,
    named,
    number,
    outcome,
    substitute,
    total,
)
from nlmeval.model.program import DISPOSITION

_DOSING = {"lag": "ALAG", "bioavailability": "F", "duration": "D", "rate": "R"}
_CODED_RATES = {"duration": -2, "rate": -1}


@dataclass(frozen=True)
class Kinetics:
    """Compartments are keyed by NONMEM's numbers."""

    closed_form: dict[str, Term]
    derivatives: dict[int, Term]
    initial: dict[int, Term]
    dosing: dict[tuple[int, str], Term]

    @property
    def between_records(self) -> list[Term]:
        return [*self.closed_form.values(), *self.derivatives.values()]

    @property
    def terms(self) -> list[Term]:
        return [*self.between_records, *self.initial.values(), *self.dosing.values()]


def read_kinetics(stream: ControlStream, compartments: Compartments, pk: Variables, des: Variables) -> Kinetics:
    for name in ("TSCALE", "XSCALE", "I_SS"):
        if name in pk and constant(pk[name]) != (name != "I_SS"):
            raise stream.refusal(f"$PK sets {name}")
    if delay := next((name for name in des if re.fullmatch(r"AP_\d+_\d+", name)), None):
        raise stream.refusal(f"{delay} belongs to a delay differential equation")
    numbers = range(1, len(compartments.names) + 1)
    initial = {i: substitute(pk[f"A_0({i})"], {leaf("unknown", "A_0FLG"): ONE}) for i in numbers if f"A_0({i})" in pk}
    initial = {i: term for i, term in initial.items() if constant(term) != 0}
    dosing = {
        (i, key): _on_a_dose(pk[f"{prefix}{i}"], i, key)
        for i in numbers
        for key, prefix in _DOSING.items()
        if f"{prefix}{i}" in pk
    }
    closed_form, derivatives = {}, {}
    if compartments.advan in CLOSED_FORMS:
        closed_form = _closed_form(stream, compartments, pk)
        if initial:  # only differential equations can start from anything but zero
            closed_form, derivatives = {}, _flows(numbers, _rate_constants(closed_form, compartments))
    elif compartments.advan == MICHAELIS_MENTEN:
        capacity, half = _needed(stream, compartments, pk, "VM", "KM")
        derivatives = {1: -capacity * leaf("A", 1) / (half + leaf("A", 1))}
    elif compartments.advan in GENERAL_LINEAR:
        derivatives = _flows(numbers, _named_rate_constants(stream, len(numbers), pk))
    else:
        derivatives = {i: des.get(f"DADT({i})", ZERO) for i in numbers}
    kinetics = Kinetics(closed_form, derivatives, initial, dosing)
    if constant(pk.get("CALLFL", number(-1))) not in (-1, -2) and (varying := leaves("item", *kinetics.terms)):
        hint = f"if {varying[0].text} never changes within a subject, remove that line from a copy of the file."
        raise stream.refusal(f"CALLFL or its equivalent keeps $PK from seeing {varying[0].text} at every record", hint)
    return kinetics


def _on_a_dose(term: Term, compartment: int, key: str) -> Term:
    amount = item("AMT")
    known = {
        test: outcome(test, amount, 1) for test, other in comparisons(amount, term).items() if constant(other) == 0
    }
    known[item("CMT")] = number(compartment)
    if key in _CODED_RATES:
        known[item("RATE")] = number(_CODED_RATES[key])
    return substitute(term, known)


def _needed(stream: ControlStream, compartments: Compartments, pk: Variables, *names: str) -> list[Term]:
    for name in names:
        if name not in pk:
            fault = f"ADVAN{compartments.advan} TRANS{compartments.trans} needs {name}, which $PK does not assign"
            raise stream.refusal(fault, "check $SUBROUTINES.")
    return [pk[name] for name in names]


def _closed_form(stream: ControlStream, compartments: Compartments, pk: Variables) -> dict[str, Term]:
    size, has_depot = CLOSED_FORMS[compartments.advan]
    c = 1 + has_depot  # the central compartment's number
    outer = range(c + 1, c + size)

    def needed(*names: str) -> list[Term]:
        return _needed(stream, compartments, pk, *names)

    match size, compartments.trans:
        case 1, 2:
            values = needed("CL", "V")
        case 2, 3:
            clearance, volume, flow, at_steady_state = needed("CL", "V", "Q", "VSS")
            values = [clearance, volume, flow, at_steady_state - volume]
        case 2, 4:
            values = needed("CL", f"V{c}", "Q", f"V{c + 1}")
        case 3, 4:
            values = needed("CL", f"V{c}", *(f"{letter}{i}" for i in outer for letter in "QV"))
        case _, 1:
            values = _from_rates(*needed("K", *(name for i in outer for name in (f"K{c}{i}", f"K{i}{c}"))))
        case 2, 5 | 6:
            alpha, beta, third = needed("ALPHA", "BETA", "AOB" if compartments.trans == 5 else f"K{c + 1}{c}")
            back = (third * beta + alpha) / (third + ONE) if compartments.trans == 5 else third
            k = alpha * beta / back
            values = _from_rates(k, alpha + beta - back - k, back)
        case 3, 6:
            alpha, beta, gamma, k21, k31 = needed("ALPHA", "BETA", "GAMMA", *(f"K{i}{c}" for i in outer))
            roots, pairs = alpha + beta + gamma, alpha * beta + alpha * gamma + beta * gamma
            k = alpha * beta * gamma / (k21 * k31)
            k13 = (pairs + k31 * k31 - k31 * roots - k * k21) / (k21 - k31)
            values = _from_rates(k, roots - k - k13 - k21 - k31, k21, k13, k31)
        case _:
            raise stream.refusal(f"ADVAN{compartments.advan} has no TRANS{compartments.trans}", "check $SUBROUTINES.")
    absorption = {"KA": needed("KA")[0]} if has_depot else {}
    return dict(zip(DISPOSITION[size], values, strict=True)) | absorption


def _ratio(term: Term) -> tuple[Term, ...]:
    return bare(term).parts if bare(term).kind == "/" else (term, ONE)


def _from_rates(elimination: Term, *exchanges: Term) -> list[Term]:
    """Amounts do not depend on the volume, so any serves: the author's where K = CL / V, else 1."""
    clearance, volume = _ratio(elimination)
    if not _is_volume(volume):
        clearance, volume = elimination, ONE
    values = [clearance, volume]
    for out, back in zip(exchanges[::2], exchanges[1::2], strict=True):
        flow = _ratio(out)[0] if _ratio(out)[1] is volume else out * volume
        values += [flow, _ratio(back)[1] if _ratio(back)[0] is flow else flow / back]
    return values


def _is_volume(term: Term) -> bool:
    return term.kind == "named" and term.text.startswith("V")


def _rate_constants(closed_form: dict[str, Term], compartments: Compartments) -> dict[tuple[int, int], Term]:
    size, has_depot = CLOSED_FORMS[compartments.advan]
    clearance, volume, *outer = (closed_form[name] for name in DISPOSITION[size])
    c = 1 + has_depot
    rates = {(1, c): closed_form["KA"]} if has_depot else {}
    for i, (flow, own_volume) in enumerate(zip(outer[::2], outer[1::2], strict=True), c + 1):
        rates |= {(c, i): flow / volume, (i, c): flow / own_volume}
    return rates | {(c, 0): clearance / volume}


def _named_rate_constants(stream: ControlStream, size: int, pk: Variables) -> dict[tuple[int, int], Term]:
    """Kij or KiTj. Compartment 0, like the one after the last, is the outside."""
    pairs = [(i, j) for i in range(1, size + 1) for j in range(size + 2) if i != j]
    rates: dict[tuple[int, int], Term] = {}
    for name, term in pk.items():
        meanings = [(i, j) for i, j in pairs if name in (f"K{i}{j}", f"K{i}T{j}")]
        if len(meanings) > 1:
            raise stream.refusal(f"{name} could link two different pairs of compartments", "write it as KiTj.")
        rates |= dict.fromkeys(meanings, term)
    if not rates:
        raise stream.refusal("a general linear model whose $PK assigns no rate constant Kij")
    return rates


def _flows(numbers: range, rates: dict[tuple[int, int], Term]) -> dict[int, Term]:
    derivatives = {}
    for i in numbers:
        inflow = total(rate * leaf("A", source) for (source, target), rate in rates.items() if target == i)
        outflow = total(rate for (source, _), rate in rates.items() if source == i) * leaf("A", i)
        derivatives[i] = named(f"DADT_{i}", inflow - outflow, math.inf)
    return derivatives
