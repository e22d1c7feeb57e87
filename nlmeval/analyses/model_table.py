"""The table of the compared models: where each comes from, what it is, and whether these are its kind of patients."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from nlmeval.base.arrays import Bools, Floats
from nlmeval.data.cohort import numeric_covariates
from nlmeval.data.dataset import Dataset
from nlmeval.model import portrait
from nlmeval.model.definition import Model
from nlmeval.results.comparison import ModelRow, RankRow
from nlmeval.updating.candidate import Candidate


def model_rows(candidates: Mapping[str, Candidate], ranked: Sequence[RankRow]) -> list[ModelRow]:
    """Describe the models in the order of the ranking that decides. Those without a rank come last."""
    ranks = {row.model: row.rank for row in ranked}
    demographics = _demographics(list(candidates.values()))
    names = sorted(candidates, key=lambda name: ranks.get(name, np.inf))
    return [_row(*candidates[name], ranks.get(name), demographics) for name in names]


def _row(model: Model, data: Dataset, rank: int | None, demographics: Mapping[str, tuple[str, Floats]]) -> ModelRow:
    population = portrait.population_entries(model.spec)
    n_developed = re.fullmatch(r"(\d+)L?", population.get("n_subjects", "").replace(",", ""))
    outside = _records_outside(model, data, population, demographics)
    n_in_range = None
    if outside:
        n_in_range = data.n_people - data.count_people(data.subject[np.any(list(outside.values()), axis=0)])
    return ModelRow(
        model=model.name,
        rank=rank,
        source=model.spec.source,
        population=portrait.first_sentence(population.get("disease_state", "")) or None,
        notes=None if population else portrait.sentence_on_the_cohort(model.spec),
        n_developed_on=int(n_developed[1]) if n_developed else None,
        structure=portrait.structure_in_brief(model),
        covariates=", ".join(name for name in model.needed_columns if name not in model.occasion_columns) or None,
        n_random_effects=len(model.spec.random_effects),
        ranges_of=", ".join(outside) or None,
        n_in_range=n_in_range,
        share_in_range=None if n_in_range is None else n_in_range / data.n_people,
    )


def _demographics(candidates: Sequence[Candidate]) -> dict[str, tuple[str, Floats]]:
    """Give the unit and the records' values of age and weight, as any one model reads them."""
    found: dict[str, tuple[str, Floats]] = {}
    for model, data in candidates:
        for name, values in numeric_covariates(model, data).items():
            unit = model.spec.covariates[name].unit or ""
            if name in portrait.POPULATION_RANGES and re.fullmatch(portrait.POPULATION_RANGES[name][1], unit):
                found.setdefault(name, (unit, values))
    return found


def _records_outside(
    model: Model, data: Dataset, population: dict[str, str], demographics: Mapping[str, tuple[str, Floats]]
) -> dict[str, Bools]:
    """Flag the records outside each range. A children's model is out of range in adults even if it reads no age."""
    ranges: dict[str, tuple[Sequence[float], Floats]] = {}
    for name, (unit, values) in demographics.items():
        if len(values) == len(data.time) and (
            limits := portrait.population_range(name, unit, population, remarks=True)
        ):
            ranges[name] = (limits, values)
    for name, values in numeric_covariates(model, data).items():
        if stated := model.spec.covariates[name].range:
            ranges[name] = (stated, values)
    return {name: (values < limits[0]) | (values > limits[1]) for name, (limits, values) in ranges.items()}
