"""The rows and the score from which a conclusion or a ranking is drawn."""

import numpy as np
import polars as pl

from nlmeval.base import spelling
from nlmeval.base.arrays import Ints, log_shares, run_starts
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.results.scores import WHOLE
from nlmeval.scoring.assessment import Assessment, one_step_ahead
from nlmeval.scoring.intervals import Score
from nlmeval.scoring.outputs import Scored
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.groups import Judging


@immutable
class Judged(Scored):
    """A model's tables, with the terms of the rows that decide."""

    deciding: pl.DataFrame  # see `judged_rows`


def undefined_metric(metric: str) -> InputError:
    """Make the error for a primary metric that these levels do not define."""
    return InputError(f"{metric} is undefined on these levels.", f"choose another {spelling.option('primary_metric')}.")


def judged_rows(assessment: Assessment, tables: Scored, spec: Judging) -> pl.DataFrame:
    """Give the `Rows.frame` on which a model is judged. It is predicted only if the assessment does not hold it."""
    if spec.basis != "one-step-ahead":
        return _without_strata(tables.frames[spec.judged_target])
    ahead = one_step_ahead(assessment.engine, spec, assessment)
    if ahead.primary_rows is assessment.rows.get("posterior"):
        return _without_strata(tables.frames["posterior"])
    return _without_strata(ahead.primary_rows.frame())


def _without_strata(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.exclude("^stratum .*$"))


def averaged_rows(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Give the log scores of the average of several models, from their own one step ahead.

    A model's weight is its likelihood of the subject's preceding levels, which is the sum of their log scores.
    """
    course = [name for name in ("id", "episode") if name in frames[0]]
    earlier = pl.col("log_score").cum_sum().shift(fill_value=0).over(course)
    log_weights = log_shares([-frame.select(earlier).to_series().to_numpy() for frame in frames], axis=0)
    log_densities = np.array([-frame["log_score"].to_numpy() for frame in frames])
    log_scores = -np.logaddexp.reduce(log_weights + log_densities, axis=0)
    return frames[0].select(*course, "line", "endpoint", "taper", log_score=pl.Series(log_scores))


def scores_by_endpoint(scorer: Scorer, frame: pl.DataFrame, metric: str) -> dict[int, Score]:
    """Score the deciding metric on each endpoint that has it. An infinite one is refused."""
    if metric == "log_score":
        parts = frame.partition_by("endpoint", as_dict=True)
        return {endpoint: log_score(scorer, rows) for (endpoint,), rows in sorted(parts.items())}
    scores = scorer.score(_without_strata(frame))
    found = {endpoint: own[metric] for (endpoint, label), own in scores.items() if label == WHOLE and metric in own}
    if any(np.isinf(score.estimate) for score in found.values()):
        raise InputError(
            f"{metric} is infinite, and so decides nothing: a dose may exceed the capacity at steady state.",
            f"choose log_score or mdape as the {spelling.option('primary_metric')}.",
        )
    return found


def log_score(scorer: Scorer, frame: pl.DataFrame) -> Score:
    """Give the log score over all the rows, whatever their endpoints, without the cost of the other metrics."""
    return mean_score(scorer, frame, "log_score")


def mean_score(scorer: Scorer, frame: pl.DataFrame, term: str) -> Score:
    """Give the weighted mean of one column over all the rows, on the cohort and on each resample."""
    position = pl.col("id").cast(pl.Enum(scorer.ids)).to_physical().cast(pl.Int64)
    rows = frame.select("id", "line", "taper", term, subject=position).filter(pl.col(term).is_not_nan())
    rows = rows.sort("subject", maintain_order=True)
    subject: Ints = rows["subject"].to_numpy()
    first_rows = run_starts(subject)
    weights = scorer.weights(rows, term)
    totals = np.add.reduceat(np.column_stack([weights * rows[term].to_numpy(), weights]), first_rows)
    with np.errstate(invalid="ignore"):
        sums, sizes = np.column_stack([totals.sum(axis=0), scorer.resamples.sums(subject[first_rows], totals)])
        means = sums / sizes
    levels = rows.filter(pl.col("line").is_first_distinct())  # folds may be repeated
    return Score(float(means[0]), means[1:], len(first_rows), len(levels), float(levels["taper"].sum()))
