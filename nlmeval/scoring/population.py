"""The population's simulations, from which NPDE and the classical predictive check come."""

from dataclasses import replace

from nlmeval.engine.core import Engine
from nlmeval.scoring.assessment import Assessment, assess_records, with_replicates
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Request


def simulate_population(engine: Engine, request: Request) -> Assessment | None:
    """Simulate what the request's population targets share, if it has any. That takes no distributions."""
    if set(request.targets) <= set(INDIVIDUAL_TARGETS):
        return None
    own = request if engine.model.is_bound else request.replace(targets="typical")
    return with_replicates(assess_records(engine, own, engine.data.level_records, distributions=False))


def plain_population(engine: Engine, request: Request) -> Assessment:
    """Simulate the population for a request that lacks the typical target, without any least-squares calibration."""
    if engine.model.is_bound:
        content = {key: value for key, value in engine.model.document.content.items() if key != "calibration"}
        engine = Engine(engine.model.from_content(content, engine.model.document.source), engine.data)
    population = simulate_population(engine, Request(level=request.confidence, seed=request.seed))
    assert population is not None
    return population


def of_population(assessment: Assessment) -> Assessment:
    """Give an assessment of the typical target: this one, or else the `plain_population`."""
    if "typical" in assessment.request.targets:
        return assessment
    return with_steps_of(plain_population(assessment.engine, assessment.request), assessment)


def with_steps_of(population: Assessment, assessment: Assessment) -> Assessment:
    """Give the population the assessment's one-step-ahead forecast and simulations, if they are of the same model."""
    if population.engine is not assessment.engine or assessment.stepwise is None:
        return population
    return replace(population, stepwise=assessment.stepwise, steps=assessment.steps)


def without_cohorts(population: Assessment) -> Assessment:
    """Keep a population's predictions and NPDE, and let its forecasts and simulated cohorts go."""
    replicates = population.replicates
    assert replicates is not None
    rows = {target: replace(own, simulated=None) for target, own in population.rows.items()}
    return replace(
        population, forecasts={}, rows=rows, replicates=replace(replicates, values=replicates.values[:, :0].copy())
    )
