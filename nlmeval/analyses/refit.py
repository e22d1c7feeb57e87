"""A refit, with the account of it that a paper needs."""

from collections import Counter
from functools import partial
from typing import Literal, TypedDict

import numpy as np
import polars as pl

from nlmeval.analyses.fit_scores import fit_scores
from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.objectives import objective_table
from nlmeval.analyses.scores import describe_scores
from nlmeval.base.arrays import Floats
from nlmeval.base.errors import Exit
from nlmeval.base.executor import side_by_side
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation import refit as estimation
from nlmeval.estimation.bootstrap import bootstrap
from nlmeval.estimation.early_levels import early_levels
from nlmeval.estimation.free import all_values, choose_free, with_values
from nlmeval.estimation.objectives import objectives
from nlmeval.model.definition import Model
from nlmeval.results.records import warning
from nlmeval.results.updates import BootstrapFits, EstimateRow, FailedRefit, RandomEffectsStructure, Refit
from nlmeval.scoring.bootstrap import interval
from nlmeval.specs.commands import RefitSpec
from nlmeval.specs.groups import Scoring
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.corrections import UNCHANGED
from nlmeval.updating.edits import retyped
from nlmeval.updating.refitting import late_level_notes, prepared


class _AttemptFields(TypedDict):
    options: RefitSpec
    update: Literal["refit"]
    free: list[str]
    n_changed: dict[str, int]
    edited_name: str | None


def refit(
    frozen: Model,
    data: Dataset,
    spec: RefitSpec,
    scoring: Scoring,
    edited: Candidate | None = None,
    known: pl.DataFrame | None = None,
) -> Refit | FailedRefit:
    """Fit the frozen model, or the user's edit of it. `scoring` says how to score the new model.

    That has no provenance, which only a study can give. `known` is the frozen model's table of objectives for these
    very data and this seed, if it has been made before.
    """
    model, own_data = edited or Candidate(frozen, data)
    model, fitted = prepared(model, own_data, spec.free)
    free = choose_free(model, spec.free)
    names = [each.name for each in free]
    attempt = _AttemptFields(
        options=spec,
        update="refit",
        free=names,
        n_changed=Counter(each.kind for each in free),
        edited_name=model.name if edited else None,
    )
    try:
        fit = estimation.refit(model, fitted, spec.free, spec.prior, spec.prior_width, spec.estimator, spec.seed)
    except estimation.FitFailure as failure:
        return FailedRefit(
            **describe_inputs(frozen, own_data),
            **attempt,
            converged=False,
            error=failure.message,
            hint=failure.hint,
            remarks=data_warnings(own_data),
            exit_code=Exit.NUMERICAL_FAILURE,
        )
    remarks = data_warnings(own_data) + late_level_notes(own_data, fitted)
    estimates = _estimates(frozen, model, fit, spec.confidence)
    resampled = None
    bootstrap_fits = None
    if spec.bootstrap:
        resampled = bootstrap(fit, spec.bootstrap, spec.seed)
        estimates = _with_bootstrap(estimates, resampled, spec.confidence, data.n_people)
        bootstrap_fits = BootstrapFits(resamples=len(resampled), converged=len(_converged(resampled)))
        if n_failed := bootstrap_fits.resamples - bootstrap_fits.converged:
            remarks.append(warning(f"{n_failed} bootstrap fits did not converge, and are left out.", shareable=True))
    remarks += [warning(text, shareable=True) for text in fit.warnings]
    if edited and (typed := retyped(frozen, model, free)):
        text = f"The edit gave {', '.join(typed)} a new value that was not estimated, so only a hold-out can test it."
        remarks.append(warning(text, shareable=True))

    content = with_values(model.without_provenance(), fit.free, fit.values, fit.ses)
    engine = Engine(Model.from_content(content, model.document.source), own_data)
    # Both objectives are of the levels that were fitted.
    compared = data if fitted is own_data else early_levels(data)
    before = known if known is not None and compared is data else _objective_table(frozen, compared, spec.seed)
    scoring = scoring.replace(targets=scoring.primary)
    of_fitted = engine if fitted is own_data else Engine(engine.model, fitted)
    table, after = side_by_side(partial(fit_scores, engine, scoring), partial(objectives, of_fitted, spec.seed))
    shares = objective_table(compared, after.approximate, after)
    shares = shares.with_columns(before.select("ofv", "ofv_importance_sampling").rename(lambda name: f"frozen_{name}"))
    frozen_ofv, frozen_exact = (before[name].to_numpy().sum() for name in ("ofv", "ofv_importance_sampling"))
    score_fields, left_out = describe_scores(table, data, scoring)
    result = Refit(
        **describe_inputs(frozen, own_data),
        **score_fields,
        **attempt,
        converged=True,
        estimate_rows=estimates,
        updated_hash=engine.model.content_hash,
        ofv=after.approximate.sum(),
        frozen_ofv=frozen_ofv,
        ofv_change=after.approximate.sum() - frozen_ofv,
        ofv_method=after.method,
        ofv_importance_sampling=after.total,
        ofv_importance_sampling_se=after.total_error,
        frozen_ofv_importance_sampling=frozen_exact,
        prior_penalty=fit.penalty,
        standard_errors=fit.errors,
        on_bound=fit.on_bound,
        unidentified=fit.unidentified,
        condition_number=fit.condition_number,
        evaluations=fit.evaluations,
        random_effects_structure=_random_effects_structure(engine.model),
        residual_model={name: f"{each.distribution}, SD = {each.sd}" for name, each in model.spec.observations.items()},
        remarks=remarks + left_out,
    )
    if resampled is not None:
        result = result.updated(bootstrap_fits=bootstrap_fits)
        result = result.with_files(bootstrap=pl.DataFrame(resampled, names, orient="row"))
    return result.with_files(
        model=engine.model, estimates=EstimateRow.frame(estimates), scores=table, objectives=shares
    )


def _objective_table(model: Model, data: Dataset, seed: int) -> pl.DataFrame:
    found = objectives(Engine(model, data), seed)
    return objective_table(data, found.approximate, found)


def _estimates(frozen: Model, model: Model, fit: estimation.Fit, confidence: float) -> list[EstimateRow]:
    lower, upper = estimation.intervals(model, fit, confidence)
    frozen_values = all_values(frozen)
    return [
        EstimateRow(
            parameter=each.name,
            kind=each.kind,
            frozen=frozen_values.get(each.name, UNCHANGED[each.part] if each.part else None),
            estimate=fit.values[k],
            se=fit.ses[k],
            lower=lower[k],
            upper=upper[k],
        )
        for k, each in enumerate(fit.free)
    ]


def _converged(resampled: Floats) -> Floats:
    return resampled[np.isfinite(resampled).all(axis=1)]


def _with_bootstrap(
    rows: list[EstimateRow], resampled: Floats, confidence: float, n_subjects: int
) -> list[EstimateRow]:
    converged = _converged(resampled)
    ses = converged.std(axis=0, ddof=1) if len(converged) > 1 else np.full(len(rows), np.nan)
    extended = []
    for row, column, se in zip(rows, resampled.T, ses, strict=True):
        lower, upper = interval(column, confidence, n_subjects)
        stated = row.model_dump(exclude_unset=True)
        extended.append(EstimateRow(**stated, bootstrap_se=se, bootstrap_lower=lower, bootstrap_upper=upper))
    return extended


def _random_effects_structure(model: Model) -> RandomEffectsStructure:
    spec = model.spec
    varying = {name: each for name, each in spec.random_effects.items() if each.as_variance}
    return RandomEffectsStructure(
        effects=[f"{name} per {each.per}" if each.per else name for name, each in varying.items()],
        correlated=[f"{first}:{second}" for first, second, value in (*spec.covariances, *spec.correlations) if value],
    )
