"""Re-estimating named parameters, by the exact likelihood or by NONMEM's approximation of it."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError, NumericalError, listing
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.coordinates import Coordinates
from nlmeval.estimation.descent import descend, first_metric
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.fit import Fit
from nlmeval.estimation.focei import ApproximateLikelihood, Objective
from nlmeval.estimation.free import choose_free, frozen_values, starting_model
from nlmeval.estimation.prior import Prior
from nlmeval.estimation.probing import Probe
from nlmeval.estimation.problem import Minimum, Point, Problem
from nlmeval.estimation.search import minimise
from nlmeval.estimation.uncertainty import SANDWICH, uncertainty
from nlmeval.model.choices import Estimator
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.specs.request import DEFAULT_SEED

__all__ = ["Fit", "FitFailure", "intervals", "refit"]


_ROUGHLY = 0.1  # FOCEI only brings the exact search near, so it may stop a third of a standard error short
# Coordinates are like logarithms: these are factors of ten thousand, and of several thousand million.
_FAR_OUT = 12.0
_RUN_AWAY = 25.0
_VANISHED_ERROR = 2e-3  # the residual SD as a share of the frozen one; just above its bound


class FitFailure(NumericalError):
    """The search ran, on the outcomes, and found no verified minimum."""


def refit(
    model: Model,
    data: Dataset,
    names: tuple[str, ...],
    prior: bool = False,
    width: float | None = None,
    estimator: Estimator = "likelihood",
    seed: int = DEFAULT_SEED,
    laplace: bool | None = None,
) -> Fit:
    """Estimate what `names` stand for, starting from the model's values and keeping the rest.

    `prior` or `width` shrinks the estimates toward those values. `seed` places the draws of the exact likelihood.
    `laplace` says whether NONMEM's objective is Laplace's rather than FOCEI; by default, if any level is censored.
    """
    free = choose_free(model, names)
    if data.censored[data.is_level].all():
        raise InputError(f"{data.source}: every level is censored, which bounds parameters but cannot estimate them.")
    shrinkage = Prior.of(model, free, width) if prior or width else None
    engine = Engine(starting_model(model, free), data)
    require_possible_levels(engine, data.level_records)
    coordinates = Coordinates(engine, free)
    problem = Problem(coordinates, shrinkage, np.ones(data.n_subjects))

    start = _start(problem, Objective(engine, laplace))
    if estimator == "likelihood" and engine.effects.dimensions.any():
        minimum = _minimise_exactly(problem, start, seed)
    else:
        minimum = minimise(problem, start, first_metric(problem, start))
    _require_convergence(coordinates, minimum)
    _require_residual_error(engine, coordinates, minimum.point)

    found = uncertainty(problem, minimum)
    return Fit(
        free=free,
        frozen=frozen_values(model, free),
        values=coordinates.values(minimum.point.x),
        ses=found.ses,
        method=minimum.point.likelihood.method,
        errors=found.method,
        penalty=problem.penalty(minimum.point.x),
        on_bound=[free[k].name for k in np.flatnonzero(found.at_limit)],
        unidentified=[free[k].name for k in np.flatnonzero(found.unidentified)],
        condition_number=found.condition_number,
        evaluations=problem.evaluations,
        minimum=minimum,
        problem=problem,
    )


def _start(problem: Problem, objective: Objective) -> Point:
    x = problem.coordinates.start
    start = problem.at(x, ApproximateLikelihood.at(objective, problem.coordinates.vector(x)))
    if start.value == np.inf:
        failed = [objective.engine.data.ids[i] for i in np.flatnonzero(~np.isfinite(start.contributions))]
        place = f" for subject {listing(failed)}" if failed else ""
        raise FitFailure(f"the objective or its gradient is not finite at the frozen values{place}.", "run `check`.")
    return start


def _minimise_exactly(problem: Problem, start: Point, seed: int) -> Minimum:
    """The approximation covers most of the way, as it is cheaper. If it leads astray, the frozen values are tried."""
    rough = descend(problem, start, first_metric(problem, start), _ROUGHLY, "fitting")
    minimum = Minimum(rough.point, rough.metric, converged=False, smooth=False)
    for x in (rough.point.x, start.x):
        point = problem.at(x, ExactLikelihood.at(start.likelihood.engine, problem.coordinates.vector(x), seed))
        if point.value < np.inf:
            minimum = minimise(problem, point, first_metric(problem, point))
        if minimum.converged and np.abs(minimum.point.x).max() < _FAR_OUT:
            break
    return minimum


def _require_convergence(coordinates: Coordinates, minimum: Minimum) -> None:
    distances = np.abs(minimum.point.x)
    if not minimum.converged or distances.max() > _RUN_AWAY:
        runaway = [coordinates.free[k].name for k in np.flatnonzero(distances > _FAR_OUT)]
        fault = f"{', '.join(runaway)} ran away" if runaway else "the objective was still falling"
        raise FitFailure(f"the refit did not converge: {fault}.", "free fewer parameters, bound them, or use --prior.")


def _require_residual_error(engine: Engine, coordinates: Coordinates, point: Point) -> None:
    """With no residual error left, the likelihood has no maximum and the model could score nothing."""
    jobs = engine.subject_jobs(wanted=engine.data.is_level)
    before = engine.at_zero(jobs)
    after = engine.at_zero(jobs, coordinates.vector(point.x))
    # A titrated dose may exceed the typical subject's capacity, and its level then has no typical residual SD.
    bounded = ~np.isposinf(after.mean)
    if not (bounded.any() and np.isfinite(after.mean[bounded]).all() and (after.sd[bounded] > 0).all()):
        raise FitFailure("the refitted model has no typical prediction or no residual error.", "free fewer parameters.")
    still_falling = point.gradient[coordinates.on_bound(point.x)].sum() > 1
    compared = bounded & np.isfinite(before.mean)
    if np.median(after.sd[compared] / before.sd[compared]) < _VANISHED_ERROR and still_falling:
        raise FitFailure("the residual error went to zero: the refit hits every level.", "free fewer parameters.")


def intervals(model: Model, fit: Fit, confidence: float) -> tuple[Floats, Floats]:
    """Return Wald intervals, on the log scale for what must be positive. A sandwich takes a t quantile."""
    from nlmeval.base.special import ndtri, stdtrit  # slow to import

    probability = (1 + confidence) / 2
    probe = Probe(fit.minimum.point.likelihood.engine)
    n_people = probe.engine.data.n_people
    reach = fit.ses * (stdtrit(n_people - 1, probability) if fit.errors == SANDWICH else ndtri(probability))
    bounds = np.tile([-np.inf, np.inf], (len(fit.free), 1))
    for k, each in enumerate(fit.free):
        if each.is_variance or each.part == "dispersion":
            bounds[k, 0] = 0.0
        elif each.kind in ("structural", "residual"):
            bounds[k] = model.spec.parameters[each.name].bounds
            if probe.must_be_positive(each, fit.values[k]):
                bounds[k, 0] = max(bounds[k, 0], 0.0)
    logged = ((bounds[:, 0] >= 0) | (fit.problem.coordinates.lower > 0)) & (fit.values > 0)
    with np.errstate(all="ignore"):
        factor = np.exp(reach / fit.values)
        lower = np.where(logged, fit.values / factor, fit.values - reach)
        upper = np.where(logged, fit.values * factor, fit.values + reach)
    return np.clip(lower, *bounds.T), np.clip(upper, *bounds.T)
