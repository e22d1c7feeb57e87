"""A recalibration, with its uncertainty and the subjects that it hangs on."""

import polars as pl

from nlmeval.analyses.fit_scores import fit_scores
from nlmeval.analyses.inputs import data_warnings, describe_inputs
from nlmeval.analyses.scores import describe_scores
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.results.records import warning
from nlmeval.results.updates import EstimateRow, Recalibration
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.specs.groups import Scoring
from nlmeval.updating import recalibration
from nlmeval.updating.corrections import UNCHANGED, Correction, cautions


def recalibrate(model: Model, data: Dataset, spec: RecalibrateSpec) -> Recalibration:
    """Every subject must have a level. The result's model has no provenance, which only a study can give."""
    spec = spec.for_model(model)
    found = recalibration.recalibrate(model, data, spec, Resamples.draw(data.n_people, spec.seed))
    estimates = [_estimate_row(each) for each in found.corrections]

    remarks = data_warnings(data) + cautions(found.corrections, data)
    if unchanged := [name for name in model.endpoints if name not in found.endpoints]:
        text = f"Left as frozen, for lack of quantified levels: {', '.join(unchanged)}."
        remarks.append(warning(text, shareable=True))
    remarks += found.remarks

    scoring = spec.part(Scoring).replace(targets=spec.primary, weight=spec.weight).for_model(found.model)
    table = fit_scores(Engine(found.model, data), scoring)
    score_fields, left_out = describe_scores(table, data, scoring)
    result = Recalibration(
        **describe_inputs(model, data),
        **score_fields,
        options=spec,
        update="recalibration",
        method=spec.method,
        n_left_out=found.n_left_out,
        estimate_rows=estimates,
        updated_hash=found.model.content_hash,
        remarks=remarks + left_out,
    )
    return result.with_files(
        model=found.model,
        estimates=EstimateRow.frame(estimates),
        influence=pl.concat(_influence(each, data) for each in found.corrections),
        scores=table,
    )


def _estimate_row(correction: Correction) -> EstimateRow:
    return EstimateRow(
        parameter=correction.name,
        kind="calibration",
        frozen=UNCHANGED[correction.name],
        estimate=correction.value,
        se=correction.se,
        lower=correction.lower,
        upper=correction.upper,
        endpoint=correction.endpoint,
    )


def _influence(correction: Correction, data: Dataset) -> pl.DataFrame:
    """The estimate without each subject."""
    people = data.labels(data.first_courses[correction.subjects]).select("id")
    return people.with_columns(
        endpoint=pl.lit(correction.endpoint, pl.String),
        parameter=pl.lit(correction.name),
        without=correction.left_out,
        change=correction.left_out - correction.value,
    )
