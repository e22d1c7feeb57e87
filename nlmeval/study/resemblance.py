"""Whether one model is an edit of another, a mere restatement of it, or a different model."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.errors import NlmevalError
from nlmeval.data.inputs import Inputs
from nlmeval.model.definition import Model
from nlmeval.model.schema import RandomEffect

# Unrelated models share these: neutral values, allometric exponents and the standard weight.
CONVENTIONAL = frozenset({0.0, 1.0, 0.75, -0.25, 70.0})
_FEWEST_DIGITS = 2  # 4 stands for 4.0; as anything from 3.5 to 4.5 it would match by chance
_ROUGHLY = 0.1  # relative; as 5.6 may be typed as 6, or 47.8 as 50
_SAME_LEVELS = 1e-5  # relative; above the ODE solver's error, and far below any edit that could move a score
_REPLICATES = 8  # one block of draws


def rounding_range(number: float) -> tuple[float, float]:
    """Give the range of the values that round to a number as it is written.

    >>> rounding_range(4.5), rounding_range(50)
    ((4.45, 4.55), (49.5, 50.5))
    """
    written = Decimal(repr(number)).normalize()
    n_digits = max(len(written.as_tuple().digits), _FEWEST_DIGITS)
    half_unit = Decimal(5).scaleb(written.adjusted() - n_digits)
    return float(written - half_unit), float(written + half_unit)


class _Value(NamedTuple):
    """A parameter or a variance, with the range of those that it may have been rounded from."""

    is_variance: bool
    is_structural: bool
    number: float
    low: float
    high: float

    def matches(self, other: "_Value") -> bool:
        either_rounds = self.low <= other.number <= self.high or other.low <= self.number <= other.high
        return self.is_variance == other.is_variance and either_rounds


def _variance(effect: RandomEffect) -> _Value:
    scale, stated = next(iter(effect.model_dump(include={"variance", "sd", "lognormal_cv"}, exclude_none=True).items()))
    low, high = (effect.model_copy(update={scale: limit}).as_variance for limit in rounding_range(stated))
    return _Value(True, False, effect.as_variance, low, high)


@dataclass(frozen=True, eq=False)
class Traits:
    """What an edit tends to keep of a model. `file` is the path by which it was named."""

    model: Model
    file: str | None

    @cached_property
    def values(self) -> list[_Value]:
        """The parameters and variances that the model uses, apart from conventional ones.

        If it has no such structural parameter, the numbers in its equations stand for them.
        """
        model = self.model
        parameters = [
            _Value(False, name not in model.residual_names, entry.value, *rounding_range(entry.value))
            for name, entry in model.spec.parameters.items()
            if name in model.used_names and entry.value not in CONVENTIONAL
        ]
        if not any(each.is_structural for each in parameters):
            graph = model.program.graph
            nodes = (graph.nodes[index] for index in graph.needed(model.program.structural))
            numbers = (node.number for node in nodes if node.operation == "number" and np.isfinite(node.number))
            parameters += [
                _Value(False, True, each, *rounding_range(each)) for each in numbers if each not in CONVENTIONAL
            ]
        return parameters + [_variance(effect) for effect in model.spec.random_effects.values() if effect.as_variance]

    @cached_property
    def equations(self) -> tuple[int, ...]:
        """A hash of each output's form, whatever its numbers, and whatever its parameters and effects are called."""
        spec = self.model.spec
        program = self.model.program
        forms: dict[int, int] = {}
        for index in program.graph.needed(program.outputs):
            node = program.graph.nodes[index]
            if node.operation == "number" or node.name in spec.parameters:
                forms[index] = hash("a number")
            elif node.name in spec.random_effects:
                forms[index] = hash("a random effect")
            else:
                forms[index] = hash((node.operation, node.name, *(forms[operand] for operand in node.operands)))
        return tuple(forms[output] for output in program.outputs)

    def was_fitted_to_others_than(self, other: "Traits") -> bool:
        """Say whether both models were imported from fitted runs, and those had different data."""
        own, others = (each.model.spec.development for each in (self, other))
        return bool(own and others and own.subjects and others.subjects and own.subjects != others.subjects)

    def is_another_entry_than(self, other: "Traits") -> bool:
        """Say whether both models are library files as they came, and each has an account and a name of its own."""
        pair = (self.model, other.model)
        if not all(each.is_from_code and each.spec.provenance is None for each in pair):
            return False
        return _differ(*map(_account, pair)) and _words(self.model.name) != _words(other.model.name)

    def is_near_the_estimates_of(self, other: "Traits") -> bool:
        """Say whether the other model is an update, and this one has each of its structural values, roughly."""
        own, others = ([value.number for value in each.values if value.is_structural] for each in (self, other))
        is_found = [any(math.isclose(number, each, rel_tol=_ROUGHLY) for each in own) for number in others]
        return bool(other.model.spec.provenance and is_found and all(is_found))

    def cites_another_source_than(self, other: "Traits") -> bool:
        """Say whether this model has a `source` that does not repeat the other's, whole or in part."""
        own, others = (_words(each.model.spec.source or "") for each in (self, other))
        if not own or not others:
            return bool(own)
        return _differ(own, others)


def sign_of_an_edit(new: Traits, earlier: Traits) -> str | None:
    """Say what shows that a model is an edit of an earlier one, as the end of a sentence; or None if nothing does.

    A model that cites a source of its own needs stronger signs, since published models of one drug often share their
    equations and some round numbers.
    """
    is_another_run = new.was_fitted_to_others_than(earlier)  # imports are named after files, such as run1
    if new.model.name == earlier.model.name and not is_another_run:
        return "has its name"
    kept = _kept(earlier.values, new.values)
    same_equations = new.equations == earlier.equations
    keeps_values = f"keeps {len(kept)} of its {len(earlier.values)} values"
    keeps_most = 2 * len(kept) > len(earlier.values)
    # A library holds several models of one paper, and later papers' adaptations of them.
    is_another_entry = new.is_another_entry_than(earlier)
    if is_another_entry and new.cites_another_source_than(earlier):
        return keeps_values if keeps_most and same_equations else None
    if is_another_run or is_another_entry or new.cites_another_source_than(earlier):
        return keeps_values if keeps_most and (same_equations or any(each.is_structural for each in kept)) else None
    if kept and 2 * len(kept) >= len(earlier.values):
        return keeps_values
    # Equations alone show nothing, since many published models share them. Nor does one round SD.
    if same_equations and (len(kept) > 1 or any(each.is_structural for each in kept)):
        return f"has its equations, {keeps_values}, and cites no other `source`"
    if same_equations and new.is_near_the_estimates_of(earlier):
        return "has its equations and nearly its estimates, and cites no other `source`"
    names = set(earlier.model.spec.parameters)
    if same_equations or 2 * len(names & set(new.model.spec.parameters)) > len(names):
        shared = "equations" if same_equations else "parameters"
        if new.model.spec.source:
            return f"has its `source` and its {shared}"
        if new.file and new.file == earlier.file:
            return f"has its file and its {shared}, and cites no other `source`"
        if f" {_words(earlier.model.name)} " in f" {_words(new.model.name)} ":
            return f"is named after it, has its {shared}, and cites no other `source`"
    return None


def _account(model: Model) -> str:
    """Give the words with which a library describes a model. An import's other paragraphs start with a label."""
    first = (model.spec.notes or "").partition("\n")[0]
    return "" if re.match(r"(\w+|Doses enter): ", first) else _words(first)


def _differ(first: str, second: str) -> bool:
    """Say whether there are two texts, and neither repeats the other, whole or in part."""
    return bool(first and second) and f" {first} " not in f" {second} " and f" {second} " not in f" {first} "


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _kept(earlier: Sequence[_Value], new: Sequence[_Value]) -> list[_Value]:
    """List the earlier values that are found again, under any name. Each new value stands for at most one."""
    unused = list(new)
    kept = []
    for value in earlier:
        match = next(filter(value.matches, unused), None)
        if match:
            unused.remove(match)
            kept.append(value)
    return kept


def restates(inputs: Inputs, earlier: Model, subjects: Bools) -> bool:
    """Say whether the model is the earlier one in other words or units: it gives these subjects the same levels."""
    model = inputs.model
    if _beyond_simulation(model, earlier) != _beyond_simulation(earlier, model):
        return False
    try:
        ours = _simulated_levels(inputs, subjects)
        other_inputs = inputs.for_model(earlier)
        if other_inputs.data.ids != inputs.data.ids:
            return False
        theirs = _simulated_levels(other_inputs, subjects)
    except NlmevalError:  # the earlier model cannot read or solve these data, so it is not this one
        return False
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=_SAME_LEVELS, atol=0, equal_nan=True)


def _beyond_simulation(model: Model, other: Model) -> object:
    """Give what changes a score without changing simulated levels. To state a missing `changes` is no edit."""
    changes = {
        name: covariate.changes
        for name, covariate in model.spec.covariates.items()
        if covariate.changes and name in other.spec.covariates and other.spec.covariates[name].changes
    }
    return set(model.covariate_inputs), changes, model.spec.calibration


def _simulated_levels(inputs: Inputs, subjects: Bools) -> Floats:
    """Simulate each level from fixed draws, in the file's units."""
    from nlmeval.engine.core import Engine  # it loads LLVM, which a report should not wait for
    from nlmeval.prediction.simulation import simulate, stream

    data = inputs.data_of(subjects)
    engine = Engine(inputs.model, data)
    jobs = engine.subject_jobs(wanted=data.is_level)
    levels = np.full((len(data.time), _REPLICATES), np.nan)
    # Unlike the engine's own batches, these do not depend on how the model is solved, so neither do the draws.
    for dimensions in np.unique(jobs.dimensions).tolist():
        batch = jobs.take(np.flatnonzero(jobs.dimensions == dimensions))
        levels[batch.wanted] = simulate(engine, batch, _REPLICATES, stream(0, "restatement", dimensions))
    return data.to_file_scale(levels[data.is_level].T, data.endpoint[data.is_level])
