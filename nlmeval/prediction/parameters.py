"""Individual parameters, such as a subject's clearance, as each prediction has them."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints, owners
from nlmeval.engine.core import Engine
from nlmeval.model.definition import CovariateInput, Model
from nlmeval.model.dose_history import dose_input
from nlmeval.model.formula import evaluate_nodes
from nlmeval.prediction.tables import prediction_table
from nlmeval.prediction.targets import Forecast

_LABELS = ("id", "episode", "time", "line", "file", "target", "n_used", "covariates", "status")


def individual_parameters(model: Model) -> dict[str, int]:
    """Find the variables that rest on a parameter or a random effect but on no amount, each with its node.

    A standard model's CL, V and so on always count. So does one that no output needs, such as a half-life, unless it
    reads a covariate that the data were not asked for.
    """
    program = model.program
    graph = program.graph
    estimated = {*model.spec.parameters, *model.spec.random_effects}
    unknown = {*model.compartments, *model.spec.covariates}
    supplied = set(model.covariate_inputs)
    found = {}
    for name, node in program.variables.items():
        leaves = (graph.nodes[index] for index in graph.needed([node]) if graph.nodes[index].name)
        inputs = {CovariateInput(leaf.name, leaf.text if leaf.operation == "is" else None) for leaf in leaves}
        names = {each.name for each in inputs - supplied}
        if name in program.closed_form or (name not in estimated and names & estimated and not names & unknown):
            found[name] = node
    return found


def following_doses(model: Model) -> list[str]:
    """Name the individual parameters that read the last dose or the time since it, and so belong to a dose."""
    graph = model.program.graph
    return [name for name, node in individual_parameters(model).items() if any(map(dose_input, graph.inputs([node])))]


def parameter_table(engine: Engine, forecast: Forecast) -> pl.DataFrame:
    """Tabulate the parameters at each predicted record, from the levels and covariates that its prediction used.

    The random effects are at their posterior mode or, for `eta-mean`, their mean, and those of the record's occasion.
    """
    model = engine.model
    left_out = following_doses(model)
    nodes = {name: node for name, node in individual_parameters(model).items() if name not in left_out}
    records = forecast.records
    covariates = _covariates(engine, forecast)
    inputs: dict[str, Floats] = {
        name: np.array(entry.value, np.float64) for name, entry in model.spec.parameters.items()
    }
    inputs |= {"t": engine.data.solved_time[records]} | _effects(engine, forecast)
    inputs |= {name: values for (name, text), values in covariates.items() if text is None}
    graph = model.program.graph
    values = evaluate_nodes(graph, graph.needed(nodes.values()), inputs.__getitem__, lambda *key: covariates[key])
    assert forecast.inference is not None
    found = forecast.inference.found[owners(forecast.information.jobs.wanted_starts)]
    columns = [
        pl.Series(f"{name}_parameter" if name in _LABELS else name, np.where(found, values[node], np.nan), pl.Float64)
        for name, node in nodes.items()
    ]
    labels = prediction_table(engine, forecast)
    return labels.select(name for name in _LABELS if name in labels).hstack(columns)


def _covariates(engine: Engine, forecast: Forecast) -> dict[tuple[str, str | None], Floats]:
    """Give each row's covariates, with the measured ones held at the last record that it may know."""
    model = engine.model
    jobs = forecast.information.jobs
    cutoff = jobs.cutoff[owners(jobs.wanted_starts)]
    found: dict[tuple[str, str | None], Floats] = {}
    for position, (name, text) in enumerate(model.covariate_inputs):
        records: Ints = jobs.wanted
        if model.spec.covariates[name].changes != "planned":
            records = np.minimum(records, cutoff + model.computed.is_known_a_record_early(name))
        found[name, text] = engine.data.covariates[records, position]
    return found


def _effects(engine: Engine, forecast: Forecast) -> dict[str, Floats]:
    inference = forecast.inference
    assert inference is not None
    estimates = inference.effect_modes
    if forecast.target == "eta-mean" and inference.moments:
        estimates = inference.moments.means
    jobs = forecast.information.jobs
    first = jobs.coordinate_starts[owners(jobs.wanted_starts)]
    return {
        name: estimates[first + engine.effects.slots[jobs.wanted, position]] if entry.as_variance else np.zeros(1)
        for position, (name, entry) in enumerate(engine.model.spec.random_effects.items())
    }
