"""Recognise an additive, proportional or combined error, which dosing software reads from declarations alone."""

import math
from collections.abc import Mapping
from dataclasses import replace

from nlmeval.base.immutable import immutable
from nlmeval.formats.exporting.code import PREDICTION
from nlmeval.formats.model_file import Endpoint
from nlmeval.formats.terms import ZERO, constant, leaf, number, substitute, within
from nlmeval.model.schema import Parameter

# An SD that is made of these is smooth in the prediction, so to agree at some predictions is to agree at all.
_SMOOTH = ("prediction", "number", "named", "+", "-", "*", "/", "^", "neg", "sqrt", "abs")
_TRIAL_PREDICTIONS = (1e-6, 1e-3, 0.3, 7.0, 1e3, 1e6)
_LARGE_PREDICTION = 1e30  # beside which no additive part counts
_DIGITS = 14  # enough to be exact, and few enough to turn the root of 3.4² back into 3.4


@immutable
class ErrorForm:
    """The SD is √(additive² + (proportional × prediction)²), or with `adds_sds` the sum of the two."""

    additive: float
    proportional: float
    adds_sds: bool = False

    def sd(self, prediction: float) -> float:
        """Return the SD at a prediction."""
        parts = (self.additive, self.proportional * prediction)
        return sum(parts) if self.adds_sds else math.hypot(*parts)

    def scaled(self, on_additive: float, on_proportional: float) -> "ErrorForm":
        """Return the form with a factor on each part."""
        additive = rounded(self.additive * on_additive)
        return replace(self, additive=additive, proportional=rounded(self.proportional * on_proportional))


def rounded(value: float) -> float:
    """Remove the last digits of a computed value, which are rounding errors."""
    return float(f"{value:.{_DIGITS}g}")


def error_form(endpoint: Endpoint, parameters: Mapping[str, Parameter]) -> ErrorForm | None:
    """Return the form of an endpoint's error, or None if it has none of them. A lognormal one must be additive."""
    values = {leaf("THETA", name): number(entry.value) for name, entry in parameters.items()}
    sd = substitute(substitute(endpoint.sd or ZERO, {endpoint.prediction: PREDICTION}), values)
    if any(term.kind not in _SMOOTH for term in within(sd)):
        return None

    def at(prediction: float) -> float:
        return abs(constant(substitute(sd, {PREDICTION: number(prediction)})) or 0.0)

    grows = PREDICTION in within(sd) and not endpoint.is_lognormal
    proportional = at(_LARGE_PREDICTION) / _LARGE_PREDICTION if grows else 0.0
    for adds_sds in (False, True):
        form = ErrorForm(rounded(at(0.0)), rounded(proportional), adds_sds)
        if all(math.isclose(form.sd(trial), at(trial), rel_tol=1e-12) for trial in _TRIAL_PREDICTIONS):
            return form
    return None
