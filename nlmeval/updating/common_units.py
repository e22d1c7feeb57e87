"""Putting models that state different units on one scale, so that their scores can be compared."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from nlmeval.data.units import ONE, unit_factor
from nlmeval.model.definition import Model
from nlmeval.model.schema import Calibration, LevelFactor
from nlmeval.updating.candidate import Candidate


def level_units(model: Model) -> list[str | None]:
    """Give the unit of each endpoint, where the model states one."""
    return [each.unit or model.spec.units.concentration for each in model.spec.observations.values()]


def level_factors(model: Model, other: Model) -> list[Fraction | None]:
    """Give the factor from each endpoint's unit to the other model's; None if one does not convert to the other."""
    pairs = zip(level_units(model), level_units(other), strict=False)  # an endpoint that only one has is never scored
    return [unit_factor(own, wanted) if own and wanted else ONE for own, wanted in pairs]


def share_a_time_unit(models: Sequence[Model]) -> bool:
    """Say whether a number of time units means the same to all the models."""
    stated = [model.spec.units.time for model in models if model.spec.units.time]
    return all(unit_factor(unit, stated[0]) == ONE for unit in stated)


def with_same_endpoints(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Leave each model only the endpoints that the levels are of, in the first one's order, if the models' differ.

    All must hold the same levels, and divide them among their endpoints alike.
    """
    like = candidates[0]
    if all(
        each.model.endpoints == like.model.endpoints and np.array_equal(each.data.endpoint, like.data.endpoint)
        for each in candidates
    ):
        return list(candidates)
    levels = np.flatnonzero(like.data.is_level)
    _, first_of_each = np.unique(like.data.endpoint[levels], return_index=True)
    return [_with_endpoints(each, each.data.endpoint[levels[first_of_each]].tolist()) for each in candidates]


def _with_endpoints(candidate: Candidate, kept: list[int]) -> Candidate:
    """Keep the endpoints at these positions. A record of another has no level, and is predicted as the first."""
    model, data = candidate
    if not kept or kept == list(range(len(model.endpoints))):
        return candidate
    names = [model.endpoints[position] for position in kept]
    content = model.to_dict()
    content["observations"] = {name: content["observations"][name] for name in names}
    if calibration := content.get("calibration"):
        calibration["endpoints"] = {
            name: each for name, each in calibration.get("endpoints", {}).items() if name in names
        }
    renumbered = np.zeros(len(model.endpoints), np.int64)
    renumbered[kept] = np.arange(len(kept))
    factors = tuple(data.level_factors[position] for position in kept)
    data = replace(data, endpoint=renumbered[data.endpoint], level_factors=factors)
    return Candidate(Model.from_content(content, model.document.source), data)


def in_units_of(like: Candidate, candidate: Candidate) -> Candidate:
    """Give a candidate whose levels and predictions are in the other's units. Both must hold the same records.

    A calibration's offset multiplies a level and its SD by one factor, which is all that a change of unit does.
    """
    model = candidate.model
    factors = level_factors(model, like.model)
    if all(factor == ONE for factor in factors):
        return candidate
    calibration = model.calibration or Calibration()
    endpoints = dict(calibration.endpoints)
    for endpoint, factor in zip(model.endpoints, factors, strict=False):
        assert factor is not None
        before = endpoints.get(endpoint, LevelFactor())
        endpoints[endpoint] = before.model_copy(update={"offset": before.offset + math.log(factor)})
    converted = calibration.model_copy(update={"endpoints": endpoints}).model_dump()
    data = replace(
        candidate.data,
        level=like.data.level,
        lloq=like.data.lloq,
        uloq=like.data.uloq,
        level_factors=like.data.level_factors,
    )
    return Candidate(
        Model.from_content(model.document.content | {"calibration": converted}, model.document.source), data
    )
