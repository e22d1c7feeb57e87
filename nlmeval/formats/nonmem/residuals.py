"""From Y to a mean and a standard deviation, and from F_FLAG to a limit of quantification."""

import math
import random
from dataclasses import dataclass
from itertools import combinations, product

from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.terms import (
    ONE,
    TWO,
    ZERO,
    Term,
    apply,
    bare,
    compared_values,
    comparisons,
    constant,
    derivative,
    item,
    leaf,
    leaves,
    number,
    outcome,
    substitute,
    total,
    within,
)

_DV = item("DV")
_LARGEST_GUARD = 1e-6  # what code may add to a probability to keep it from zero


@dataclass(frozen=True)
class Residual:
    mean: Term
    sd: Term
    censored: Term = ZERO  # this and the limit depend on data items alone
    limit: Term = ZERO


def read_residual(stream: ControlStream, parameters: Parameters, y: Term, flag: Term) -> Residual:
    if constant(flag) == 0:
        return _normal(stream, parameters, y)
    cases = _cases(stream, y, flag)
    quantified = {bare(case) for kind, case in cases if kind == 0 and leaves("EPS", case)}
    below = {case for kind, case in cases if kind == 1}
    if len(quantified) != 1 or len(below) > 1 or any(kind not in (0, 1) for kind, _ in cases):
        raise stream.refusal("F_FLAG makes Y a likelihood, other than that of a level below one limit (M3)")
    normal = _normal(stream, parameters, quantified.pop())
    return Residual(normal.mean, normal.sd, flag, _limit(stream, parameters, normal, below.pop())) if below else normal


def _normal(stream: ControlStream, parameters: Parameters, y: Term) -> Residual:
    errors = sorted(leaves("EPS", y), key=lambda error: int(error.text))
    if not errors:
        raise stream.refusal("Y has no EPS, so it is a likelihood or has no residual error")
    at_zero = dict.fromkeys(errors, ZERO)
    weights = {}
    for error in errors:
        slope = derivative(y, error)
        if slope is None:
            raise stream.refusal(f"EPS({error.text}) enters Y through a condition or a function without a derivative")
        if f"SIGMA({error.text},{error.text})" not in parameters.values:
            raise stream.refusal(f"EPS({error.text}) has no $SIGMA")
        if leaves("EPS", slope):
            stream.note(
                "Y is not linear in EPS. NONMEM estimates with its first-order term, so that F*EXP(EPS) is a "
                "proportional normal error, and so does this model; NONMEM's own simulations differ."
            )
        weights[int(error.text)] = substitute(slope, at_zero)

    def sigma(i: int, j: int) -> Term:
        entry = parameters.covariance("SIGMA", i, j)
        return number(entry.value) if entry.fixed and entry.value in (0, 1) else leaf("SIGMA", f"{i},{j}")

    weights = {i: weight for i, weight in weights.items() if constant(weight * sigma(i, i)) != 0}
    if len(weights) == 1:
        ((i, weight),) = weights.items()
        sd = apply("sqrt", sigma(i, i)) * weight
    else:
        squares = [sigma(i, i) * weight**TWO for i, weight in weights.items()]
        products = [TWO * sigma(j, i) * weights[i] * weights[j] for i, j in combinations(weights, 2)]
        sd = apply("sqrt", total(squares + products))
    mean = substitute(y, at_zero)
    return Residual(mean.parts[0] if mean.text == "Y" and mean.parts[0].kind != "if" else mean, sd)


def _cases(stream: ControlStream, y: Term, flag: Term) -> list[tuple[float | None, Term]]:
    """F_FLAG and Y for a DV below, at and above its limit, and for each value of the items that F_FLAG tests."""
    tests, cases = comparisons(_DV, flag, y), []
    for sign in (-1, 0, 1):
        assumed = {test: outcome(test, _DV, sign) for test in tests}
        kind, case = substitute(flag, assumed), substitute(y, assumed)
        columns = leaves("item", kind)
        if len(columns) > 3:
            raise stream.refusal("F_FLAG depends on more than three data items")
        for values in product(*({0.0, 1.0, *compared_values(column, flag)} for column in columns)):
            known = {column: number(value) for column, value in zip(columns, values, strict=True)}
            cases.append((constant(substitute(kind, known)), substitute(case, known)))
    return cases


def _limit(stream: ControlStream, parameters: Parameters, normal: Residual, below: Term) -> Term:
    """The L for which `below` is PHI((L − mean) / sd). Authors write the SD in many ways, so numbers decide."""
    refusal = stream.refusal("the likelihood under F_FLAG=1 is not PHI((limit − prediction) / SD) of the same Y (M3)")
    probabilities = leaves("phi", below)
    score = bare(probabilities[0].parts[0]) if len(probabilities) == 1 else ZERO
    if score.kind != "/" or bare(score.parts[0]).kind != "-":
        raise refusal
    limit = bare(score.parts[0]).parts[0]
    inputs = [term for term in within(below, normal.mean, normal.sd) if not term.parts and term.kind != "number"]
    stated = {
        term: number(entry.value) for term in inputs if (entry := parameters.values.get(f"{term.kind}({term.text})"))
    }
    draws, checked = random.Random(0), 0
    for _ in range(20):
        point = {term: number(draws.choice((1, 2, draws.uniform(0.5, 50)))) for term in inputs} | stated
        point |= {term: number(draws.gauss(0, 0.3)) for term in inputs if term.kind == "ETA"}
        ours = (limit - normal.mean) / apply("abs", normal.sd)
        guard = substitute(below, {probabilities[0]: number(probability := draws.uniform(0.1, 0.9))})
        a, b, guarded = (constant(substitute(term, point)) for term in (score, ours, guard))
        if a is None or b is None or guarded is None or math.isnan(a + b):
            continue
        if not math.isclose(a, b, rel_tol=1e-6) or abs(guarded - probability) > _LARGEST_GUARD:
            raise refusal
        checked += 1
    if not checked:
        raise refusal
    return substitute(limit, stated)


def exponential(mean: Term) -> Term | None:
    """exp(mean), if it is a logarithm wherever it is not a guard's constant."""
    mean = bare(mean)
    if mean.kind == "log":
        return mean.parts[0]
    if mean.kind == "*":  # as in (1 - DEL) * LOG(F + DEL), where a condition sets DEL to 0 or 1
        switches = [term for term in leaves("if", mean) if {constant(part) for part in term.parts[1:]} == {0, 1}]
        for condition, *_ in (switch.parts for switch in switches[-1:]):
            mean = apply("if", condition, *(substitute(mean, {condition: truth}) for truth in (ONE, ZERO)))
    if mean.kind != "if":
        return None
    condition, *branches = mean.parts
    logarithms = [exponential(branch) for branch in branches]
    if not any(logarithms):
        return None
    return apply(
        "if", condition, *(own or apply("exp", branch) for own, branch in zip(logarithms, branches, strict=True))
    )
