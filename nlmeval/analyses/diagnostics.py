"""The tables of residuals, random effects and the predictive check. Each takes an assessment of the typical target."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.engine.core import Engine
from nlmeval.prediction.tables import effect_columns, subject_ids
from nlmeval.results.frozen import Npde, VpcRow
from nlmeval.scoring import vpc
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.dose_times import time_after_dose
from nlmeval.scoring.npde import SIMULATIONS, npde_tests
from nlmeval.scoring.random_effects import subject_places
from nlmeval.scoring.residuals import IndividualFits


def _time_axes(population: Assessment) -> dict[str, Floats]:
    data = population.engine.data
    records = population.rows["typical"].records
    return {"time": data.time[records], "time_after_dose": time_after_dose(data)[records]}


def residual_table(population: Assessment, fits: IndividualFits) -> pl.DataFrame:
    """A row for each level, with what might explain its residuals."""
    model = population.engine.model
    data = population.engine.data
    rows = population.rows["typical"]
    replicates = population.replicates
    assert replicates is not None
    covariates = {
        f"covariate:{name}" if text is None else f"covariate:{name}={text}": data.covariates[rows.records, position]
        for position, (name, text) in enumerate(model.covariate_inputs)
    }
    table = pl.DataFrame(subject_ids(data).gather(rows.subject)).with_columns(
        line=data.line[rows.records],
        **_time_axes(population),
        endpoint=pl.Series(model.endpoints).gather(data.endpoint[rows.records]),
        observed=rows.observed,
        censored=rows.censored,
        pred=rows.prediction,
        ipred=fits.ipred,
        iwres=fits.iwres,
        cwres=fits.cwres,
        npd=replicates.npd,
        npde=replicates.npde,
        npde_symmetric=replicates.npde_symmetric,
        **covariates,
    )
    return table.sort("line")


def npde_summary(population: Assessment) -> Npde:
    assert population.replicates is not None
    endpoint = population.engine.data.endpoint[population.rows["typical"].records]
    tests = {
        name: npde_tests(population.replicates.npde[endpoint == position])
        for position, name in enumerate(population.engine.model.endpoints)
    }
    return Npde(simulations=SIMULATIONS, decorrelation="cholesky", tests=tests)


def vpc_table(population: Assessment) -> pl.DataFrame:
    """For each endpoint, against time and against time after dose."""
    rows = population.rows["typical"]
    endpoint = population.engine.data.endpoint[rows.records]
    confidence = population.request.confidence
    axes = _time_axes(population)
    table: list[VpcRow] = []
    for position, name in enumerate(population.engine.model.endpoints):
        for axis, x in axes.items():
            members = np.flatnonzero((endpoint == position) & np.isfinite(x))
            if len(members):
                table += vpc.vpc_table(rows, members, x[members], confidence, endpoint=name, axis=axis)
    return VpcRow.frame(table)


def effect_table(engine: Engine, fits: IndividualFits) -> pl.DataFrame:
    """Each subject's random effects, given all of its levels."""
    subject, place = subject_places(engine)
    effects = effect_columns(engine, fits.inference, subject, place, np.arange(len(subject)))
    return effects.insert_column(0, subject_ids(engine.data).gather(subject))
