"""What every scoring step writes alike."""

import polars as pl

from nlmeval.base.errors import counted
from nlmeval.data.columns import text_column
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.prediction.request import Request
from nlmeval.scoring.assessment import Assessment, assess
from nlmeval.scoring.catalogue import METRICS, ROW_RULES
from nlmeval.scoring.criteria import Criterion, exit_code
from nlmeval.scoring.outputs import Scored, expected_ranges, scored
from nlmeval.scoring.tables import Ranges, Scorer, Scores
from nlmeval.study.options import Options
from nlmeval.study.store import Draft
from nlmeval.study.visit import Inputs, save

FROZEN_DEFAULTS = Request(("typical", "posterior"))


def read_criteria(inputs: Inputs, options: Options) -> list[Criterion]:
    """Also checks the strata, so that a slip in either is found before anything is scored."""
    for name in options.by:
        text_column(inputs.data, name)
    return [Criterion.parse(text) for text in options.require]


def scorer_for(engine: Engine, options: Options) -> Scorer:
    data = engine.data
    ids = tuple(data.ids[subject] for subject in dict.fromkeys(data.subject[data.is_level].tolist()))
    return Scorer.of(ids, options.weight, options.level, options.seed)


def score_model(
    engine: Engine, request: Request, options: Options
) -> tuple[Assessment, Scored, Scorer, dict[Target, Ranges]]:
    assessment = assess(engine, request)
    result, scorer = scored(assessment, options.by), scorer_for(engine, options)
    return assessment, result, scorer, expected_ranges(scorer, assessment, result)


def labelled(table: pl.DataFrame, model: str, evidence: str, request: Request) -> pl.DataFrame:
    fits = [target for target in request.targets if request.is_fit(target)]
    label = pl.when(pl.col("target").is_in(fits)).then(pl.lit("individual_fit")).otherwise(pl.lit(evidence))
    return table.select(pl.lit(model).alias("model"), label.alias("evidence"), pl.all())


def score_table(
    scorer: Scorer, scores: dict[Target, Scores], endpoints: tuple[str, ...], ranges: dict[Target, Ranges] | None = None
) -> pl.DataFrame:
    return pl.concat(
        scorer.table(each, endpoints, target, (ranges or {}).get(target, {})) for target, each in scores.items()
    )


def all_scores(scorer: Scorer, result: Scored) -> dict[Target, Scores]:
    return {target: scorer.score(frame) for target, frame in result.frames.items()}


def save_scores(draft: Draft, table: pl.DataFrame) -> None:
    """The summary repeats the scores of the whole set, and counts the levels that a metric cannot use."""
    save(draft, "scores", table)
    whole = table.filter(stratum="all")
    draft.summary["scores"] = whole.drop("stratum").to_dicts()
    first = whole.filter(model=whole["model"][0], target=whole["target"][0])
    used = {METRICS[metric].rows: rows["n_observations"].sum() for (metric,), rows in first.group_by("metric")}
    total = draft.summary["n_observations"]
    draft.summary["levels_left_out"] = {rule: total - int(used[rule]) for rule in ROW_RULES if rule in used}
    if left_out := draft.summary["levels_left_out"]["logarithmic"]:
        censored = draft.summary["n_censored"]
        draft.summary["notes"].append(
            f"{counted(left_out, 'level')} cannot enter log-scale errors: {censored} censored, {left_out - censored} "
            "with a level or prediction of zero or less. Likelihood-based scores use them."
        )


def judge(draft: Draft, criteria: list[Criterion], table: pl.DataFrame, model: str, request: Request) -> None:
    primary = table.filter(model=model, target=request.targets[0])
    draft.summary["criteria"] = [result for criterion in criteria for result in criterion.judge(primary)]
    draft.exit_code = exit_code(draft.summary["criteria"])
