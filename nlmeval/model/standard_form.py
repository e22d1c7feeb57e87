"""Linear systems that are a standard model: a central compartment, up to two peripheral ones, and perhaps a depot.

An amount may be in a unit of its own, such as a concentration, and part of what leaves it may be lost on the way. It is
then multiplied by a scale, which is what the central compartment gains for each unit that leaves it.
"""

from nlmeval.base.immutable import immutable
from nlmeval.model.arithmetic import Arithmetic
from nlmeval.model.linear import LinearSystem

_MOST_PERIPHERALS = 2


@immutable
class StandardForm:
    """A linear system in the terms of a closed form whose central volume is 1. The values are nodes."""

    compartments: tuple[str, ...]  # the depot, the central one and the peripheral ones
    has_depot: bool
    parameters: tuple[int, ...]  # CL, V1, then Q and V of each peripheral compartment, then KA
    scales: tuple[int, ...]  # for each compartment


def find_standard_form(system: LinearSystem, arithmetic: Arithmetic) -> StandardForm | None:
    """Return the system as a standard model, or None if its compartments are not connected as one's are."""
    if system.sources or system.transits:
        return None
    flows = {(receiver, giver) for receiver, giver in system.rates if receiver != giver}
    for central in system.states:
        others = [name for name in system.states if name != central]
        peripherals = [name for name in others if (name, central) in flows]
        depots = [name for name in others if name not in peripherals]
        expected = {(central, name) for name in others} | {(name, central) for name in peripherals}
        all_drain = all((name, name) in system.rates for name in others)
        if flows == expected and all_drain and len(depots) <= 1 and len(peripherals) <= _MOST_PERIPHERALS:
            return _standard_form(system, depots, central, peripherals, arithmetic)
    return None


def _standard_form(
    system: LinearSystem, depots: list[str], central: str, peripherals: list[str], arithmetic: Arithmetic
) -> StandardForm:
    rates = system.rates
    leaving = {name: arithmetic.negative(rates.get((name, name), arithmetic.zero)) for name in system.states}
    scales = {central: arithmetic.one}
    for name in (*depots, *peripherals):
        is_conserved = arithmetic.simplified(arithmetic.minus(rates[central, name], leaving[name])) == arithmetic.zero
        scales[name] = arithmetic.one if is_conserved else arithmetic.over(rates[central, name], leaving[name])
    exchange = {name: arithmetic.times(scales[name], rates[name, central]) for name in peripherals}
    elimination = arithmetic.simplified(arithmetic.minus(leaving[central], arithmetic.plus(*exchange.values())))
    parameters = [elimination, arithmetic.one]
    for name in peripherals:
        parameters += [exchange[name], arithmetic.over(exchange[name], leaving[name])]
    parameters += [leaving[name] for name in depots]
    compartments = (*depots, central, *peripherals)
    return StandardForm(compartments, bool(depots), tuple(parameters), tuple(scales[name] for name in compartments))
