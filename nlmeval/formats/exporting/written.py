"""What writing a model in a program's language gives."""

from typing import Literal

from nlmeval.base.immutable import immutable
from nlmeval.formats.exporting.formulation import Formulation
from nlmeval.formats.exporting.graph_terms import UNSET
from nlmeval.formats.model_file import Endpoint
from nlmeval.formats.terms import ZERO, Term, apply, item, number, substitute


@immutable
class Written:
    """The code, without the comment that heads it."""

    formulation: Formulation  # as it was adapted to the program
    lines: list[str]
    columns: dict[str, str]  # the code's name for each of the formulation's columns
    codes: dict[str, int]  # each endpoint's DVID
    conditions: list[str]  # what the data or the run must be like, beyond what holds for every program
    carry_of_the_run: Literal["previous"] | None = None  # where the file cannot state it


def dvid_codes(formulation: Formulation) -> dict[str, int]:
    """Return the model's own codes for its endpoints if they are all whole numbers, and otherwise count from 1."""
    stated = {name: entry.dvid or "" for name, entry in formulation.model.spec.observations.items()}
    if all(code.isdecimal() for code in stated.values()):
        return {name: int(code) for name, code in stated.items()}
    return {name: position for position, name in enumerate(stated, 1)}


def by_endpoint(codes: dict[str, int], terms: dict[str, Term]) -> Term:
    """Combine a term for each endpoint into one that chooses by DVID."""
    if len(set(terms.values())) == 1:
        return next(iter(terms.values()))
    chosen = UNSET
    for name in reversed(terms):
        chosen = apply("if", apply("==", item("DVID"), number(codes[name])), terms[name], chosen)
    return chosen


def sd_given(endpoint: Endpoint, variable: Term) -> Term:
    """Return an endpoint's SD, with the variable that holds the prediction in the place of that."""
    sd = endpoint.sd or ZERO
    return sd if endpoint.prediction.kind == "number" else substitute(sd, {endpoint.prediction: variable})


def figure(value: float) -> str:
    """Print a number that is declared, without the rounding errors of a computed one.

    >>> figure(0.398**2), figure(2.0), figure(1e-7)
    ('0.158404', '2', '1e-07')
    """
    return f"{value:.15g}"
