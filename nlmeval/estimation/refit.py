"""Re-estimating named parameters, with an account of how well the data determine them."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, select_lists
from nlmeval.base.errors import InputError, NumericalError, listing
from nlmeval.base.executor import repetitions
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.free import Coordinates, Free, choose_free, frozen_values, starting_model
from nlmeval.estimation.search import Minimum, Problem, descend, minimise
from nlmeval.model.definition import Model
from nlmeval.prediction.inference import require_possible_levels
from nlmeval.prediction.simulation import stream

_FLAT = 1e-4  # an eigenvalue of the Hessian scaled to a unit diagonal
_ILL_CONDITIONED = 1000.0


class FitFailure(NumericalError):
    """The search ran, on the outcomes, and found no verified minimum."""


@dataclass(frozen=True)
class Prior:
    """Normal about the frozen values; for variances, on the log scale."""

    centres: Floats
    widths: Floats
    logged: Bools

    @classmethod
    def of(cls, model: Model, free: list[Free], width: float | None) -> "Prior":
        centres, widths = frozen_values(model, free), []
        for each, centre in zip(free, centres, strict=True):
            if each.other is not None:
                size = (model.omega[each.index, each.index] * model.omega[each.other, each.other]) ** 0.5
                widths.append((width or 0.3) * size)
                continue
            se = (
                model.spec.random_effects[each.name].variance_se
                if each.is_variance
                else model.spec.parameters[each.name].se
            )
            if not (se or width) or (centre == 0 and (each.is_variance or not se)):
                hint = "give it an `se` in the model" + (
                    ", or pass --prior-width." if centre else " and a value above 0."
                )
                raise InputError(f"--prior: {each.name} has no `se` to shrink it by.", hint)
            absolute = se or (width or 0.0) * abs(centre) * (2 if each.is_variance else 1)
            widths.append(absolute / centre if each.is_variance else absolute)
        return cls(centres, np.array(widths), np.array([each.is_variance for each in free]))

    @np.errstate(all="ignore")
    def __call__(self, values: Floats) -> Floats:
        return np.asarray(np.where(self.logged, np.log(values / self.centres), values - self.centres) / self.widths)


@dataclass(frozen=True)
class Fit:
    free: list[Free]
    frozen: Floats
    values: Floats
    ses: Floats
    method: str
    errors: str  # how the standard errors were found
    ofv: float  # without a prior's penalty
    frozen_ofv: float
    penalty: float
    on_bound: list[str]
    unidentified: list[str]
    condition_number: float
    evaluations: int
    minimum: Minimum
    problem: Problem

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.on_bound:
            found.append(f"On a bound, so without a standard error: {', '.join(self.on_bound)}.")
        if self.unidentified:
            found.append(f"These data cannot identify {', '.join(self.unidentified)}: free fewer, or use --prior.")
        if vague := [
            e.name for e, v, se in zip(self.free, self.values, self.ses, strict=True) if e.is_variance and se > v
        ]:
            found.append(f"Poorly determined, with a standard error above the estimate: {', '.join(vague)}.")
        if self.condition_number > _ILL_CONDITIONED:
            found.append(f"The estimates are ill-conditioned (condition number {self.condition_number:.3g}).")
        if not self.minimum.smooth:
            found.append("The objective jumps as subjects change modes: estimates are good to half a standard error.")
        return found


def refit(model: Model, data: Dataset, names: tuple[str, ...], prior: bool = False, width: float | None = None) -> Fit:
    free = choose_free(model, names)
    if data.censored[data.is_level].all():
        raise InputError(f"{data.source}: every level is censored, which bounds parameters but cannot estimate them.")
    penalty = Prior.of(model, free, width) if prior or width else None
    engine = Engine(starting_model(model, free), data)
    require_possible_levels(engine, np.flatnonzero(data.is_level))
    coordinates, objective = Coordinates(engine, free), Objective(engine)
    problem = Problem(objective, coordinates, penalty)
    start = problem.with_best_modes(problem.clip(coordinates.start))
    if start.value == np.inf:
        failed = [data.ids[i] for i in np.flatnonzero(~np.isfinite(start.contributions))]
        place = f" for subject {listing(failed)}" if failed else ""
        raise FitFailure(f"the objective or its gradient is not finite at the frozen values{place}.", "run `check`.")
    unmoved = engine.model is model and np.allclose(coordinates.values(start.x), frozen_values(model, free), 1e-12, 0)
    frozen_ofv = start.value if unmoved else Objective(Engine(model, data)).of_model().total
    minimum = minimise(problem, start)
    values = coordinates.values(minimum.point.x)
    if not minimum.converged or np.abs(minimum.point.x).max() > 25:
        runaway = [each.name for each, x in zip(free, minimum.point.x, strict=True) if abs(x) > 12]
        fault = f"{', '.join(runaway)} ran away" if runaway else "the objective was still falling"
        raise FitFailure(f"the refit did not converge: {fault}.", "free fewer parameters, bound them, or use --prior.")
    _require_residual_error(engine, coordinates, minimum)
    covariance, flat, errors = _covariance(problem, minimum)
    jacobian = coordinates.jacobian(minimum.point.x)
    covariance = jacobian @ covariance @ jacobian.T
    ses = np.where(flat | minimum.on_bound, np.nan, np.sqrt(np.abs(np.diag(covariance))))
    known = np.flatnonzero(ses > 0)
    correlation = covariance[np.ix_(known, known)] / np.outer(ses[known], ses[known])
    extra = float(np.sum(penalty(values) ** 2)) if penalty else 0.0
    return Fit(
        free,
        frozen_values(model, free),
        values,
        ses,
        objective.method,
        errors,
        minimum.point.value - extra,
        frozen_ofv,
        extra,
        on_bound=[each.name for each, flag in zip(free, minimum.on_bound, strict=True) if flag],
        unidentified=[each.name for each, flag in zip(free, flat, strict=True) if flag],
        condition_number=float(np.linalg.cond(correlation)) if len(known) else np.nan,
        evaluations=problem.evaluations,
        minimum=minimum,
        problem=problem,
    )


def _require_residual_error(engine: Engine, coordinates: Coordinates, minimum: Minimum) -> None:
    """With no residual error left, the likelihood has no maximum and the model could score nothing."""
    jobs = engine.subject_jobs(wanted=engine.data.is_level)
    before, after = engine.at_zero(jobs), engine.at_zero(jobs, coordinates.vector(minimum.point.x))
    if not np.isfinite(after.mean).all() or not (after.sd > 0).all():
        raise FitFailure("the refitted model has no typical prediction or no residual error.", "free fewer parameters.")
    if np.median(after.sd / before.sd) < 2e-3 and minimum.point.gradient[minimum.on_bound].sum() > 1:
        raise FitFailure("the residual error went to zero: the refit hits every level.", "free fewer parameters.")


def _covariance(problem: Problem, minimum: Minimum) -> tuple[Floats, Bools, str]:
    """In the search's coordinates, and which of them the data cannot identify."""
    hessian, scores = minimum.hessian, minimum.point.scores
    ignored = (np.diag(hessian) < 1e-3) & ~minimum.on_bound
    kept = np.flatnonzero(~ignored & ~minimum.on_bound)
    scale = np.sqrt(np.diag(hessian)[kept])
    sizes, directions = np.linalg.eigh(hessian[np.ix_(kept, kept)] / np.outer(scale, scale))
    ignored[kept] = np.sqrt((directions[:, sizes < _FLAT] ** 2).sum(axis=1)) > 0.05
    inverse, firm = np.zeros_like(hessian), sizes >= _FLAT
    inverse[np.ix_(kept, kept)] = (directions[:, firm] / sizes[firm]) @ directions[:, firm].T / np.outer(scale, scale)
    if not minimum.smooth:
        return 2 * inverse, ignored, "cross-product of scores, as the objective has no Hessian here"
    if len(scores) <= max(len(kept), 9):
        return 2 * inverse, ignored, "inverse Hessian, as there are too few subjects for a sandwich"
    slopes = problem.prior_slopes(minimum.point.x)
    return inverse @ (scores.T @ scores + 4 * slopes.T @ slopes) @ inverse, ignored, "sandwich"


def intervals(model: Model, fit: Fit, level: float) -> tuple[Floats, Floats]:
    """Wald intervals with a t quantile; on the log scale for what must be positive."""
    from scipy.special import ndtri, stdtrit

    n = len(fit.minimum.point.scores)
    reach = (stdtrit(n - 1, (1 + level) / 2) if fit.errors == "sandwich" else ndtri((1 + level) / 2)) * fit.ses
    bounds = np.array(
        [
            model.spec.parameters[each.name].bounds
            if each.kind != "random"
            else (0 if each.is_variance else -np.inf, np.inf)
            for each in fit.free
        ]
    )
    logged = ((bounds[:, 0] >= 0) | (fit.problem.coordinates.lower > 0)) & (fit.values > 0)
    with np.errstate(all="ignore"):
        ends = (np.where(logged, fit.values * np.exp(s * reach / fit.values), fit.values + s * reach) for s in (-1, 1))
        lower, upper = (np.clip(end, *bounds.T) for end in ends)
    return lower, upper


@dataclass(frozen=True)
class _Resampler:
    model: Model
    data: Dataset
    coordinates: Coordinates
    prior: Prior | None
    x: Floats
    modes: Floats
    mode_starts: Ints
    metric: Floats
    seed: int

    def __call__(self, resamples: range) -> list[Floats]:
        return [self._fit(resample) for resample in resamples]

    def _fit(self, resample: int) -> Floats:
        n = self.data.n_subjects
        subjects, weights = np.unique(stream(self.seed, "refit", resample).integers(n, size=n), return_counts=True)
        objective = Objective(Engine(self.model, self.data.take(subjects)))
        problem = Problem(objective, self.coordinates, self.prior, weights.astype(np.float64))
        point = problem.at(self.x, self.modes[select_lists(self.mode_starts, subjects)[1]])
        point, _, settled = descend(problem, point, self.metric)
        if not settled:
            minimum = minimise(problem, point)
            point, settled = minimum.point, minimum.converged
        return self.coordinates.values(point.x) * (1.0 if settled else np.nan)


def bootstrap(fit: Fit, number: int, seed: int) -> Floats:
    """[resample, parameter] estimates on resampled subjects; NaN where a fit did not converge."""
    problem, point = fit.problem, fit.minimum.point
    engine, prior = problem.objective.engine, problem.deviations
    assert prior is None or isinstance(prior, Prior)
    starts, metric = problem.objective.jobs.coordinate_starts, problem.first_metric(point)
    task = _Resampler(engine.model, engine.data, problem.coordinates, prior, point.x, point.modes, starts, metric, seed)
    size = -(-number // 100)
    groups = [range(first, min(first + size, number)) for first in range(0, number, size)]
    return np.concatenate(repetitions(task, groups, "bootstrap"))
