"""A refit, with the account of it that a paper needs."""

from collections import Counter

import numpy as np
import polars as pl

from nlmeval.analyses.fit_scores import fit_scores
from nlmeval.analyses.scores import describe_scores
from nlmeval.base.arrays import Floats
from nlmeval.base.errors import Exit
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation import refit as estimation
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.free import choose_free, with_values
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import infer
from nlmeval.results.base import data_warnings, describe_inputs
from nlmeval.results.records import warning
from nlmeval.results.updates import BootstrapFits, EstimateRow, FailedRefit, RandomEffectsStructure, Refit
from nlmeval.scoring.bootstrap import interval
from nlmeval.specs.commands import RefitSpec
from nlmeval.specs.groups import Scoring


def refit(model: Model, data: Dataset, spec: RefitSpec, scoring: Scoring) -> Refit | FailedRefit:
    """`scoring` says how to score the new model. That has no provenance, which only a study can give."""
    free = choose_free(model, spec.free)
    names = [each.name for each in free]
    n_changed = Counter(each.kind for each in free)
    try:
        fit = estimation.refit(model, data, spec.free, spec.prior, spec.prior_width)
    except estimation.FitFailure as failure:
        return FailedRefit(
            **describe_inputs(model, data),
            options=spec,
            update="refit",
            free=names,
            n_changed=n_changed,
            converged=False,
            error=failure.message,
            hint=failure.hint,
            remarks=data_warnings(data),
            exit_code=Exit.NUMERICAL_FAILURE,
        )
    remarks = data_warnings(data)
    estimates = _estimates(model, fit, spec.confidence)
    resampled = None
    bootstrap_fits = None
    if spec.bootstrap:
        resampled = estimation.bootstrap(fit, spec.bootstrap, spec.seed)
        estimates = _with_bootstrap(estimates, resampled, spec.confidence, data.n_subjects)
        bootstrap_fits = BootstrapFits(resamples=len(resampled), converged=len(_converged(resampled)))
        if n_failed := bootstrap_fits.resamples - bootstrap_fits.converged:
            remarks.append(warning(f"{n_failed} bootstrap fits did not converge, and are left out.", shareable=True))
    remarks += [warning(text, shareable=True) for text in fit.warnings]

    content = with_values(model, fit.free, fit.values, fit.ses)
    content.pop("provenance", None)
    engine = Engine(Model.from_content(content, model.document.source), data)
    integrals = infer(engine, Objective(engine).jobs, True, spec.seed, spec.confidence).integrals
    assert integrals is not None
    scoring = scoring.replace(targets=scoring.primary)
    table = fit_scores(engine, scoring)
    score_fields, left_out = describe_scores(table, data, scoring)
    result = Refit(
        **describe_inputs(model, data),
        **score_fields,
        options=spec,
        update="refit",
        free=names,
        n_changed=n_changed,
        converged=True,
        estimate_rows=estimates,
        updated_hash=engine.model.content_hash,
        ofv=fit.ofv,
        frozen_ofv=fit.frozen_ofv,
        ofv_change=fit.ofv - fit.frozen_ofv,
        ofv_method=fit.method,
        ofv_importance_sampling=-2 * integrals.log_evidence.sum(),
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
    return result.with_files(model=engine.model, estimates=EstimateRow.frame(estimates), scores=table)


def _estimates(model: Model, fit: estimation.Fit, confidence: float) -> list[EstimateRow]:
    lower, upper = estimation.intervals(model, fit, confidence)
    return [
        EstimateRow(
            parameter=each.name,
            kind=each.kind,
            frozen=fit.frozen[k],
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
