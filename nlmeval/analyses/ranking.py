"""From the compared models' scores to their order, their labels, and the ones that are shown in full."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import polars as pl

from nlmeval.analyses.compared_models import ScoredModel
from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.model.choices import Target
from nlmeval.prediction.inference import NO_RESIDUAL_ERROR
from nlmeval.results.comparison import ALL_ENDPOINTS, AVERAGE, RankRow
from nlmeval.results.scores import WHOLE, PivotalSubject
from nlmeval.scoring.basis import undefined_metric
from nlmeval.scoring.shared_rows import has_metric, on_shared_rows
from nlmeval.scoring.tables import Scorer, Scores
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.evidence import Evidence, weakest
from nlmeval.updating.selection import Contest, Standing, rank

Found = dict[str, dict[Target, Scores]]  # by model

ALL_IN_FULL = 6  # up to so many models, all are shown in full
_FEWEST_IN_FULL = 3  # so that a clear winner has something to be seen against
_MOST_IN_FULL = 9  # panels that fit a page


class Ranking(NamedTuple):
    endpoint: str
    target: Target
    standings: list[Standing]


def contestants(models: Mapping[str, ScoredModel], spec: CompareSpec) -> tuple[dict[str, pl.DataFrame], dict[str, str]]:
    """Give the deciding rows of the models that have the deciding metric on all of them, and why any other has not."""
    shared = on_shared_rows({name: each.deciding for name, each in models.items() if each.deciding is not None})
    frames = {name: frame for name, frame in shared.items() if has_metric(frame, spec.metric)}
    if not frames and any(each.has_likelihood for each in models.values()):
        raise undefined_metric(spec.metric)
    if not frames:
        asked = f"{spelling.option('target', 'typical')} and {spelling.option('primary_metric', 'mdape')}"
        raise InputError(f"each model {NO_RESIDUAL_ERROR}.", f"rank them by a point error, with {asked}.")
    unranked = {
        name: f"its {spec.metric} is undefined on some levels" if each.has_likelihood else f"it {NO_RESIDUAL_ERROR}"
        for name, each in models.items()
        if name not in frames
    }
    return frames, unranked


def evidence_of(order: list[str], names: list[str], earned: Mapping[str, Evidence]) -> dict[str, Evidence]:
    """Label each model, given their order. Winning cannot improve a label, and an average has its members' weakest."""
    evidence = {name: earned.get(name, "frozen_external") for name in names}
    if AVERAGE in evidence:
        evidence[AVERAGE] = weakest(*evidence.values())
    if len(order) > 1:
        for chosen in (order[0], next(name for name in order if name != AVERAGE)):
            evidence[chosen] = weakest("selected", evidence[chosen])
    return evidence


def rank_rows(
    deciding: list[Ranking],
    found: Found,
    endpoints: tuple[str, ...],
    evidence: Mapping[str, Evidence],
    spec: CompareSpec,
) -> list[RankRow]:
    """Add a ranking for each other target and endpoint to those that decide."""
    rankings = list(deciding)
    for target in spec.targets:
        having = {name: each[target] for name, each in found.items() if target in each}
        for stratum in next(iter(having.values()), {}):
            if target != spec.judged_target and stratum[1] == WHOLE:
                own = {name: each[stratum].get(spec.metric) for name, each in having.items()}
                comparable = {name: score for name, score in own.items() if score and score.n_observations}
                if comparable:
                    standings = rank(comparable, spec.metric, spec.confidence)
                    rankings.append(Ranking(endpoints[stratum[0]], target, standings))
    rows = []
    for endpoint, target, standings in rankings:
        for position, standing in enumerate(standings, 1):
            earned = evidence[standing.model]
            label = spec.judged_evidence(earned) if target == spec.judged_target else spec.evidence(target, earned)
            place = RankRow(
                endpoint=endpoint, target=target, rank=position, metric=spec.metric, evidence=label, **asdict(standing)
            )
            rows.append(place)
    return rows


def decide(
    frames: dict[str, pl.DataFrame], scorer: Scorer, endpoints: tuple[str, ...], spec: CompareSpec
) -> tuple[list[Ranking], list[PivotalSubject]]:
    """Rank on the rows that decide: over all endpoints together if there are several, and then on each."""
    contest = Contest(frames, spec.metric)
    losses = contest.losses(scorer)
    rankings = [
        Ranking(endpoints[endpoint], spec.judged_target, rank(own, spec.metric, spec.confidence))
        for endpoint, own in contest.by_endpoint(scorer).items()
    ]
    if len(rankings) > 1:
        together = rank(losses, spec.metric, spec.confidence, are_losses=True)
        rankings.insert(0, Ranking(ALL_ENDPOINTS, spec.judged_target, together))
    return rankings, contest.pivotal_subjects(scorer, losses, winner=rankings[0].standings[0].model)


def shown_in_full(standings: Sequence[Standing]) -> list[str]:
    """Choose the models that get diagnostics: a few are all shown, and of many the best set, within limits."""
    singles = [each for each in standings if each.model != AVERAGE]
    if len(singles) <= ALL_IN_FULL:
        return [each.model for each in singles]
    best_set = [each.model for each in singles if each.in_best_set][:_MOST_IN_FULL]
    others = [each.model for each in singles if not each.in_best_set][: max(_FEWEST_IN_FULL - len(best_set), 0)]
    return [each.model for each in singles if each.model in best_set + others]
