"""`linCmt()`, which takes its structure and its parameters from the names of the model's variables."""

from collections.abc import Callable, Iterable

from nlmeval.base.immutable import immutable
from nlmeval.formats.kinetics import closed_form, from_rates, from_three_exponents, from_two_exponents
from nlmeval.formats.terms import ONE, TWO, Term, apply, number, total

# Names that mean the same to rxode2, which also ignores their case.
_SYNONYMS = {
    "vc": "v", "ke": "k", "kel": "k", "k10": "k", "k20": "k", "k23": "k12", "k32": "k21", "k24": "k13", "k42": "k31",
    **{f"cld{suffix}": f"q{suffix}" for suffix in ("", "1", "2", "3")},
    **{f"{style}{suffix}": f"vp{suffix}" for style in ("vd", "vt") for suffix in ("", "1", "2", "3")},
}  # fmt: skip
_CLEARANCES = ("cl", "cl1", "cl2", "cl3", "cl4", "q", "q1", "q2", "q3")
_VOLUMES = ("v", "v1", "v2", "v3", "v4", "vp", "vp1", "vp2", "vp3")
_EXPONENTS = ("alpha", "beta", "gamma")


class Unrecognised(Exception):
    """The model's names make none of the parameterisations. The argument says why."""


@immutable
class LinearModel:
    """The variables that `linCmt()` reads, and how they give clearances and volumes."""

    size: int
    variables: list[str]
    absorption: str | None
    convert: Callable[..., tuple[Term, list[Term]]]  # to the central volume, and a closed form's disposition

    @property
    def compartments(self) -> list[str]:
        """The names that rxode2 gives to the compartments, in the order in which data number them."""
        disposition = ["central", "peripheral1", "peripheral2"][: self.size]
        return ["depot", *disposition] if self.absorption else disposition

    def solution(self, value: Callable[[str], Term]) -> tuple[Term, dict[str, Term]]:
        """Return the central volume and the closed form, given the value of each variable."""
        volume, disposition = self.convert(*map(value, self.variables))
        return volume, closed_form(disposition, value(self.absorption) if self.absorption else None)


def recognise(names: Iterable[str]) -> LinearModel:
    """Find the parameterisation, trying them in rxode2's order. Raise Unrecognised if none fits, or two names do."""
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(_SYNONYMS.get(name.lower(), name.lower()), []).append(name)

    def variable(role: str) -> str:
        if role not in spellings:
            raise Unrecognised(f"the model has no {role}")
        if len(spellings[role]) > 1:
            raise Unrecognised(f"{' and '.join(spellings[role])} mean the same to it")
        return spellings[role][0]

    size, roles, convert = _parameterisation(set(spellings))
    absorption = variable("ka") if "ka" in spellings else None
    return LinearModel(size, [variable(role) for role in roles], absorption, convert)


def _parameterisation(roles: set[str]) -> tuple[int, list[str], Callable[..., tuple[Term, list[Term]]]]:
    clearances = [role for role in _CLEARANCES if role in roles]
    volumes = [role for role in _VOLUMES if role in roles]
    central = volumes[0] if volumes and volumes[0] in ("v", "v1", "v2") else "v"
    exponents = [role for role in _EXPONENTS if role in roles]
    if {"v", "v1"} <= roles:
        raise Unrecognised("it has two central volumes")
    if roles & {"cl", "cl1"}:
        if "vss" in roles and len(clearances) == 2:
            return 2, [clearances[0], central, clearances[1], "vss"], _from_steady_state_volume
        if len(clearances) != len(volumes) or len(volumes) > 3 or central not in roles:
            raise Unrecognised(
                f"its clearances ({', '.join(clearances)}) and volumes ({', '.join(volumes)}) do not pair"
            )
        pairs = [role for pair in zip(clearances, volumes, strict=True) for role in pair]
        return len(volumes), pairs, lambda *values: (values[1], list(values))
    if "k" in roles:
        size = 3 if roles & {"k13", "k31"} else 2 if roles & {"k12", "k21"} else 1
        exchanges = ["k12", "k21", "k13", "k31"][: 2 * (size - 1)]
        return size, [central, "k", *exchanges], lambda volume, *rates: (volume, from_rates(*rates))
    if "aob" in roles:
        return 2, [central, "alpha", "beta", "aob"], _from_coefficient_ratio
    if "k21" in roles and "gamma" not in roles:
        return 2, [central, "alpha", "beta", "k21"], lambda volume, *rest: (volume, from_two_exponents(*rest))
    if "alpha" not in roles or "k21" in roles:
        raise Unrecognised("the model has no cl, kel or alpha with the parameters that go with it")
    size = len(exponents)
    others = [*("b", "c")[: size - 1], *_EXPONENTS[:size]]
    if "a" in roles:
        return size, ["a", *others], _from_coefficients
    return size, [central, *others], lambda volume, *rest: _from_coefficients(ONE / volume, *rest)


def _from_steady_state_volume(clearance: Term, volume: Term, flow: Term, whole: Term) -> tuple[Term, list[Term]]:
    return volume, [clearance, volume, flow, whole - volume]


def _from_coefficient_ratio(volume: Term, alpha: Term, beta: Term, a_over_b: Term) -> tuple[Term, list[Term]]:
    return volume, from_two_exponents(alpha, beta, (a_over_b * beta + alpha) / (a_over_b + ONE))


def _from_coefficients(*values: Term) -> tuple[Term, list[Term]]:
    """Start from the unit response A exp(−αt) + B exp(−βt) + ..., whose transform has its zeros at −k21 and −k31."""
    volume = ONE / total(values[: len(values) // 2])
    match values:
        case _, alpha:
            return volume, from_rates(alpha)
        case a, b, alpha, beta:
            return volume, from_two_exponents(alpha, beta, (a * beta + b * alpha) * volume)
    a, b, c, alpha, beta, gamma = values
    root_sum = (a * (beta + gamma) + b * (alpha + gamma) + c * (alpha + beta)) * volume
    root_product = (a * beta * gamma + b * alpha * gamma + c * alpha * beta) * volume
    gap = apply("sqrt", root_sum * root_sum - number(4) * root_product)
    return volume, from_three_exponents(alpha, beta, gamma, (root_sum + gap) / TWO, (root_sum - gap) / TWO)
