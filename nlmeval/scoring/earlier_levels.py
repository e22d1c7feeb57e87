"""The same later levels, each forecast from none, one, two and more of the subject's earlier ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.base.arrays import Ints
from nlmeval.data.cohort import SMALLEST_GROUP
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.prediction.accuracy import SCREENING, at_accuracy, current_accuracy
from nlmeval.prediction.information import Information, lacks_covariates, what_is_known
from nlmeval.scoring.assessment import Assessment, assess_records
from nlmeval.scoring.intervals import difference, difference_interval, score_interval
from nlmeval.scoring.parts import in_parts
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.tables import Scorer, on_common_rows
from nlmeval.specs.request import Request

_USUAL_MOST = 3  # earlier levels
_FEWEST_LEVELS_SCREENED = 500  # unless the table is asked for; in means over so many, the draws' errors cancel


def by_earlier_levels(assessment: Assessment, most: int | None, scorer: Scorer) -> pl.DataFrame | None:
    """Score the levels that have `most` earlier ones, if any has, under `last:0` up to `last:most`.

    Each forecast is exactly what that rule gives, so it knows no covariate from after the last level that it uses.
    A request for `first:N` counts from the first level instead. With None, the data decide how many.
    """
    engine = assessment.engine
    request = assessment.request
    targets = list(filter(request.is_forecast, request.targets))
    if most == 0 or not targets or engine.model.is_bound or request.using.kind in ("before", "earlier"):
        return None
    kind = "first" if request.using.kind == "first" else "last"
    request = request.replace(targets=targets, using=f"{kind}:{most or _USUAL_MOST}")
    levels = assessment.primary_rows.records
    n_earlier = assessment.rows[request.primary].n_used
    assert n_earlier is not None
    if assessment.request.using.kind != "previous":
        n_earlier = np.concatenate([known.n_used for known in _known(engine, request, levels)])
    accuracy = current_accuracy()
    if most is None:
        most = _most_that_enough_have(engine.data, levels, n_earlier)
        records = _first_of_each_course(engine.data, levels[n_earlier >= most])
        accuracy = SCREENING if len(records) >= _FEWEST_LEVELS_SCREENED else accuracy
    else:
        records = levels[n_earlier >= most]
    if not most or not len(records):
        return None
    requests = [request.replace(using=f"{kind}:{count}") for count in range(most + 1)]
    with at_accuracy(accuracy):
        found = [_forecasts(assessment, each, records) for each in requests]
    rules = [str(each.using) for each in requests]
    return pl.concat(
        _table([rows[target].frame() for rows in found], rules, target, engine, scorer) for target in targets
    )


def _known(engine: Engine, request: Request, records: Ints) -> Iterator[Information]:
    rule = request.covariate_rule(request.primary)
    for part in in_parts(engine.data, records):
        yield what_is_known(engine, part, request.using, request.lead, rule, individual=True)


def _forecasts(assessment: Assessment, request: Request, records: Ints) -> dict[Target, Rows]:
    """Forecast these levels by the request's rule, except where the assessment already has that forecast."""
    engine = assessment.engine
    at = np.searchsorted(assessment.primary_rows.records, records)
    # The rules choose from one series, so as many levels are the same levels.
    n_used = assessment.rows[request.primary].n_used
    assert n_used is not None
    is_known = n_used[at] == request.using.number
    sources = {target: assessment.rows[target] for target in request.targets}
    if not request.using.number and (prior := _before_any_level(assessment, request)):
        lacks = np.concatenate([lacks_covariates(engine, known) for known in _known(engine, request, records)])
        is_known = ~lacks & np.isfinite(prior.prediction[at])
        sources = {request.primary: prior}

    parts = {target: [_bare(rows.take(at[is_known]))] if is_known.any() else [] for target, rows in sources.items()}
    for wanted in in_parts(engine.data, records[~is_known]):
        for target, rows in assess_records(engine, request, wanted).rows.items():
            parts[target].append(_bare(rows))
    joined = {target: Rows.joined(own) for target, own in parts.items()}
    return {target: rows.take(np.argsort(rows.records)) for target, rows in joined.items()}


def _before_any_level(assessment: Assessment, request: Request) -> Rows | None:
    """Give the population's rows as those of the posterior without levels, if that is all that the request wants."""
    if request.targets != ("posterior",) or request.prior_weight != 1:
        return None
    for target, rows in assessment.rows.items():
        if rows.marginal is not None and assessment.request.covariate_rule(target) == "recorded":
            return replace(rows, prediction=rows.marginal)
    return None


def _bare(rows: Rows) -> Rows:
    """Keep what the rows' terms need, and drop what would divide them into strata or give them a population's NPDE."""
    return replace(
        rows.without_distributions(), n_used=None, simulated=None, npde=None, marginal=None, is_population=False
    )


def _most_that_enough_have(data: Dataset, levels: Ints, n_earlier: Ints) -> int:
    """A long series of a few subjects must not push the others out of the table."""
    n_having = {
        count: len({data.ids[subject] for subject in data.subject[levels[n_earlier >= count]].tolist()})
        for count in range(1, _USUAL_MOST + 1)
    }
    enough = max(1, min(SMALLEST_GROUP, n_having[1] / 2))
    return max((count for count, n_subjects in n_having.items() if n_subjects >= enough), default=0)


def _first_of_each_course(data: Dataset, levels: Ints) -> Ints:
    """One level for each course and endpoint keeps the cost low, however rich the data."""
    _, first = np.unique(np.column_stack([data.subject[levels], data.endpoint[levels]]), axis=0, return_index=True)
    return levels[np.sort(first)]


def _table(
    frames: list[pl.DataFrame], rules: list[str], target: Target, engine: Engine, scorer: Scorer
) -> pl.DataFrame:
    scores = [scorer.score(frame) for frame in on_common_rows(frames)]
    rows = []
    for count, (rule, strata) in enumerate(zip(rules, scores, strict=True)):
        for stratum, metrics in strata.items():
            for name, score in metrics.items():
                row = {"endpoint": engine.model.endpoints[stratum[0]], "target": target, "n_used": count, "using": rule}
                lower, upper = score_interval(name, score, scorer.confidence)
                row |= {"metric": name, "estimate": score.estimate, "lower": lower, "upper": upper}
                change = (np.nan, np.nan, np.nan)
                if count:
                    paired = difference(score, scores[count - 1][stratum][name])
                    change = (paired.estimate, *difference_interval(name, paired, scorer.confidence))
                row |= zip(("change", "change_lower", "change_upper"), change, strict=True)
                rows.append(row | {"n_subjects": score.n_subjects, "n_observations": score.n_observations})
    return pl.DataFrame(rows)
