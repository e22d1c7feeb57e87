"""Running a study that was stated beforehand."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from nlmeval.analyses.scores import require_strata
from nlmeval.base.documents import parse_document, read_document
from nlmeval.data.inputs import Inputs
from nlmeval.model.loading import built_in_models
from nlmeval.results.base import StepResult
from nlmeval.results.frozen import FrozenScore
from nlmeval.results.study import RegisteredPlan
from nlmeval.results.updates import Update
from nlmeval.specs.advice import UpdateSpec
from nlmeval.specs.commands import CompareSpec, RecalibrateSpec, RefitSpec, ScoreSpec
from nlmeval.specs.plan import Plan
from nlmeval.specs.spec import Spec
from nlmeval.specs.values import Json
from nlmeval.study.candidates import Candidates
from nlmeval.study.entry import Entry, Usage
from nlmeval.study.recording import Destination, data_used, inputs_identity, model_used
from nlmeval.study.split import strata_of
from nlmeval.study.steps import compare, evaluate, frozen, update
from nlmeval.study.store import NewStep, Store
from nlmeval.updating.refitting import free_in

R = TypeVar("R", bound=StepResult)


class PlannedStudy:
    """A plan with its models and data. Whatever can be checked is checked here, before the plan is registered."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.document = read_document(path)
        self.plan = Plan.parse(self.document)
        self.data = path.parent / self.plan.data
        models = [name if name in built_in_models() else str(path.parent / name) for name in self.plan.models]
        self.compares = len(models) > 1
        if self.compares:
            self.candidates = Candidates.read(models, self.data)
        else:
            self.candidates = Candidates.alone(Inputs.read(models[0], self.data))
        edits = (planned.edited for planned in self.plan.updates if planned.edited)
        self.edits = {name: Inputs.read(path.parent / name, self.data) for name in edits}
        self._check()

    def _check(self) -> None:
        data = self.candidates.readable[0].data
        require_strata(data, self.plan.options)
        strata_of(data, self.plan.options.stratify)
        for planned in self.plan.updates:
            if isinstance(planned.spec, RefitSpec):
                for start in [self.edits[planned.edited]] if planned.edited else self.candidates.readable:
                    free_in(start.model, planned.spec.free)
            elif planned.spec:
                for start in self.candidates.readable:
                    planned.spec.estimator_for(start.model)

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.candidates.files, *(file for edit in self.edits.values() for file in edit.files)]

    def run(self, root: Path) -> Iterator[StepResult]:
        """Each step as it finishes."""
        plan = self.plan
        registered = self._register(root)
        yield registered
        destination = Destination(root, registered.step)
        finished = _finished_in_format_1(root, registered)

        def step(spec: Spec, run: Callable[[], R]) -> R:
            waiting = finished[spec.command]
            return cast(R, waiting.pop(0)) if waiting else run()

        inputs = self.candidates.readable[0]
        if self.compares:
            comparing = plan.options.part(CompareSpec)
            comparison = step(comparing, partial(compare.compare, destination, self.candidates, comparing))
            yield comparison
            inputs = self.candidates.named(comparison.best_model)
        scoring = plan.options.part(ScoreSpec)
        score = step(scoring, partial(frozen.score_frozen, destination, inputs, scoring))
        yield score
        # Every update is made before any is evaluated, so none can have been guided by the held-out subjects.
        updated = []
        for planned in plan.updates:
            if spec := planned.spec or score.advised_update:
                spec = plan.update_spec(spec)
                spec = spec.as_formerly() if registered.format == 1 else spec
                result = step(spec, partial(self._update, destination, inputs, spec, planned.edited, score))
                yield result
                if isinstance(result, Update):
                    updated.append(result.files["model"])
        for model in updated:
            tested = Inputs.read(model, self.data)
            for evaluation in plan.evaluation_specs(tested.model.is_bound):
                yield step(evaluation, partial(evaluate.evaluate, destination, tested, evaluation))

    def _update(
        self, destination: Destination, inputs: Inputs, spec: UpdateSpec, edited: str | None, score: FrozenScore
    ) -> StepResult:
        if not isinstance(spec, RecalibrateSpec):
            return update.refit(destination, inputs, spec, self.edits.get(edited or ""))
        if spec.estimator_for(inputs.model) == "least-squares" and not spec.was_given("targets"):
            spec = spec.replace(targets=score.advice_target)
        return update.recalibrate(destination, inputs, spec)

    def _register(self, root: Path) -> StepResult:
        readable = self.candidates.readable
        usage = Usage(models=[model_used(each.model) for each in readable])
        content = self.document.content
        new = NewStep(
            result=RegisteredPlan(plan=content).with_files(plan_file=self.path.read_bytes()),
            usage=usage,
            options=content,
            seed=self.plan.options.seed,
            data=data_used(readable[0]),
        )
        every_input = [*readable, *self.edits.values()]
        identity: Json = {"plan": self.plan.identity(), "inputs": [inputs_identity(each) for each in every_input]}
        with Store.open(root) as store:
            for entry in store.history.of("plan"):
                if entry.format == 1 and self._is_registered_by(entry, store):
                    return store.existing(entry)
            return store.step("plan", identity, lambda: new)

    def _is_registered_by(self, entry: Entry, store: Store) -> bool:
        """Format 1 took a plan's identity from another form of it, so compare what it kept."""
        readable = self.candidates.readable
        kept = store.history.result(entry)
        assert isinstance(kept, RegisteredPlan)
        return (
            parse_document(kept.plan_file, entry.directory).content == self.document.content
            and [each.hash for each in entry.models] == [each.model.content_hash for each in readable]
            and entry.data.hash == readable[0].data.hash
        )


def _finished_in_format_1(root: Path, registered: StepResult) -> dict[str, list[StepResult]]:
    """By command. Defaults have changed since, and a registered plan must not spend its hold-out again under others."""
    finished: dict[str, list[StepResult]] = defaultdict(list)
    if registered.format == 1:
        with Store.open(root) as store:
            for entry in store.history.entries:
                if entry.format == 1 and entry.plan == registered.step:
                    finished[entry.command].append(store.existing(entry))
    return finished
