"""What moves the amounts: a closed form's clearances and volumes, or derivatives, and how doses enter."""

import math
from collections.abc import Mapping, Sequence

from nlmeval.base.immutable import immutable
from nlmeval.formats.terms import ONE, Term, bare, leaf, named, substitute, total
from nlmeval.model.program import DISPOSITION

DOSING_PREFIXES = {"lag": "ALAG", "bioavailability": "F", "duration": "D", "rate": "R"}  # as in ALAG1, or ALAG_GUT


@immutable
class Kinetics:
    """A closed form or derivatives, with initial amounts and dosing. Compartments are numbered from 1."""

    closed_form: dict[str, Term]
    derivatives: dict[int, Term]
    initial: dict[int, Term]
    dosing: dict[tuple[int, str], Term]  # by compartment, and by the model file's key

    @property
    def between_records(self) -> list[Term]:
        """The terms that act while time passes."""
        return [*self.closed_form.values(), *self.derivatives.values()]

    @property
    def terms(self) -> list[Term]:
        """All of its terms."""
        return [*self.between_records, *self.initial.values(), *self.dosing.values()]

    def substituted(self, replacements: Mapping[Term, Term]) -> "Kinetics":
        """Return the kinetics with some terms replaced."""
        return Kinetics(
            {name: substitute(term, replacements) for name, term in self.closed_form.items()},
            {i: substitute(term, replacements) for i, term in self.derivatives.items()},
            {i: substitute(term, replacements) for i, term in self.initial.items()},
            {key: substitute(term, replacements) for key, term in self.dosing.items()},
        )

    def unnamed(self) -> "Kinetics":
        """Let each derivative, initial amount and dosing term that is one line stand without a variable of its own."""
        return Kinetics(
            self.closed_form,
            {i: _unnamed(term) for i, term in self.derivatives.items()},
            {i: _unnamed(term) for i, term in self.initial.items()},
            {key: _unnamed(term) for key, term in self.dosing.items()},
        )

    def as_derivatives(self) -> "Kinetics":
        """Write the closed form as differential equations, which alone can have initial amounts or be added to."""
        rates = rate_constants(self.closed_form)
        size = max(source for source, _ in rates)
        return Kinetics({}, flows(range(1, size + 1), rates) | self.derivatives, self.initial, self.dosing)


def _unnamed(term: Term) -> Term:
    return term.parts[0] if term.kind == "named" and term.parts[0].kind != "if" else term


def closed_form(disposition: Sequence[Term], absorption: Term | None) -> dict[str, Term]:
    """Give the model file's names to CL, V and each peripheral compartment's Q and V, and to KA if there is a depot."""
    values = dict(zip(DISPOSITION[len(disposition) // 2], disposition, strict=True))
    return values | {"KA": absorption} if absorption else values


def from_two_exponents(alpha: Term, beta: Term, k21: Term) -> list[Term]:
    """Solve αβ = k k21 and α + β = k + k12 + k21 (Gibaldi and Perrier, Pharmacokinetics, 2nd edition, chapter 2)."""
    k = alpha * beta / k21
    k12 = alpha + beta - k21 - k
    return from_rates(k, k12, k21)


def from_three_exponents(alpha: Term, beta: Term, gamma: Term, k21: Term, k31: Term) -> list[Term]:
    """Do the same for three compartments, from the exponents' product, their sum and their products in pairs."""
    exponent_sum = alpha + beta + gamma
    pair_sum = alpha * beta + alpha * gamma + beta * gamma
    k = alpha * beta * gamma / (k21 * k31)
    k13 = (pair_sum + k31 * k31 - k31 * exponent_sum - k * k21) / (k21 - k31)
    k12 = exponent_sum - k - k13 - k21 - k31
    return from_rates(k, k12, k21, k13, k31)


def _ratio(term: Term) -> tuple[Term, ...]:
    """Return a term's numerator and denominator."""
    return bare(term).parts if bare(term).kind == "/" else (term, ONE)


def from_rates(elimination: Term, *exchanges: Term) -> list[Term]:
    """Turn rate constants (K, then each peripheral compartment's out and back) into clearances and volumes.

    Amounts do not depend on the central volume, so any serves: the author's where K = CL / V, else 1.
    """
    clearance, volume = _ratio(elimination)
    if not _is_volume(volume):
        clearance = elimination
        volume = ONE
    values = [clearance, volume]
    for out, back in zip(exchanges[::2], exchanges[1::2], strict=True):
        # Where the author wrote Q / V1 and Q / V2, those very terms are kept.
        numerator, denominator = _ratio(out)
        flow = numerator if denominator is volume else out * volume
        numerator, denominator = _ratio(back)
        peripheral_volume = denominator if numerator is flow else flow / back
        values += [flow, peripheral_volume]
    return values


def _is_volume(term: Term) -> bool:
    return term.kind == "named" and term.text.upper().startswith("V")


def rate_constants(parameters: Mapping[str, Term]) -> dict[tuple[int, int], Term]:
    """Return a closed form's rate constants by (source, target). Compartment 0 is the outside."""
    clearance, volume, *peripheral = (parameters[name] for name in DISPOSITION[len(parameters) // 2])
    central = 2 if "KA" in parameters else 1
    rates = {(1, central): parameters["KA"]} if "KA" in parameters else {}
    flows_and_volumes = zip(peripheral[::2], peripheral[1::2], strict=True)
    for i, (flow, peripheral_volume) in enumerate(flows_and_volumes, central + 1):
        rates[central, i] = flow / volume
        rates[i, central] = flow / peripheral_volume
    rates[central, 0] = clearance / volume
    return rates


def flows(numbers: range, rates: dict[tuple[int, int], Term]) -> dict[int, Term]:
    """Return each compartment's derivative under first-order rate constants."""
    derivatives = {}
    for i in numbers:
        inflow = total(rate * leaf("A", source) for (source, target), rate in rates.items() if target == i)
        outflow = total(rate for (source, _), rate in rates.items() if source == i) * leaf("A", i)
        derivatives[i] = named(f"DADT_{i}", inflow - outflow, math.inf)
    return derivatives
