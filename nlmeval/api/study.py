"""A study, with a method for each command that uses one."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from nlmeval.api.copies import Copies, EarlyCopy
from nlmeval.api.functions import check_one_or_several, load_model, log_warnings
from nlmeval.api.signatures import options_after_one, options_after_three, options_after_two
from nlmeval.base import executor
from nlmeval.base.errors import InputError, NumericalError
from nlmeval.specs import commands, groups
from nlmeval.study import manifest

if TYPE_CHECKING:
    from nlmeval.data.inputs import Inputs
    from nlmeval.data.source import DataSource
    from nlmeval.formats.folders import Models
    from nlmeval.model.loading import ModelSource
    from nlmeval.results.base import StepResult
    from nlmeval.results.check import DataCheck, ModelsCheck
    from nlmeval.results.comparison import Comparison
    from nlmeval.results.evaluation import Evaluation
    from nlmeval.results.frozen import FrozenScore
    from nlmeval.results.monitoring import Monitoring
    from nlmeval.results.predictions import Prediction, Simulation
    from nlmeval.results.study import PlanRun, Report, Status
    from nlmeval.results.updates import FailedRefit, Recalibration, Refit
    from nlmeval.study.recording import Destination

R = TypeVar("R", bound="StepResult")
S = TypeVar("S", bound=groups.Running)

DEFAULT_FOLDER = "nlmeval-study"
FOLDER_VARIABLE = "NLMEVAL_STUDY"


class RefitFailed(NumericalError):
    """A refit that found no minimum. It used the outcomes, so the study has recorded it as `result`."""

    result: FailedRefit


class _Resources(groups.Parallel, groups.Clustered):
    """Those of a whole study, which a single call may override."""


class Study:
    """A study folder, with the same files and rules as on the command line.

    A model is a path, a built-in model's name, a dict or a `Model`. Data are a path, a polars or pandas frame, or a
    data description as a dict. `on_step` is called with each step's result; by default it logs the warnings.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        on_step: Callable[[StepResult], None] = log_warnings,
    ) -> None:
        self.folder = Path(folder or os.environ.get(FOLDER_VARIABLE) or DEFAULT_FOLDER)
        self._resources = _Resources(workers=workers, scheduler=scheduler)
        self._on_step = on_step

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    @options_after_three(commands.PredictSpec)
    def predict(self, model: ModelSource, data: DataSource, spec: commands.PredictSpec) -> Prediction:
        """Predict for a stated target. A prediction that uses a subject's levels is a look at them."""
        from nlmeval.study.steps.predict import predict

        return self._on_inputs(predict, model, data, spec)

    @options_after_three(commands.ScoreSpec)
    def score_frozen(self, model: ModelSource, data: DataSource, spec: commands.ScoreSpec) -> FrozenScore:
        """Score the untouched model, and perhaps seal a hold-out."""
        from nlmeval.study.steps.frozen import score_frozen

        return self._on_inputs(score_frozen, model, data, spec)

    @options_after_three(commands.RecalibrateSpec)
    def recalibrate(self, model: ModelSource, data: DataSource, spec: commands.RecalibrateSpec) -> Recalibration:
        """Correct a bias or the width of intervals, leaving the parameters alone."""
        from nlmeval.study.steps.update import recalibrate

        return self._on_inputs(recalibrate, model, data, spec)

    @options_after_three(commands.RefitSpec)
    def refit(self, model: ModelSource, data: DataSource, spec: commands.RefitSpec) -> Refit:
        """Estimate the named parameters again."""
        from nlmeval.data.inputs import Inputs
        from nlmeval.results.updates import FailedRefit
        from nlmeval.study.steps.update import refit

        if spec.from_ is None:
            result = self._on_inputs(refit, model, data, spec)
        else:
            edited = self._as_known(Inputs.read(load_model(model), data))
            frozen = self._as_known(edited.for_model(load_model(spec.from_)))
            result = self._add(lambda to: refit(to, frozen, spec, edited), spec, edited.files + frozen.files)
        if isinstance(result, FailedRefit):
            failure = RefitFailed(result.error, result.hint)
            failure.result = result
            raise failure
        return result

    @options_after_three(commands.EvaluateSpec)
    def evaluate(self, model: ModelSource, data: DataSource, spec: commands.EvaluateSpec) -> Evaluation:
        """Score an updated model against its frozen one, on subjects that the update never saw."""
        from nlmeval.study.steps.evaluate import evaluate

        return self._on_inputs(evaluate, model, data, spec)

    @options_after_three(commands.MonitorSpec)
    def monitor(self, model: ModelSource, data: DataSource, spec: commands.MonitorSpec) -> Monitoring:
        """Follow a model in use, in calendar order, and raise an alarm if it has stopped holding."""
        from nlmeval.report.sharing import without_individuals
        from nlmeval.study.steps.monitor import monitor

        def step(destination: Destination, inputs: Inputs, spec: commands.MonitorSpec) -> Monitoring:
            result = monitor(destination, inputs, spec)
            if spec.no_individuals:
                return cast("Monitoring", without_individuals(result, str(result.directory)))
            return result

        return self._on_inputs(step, model, data, spec)

    @options_after_three(commands.CompareSpec)
    def compare(self, models: Models, data: DataSource, spec: commands.CompareSpec) -> Comparison:
        """Score several frozen models, or a folder of them, on the same rows, and rank them."""
        from nlmeval.formats.folders import ModelList, is_several
        from nlmeval.study.candidates import Candidates
        from nlmeval.study.steps.compare import compare

        if not is_several(models):
            raise InputError("compare needs two or more models.", "give them as a list, or give their folder.")
        candidates = Candidates.read(ModelList.read(models), data)
        candidates = replace(candidates, readable=[self._as_known(each) for each in candidates.readable])
        return self._add(lambda destination: compare(destination, candidates, spec), spec, candidates.files)

    @options_after_three(commands.SimulateSpec)
    def simulate(self, model: ModelSource, data: DataSource, spec: commands.SimulateSpec) -> Simulation:
        """Simulate new outcomes on the data's design; as Parquet if `out` ends in .parquet."""
        from nlmeval.study.steps.predict import simulate

        return self._on_inputs(simulate, model, data, spec.for_output())

    @options_after_three(commands.CheckSpec)
    def check(self, model: Models, data: DataSource, spec: commands.CheckSpec) -> DataCheck | ModelsCheck:
        """See whether models and a dataset fit together, and what each still needs. Safe before the split."""
        from nlmeval.study.enrolment import maybe_sealed

        with self._workers(spec):
            return check_one_or_several(model, data, spec.out, lambda dataset: maybe_sealed(self.folder, dataset))

    @options_after_two(commands.RunSpec)
    def run(self, plan: str | os.PathLike[str], spec: commands.RunSpec) -> PlanRun:
        """Run a prespecified study, ending in its report."""
        from nlmeval.report.sharing import withheld_if_small, without_individuals
        from nlmeval.results.study import PlanRun
        from nlmeval.study.inputs_read import remember
        from nlmeval.study.plan import register_ahead, run_plan
        from nlmeval.study.plan_files import PlanFiles

        files = PlanFiles(Path(plan))
        copies = Copies.checked(spec, files.paths, self.folder)
        steps = []
        judged = []  # a withheld step's criteria keep their outcomes in JUnit
        with self._workers(spec):
            for result in [register_ahead(self.folder, files)] if spec.register else run_plan(self.folder, files):
                remember(self.folder, files.paths)
                # What a run prints ends up in the logs of CI, so it is held to the same rule as the page.
                shown = without_individuals(result, str(result.directory)) if spec.no_individuals else result
                judged.append(shown)
                steps.append(withheld_if_small(shown) if spec.no_individuals else shown)
                self._on_step(steps[-1])
        if spec.register:
            return PlanRun(steps=steps)
        from nlmeval.api.reporting import write_report

        copies.write_junit(judged)
        with self._workers(spec):
            return PlanRun(steps=steps, report=write_report(self.folder, spec))

    @options_after_one(commands.ReportSpec)
    def report(self, spec: commands.ReportSpec) -> Report:
        """Write the study as one self-contained page."""
        from nlmeval.api.reporting import write_report

        with executor.workers(self._resources.workers):
            return write_report(self.folder, spec)

    def status(self) -> Status:
        """Show the steps so far, and the next one."""
        from nlmeval.study.history import History
        from nlmeval.study.status import study_status

        return study_status(History.read(self.folder))

    def verify(self) -> manifest.Verification:
        """Check the study against its hashes."""
        return manifest.verify(self.folder)

    def results(self) -> list[StepResult]:
        """Every step's result, in order, once the study has been checked against its hashes."""
        from nlmeval.study.history import History

        history = History.read(self.folder, verify_files=True)
        return [history.result(entry) for entry in history.entries]

    def _workers(self, spec: groups.Parallel) -> AbstractContextManager[None]:
        resources = self._resources.overridden_by(spec)
        return executor.workers(resources.workers, resources.scheduler)

    def _on_inputs(
        self, step: Callable[[Destination, Inputs, S], R], model: ModelSource, data: DataSource, spec: S
    ) -> R:
        from nlmeval.data.inputs import Inputs

        inputs = Inputs.read(load_model(model), data)
        return self._add(lambda destination: step(destination, self._as_known(inputs), spec), spec, inputs.files)

    def _as_known(self, inputs: Inputs) -> Inputs:
        """Let a repeated command find its step after the data's line ends have changed, as a checkout may do."""
        from nlmeval.study.history import History
        from nlmeval.study.same_data import hash_among, under_hash

        if not (self.folder / manifest.MANIFEST).exists():
            return inputs
        known = [entry.data.hash for entry in History.read(self.folder).entries]
        return under_hash(inputs, hash_among(inputs, known))

    def _add(self, step: Callable[[Destination], R], spec: groups.Running, inputs: list[Path]) -> R:
        from nlmeval.study.inputs_read import remember
        from nlmeval.study.recording import Destination

        copies = Copies.checked(spec, inputs, self.folder)
        with EarlyCopy(copies.out) as early_copy, self._workers(spec):
            result = step(Destination(self.folder, with_large_main_file=early_copy.make))
            remember(self.folder, inputs)
        if not early_copy.is_made:
            copies.write_main_file(result)
        copies.write_junit([result])
        self._on_step(result)
        return result
