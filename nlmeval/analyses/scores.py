"""What every analysis with scores does alike."""

from typing import TypedDict, TypeVar

import numpy as np
import polars as pl

from nlmeval.base.errors import counted
from nlmeval.data.dataset import Dataset
from nlmeval.data.grouping import with_cuts
from nlmeval.data.inputs import Inputs
from nlmeval.model.choices import Target
from nlmeval.results.records import Remark, note
from nlmeval.results.scores import PARTS, WHOLE, ScoreRow
from nlmeval.scoring.goals import require_clear_goals
from nlmeval.scoring.tables import Ranges, Scorer, Scores
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.groups import Accruing, Criteria, Judging, Scoring
from nlmeval.specs.metrics import METRICS, ROW_RULES
from nlmeval.specs.request import Conditions, Targeting

S = TypeVar("S", bound=Scoring)


def settled(spec: S, inputs: Inputs) -> S:
    """Find the faults in a spec before anything is scored, and choose any cuts that it leaves open.

    They are chosen on the whole file, so that a hold-out and every fold have the same groups.
    """
    require_scored_metrics(spec)
    spec.require_a_use_for_the_weight()
    spec.part(Accruing).with_defaults(spec).require_forecasts_to_count()
    require_clear_goals(spec, inputs.model.endpoints, inputs.data)
    return spec.replace(by=[with_cuts(text, inputs.data) for text in spec.by])


def require_scored_metrics(spec: Scoring) -> None:
    """Refuse a criterion or a primary metric that lacks its range or tolerance."""
    spec.require_options_for(name for each in spec.part(Criteria).require for name in each.formula.names)
    spec.require_options_for([spec.part(Judging).metric])


def scorer_for(data: Dataset, spec: Scoring) -> Scorer:
    """Make a scorer that resamples the people who have levels."""
    ids = tuple(dict.fromkeys(data.ids[subject] for subject in np.flatnonzero(data.has_levels).tolist()))
    return Scorer.of(ids, spec.weight, spec.confidence, spec.seed)


def score_table(
    scorer: Scorer, scores: dict[Target, Scores], endpoints: tuple[str, ...], expected: dict[Target, Ranges]
) -> pl.DataFrame:
    return pl.concat(scorer.table(each, endpoints, target, expected.get(target, {})) for target, each in scores.items())


def labelled(table: pl.DataFrame, model: str, earned: Evidence, targeting: Targeting) -> pl.DataFrame:
    """The table, with the model's name and each row's evidence in front."""
    labels = {target: targeting.evidence(target, earned) for target in targeting.targets}
    evidence = pl.lit(earned)
    if "target" in table:
        evidence = pl.col("target").replace_strict(labels, default=evidence, return_dtype=pl.String)
    return table.select(pl.lit(model).alias("model"), evidence.alias("evidence"), pl.all())


def overall(table: pl.DataFrame) -> list[ScoreRow]:
    """The scores of the whole set, which a summary repeats."""
    return ScoreRow.rows(table.filter(stratum=WHOLE).drop("stratum"))


class ScoreFields(TypedDict):
    """The fields that every `Scored` result has."""

    targets: list[Conditions]
    overall_scores: list[ScoreRow]
    stratum_scores: list[ScoreRow]
    levels_left_out: dict[str, int]


def describe_scores(table: pl.DataFrame, data: Dataset, targeting: Targeting) -> tuple[ScoreFields, list[Remark]]:
    """Also counts the levels that each kind of metric cannot use, and says so if log-scale errors miss any."""
    rows = overall(table)
    first = [row for row in rows if (row.model, row.target) == (rows[0].model, rows[0].target)]
    # Metrics with one rule use the same levels, so any of them gives an endpoint's count.
    used = {(METRICS[row.metric].rows, row.endpoint): row.n_observations for row in first}
    n_levels = int(data.is_level.sum())
    left_out = {
        rule: n_levels - sum(count for (own, _), count in used.items() if own == rule)
        for rule in ROW_RULES
        if any(own == rule for own, _ in used)
    }
    remarks = []
    if n_left_out := left_out["logarithmic"]:
        n_censored = int((data.is_level & data.censored).sum())
        text = (
            f"{counted(n_left_out, 'level')} cannot enter log-scale errors: {n_censored} censored, "
            f"{n_left_out - n_censored} with a level or prediction of zero or less. Likelihood-based scores use them."
        )
        remarks.append(note(text, shareable=True))
    apart = ScoreRow.rows(table.filter(pl.col("stratum").is_in(PARTS)))
    fields = ScoreFields(
        targets=targeting.all_conditions, overall_scores=rows, stratum_scores=apart, levels_left_out=left_out
    )
    return fields, remarks
