"""What a paper tabulates or draws for each compared model, beside its scores."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from nlmeval.analyses.scores import labelled
from nlmeval.model.choices import Target
from nlmeval.results.comparison import CriterionRow, ErrorRow
from nlmeval.results.scores import FIRST_LEVELS, FORECASTS, WHOLE, CriterionResult, headline
from nlmeval.scoring.criteria import judge
from nlmeval.scoring.medians import weighted_quantiles
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.evidence import Evidence

_PERCENTILES = (5, 25, 50, 75, 95)


def stacked(tables: Mapping[str, pl.DataFrame], evidence: Mapping[str, Evidence], spec: CompareSpec) -> pl.DataFrame:
    """Join the models' tables, each with its name and its evidence in front."""
    return pl.concat([labelled(table, name, evidence[name], spec) for name, table in tables.items()], how="diagonal")


def error_percentiles(
    frames: Mapping[Target, pl.DataFrame], scorer: Scorer, endpoints: tuple[str, ...]
) -> pl.DataFrame:
    """Give the box of each target's prediction errors. They are weighted as the scores are, so the median is MDPE."""
    rows = []
    for target, frame in frames.items():
        parts = {WHOLE: frame}
        for stratum in (FIRST_LEVELS, FORECASTS):
            parts[stratum] = frame.filter(pl.any_horizontal(pl.col("^stratum .*$") == stratum, False))
        for stratum, part in parts.items():
            for (endpoint,), levels in sorted(part.partition_by("endpoint", as_dict=True).items()):
                weights = scorer.weights(levels, "pe")
                values = weighted_quantiles(levels["pe"].to_numpy(), weights, np.array(_PERCENTILES) / 100)
                rows.append(
                    ErrorRow(
                        endpoint=endpoints[endpoint],
                        target=target,
                        stratum=stratum,
                        n_subjects=levels["id"].filter(weights > 0).n_unique(),
                        n_observations=int((weights > 0).sum()),
                        **{f"p{percent}": value for percent, value in zip(_PERCENTILES, values, strict=True)},
                    )
                )
    return ErrorRow.frame(rows)


def judge_each(scores: pl.DataFrame, spec: CompareSpec) -> dict[str, list[CriterionResult]]:
    """Judge every model as its frozen score would. Where one lacks the metrics, the outcome is inconclusive."""
    if not spec.require:
        return {}
    judged = {}
    for (name,), own in scores.partition_by("model", as_dict=True).items():
        found = {(each.criterion, each.endpoint): each for each in judge(spec.require, own.filter(target=spec.primary))}
        judged[str(name)] = [
            found.get((criterion.text, endpoint))
            or CriterionResult(criterion=criterion.text, endpoint=endpoint, outcome="inconclusive", metrics={})
            for criterion in spec.require
            for endpoint in _endpoints_with(criterion.formula.names, scores.filter(target=spec.primary))
        ]
    return judged


def _endpoints_with(metrics: list[str], scores: pl.DataFrame) -> list[str]:
    """List the endpoints on which any model has any of these metrics, or else all."""
    having = headline(scores).filter(pl.col("metric").is_in(metrics))
    return (having if len(having) else scores)["endpoint"].unique(maintain_order=True).to_list()


def criteria_table(judged: Mapping[str, list[CriterionResult]], target: str) -> pl.DataFrame | None:
    """Tabulate the outcomes, with a row for each metric that a criterion reads."""
    rows = []
    for model, results in judged.items():
        for each in results:
            outcome = {"model": model, "target": target} | each.model_dump(exclude={"metrics", "met_by_a_fit"})
            scores = [{"metric": name} | interval.model_dump() for name, interval in each.metrics.items()]
            rows += [CriterionRow.model_validate(outcome | score) for score in scores or [{}]]
    return CriterionRow.frame(rows) if rows else None
