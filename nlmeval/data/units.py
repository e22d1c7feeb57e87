"""Factors from the units that a description states to the model's."""

from fractions import Fraction
from typing import NamedTuple

from nlmeval.base.arrays import Floats
from nlmeval.base.documents import Document
from nlmeval.base.errors import near_miss
from nlmeval.data.description import name_key
from nlmeval.model.definition import Model

# Powers of ten.
_PREFIXES = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "u": -6, "mc": -6, "micro": -6, "n": -9, "p": -12}
_SECONDS = {
    "s sec second seconds": 1,
    "min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86_400,
    "wk week weeks": 604_800,
    "mo month months": 2_629_800,  # a twelfth of a year
    "y yr year years": 31_557_600,  # 365.25 days
}
# Each unit's base unit, and its size in that base. Fractions keep the conversions exact.
_UNITS = {
    **{
        prefix + base: (base, Fraction(10) ** power)
        for base in ("g", "mol", "l", "m", "iu")
        for prefix, power in _PREFIXES.items()
    },
    **{name: ("s", Fraction(seconds)) for names, seconds in _SECONDS.items() for name in names.split()},
    **dict.fromkeys(("lb", "lbs"), ("g", Fraction("453.59237"))),
    **dict.fromkeys(("in", "inch", "inches"), ("m", Fraction("0.0254"))),
}
# These are matched before the letter case is dropped, since mM is not mm.
_MOLAR = {f"{prefix}M": f"{prefix}mol/L" for prefix in ("m", "u", "µ", "μ", "n", "p")}
ONE = Fraction(1)


def unit_factor(stated: str, wanted: str) -> Fraction | None:
    """Return the factor that converts a value from the stated unit to the wanted one, or None if there is none.

    >>> unit_factor("µg/mL", "mg/L"), unit_factor("min", "h"), unit_factor("umol/L", "mg/dL")
    (Fraction(1, 1), Fraction(1, 60), None)
    """
    stated_bases, stated_size = _parse(stated)
    wanted_bases, wanted_size = _parse(wanted)
    return stated_size / wanted_size if stated_bases == wanted_bases else None


def _parse(unit: str) -> tuple[list[str], Fraction]:
    """Return the base unit of each part of a ratio, and the size of the whole. An unknown unit is its own base."""
    names = name_key(_MOLAR.get(unit, unit)).replace("μ", "u").replace(" ", "").split("/", 5)
    parts = [_UNITS.get(name, (f"?{name}", ONE)) for name in names]
    size = parts[0][1]
    for _, divisor in parts[1:]:
        size /= divisor
    return [base for base, _ in parts], size


def scaled(values: Floats, factor: Fraction) -> Floats:
    """Multiply by a factor. Dividing by its denominator avoids rounding, so that 180 minutes are exactly 3 hours."""
    return values if factor == 1 else values * float(factor.numerator) / float(factor.denominator)


class Factors(NamedTuple):
    """The factors that convert the file's values to the model's units."""

    time: Fraction
    dose: Fraction
    levels: tuple[Fraction, ...]  # for each endpoint
    covariates: dict[str, Fraction]


def conversion_factors(stated: dict[str, str], document: Document, model: Model) -> Factors:
    """Work out the factors from the description's `units`. Whatever it does not mention is in the model's unit."""
    spec = model.spec
    keys = {name_key(key): key for key in stated}

    def factor(wanted: str | None, *names: str) -> Fraction:
        """The first of the `names` for which the description states a unit decides."""
        key = next((keys[name_key(name)] for name in names if name_key(name) in keys), None)
        if key is None:
            return ONE
        if wanted is None:
            fault = f"the model does not state its unit for {names[0]}, so {stated[key]} cannot be converted."
            raise document.error(("units", key), fault, "state it in the model file, or remove this entry.")
        found = unit_factor(stated[key], wanted)
        if found is None:
            hint = "use `derive:` instead; for creatinine in µmol/L, `derive: {SCR: CREAT / 88.4}` gives mg/dL."
            raise document.error(("units", key), f"{stated[key]} cannot be converted to the model's {wanted}.", hint)
        return found

    known = ["time", "dose", "concentration", *spec.observations, *spec.covariates]
    for key in stated:
        # One description may serve several models, so it may name columns that this model does not read.
        if name_key(key) not in map(name_key, known) and not key.isupper():
            raise document.error(("units", key), "unknown key.", near_miss(key, known))
    time = factor(spec.units.time, "time")
    dose = factor(spec.units.dose, "dose")
    levels = tuple(
        factor(observation.unit or spec.units.concentration, name, "concentration")
        for name, observation in spec.observations.items()
    )
    covariates = {}
    for name, _ in model.covariate_inputs:
        if name_key(name) != "time":  # TIME reaches the covariates already converted
            default_unit = spec.units.dose if name_key(name) == "dose" else None
            covariates[name] = factor(spec.covariates[name].unit or default_unit, name)
    return Factors(time, dose, levels, covariates)
