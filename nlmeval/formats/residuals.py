"""From an observation that is written with EPS to its mean and its standard deviation."""

from collections.abc import Callable
from itertools import combinations

from nlmeval.base.immutable import immutable
from nlmeval.formats.terms import ONE, TWO, ZERO, Term, apply, bare, constant, derivative, leaves, substitute, total


@immutable
class Normal:
    """An observation to first order in EPS."""

    mean: Term
    sd: Term
    is_exact: bool  # whether the observation is linear in EPS


def errors_in(y: Term) -> list[Term]:
    """List an observation's EPS, in the order of their numbers."""
    return sorted(leaves("EPS", y), key=lambda error: int(error.text))


def linearised(y: Term, sigma: Callable[[int, int], Term]) -> Normal | None:
    """Linearise y about EPS = 0, as NONMEM does: the variance is wᵀ SIGMA w, with the weights w = ∂y/∂EPS.

    `sigma(i, j)` gives a covariance, with i ≥ j. Return None if an EPS passes through something without a derivative.
    """
    errors = errors_in(y)
    slopes = {int(error.text): slope for error in errors if (slope := derivative(y, error))}
    if len(slopes) < len(errors):
        return None
    at_zero = dict.fromkeys(errors, ZERO)
    weights = {i: substitute(slope, at_zero) for i, slope in slopes.items()}
    weights = {i: weight for i, weight in weights.items() if constant(weight * sigma(i, i)) != 0}
    if len(weights) == 1:
        ((i, weight),) = weights.items()
        sd = apply("sqrt", sigma(i, i)) * weight
    else:
        squares = [sigma(i, i) * weight**TWO for i, weight in weights.items()]
        products = [TWO * sigma(j, i) * weights[i] * weights[j] for i, j in combinations(weights, 2)]
        sd = apply("sqrt", total(squares + products))
    mean = substitute(y, at_zero)
    if mean.kind == "named" and mean.text == y.text and mean.parts[0].kind != "if":
        mean = mean.parts[0]  # a one-line observation need not remain as a variable
    return Normal(mean, sd, is_exact=not leaves("EPS", *slopes.values()))


def exponential(mean: Term) -> Term | None:
    """Return exp(mean) if the mean is a logarithm, apart from branches that guard against log 0; else None."""
    mean = bare(mean)
    if mean.kind == "log":
        return mean.parts[0]
    if mean.kind == "*":  # as in (1 - DEL) * LOG(F + DEL), where a condition sets DEL to 0 or 1
        switches = [term for term in leaves("if", mean) if {constant(part) for part in term.parts[1:]} == {0, 1}]
        if switches:
            condition = switches[-1].parts[0]
            mean = apply("if", condition, substitute(mean, {condition: ONE}), substitute(mean, {condition: ZERO}))
    if mean.kind != "if":
        return None
    condition, yes, no = mean.parts
    if_yes = exponential(yes)
    if_no = exponential(no)
    if if_yes is None and if_no is None:
        return None
    return apply("if", condition, if_yes or apply("exp", yes), if_no or apply("exp", no))
