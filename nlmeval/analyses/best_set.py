"""The best set's other models, scored frozen on the subjects that test an update.

This describes, and chooses nothing: the models keep the order of the comparison, which other subjects decided.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from nlmeval.analyses import scores
from nlmeval.analyses.compared_models import ScoredModel, ScoreTask, on_same_rows
from nlmeval.analyses.comparison_remarks import failure_warnings
from nlmeval.analyses.comparison_tables import stacked
from nlmeval.base.errors import NlmevalError
from nlmeval.base.executor import repetitions
from nlmeval.results.evaluation import BestSetRow, Evaluation
from nlmeval.results.scores import ScoreRow, headline
from nlmeval.scoring.basis import scores_by_endpoint
from nlmeval.scoring.intervals import score_interval
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.commands import CompareSpec, EvaluateSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.common_units import in_units_of, with_same_endpoints
from nlmeval.updating.conclusion import Trial


class Rival(NamedTuple):
    """A model of the best set, with its place in the comparison and the label that it has on the tested subjects."""

    candidate: Candidate
    rank: int
    evidence: Evidence

    @property
    def name(self) -> str:
        """The model's name."""
        return self.candidate.model.name


def with_best_set(result: Evaluation, updated: Candidate, rivals: Sequence[Rival], asked: EvaluateSpec) -> Evaluation:
    """Add the rivals' scores, and each one's paired difference from the updated model in the metric that decides."""
    spec = asked.part(CompareSpec).replace(auc=None, bands=None, require=None, earlier_levels=None)
    alike = with_same_endpoints([updated, *(each.candidate for each in rivals)])
    of_update, *outcomes = repetitions(ScoreTask(spec), [in_units_of(alike[0], each) for each in alike], "best set")
    assert isinstance(of_update, ScoredModel) and of_update.deciding is not None  # it has just been evaluated
    by_name = dict(zip((each.name for each in rivals), outcomes, strict=True))
    failures = {name: str(each) for name, each in by_name.items() if isinstance(each, NlmevalError)}
    models = {name: each for name, each in by_name.items() if isinstance(each, ScoredModel)}
    result = result.updated(remarks=result.remarks + failure_warnings(failures))
    if not models:
        return result

    scorer = scores.scorer_for(updated.data, spec)
    endpoints = alike[0].model.endpoints
    tables = {
        name: scores.score_table(scorer, {target: scorer.score(rows) for target, rows in own.items()}, endpoints, {})
        for name, own in on_same_rows(models, spec).items()
    }
    table = stacked(tables, {each.name: each.evidence for each in rivals}, spec).drop(
        "expected_lower", "expected_upper"
    )
    rows = []
    for rival in rivals:
        if rival.name in models and (deciding := models[rival.name].deciding) is not None:
            rows += _against_the_update(
                rival, Trial(deciding, of_update.deciding, spec.metric), scorer, endpoints, spec
            )
    shown = ScoreRow.rows(headline(table.filter(pl.col("target") == spec.judged_target)))
    result = result.updated(best_set_rows=rows, best_set_headlines=shown)
    return result.with_files(best_set=BestSetRow.frame(rows), best_set_scores=table)


def _against_the_update(
    rival: Rival, trial: Trial, scorer: Scorer, endpoints: tuple[str, ...], spec: CompareSpec
) -> list[BestSetRow]:
    own = scores_by_endpoint(scorer, trial.frozen, spec.metric)
    rows = []
    for endpoint, change in trial.changes(scorer).items():
        lower, upper = score_interval(spec.metric, own[endpoint], spec.confidence)
        rows.append(
            BestSetRow(
                model=rival.name,
                rank=rival.rank,
                evidence=spec.judged_evidence(rival.evidence),
                endpoint=endpoints[endpoint],
                metric=spec.metric,
                estimate=own[endpoint].estimate,
                lower=lower,
                upper=upper,
                change=change.distance.estimate,
                change_lower=change.lower,
                change_upper=change.upper,
                update_is=change.conclusion,
            )
        )
    return rows
