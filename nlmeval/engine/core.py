"""The engine for one model on one dataset."""

import threading
from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, starts_of
from nlmeval.base.errors import InputError, NumericalError, listing
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.base.interruption import stop_flag
from nlmeval.data.dataset import OBSERVATION, Dataset
from nlmeval.engine import layout
from nlmeval.engine.binding import Binding
from nlmeval.engine.carry import require_carry_rule
from nlmeval.engine.effects import EffectLayout, lay_out_effects
from nlmeval.engine.failures import explain
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.model.definition import Model

PRECISE = 1e-8  # the ODE solver's relative tolerance, tight enough for differences between solves
FOR_MANY_DRAWS = 1e-6  # enough wherever Monte Carlo error dominates
_FOR_MANY_STIFF_DRAWS = 1e-5  # the implicit method's errors are far below its estimates of them

_SHORTEST_INTERVAL = 100  # times the resolution of time, for a steady state
_TYPICALLY = "at its typical values"

# Rough costs, in events of a closed form. They only decide how jobs are divided into batches.
_EFFORTS = {"closed_form": 1, "linear": 1, "transit": 5, "ode": 30}  # an ODE takes several steps of twelve stages
_STEADY_STATE_EFFORT = 12  # the search solves a dosing interval several times
_BRIEF_EFFORT = 100_000  # without the ODE solver, too soon done to need a thread for the sake of Ctrl-C
_BLOCKS_PER_POINT = 4  # one point is one block; counting more makes smaller batches for the threads to share


@immutable
class Solution:
    """What the engine computed for some jobs and draws."""

    mean: Floats  # [wanted record, draw]; NaN where a solve failed, and +inf where a steady state is exceeded
    sd: Floats
    deviance: Floats  # [job, draw]: −2 log likelihood of the used levels
    tied: Ints  # [wanted record]: whether an additional or lagged bolus falls on its time
    failure: Ints  # [job]: one of the reasons in `layout`, or 0
    failed_record: Ints


@immutable
class Typical:
    """One value per record, with every random effect at zero. A dose record has NaN."""

    mean: Floats
    sd: Floats
    tied: Bools


class Engine:
    """Solves one model on one dataset, for any draws of the random effects.

    Draws are standard normal: the engine applies the Cholesky factor, which follows the model's own values in
    `parameters`. `window` is the (start, end, endpoint) over which records with the EVID `EXPOSURE` take their area.
    """

    def __init__(self, model: Model, data: Dataset, window: tuple[float, float, int] = (0.0, 0.0, 0)) -> None:
        require_carry_rule(model, data)
        _require_resolvable_intervals(data)
        self.model = model
        self.data = data
        self.window = window
        self.effects: EffectLayout = lay_out_effects(model, data)
        self.parameters = np.append(model.parameter_values, self.effects.factor)
        self._binding = Binding(model, data, self.effects, window)
        self.lognormal: Bools = self._binding.lognormal
        self.integrates = self._binding.method.integrates  # whether results may come from the ODE solver
        self._run = kernel("nlmeval.engine.kernels.batch", "run")
        self._per_thread = threading.local()
        self._typical: Typical | None = None

    def __reduce__(self) -> tuple[type["Engine"], tuple[object, ...]]:
        """An engine holds addresses, so another process builds its own."""
        return Engine, (self.model, self.data, self.window)

    def solver(self, tolerance: float, if_stiff: float = 0.0) -> layout.Solver:
        """Return this thread's working memory for solving to a relative tolerance, or to a looser one `if_stiff`."""
        solvers: dict[tuple[float, float, int], layout.Solver] = vars(self._per_thread).setdefault("solvers", {})
        stop = stop_flag()
        key = (tolerance, if_stiff, id(stop))  # the solver keeps its flag alive, so no other can have this id
        if key not in solvers:
            solvers[key] = self._binding.new_solver(tolerance if self.integrates else PRECISE, if_stiff, stop)
        return solvers[key]

    @cached_property
    def _effort_before(self) -> Ints:
        """The cost of all the records before each one."""
        data = self.data
        events_per_dose = 1 + (data.rate != 0) + (data.duration > 0)  # an infusion also ends
        events = (1 + data.additional) * events_per_dose + np.where(data.steady_state > 0, _STEADY_STATE_EFFORT, 0)
        return starts_of(events * _EFFORTS[self._binding.method.kernel])

    def jobs(self, subject: Ints, cutoff: Ints, used: tuple[Ints, Ints], wanted: tuple[Ints, Ints]) -> Jobs:
        """Make a job for each entry of `subject`. `used` and `wanted` are each start offsets and ascending records."""
        first = self.data.starts[subject]
        last = first.copy()
        for starts, records in (used, wanted):
            not_empty = np.flatnonzero(np.diff(starts))
            last_listed = records[starts[not_empty + 1] - 1]
            last[not_empty] = np.maximum(last[not_empty], last_listed)
        effort = self._effort_before[last + 1] - self._effort_before[first]
        return Jobs(first, last, cutoff, self.effects.dimensions[last], effort, *used, *wanted)

    def subject_jobs(self, used: Bools | None = None, wanted: Bools | None = None) -> Jobs:
        """Make one job for each subject, with covariates as recorded. `used` and `wanted` mark records."""
        starts = self.data.starts

        def by_subject(marked: Bools | None) -> tuple[Ints, Ints]:
            records = np.zeros(0, np.int64) if marked is None else np.flatnonzero(marked)
            return np.searchsorted(records, starts), records

        last_records = starts[1:] - 1
        return self.jobs(np.arange(self.data.n_subjects), last_records, by_subject(used), by_subject(wanted))

    def job_list(self, jobs: Jobs, parameters: Floats | None = None) -> layout.JobList:
        """Return the jobs as a kernel reads them, with these parameters or else the model's."""
        columns = {name: getattr(jobs, name) for name in layout.JobList.__annotations__ if hasattr(jobs, name)}
        values = self.parameters if parameters is None else parameters
        return layout.JobList(**columns, n_jobs=len(jobs), parameters=values)

    def run(self, jobs: Jobs, draws: Floats, many: bool = False, parameters: Floats | None = None) -> Solution:
        """Solve in this thread. `draws` is [job, dimension, draw], or [1, dimension, draw] for all jobs alike.

        `many` says that the results will be averaged over draws, which allows ODEs a looser tolerance.
        """
        n_sets, dimensions, n_draws = draws.shape
        blocks = whole_blocks(n_draws)
        padded = blocks * WIDTH
        if n_draws < padded:  # the last draw fills the last block
            draws = draws[:, :, np.minimum(np.arange(padded), n_draws - 1)]
        mean = np.empty((len(jobs.wanted), padded))
        sd = np.empty((len(jobs.wanted), padded))
        deviance = np.empty((len(jobs), padded))
        batch = layout.Batch(
            solver=self.solver(FOR_MANY_DRAWS, _FOR_MANY_STIFF_DRAWS) if many and dimensions else self.solver(PRECISE),
            jobs=self.job_list(jobs, parameters),
            n_blocks=blocks,
            draws_per_job=dimensions * blocks if n_sets > 1 else 0,
            draws=draws,
            mean=mean,
            sd=sd,
            deviance=deviance,
            tied=np.zeros(len(jobs.wanted), np.int64),
            failure=np.zeros(len(jobs), np.int64),
            failed_record=np.zeros(len(jobs), np.int64),
        )
        batch.run(self._run)
        return Solution(
            mean=mean[:, :n_draws],
            sd=sd[:, :n_draws],
            deviance=deviance[:, :n_draws],
            tied=batch.tied,
            failure=batch.failure,
            failed_record=batch.failed_record,
        )

    def at_points(self, jobs: Jobs, points: Floats, parameters: Floats | None = None) -> Solution:
        """Solve each job at one draw, on all threads. `points` holds the jobs' coordinates end to end."""
        whole = Solution(
            mean=np.empty((len(jobs.wanted), 1)),
            sd=np.empty((len(jobs.wanted), 1)),
            deviance=np.empty((len(jobs), 1)),
            tied=np.zeros(len(jobs.wanted), np.int64),
            failure=np.zeros(len(jobs), np.int64),
            failed_record=np.zeros(len(jobs), np.int64),
        )

        def solve(batch: Ints) -> None:
            draws = points[jobs.coordinates(batch)][:, :, None]
            part = self.run(jobs.take(batch), draws, parameters=parameters)
            rows = jobs.rows(batch)
            whole.mean[rows] = part.mean
            whole.sd[rows] = part.sd
            whole.tied[rows] = part.tied
            whole.deviance[batch] = part.deviance
            whole.failure[batch] = part.failure
            whole.failed_record[batch] = part.failed_record

        batches = jobs.batches(_BLOCKS_PER_POINT)
        if len(batches) == 1 and not self.integrates and jobs.effort.sum() < _BRIEF_EFFORT:
            solve(batches[0])
        else:
            in_threads(solve, batches, "predicting")
        return whole

    def at_zero(self, jobs: Jobs, parameters: Floats | None = None) -> Solution:
        """Solve each job with every random effect at zero."""
        return self.at_points(jobs, np.zeros(jobs.dimensions.sum()), parameters)

    def typical(self) -> Typical:
        """Return the typical predictions, or raise if the model cannot be solved even for those."""
        # In Python 3.11 a cached_property would lock out every other thread, and this waits for other threads.
        if self._typical is None:
            self._typical = self._solve_typical()
        return self._typical

    def _solve_typical(self) -> Typical:
        data = self.data
        jobs = self.subject_jobs(wanted=np.ones(len(data.time), np.bool_))
        solution = self.at_zero(jobs)
        if self.model.compartments:
            self._require_short_lags(solution.mean[:, 0])  # a dose record's "mean" is its lag
        self.require_solved(jobs, solution, np.flatnonzero(self._needs_prediction(solution)), _TYPICALLY)
        self._require_something_bounded(jobs, solution)
        return Typical(
            mean=np.where(data.is_dose, np.nan, solution.mean[:, 0]),
            sd=np.where(data.is_dose, np.nan, solution.sd[:, 0]),
            tied=(solution.tied > 0) & ~data.is_dose,
        )

    def _needs_prediction(self, solution: Solution) -> Bools:
        """Mark the records at which an undefined prediction is an error.

        Equations may mean nothing where nothing is observed, as a urine concentration does without a volume.
        """
        data = self.data
        is_observation = data.evid == OBSERVATION
        solver_failed = (solution.failure > 0) & (solution.failure < layout.FIRST_PARTIAL_REASON)
        if data.is_level.any():
            return np.asarray(data.is_level | (solver_failed[data.subject] & is_observation))
        return np.asarray(is_observation | (solver_failed[data.subject] & ~data.is_dose))

    def _require_something_bounded(self, jobs: Jobs, solution: Solution) -> None:
        """A dose may exceed the typical capacity, if there are other records or the levels can show a larger one."""
        data = self.data
        predicted = np.flatnonzero(~data.is_dose)
        can_learn = self.effects.dimensions.any() and data.is_level.any()
        if len(predicted) and np.isposinf(solution.mean[predicted, 0]).all() and not can_learn:
            raise self._failure(jobs, solution, predicted, _TYPICALLY)

    def _require_short_lags(self, lag: Floats) -> None:
        data = self.data
        too_late = data.is_dose & (data.steady_state > 0) & (data.interval > 0) & (lag >= data.interval)
        if too_late.any():
            record = int(too_late.argmax())
            interval = data.interval[record]
            fault = f"the typical lag, {lag[record]:g}, is not shorter than the steady-state II, {interval:g}."
            raise InputError(f"{data.place(record)}: {fault}", "write the earlier doses out with ADDL instead of SS.")

    def require_solved(self, jobs: Jobs, solution: Solution, rows: Ints | slice, where: str) -> None:
        """Raise a NumericalError that names the subjects, unless these rows are finite or +inf for every draw."""
        mean = solution.mean[rows]
        solved = (np.isposinf(mean) | (np.isfinite(mean) & np.isfinite(solution.sd[rows]))).all(axis=1)
        failed = np.arange(len(jobs.wanted))[rows][~solved]
        if len(failed):
            raise self._failure(jobs, solution, failed, where)

    def _failure(self, jobs: Jobs, solution: Solution, failed: Ints, where: str) -> NumericalError:
        job = np.searchsorted(jobs.wanted_starts, failed[0], side="right") - 1
        reason = int(solution.failure[job])
        if reason == layout.UNBOUNDED and not np.isposinf(solution.mean[failed[0]]).any():
            reason = 0
        at_prediction = reason in (0, layout.READS_ACCUMULATION)
        record = jobs.wanted[failed[0]] if at_prediction else solution.failed_record[job]
        subjects = self.data.subject[jobs.wanted[failed]]
        ids = list(dict.fromkeys(self.data.ids[subject] for subject in subjects))
        others = f" Also for {listing(ids[1:])}." if len(ids) > 1 else ""
        fault, hint = explain(reason, self.model.program)
        return NumericalError(f"{self.data.place(record)}: the model fails {where}: {fault}.{others}", hint)


def _require_resolvable_intervals(data: Dataset) -> None:
    shortest = _SHORTEST_INTERVAL * (layout.TIME_RESOLUTION + layout.RELATIVE_TIME_RESOLUTION * np.abs(data.time))
    too_short = (data.steady_state > 0) & (data.interval > 0) & (data.interval < shortest)
    if too_short.any():
        record = int(too_short.argmax())
        fault = f"the steady-state II, {data.interval[record]:g}, is too short for its doses' times to be told apart."
        raise InputError(f"{data.place(record)}: {fault}", "for a constant infusion, give RATE with AMT 0 and II 0.")
