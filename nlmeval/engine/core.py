"""The engine for one model on one dataset."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, starts_of
from nlmeval.base.errors import InputError, NumericalError, listing
from nlmeval.base.executor import in_threads
from nlmeval.data.dataset import Dataset
from nlmeval.engine import layout
from nlmeval.engine.carry import require_carry_rule
from nlmeval.engine.codegen import compile_model
from nlmeval.engine.effects import EffectLayout, lay_out_effects
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH, lane_array, whole_blocks
from nlmeval.engine.native.loader import kernel
from nlmeval.model.definition import Model

PRECISE = 1e-8  # the ODE solver's relative tolerance
_FOR_MANY_DRAWS = 1e-6  # enough wherever Monte Carlo error dominates

_KERNELS = "nlmeval.engine.kernels"
_ODE_EFFORT = 30


@dataclass(frozen=True)
class Solution:
    mean: Floats  # [wanted record, draw]; NaN where a solve failed
    sd: Floats
    deviance: Floats  # [job, draw]
    tied: Ints
    failure: Ints
    failed_record: Ints


@dataclass(frozen=True)
class Typical:
    """One value per record, with every random effect at zero. A dose record has NaN."""

    mean: Floats
    sd: Floats
    tied: Bools


class Engine:
    """Draws are standard normal: the engine applies the Cholesky factor that it finds among the parameters."""

    def __init__(self, model: Model, data: Dataset, window: tuple[float, float, int] = (0.0, 0.0, 0)) -> None:
        require_carry_rule(model, data)
        self.model, self.data, self.window = model, data, window
        self.effects: EffectLayout = lay_out_effects(model, data)
        self.parameters = np.append([entry.value for entry in model.spec.parameters.values()], self.effects.factor)
        lognormal = np.array([entry.distribution == "lognormal" for entry in model.spec.observations.values()])
        self.lognormal: Bools = lognormal[data.endpoint * ~data.is_dose]
        self._compiled = compile_model(model)
        self._equations = self._equation_frame(lognormal)
        self._records = self._record_frame(window)
        self._solve, self._run = kernel(f"{_KERNELS}.events", "solve"), kernel(f"{_KERNELS}.batch", "run")
        self._per_thread = threading.local()

    def _equation_frame(self, lognormal: Bools) -> layout.Equations:
        model, program = self.model, self.model.program
        propagator = "ode" if program.derivatives else "closed_form"
        return layout.Equations(
            **self._compiled.routines,
            advance=kernel(f"{_KERNELS}.{propagator}", "advance") if model.compartments else 0,
            n_parameters=len(model.spec.parameters),
            n_covariates=len(model.covariate_inputs),
            n_effects=len(model.omega),
            n_compartments=len(model.compartments),
            has_depot="KA" in program.closed_form,
            kinetics_use_time="t" in program.graph.inputs(program.kinetics),
            carry_next=model.spec.covariate_carry == "next",
            measured=np.array([model.spec.covariates[name].changes != "planned" for name, _ in model.covariate_inputs]),
            lognormal=lognormal,
            feeding=np.array(program.feeding),
            has_switches=len(program.switches),
        )

    def _record_frame(self, window: tuple[float, float, int]) -> layout.Records:
        data = self.data
        changes = np.zeros(len(data.time), np.bool_)
        for columns in (data.covariates, self.effects.slots):
            changes[1:] |= (columns[1:] != columns[:-1]).any(axis=1)
        with np.errstate(all="ignore"):
            outcome = np.where(self.lognormal, np.log(data.level), data.level)
        shared = {name: getattr(data, name) for name in layout.Records.__annotations__ if hasattr(data, name)}
        return layout.Records(
            **shared,
            outcome=outcome,
            slots=self.effects.slots,
            stretch=np.cumsum(changes),
            window_start=window[0],
            window_end=window[1],
            window_endpoint=window[2],
        )

    def solver(self, tolerance: float) -> layout.Solver:
        """This thread's working memory."""
        solvers: dict[float, layout.Solver] = vars(self._per_thread).setdefault("solvers", {})
        if tolerance not in solvers:
            n, records = len(self.model.compartments), int(np.diff(self.data.starts).max(initial=0))
            lengths = {
                "draws": int(self.effects.dimensions.max(initial=0)),
                "values": self._compiled.n_values,
                "results": self._compiled.n_results,
                "trains": (records + 1) * layout.TRAIN_SIZE,
                "scratch": layout.ODE_SCRATCH_VECTORS * n + 2 * n * n + 32,
                "steady_scratch": 5 * n + n * n,
            }
            lengths |= dict.fromkeys(("mean", "sd"), records) | dict.fromkeys(("amounts", "inflow", "peak"), n)
            lengths |= dict.fromkeys(("clock", "broken", "area"), 2)
            solvers[tolerance] = layout.Solver(
                **{name: lane_array(length) for name, length in lengths.items()},
                records=self._records,
                model=self._equations,
                solve=self._solve,
                is_ode=bool(self.model.program.derivatives),
                tolerance=tolerance if self.model.program.derivatives else PRECISE,
                tied=np.zeros(records, np.int64),
            )
        return solvers[tolerance]

    @cached_property
    def _effort_so_far(self) -> Ints:
        data = self.data
        events = (1 + data.additional) * (1 + (data.rate != 0) + (data.duration > 0)) + 12 * (data.steady_state > 0)
        return starts_of(events * (_ODE_EFFORT if self.model.program.derivatives else 1))

    def jobs(self, subject: Ints, cutoff: Ints, used: tuple[Ints, Ints], wanted: tuple[Ints, Ints]) -> Jobs:
        """`used` and `wanted` are each start offsets and ascending records."""
        first = self.data.starts[subject]
        last = first.copy()
        for starts, records in (used, wanted):
            filled = np.flatnonzero(np.diff(starts))
            last[filled] = np.maximum(last[filled], records[starts[filled + 1] - 1])
        effort = self._effort_so_far[last + 1] - self._effort_so_far[first]
        return Jobs(first, last, cutoff, self.effects.dimensions[last], effort, *used, *wanted)

    def subject_jobs(self, used: Bools | None = None, wanted: Bools | None = None) -> Jobs:
        """One job for each subject, with covariates as recorded."""
        starts = self.data.starts
        lists = [np.flatnonzero(np.zeros(0) if flags is None else flags) for flags in (used, wanted)]
        used_list, wanted_list = ((np.searchsorted(records, starts), records) for records in lists)
        return self.jobs(np.arange(self.data.n_subjects), starts[1:] - 1, used_list, wanted_list)

    def job_list(self, jobs: Jobs, parameters: Floats | None = None) -> layout.JobList:
        columns = {name: getattr(jobs, name) for name in layout.JobList.__annotations__ if hasattr(jobs, name)}
        values = self.parameters if parameters is None else parameters
        return layout.JobList(**columns, n_jobs=len(jobs), parameters=values)

    def run(self, jobs: Jobs, draws: Floats, many: bool = False, parameters: Floats | None = None) -> Solution:
        """Solve in this thread. `draws` is [job, dimension, draw], or [1, dimension, draw] for all jobs alike."""
        n_draws, blocks = draws.shape[2], whole_blocks(draws.shape[2])
        if n_draws % WIDTH:
            draws = draws[:, :, np.minimum(np.arange(blocks * WIDTH), n_draws - 1)]
        mean, sd, deviance = (np.empty((rows, blocks * WIDTH)) for rows in (*[len(jobs.wanted)] * 2, len(jobs)))
        batch = layout.Batch(
            solver=self.solver(_FOR_MANY_DRAWS if many and draws.shape[1] else PRECISE),
            jobs=self.job_list(jobs, parameters),
            n_blocks=blocks,
            draws_per_job=draws.shape[1] * blocks * (len(draws) > 1),
            draws=draws,
            mean=mean,
            sd=sd,
            deviance=deviance,
            tied=np.zeros(len(jobs.wanted), np.int64),
            failure=np.zeros(len(jobs), np.int64),
            failed_record=np.zeros(len(jobs), np.int64),
        )
        batch.run(self._run)
        mean, sd, deviance = (values[:, :n_draws] for values in (mean, sd, deviance))
        return Solution(mean, sd, deviance, batch.tied, batch.failure, batch.failed_record)

    def at_points(self, jobs: Jobs, points: Floats, parameters: Floats | None = None) -> Solution:
        """Solve each job at one draw, on all threads. `points` holds the jobs' coordinates end to end."""
        rows, n = len(jobs.wanted), len(jobs)
        tied, failure, failed_record = (np.zeros(length, np.int64) for length in (rows, n, n))
        whole = Solution(np.empty((rows, 1)), np.empty((rows, 1)), np.empty((n, 1)), tied, failure, failed_record)

        def solve(batch: Ints) -> None:
            part, where = (
                self.run(jobs.take(batch), points[jobs.coordinates(batch)][:, :, None], parameters=parameters),
                jobs.rows(batch),
            )
            whole.mean[where], whole.sd[where], tied[where] = part.mean, part.sd, part.tied
            whole.deviance[batch], failure[batch], failed_record[batch] = (
                part.deviance,
                part.failure,
                part.failed_record,
            )

        in_threads(solve, jobs.batches(4), "predicting")
        return whole

    def at_zero(self, jobs: Jobs, parameters: Floats | None = None) -> Solution:
        return self.at_points(jobs, np.zeros(jobs.dimensions.sum()), parameters)

    def typical(self) -> Typical:
        """Raises if the model cannot be solved for a subject even at its typical values."""
        return self._typical

    @cached_property
    def _typical(self) -> Typical:
        data, jobs = self.data, self.subject_jobs(wanted=np.ones(len(self.data.time), np.bool_))
        solution = self.at_zero(jobs)
        lag = solution.mean[:, 0]
        too_late = data.is_dose & (data.steady_state > 0) & (data.interval > 0) & (lag >= data.interval)
        for record in np.flatnonzero(too_late)[: len(self.model.compartments)]:
            fault = (
                f"the typical lag, {lag[record]:g}, is not shorter than the steady-state II, {data.interval[record]:g}."
            )
            raise InputError(f"{data.place(record)}: {fault}", "write the earlier doses out with ADDL instead of SS.")
        self.require_solved(jobs, solution, np.flatnonzero(~data.is_dose), "at its typical values")
        mean, sd = (np.where(data.is_dose, np.nan, values[:, 0]) for values in (solution.mean, solution.sd))
        return Typical(mean, sd, (solution.tied > 0) & ~data.is_dose)

    def require_solved(self, jobs: Jobs, solution: Solution, rows: Ints | slice, where: str) -> None:
        """Raise, naming the subjects, unless these rows are finite for every draw."""
        failed = np.arange(len(jobs.wanted))[rows][~np.isfinite(solution.mean[rows] + solution.sd[rows]).all(axis=1)]
        if not len(failed):
            return
        job = np.searchsorted(jobs.wanted_starts, failed[0], side="right") - 1
        reason = int(solution.failure[job])
        record = solution.failed_record[job] if reason else jobs.wanted[failed[0]]
        subjects = list(dict.fromkeys(self.data.ids[i] for i in self.data.subject[jobs.wanted[failed]]))
        others = f" Also for {listing(subjects[1:])}." if len(subjects) > 1 else ""
        fault, hint = _explain(reason, list(self.model.program.closed_form))
        raise NumericalError(f"{self.data.place(record)}: the model fails {where}: {fault}.{others}", hint)


def _explain(reason: int, closed_form: list[str]) -> tuple[str, str]:
    check = "check this subject's covariates and their units, and that every branch of an `if` assigns a value."
    return {
        layout.INVALID_PARAMETER: (f"one of {', '.join(closed_form)} is negative, undefined or a zero volume", check),
        layout.INVALID_DOSING: ("a lag, bioavailability, duration or rate is negative or undefined", check),
        layout.SOLVER_GAVE_UP: ("the ODEs cannot be integrated up to here", "look for a derivative that blows up."),
        layout.NOT_PERIODIC: (
            "there is no steady state, as the ODEs depend on `t` and differ from one dosing interval to the next",
            "write the doses out with ADDL instead of SS.",
        ),
        layout.NO_STEADY_STATE: (
            "there is no steady state, as an amount grows without limit",
            "the dose rate may exceed the elimination's capacity; write the doses out with ADDL instead of SS.",
        ),
    }.get(reason, ("the prediction or its SD is not a finite number", check))
