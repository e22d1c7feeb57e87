"""A recalibration, with its uncertainty and the subjects that it hangs on."""

import numpy as np
import polars as pl

from nlmeval.analyses.fit_scores import fit_scores
from nlmeval.analyses.scores import describe_scores
from nlmeval.base.errors import counted
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.tables import subject_ids
from nlmeval.results.base import data_warnings, describe_inputs
from nlmeval.results.records import note, warning
from nlmeval.results.updates import EstimateRow, Recalibration
from nlmeval.scoring.bootstrap import Resamples, interval
from nlmeval.scoring.calibration import Calibrated
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.specs.groups import Scoring
from nlmeval.updating import recalibration


def recalibrate(model: Model, data: Dataset, spec: RecalibrateSpec) -> Recalibration:
    """Every subject must have a level. The result's model has no provenance, which only a study can give."""
    spec = spec.for_model(model)
    found = recalibration.recalibrate(model, data, spec, Resamples.draw(data.n_subjects, spec.seed))
    estimates = [row for name, each in found.endpoints.items() for row in _estimates(name, each, spec.confidence)]

    remarks = data_warnings(data)
    for calibrated in found.endpoints.values():
        remarks += recalibration.cautions(calibrated, data)
    if unchanged := [name for name in model.endpoints if name not in found.endpoints]:
        text = f"Left as frozen, for lack of quantified levels: {', '.join(unchanged)}."
        remarks.append(warning(text, shareable=True))
    n_left_out = sum(each.n_left_out for each in found.endpoints.values())
    if n_left_out:
        text = f"{counted(n_left_out, 'level')} left out: the level or its prediction is zero or less."
        remarks.append(note(text, shareable=True))

    scoring = spec.part(Scoring).replace(weight=spec.weight).for_model(found.model)
    table = fit_scores(Engine(found.model, data), scoring)
    score_fields, left_out = describe_scores(table, data, scoring)
    result = Recalibration(
        **describe_inputs(model, data),
        **score_fields,
        options=spec,
        update="recalibration",
        method=spec.method,
        n_left_out=n_left_out,
        estimate_rows=estimates,
        updated_hash=found.model.content_hash,
        remarks=remarks + left_out,
    )
    return result.with_files(
        model=found.model,
        estimates=EstimateRow.frame(estimates),
        influence=pl.concat(_influence(name, each, data) for name, each in found.endpoints.items()),
        scores=table,
    )


def _estimates(endpoint: str, calibrated: Calibrated, confidence: float) -> list[EstimateRow]:
    rows = []
    for name, estimate in calibrated.estimates.items():
        lower, upper = interval(estimate.resampled, confidence, len(calibrated.subjects))
        finite = estimate.resampled[np.isfinite(estimate.resampled)]
        row = EstimateRow(
            parameter=name,
            kind="calibration",
            frozen=recalibration.UNCHANGED[name],
            estimate=estimate.value,
            se=float(np.std(finite)) if np.isfinite(lower) else None,
            lower=lower,
            upper=upper,
            endpoint=endpoint,
        )
        rows.append(row)
    return rows


def _influence(endpoint: str, calibrated: Calibrated, data: Dataset) -> pl.DataFrame:
    """Each estimate without each subject."""
    ids = pl.DataFrame(subject_ids(data).gather(calibrated.subjects))
    return pl.concat(
        ids.with_columns(
            endpoint=pl.lit(endpoint),
            parameter=pl.lit(name),
            without=estimate.left_out,
            change=estimate.left_out - estimate.value,
        )
        for name, estimate in calibrated.estimates.items()
    )
