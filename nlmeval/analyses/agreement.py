"""Whether several models read one dataset as the same thing: the same records and levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

import numpy as np

from nlmeval.base.errors import InputError, counted, listing, near_miss
from nlmeval.data.dataset import Dataset
from nlmeval.data.inputs import Inputs
from nlmeval.data.model_keys import matching_patterns
from nlmeval.data.needs import unmet
from nlmeval.data.opening import DescribedTable
from nlmeval.data.shared_columns import SharedColumn
from nlmeval.data.survey import Survey
from nlmeval.model.definition import Model
from nlmeval.model.units import ONE
from nlmeval.results.records import Remark, warning
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.common_units import level_factors, with_same_endpoints

_CONVERSION_ERROR = 1e-12  # relative; a few roundings
_LONGEST_DEFINITION = 200  # characters in a warning; `check` gives the whole


@dataclass
class Agreement:
    """The models that cannot share the data as they stand, and what the user must be shown of the rest."""

    refused: dict[str, InputError]
    remarks: list[Remark]

    def remaining(self, readable: Sequence[Inputs]) -> list[Inputs]:
        """Keep the models that have not been refused."""
        return [each for each in readable if each.model.name not in self.refused]


def agreement(survey: Survey, readable: Sequence[Inputs]) -> Agreement:
    """Set the models against each other. `readable` holds those without needs that could read the data."""
    remarks = _unmatched_patterns(survey.models, survey.described)
    remarks += [warning(text, shareable=True) for text in survey.warnings]
    result = Agreement({name: unmet(needs) for name, needs in survey.needs.items()}, remarks)
    _require_same_records(readable, result)
    remaining = result.remaining(readable)
    for other in remaining[1:]:
        try:
            require_same_levels(remaining[0], other, converting=True)
        except InputError as error:
            result.refused[other.model.name] = error
    for column in survey.columns(each.model.name for each in result.remaining(readable)):
        result.remarks += _definitions(column, survey)
    return result


def _unmatched_patterns(models: Sequence[Model], described: DescribedTable) -> list[Remark]:
    patterns = described.description.models
    matched = {pattern for model in models for pattern in matching_patterns(patterns, model)}
    unmatched = [pattern for pattern in patterns if pattern not in matched]
    if not unmatched or not models:
        return []
    guess = near_miss(unmatched[0].strip("*"), [model.name for model in models])
    text = f"{described.document.place('models')}: no model's name matches {listing(unmatched, 10)}"
    return [warning(f"{text}; {guess}" if guess.endswith("?") else f"{text}.", shareable=False)]


def _definitions(column: SharedColumn, survey: Survey) -> list[Remark]:
    """Show how models define a column, where its unit does not settle that and the user has not chosen for each."""
    readings = [each for each in column.readings if survey.own[each.model].pattern_for(each.name) != each.model]
    is_open = any(each.is_by_a_formula or (each.is_sex and not each.sex_codes) for each in readings)
    if not is_open or len({each.definition for each in readings}) < 2:
        return []
    lines = [f"One {column.name} serves {counted(len(readings), 'model')}, which define it in their own words:"]
    for each in readings:
        definition = shorten(each.definition, _LONGEST_DEFINITION, placeholder=" ...")
        lines.append(f"  {each.model}: {definition or '(no definition)'}")
    lines.append("Where these differ from the column, give the model its own under `models:` in the data description.")
    return [warning("\n".join(lines), shareable=True)]


def _require_same_records(readable: Sequence[Inputs], result: Agreement) -> None:
    """Keep the levels that most models read. A model that reads others must not decide what all are scored on."""
    groups: list[list[Inputs]] = []
    for each in readable:
        group = next((group for group in groups if _have_same_records(group[0].data, each.data)), None)
        if group is None:
            groups.append([each])
        else:
            group.append(each)
    groups.sort(key=len, reverse=True)
    for group in groups[1:]:
        refused = group if len(group) < len(groups[0]) else [*groups[0], *group]
        result.refused |= {each.model.name: _different_levels(groups[0][0], group[0]) for each in refused}


def _have_same_records(first: Dataset, other: Dataset) -> bool:
    """The models may number the endpoints differently, but must divide the levels among them alike."""
    if not all(np.array_equal(getattr(first, name), getattr(other, name)) for name in ("line", "is_level", "is_dose")):
        return False
    own = first.endpoint[first.is_level]
    others = other.endpoint[other.is_level]
    return len(np.unique(own)) == len(np.unique(others)) == np.unique([own, others], axis=1).shape[1]


def _different_levels(first: Inputs, other: Inputs) -> InputError:
    where = first.data_argument or first.data.source
    fault = f"{first.model.name} and {other.model.name} read different levels or endpoints from {where}."
    return InputError(fault, "give the models the same endpoints.")


def require_same_levels(first: Inputs, other: Inputs, converting: bool = False) -> None:
    """Require that two models read the same levels.

    Their units and the numbers of their endpoints must be the same too, unless the caller is `converting` them.
    """
    if not _have_same_records(first.data, other.data):
        raise _different_levels(first, other)
    like, candidate = (Candidate(each.model, each.data) for each in (first, other))
    if converting:
        like, candidate = with_same_endpoints([like, candidate])
    elif not np.array_equal(first.data.endpoint, other.data.endpoint):
        raise _different_levels(first, other)
    names = f"{first.model.name} and {other.model.name}"
    factors = level_factors(candidate.model, like.model)
    can_convert = converting and None not in factors and not (first.model.is_bound or other.model.is_bound)
    if not can_convert and any(factor != ONE for factor in factors):
        raise InputError(f"{names} predict levels in different units.", "give the models the same units.")
    is_level = first.data.is_level
    converted = other.data.level[is_level] * np.array(factors, np.float64)[candidate.data.endpoint[is_level]]
    if not np.allclose(converted, first.data.level[is_level], rtol=_CONVERSION_ERROR, atol=0):
        where = first.data_argument or first.data.source
        raise InputError(
            f"{names} may predict levels in different units, and {where} does not say which it holds.",
            "state `units` in every model, and the file's in a data description: `units: {concentration: mg/L}`.",
        )
