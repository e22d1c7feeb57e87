"""Several frozen models, ranked on the same rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import polars as pl

from nlmeval.analyses import ranking, scores
from nlmeval.analyses.bands import band_disagreement
from nlmeval.analyses.clinical import ClinicalAnswers
from nlmeval.analyses.compared_models import ScoredModel, in_full, on_same_rows
from nlmeval.analyses.comparison_remarks import data_warnings, failure_warnings, far_off_warnings
from nlmeval.analyses.comparison_tables import criteria_table, error_percentiles, judge_each, stacked
from nlmeval.analyses.conclusions import feedback_warnings, pivotal_warnings
from nlmeval.analyses.inputs import describe_inputs
from nlmeval.analyses.model_table import model_rows
from nlmeval.analyses.remarks import count_retrospective, count_statuses, retrospective_notes, status_warnings
from nlmeval.analyses.screening import screen, screening_notes
from nlmeval.base import spelling
from nlmeval.base.errors import InputError, NlmevalError, NumericalError
from nlmeval.base.progress import tracked
from nlmeval.data.cohort import describe_cohort, outside_range
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import lacks_residual_error
from nlmeval.results.comparison import AVERAGE, Comparison, ModelRow, RankRow
from nlmeval.results.records import Remark, note, warning
from nlmeval.results.scores import BandDisagreement
from nlmeval.scoring.criteria import exit_code
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.groups import Aiming
from nlmeval.specs.metrics import METRICS
from nlmeval.specs.recipe import Selection
from nlmeval.specs.request import Targeting
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.common_units import (
    in_units_of,
    level_factors,
    level_units,
    share_a_time_unit,
    with_same_endpoints,
)


def with_model_defaults(spec: CompareSpec, models: Sequence[Model]) -> CompareSpec:
    """Settle what decides. If every model is bound to a target, the first one's is the default."""
    bound = all(model.is_bound for model in models)
    if bound:
        spec = spec.for_model(models[0])
    spec = spec.with_basis(bound)
    if spec.average and not any(map(spec.is_forecast, spec.targets)):
        fault = f"{spelling.option('average')} weights models by a subject's earlier levels."
        raise InputError(fault, f"add {spelling.option('target', 'posterior')}.")
    for name in ("lead", "auc"):
        if getattr(spec, name) and not share_a_time_unit(models):
            fault = f"{spelling.option(name)} is in a model's unit of time, and these models have different ones."
            raise InputError(fault, "give the models the same unit of time.")
    if spec.bands and not _share_level_units(models):
        fault = f"{spelling.option('bands')} is in a model's unit of concentration, and these have different ones."
        raise InputError(fault, "leave it out, or give the models the same unit.")
    return spec


def _share_level_units(models: Sequence[Model]) -> bool:
    return all(factor == 1 for model in models for factor in level_factors(model, models[0]))


def compare(
    candidates: Sequence[Candidate],
    spec: CompareSpec,
    unreadable: Mapping[str, str],
    earned: Mapping[str, Evidence] | None = None,
) -> Comparison:
    """Rank the models. `unreadable` says why each of some further models could not read the data.

    `earned` has the label that each model has on these subjects beforehand, which only a study can know.
    """
    spec = _for_points_alone(with_model_defaults(spec, [each.model for each in candidates]), candidates)
    alike = with_same_endpoints(candidates)
    on_one_scale = {each.model.name: in_units_of(alike[0], each) for each in alike}
    models, errors, unranked, deciding, pivotal = screen(on_one_scale, spec)
    usable = {each.model.name: each for each in candidates if each.model.name in models}
    first = on_one_scale[next(iter(usable))]

    scorer = scores.scorer_for(first.data, spec)
    endpoints = first.model.endpoints
    standings = deciding[0].standings
    shown = {name: on_one_scale[name] for name in ranking.shown_in_full(standings)}
    models, not_simulated = _with_diagnostics(models, shown, spec, scorer)
    frames = on_same_rows(models, spec)
    found = {
        name: {target: scorer.score(frame) for target, frame in own.items()}
        for name, own in tracked(frames.items(), "scoring", len(frames))
    }
    evidence = ranking.evidence_of([standing.model for standing in standings], list(models), earned or {})
    ranks = ranking.rank_rows(deciding, found, endpoints, evidence, spec)

    labelled = partial(stacked, evidence=evidence, spec=spec)
    in_order = [*(standing.model for standing in standings), *unranked]
    table = labelled(
        {name: scores.score_table(scorer, found[name], endpoints, models[name].rows.expected) for name in in_order}
    )
    predictions = labelled({name: models[name].rows.scored.predictions for name in in_order})
    failures = dict(unreadable) | {name: str(error) for name, error in errors.items()}
    best = usable[next(row.model for row in ranks if row.model != AVERAGE)]
    n_retrospective = count_retrospective(predictions, spec)
    score_fields, left_out = scores.describe_scores(table, first.data, spec)
    remarks = data_warnings(usable) + feedback_warnings(first.data, spec) + pivotal_warnings(pivotal, "winner")
    units = best.model.spec.units
    if not _share_level_units([each.model for each in alike]):
        units = units.model_copy(update={"concentration": level_units(alike[0].model)[0]})
        remarks.append(note(f"Levels and scores are in the units of {candidates[0].model.name}.", shareable=True))
    remarks += failure_warnings(failures) + far_off_warnings(score_fields["overall_scores"], best.model.name)
    judged = judge_each(table, spec)
    criteria = judged.get(ranks[0].model, [])
    described = model_rows(usable, ranks[: len(standings)])
    result = Comparison(
        **describe_inputs(*best),
        **score_fields,
        options=spec,
        statuses=count_statuses(predictions),
        cohort=describe_cohort(*first),
        applicability={name: outside_range(*each) for name, each in usable.items()},
        n_retrospective=n_retrospective,
        failures=failures,
        unranked=unranked,
        ranks=ranks,
        winner=ranks[0].model,
        best_model=best.model.name,
        hangs_on=pivotal,
        in_full=list(shown),
        model_rows=described,
        criteria=criteria,
        criteria_by_model=judged,
        exit_code=exit_code(criteria),
        remarks=remarks
        + screening_notes(models)
        + not_simulated
        + left_out
        + status_warnings(predictions, naming_models=True)
        + retrospective_notes(n_retrospective),
    )
    result = result.updated(units=units)
    result = _with_optional_tables(result, models, labelled)
    best_first = {name: (models[name].rows, evidence[name]) for name in in_order}
    result = ClinicalAnswers.of(best_first, first, scorer, spec).added_to(result)
    return result.with_files(
        scores=table,
        predictions=predictions.sort("line", maintain_order=True),
        ranking=RankRow.frame(ranks),
        models=ModelRow.frame(described),
        errors=labelled({name: error_percentiles(frames[name], scorer, endpoints) for name in in_order}),
        passes=criteria_table(judged, spec.primary),
        candidates=_selection([each.model for each in usable.values()], spec),
    )


def _with_optional_tables(
    result: Comparison, models: Mapping[str, ScoredModel], labelled: Callable[[dict[str, pl.DataFrame]], pl.DataFrame]
) -> Comparison:
    """Add what only some comparisons have: models without a rank, predictive checks, and bands of AUC."""
    if result.failures or result.unranked:
        result = result.with_files(left_out=_left_out(result.failures, result.unranked))
    for file in ("vpc", "vpc_one_step"):
        if checks := {name: check for name in result.in_full if (check := getattr(models[name], file)) is not None}:
            result = result.with_files(**{file: labelled(checks)})
    if areas := {name: each.rows.exposure for name, each in models.items() if each.rows.exposure is not None}:
        result = result.updated(bands=_bands(areas) if result.options.bands else [])
    return result


def _selection(models: Sequence[Model], spec: CompareSpec) -> Selection:
    """Record the choice as a procedure, so that folds can repeat it."""
    return Selection(
        models=[model.document.content for model in models],
        metric=spec.metric,
        weight=spec.weight,
        request=spec.part(Targeting).replace(targets=spec.judged_target),
        one_step_ahead=spec.basis == "one-step-ahead",
        all_endpoints=True,
        goals=spec.part(Aiming) if METRICS[spec.metric].needs else None,
    )


def _for_points_alone(spec: CompareSpec, candidates: Sequence[Candidate]) -> CompareSpec:
    """Let the typical predictions' MDAPE decide, if no model has a likelihood and nothing else was asked for."""
    if spec.basis != "one-step-ahead" or not all(map(_is_without_likelihood, candidates)):
        return spec
    return spec.replace(targets="typical", primary_metric="mdape", basis="primary", average=False)


def _is_without_likelihood(candidate: Candidate) -> bool:
    try:
        return lacks_residual_error(Engine(*candidate))
    except NlmevalError:  # scoring it reports why
        return True


def _with_diagnostics(
    models: Mapping[str, ScoredModel], shown: Mapping[str, Candidate], spec: CompareSpec, scorer: Scorer
) -> tuple[dict[str, ScoredModel], list[Remark]]:
    """Complete the models that are shown in full. One that cannot be simulated keeps its scores and its rank."""
    completed = dict(models)
    remarks = []
    for name in tracked([name for name in shown if models[name].has_likelihood], "diagnostics", len(shown)):
        try:
            completed[name] = in_full(shown[name], models[name], spec, scorer)
        except NumericalError as error:
            remarks.append(warning(f"{name} has no predictive check: {error}", shareable=False))
    return {name: replace(each, assessment=None) for name, each in completed.items()}, remarks


def _left_out(failures: Mapping[str, str], unranked: Mapping[str, str]) -> pl.DataFrame:
    rows = [(name, name in unranked, " ".join(text.split())) for name, text in {**unranked, **failures}.items()]
    return pl.DataFrame(rows, Comparison.left_out.columns, orient="row")


def _bands(areas: dict[str, pl.DataFrame]) -> list[BandDisagreement]:
    return [
        row.model_copy(update={"models": (one, other)})
        for one, other in combinations(areas, 2)
        for row in band_disagreement(areas[one], areas[other])
    ]
