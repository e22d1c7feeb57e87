"""From Y to a mean and a standard deviation, and from F_FLAG to a limit of quantification."""

import math
import random
from dataclasses import field
from itertools import product

from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import ABOVE_LIMIT, BELOW_LIMIT
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.residuals import errors_in, linearised
from nlmeval.formats.terms import (
    ONE,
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
    within,
)

_DV = item("DV")
_LARGEST_GUARD = 1.001e-6  # code may add up to 1e-6 to a probability to keep it from zero, and the sum is rounded
_MOST_FLAG_ITEMS = 3  # every combination of their values is tried
_TRIAL_POINTS = 20  # two different formulas will not agree at so many random points
_SAME_WITHIN = 1e-6  # relative; allows for the tiny guards that authors add to an SD


@immutable
class Residual:
    """One endpoint's normal distribution, and which of its levels are beyond which limit of quantification."""

    mean: Term
    sd: Term
    censored: Term = ZERO  # as CENS; this and the limits depend on data items alone
    limits: dict[int, Term] = field(default_factory=dict)  # by the value of CENS

    @property
    def censoring_terms(self) -> list[Term]:
        """The terms that the data description must state."""
        return [self.censored, *self.limits.values()]


def read_residual(stream: ControlStream, parameters: Parameters, y: Term, flag: Term) -> Residual:
    """Read Y and F_FLAG as a normal error, with or without levels beyond a limit.

    The only likelihood accepted is method M3 of Beal (2001), J Pharmacokinet Pharmacodyn 28:481.
    """
    if constant(flag) == 0:
        return _normal(stream, parameters, y)
    cases = _cases(stream, y, flag)
    quantified = {bare(case) for flag_value, case in cases if flag_value == 0 and leaves("EPS", case)}
    beyond = {case for flag_value, case in cases if flag_value == 1}
    has_other_flags = any(flag_value not in (0, 1) for flag_value, _ in cases)
    fault = "F_FLAG makes Y a likelihood, other than that of a level below one limit or above one (M3)"
    if len(quantified) != 1 or has_other_flags:
        raise stream.refusal(fault, about="F_FLAG")
    normal = _normal(stream, parameters, quantified.pop())
    if not beyond:
        return normal
    limits = dict(_limit(stream, parameters, normal, case) for case in beyond)
    if len(limits) < len(beyond):
        raise stream.refusal(fault, about="F_FLAG")
    side = _side(stream, parameters, normal, y) if len(limits) > 1 else number(next(iter(limits)))
    return Residual(normal.mean, normal.sd, censored=flag * side, limits=limits)


def _side(stream: ControlStream, parameters: Parameters, normal: Residual, y: Term) -> Term:
    """Return Y with each of its probabilities replaced by that side's value of CENS, and its other branches by 0."""
    if not leaves("phi", y):
        return ZERO
    if bare(y).kind == "if":
        condition, *branches = bare(y).parts
        return apply("if", condition, *(_side(stream, parameters, normal, branch) for branch in branches))
    side, _ = _limit(stream, parameters, normal, y)
    return number(side)


def _normal(stream: ControlStream, parameters: Parameters, y: Term) -> Residual:
    """Read Y as a mean and an SD, to first order in EPS as NONMEM does."""
    errors = errors_in(y)
    if not errors:
        # Y = IPRED + W * EPS(1) with W = 0 is no likelihood, unless a step estimates from it.
        writes_one = any("EPS(" in record.code for name in ("ERROR", "PRED") for record in stream.all(name))
        if not writes_one or stream.all("ESTIMATION"):
            raise stream.refusal("Y has no EPS, so it is a likelihood or has no residual error", about="Y")
        stream.note("Y is taken as what is observed. It has no residual error.")
        return Residual(y, ZERO)
    for error in errors:
        if derivative(y, error) is None:
            fault = f"EPS({error.text}) enters Y through a condition or a function without a derivative"
            raise stream.refusal(fault, about="Y")
        if f"SIGMA({error.text},{error.text})" not in parameters.values:
            raise stream.refusal(f"EPS({error.text}) has no $SIGMA", about=f"EPS({error.text})")

    def sigma(i: int, j: int) -> Term:
        entry = parameters.covariance("SIGMA", i, j)
        return number(entry.value) if entry.fixed and entry.value in (0, 1) else leaf("SIGMA", f"{i},{j}")

    normal = linearised(y, sigma)
    assert normal is not None
    if not normal.is_exact:
        stream.note(
            "Y is not linear in EPS. NONMEM estimates with its first-order term, so that F*EXP(EPS) is a "
            "proportional normal error, and so does this model; NONMEM's own simulations differ."
        )
    return Residual(normal.mean, normal.sd)


def _cases(stream: ControlStream, y: Term, flag: Term) -> list[tuple[float | None, Term]]:
    """List F_FLAG and Y for a DV below, at and above its limit, and for each value of the items that F_FLAG tests."""
    tests = comparisons(_DV, flag, y)
    cases = []
    for sign in (-1, 0, 1):
        assumed = {test: outcome(test, _DV, sign) for test in tests}
        assumed_flag = substitute(flag, assumed)
        assumed_y = substitute(y, assumed)
        columns = leaves("item", assumed_flag)
        if len(columns) > _MOST_FLAG_ITEMS:
            raise stream.refusal("F_FLAG depends on more than three data items", about="F_FLAG")
        candidates = [{0.0, 1.0, *compared_values(column, flag)} for column in columns]
        for values in product(*candidates):
            known = {column: number(value) for column, value in zip(columns, values, strict=True)}
            cases.append((constant(substitute(assumed_flag, known)), substitute(assumed_y, known)))
    return cases


def _limit(stream: ControlStream, parameters: Parameters, normal: Residual, beyond: Term) -> tuple[int, Term]:
    """Find the side and the L for which `beyond` is PHI((L − mean) / sd) below the limit, or the rest of 1 above it.

    Authors write the SD in many ways, so the two formulas are compared by their values at random points.
    """
    refusal = stream.refusal(
        "the likelihood under F_FLAG=1 is not PHI((limit − prediction) / SD) of the same Y (M3), or 1 minus that",
        about="F_FLAG",
    )
    probabilities = leaves("phi", beyond)
    score = bare(probabilities[0].parts[0]) if len(probabilities) == 1 else ZERO
    if score.kind != "/" or bare(score.parts[0]).kind != "-":
        raise refusal
    first, second = bare(score.parts[0]).parts
    is_reversed = any(term.kind in ("A", "ETA") or term is bare(normal.mean) for term in within(first))
    limit = second if is_reversed else first
    inputs = [term for term in within(beyond, normal.mean, normal.sd) if not term.parts and term.kind != "number"]
    stated = {}
    for term in inputs:
        if entry := parameters.values.get(f"{term.kind}({term.text})"):
            stated[term] = number(entry.value)
    distance = normal.mean - limit if is_reversed else limit - normal.mean
    expected_score = distance / apply("abs", normal.sd)

    rng = random.Random(0)
    sides = set()
    for _ in range(_TRIAL_POINTS):
        point = _trial_point(rng, inputs, stated)
        probability = rng.uniform(0.1, 0.9)
        with_known_phi = substitute(beyond, {probabilities[0]: number(probability)})
        theirs = constant(substitute(score, point))
        ours = constant(substitute(expected_score, point))
        likelihood = constant(substitute(with_known_phi, point))
        if theirs is None or ours is None or likelihood is None or math.isnan(theirs + ours):
            continue
        is_complement = abs(likelihood - probability) > _LARGEST_GUARD
        meant = 1 - probability if is_complement else probability
        if not math.isclose(theirs, ours, rel_tol=_SAME_WITHIN) or abs(likelihood - meant) > _LARGEST_GUARD:
            raise refusal
        sides.add(BELOW_LIMIT if is_complement == is_reversed else ABOVE_LIMIT)
    if len(sides) != 1:
        raise refusal
    if constant(substitute(beyond, {probabilities[0]: ONE if is_complement else ZERO})) != 0:
        stream.note("The guard that keeps the probability of a level beyond the limit from zero was left out.")
    return sides.pop(), substitute(limit, stated)


def _trial_point(rng: random.Random, inputs: list[Term], stated: dict[Term, Term]) -> dict[Term, Term]:
    """Give each input a plausible value. Many are 1 or 2, so that code which tests a flag takes each branch."""
    anything = {term: number(rng.choice((1, 2, rng.uniform(0.5, 50)))) for term in inputs}
    effects = {term: number(rng.gauss(0, 0.3)) for term in inputs if term.kind == "ETA"}
    return anything | stated | effects
