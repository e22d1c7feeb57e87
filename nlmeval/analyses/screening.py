"""The ranking of a comparison's models. Many are first scored with fewer draws, and the leading ones then in full."""

from collections.abc import Mapping
from typing import NamedTuple

from nlmeval.analyses import ranking, scores
from nlmeval.analyses.compared_models import ScoredModel, ScoreTask, averaged
from nlmeval.base.errors import NlmevalError, counted
from nlmeval.base.executor import repetitions
from nlmeval.engine.core import Engine
from nlmeval.prediction.accuracy import FULL, SCREENING, Accuracy
from nlmeval.results.comparison import AVERAGE
from nlmeval.results.records import Remark, note
from nlmeval.results.scores import PivotalSubject
from nlmeval.specs.commands import CompareSpec
from nlmeval.updating.candidate import Candidate

# Levels are counted over all models.
_FEWEST_LEVELS_SCREENED = 10_000  # fewer take only a second or two with every draw
_MOST_LEVELS_KEPT = 200_000  # at about 5 kB each; with more, those shown in full are predicted again

Outcomes = dict[str, ScoredModel | NlmevalError]


class Screening(NamedTuple):
    models: dict[str, ScoredModel]  # every one that could be scored, and their average if that was asked for
    errors: dict[str, NlmevalError]  # of the others
    unranked: dict[str, str]
    deciding: list[ranking.Ranking]
    pivotal: list[PivotalSubject]


def screen(candidates: Mapping[str, Candidate], spec: CompareSpec) -> Screening:
    """Score and rank the models, until each one that is to be shown in full has had all its draws."""
    are_many = len(candidates) > ranking.ALL_IN_FULL and _n_levels(candidates) >= _FEWEST_LEVELS_SCREENED
    outcomes = _score(candidates, spec, SCREENING if are_many else FULL)
    while True:
        result = _ranked(outcomes, candidates, spec)
        leading = ranking.shown_in_full(result.deciding[0].standings)
        rough = {name: candidates[name] for name in leading if result.models[name].is_rough}
        if not rough:
            return result
        outcomes |= _score(rough, spec, FULL)


def screening_notes(models: Mapping[str, ScoredModel]) -> list[Remark]:
    """Say how many models kept the scores of the first pass."""
    n_rough = sum(each.is_rough for each in models.values())
    text = (
        f"{counted(n_rough, 'trailing model')} had a quarter of the usual draws, "
        "which leaves errors of about 1% in single forecasts, and less in scores."
    )
    return [note(text, shareable=True)] if n_rough else []


def _n_levels(candidates: Mapping[str, Candidate]) -> int:
    return sum(int(each.data.is_level.sum()) for each in candidates.values())


def _score(candidates: Mapping[str, Candidate], spec: CompareSpec, accuracy: Accuracy) -> Outcomes:
    keeps_assessment = accuracy == FULL and _n_levels(candidates) <= _MOST_LEVELS_KEPT
    task = ScoreTask(spec, accuracy, keeps_assessment)
    return dict(zip(candidates, repetitions(task, list(candidates.values()), "models"), strict=True))


def _ranked(outcomes: Outcomes, candidates: Mapping[str, Candidate], spec: CompareSpec) -> Screening:
    errors = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, NlmevalError)}
    models = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, ScoredModel)}
    if not models:
        raise next(iter(errors.values()))
    first = candidates[next(iter(models))]
    with_likelihood = {name: each for name, each in models.items() if each.has_likelihood}
    if spec.average and len(with_likelihood) > 1:
        engine = Engine(*candidates[next(iter(with_likelihood))])
        models[AVERAGE] = averaged(engine, list(with_likelihood.values()), spec)
    contestants, unranked = ranking.contestants(models, spec)
    deciding, pivotal = ranking.decide(contestants, scores.scorer_for(first.data, spec), first.model.endpoints, spec)
    return Screening(models, errors, unranked, deciding, pivotal)
