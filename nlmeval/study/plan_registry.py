"""Registering a plan, or finding that the study has it already."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nlmeval.base.documents import parse_document
from nlmeval.base.files import digest
from nlmeval.base.immutable import immutable
from nlmeval.model.definition import Model
from nlmeval.model.schema import Development
from nlmeval.results.frozen import FrozenScore
from nlmeval.results.registration import Registration
from nlmeval.results.study import RegisteredPlan
from nlmeval.results.updates import Refit
from nlmeval.specs.plan import Plan
from nlmeval.specs.recipe import Recipe
from nlmeval.study.entry import DataUsed, Entry, Usage
from nlmeval.study.history import History
from nlmeval.study.plan_checks import faults_on_data
from nlmeval.study.plan_files import PlanFiles
from nlmeval.study.recording import data_used, model_used
from nlmeval.study.same_data import content_hash, hash_among
from nlmeval.study.store import NewStep, Store

_CRITERIA = {"require", "evaluate.require"}  # these keys judge results, and change none


@immutable
class Standing:
    """What a study has of a plan: its registration, and the steps that need not be run again."""

    registered: RegisteredPlan
    finished: list[Entry]
    data_hash: str | None  # by which the study knows the plan's data, if it does


def has_run(root: Path, files: PlanFiles) -> bool:
    """Say whether the study has scored these data under this very plan."""
    with Store.open(root) as store:
        return any(each.has_scored and not each.changes for each in _earlier_plans(store.history, files, ahead=False))


def register(root: Path, files: PlanFiles, ahead: bool) -> Standing:
    """Register the plan, unless the study has it. With `ahead`, it is tied to no data."""
    with Store.open(root) as store:
        history = store.history
        earlier = _earlier_plans(history, files, ahead)
        # A plan that was replaced before it scored anything is no longer in force, so going back to it is a new step.
        same = [each for each in earlier if not each.changes and (each.has_scored or each is earlier[-1])]
        if same:
            registered = store.existing(same[-1].entry)
            assert isinstance(registered, RegisteredPlan)
        else:
            new = _new_step(history, files, ahead, earlier)
            registered = store.step("plan", {"step": store.next_step}, lambda: new)
    alike = [each for each in earlier if each.changes.keys() <= _CRITERIA]
    known = [each.known_data_hash for each in (*earlier, *same) if each.known_data_hash]
    return Standing(registered, [step for each in alike for step in each.steps], known[-1] if known else None)


def _new_step(
    history: History, files: PlanFiles, ahead: bool, earlier: list["_EarlierPlan"]
) -> NewStep[RegisteredPlan]:
    registration = Registration(
        file=str(files.path),
        ahead=ahead,
        before_data=not files.has_data,
        models=_model_hashes(files),
        exclusions=_exclusions_hash(files),
        changes=list(earlier[-1].changes.values()) if earlier else [],
        amends=bool(earlier) and not any(entry.is_look for entry in history.entries) and earlier[-1].may_be_amended,
    )
    content = files.document.content
    return NewStep(
        result=RegisteredPlan(plan=content, registration=registration).with_files(plan_file=files.path.read_bytes()),
        usage=Usage(
            models=[model_used(model) for model in files.models],
            also_named=[model.content_hash for model in files.edits.values()],
        ),
        options=content,
        seed=files.plan.options.seed,
        data=DataUsed(file=str(files.data), hash="") if ahead else data_used(files.candidates.readable[0]),
    )


def _earlier_plans(history: History, files: PlanFiles, ahead: bool) -> list["_EarlierPlan"]:
    return [_EarlierPlan(history, entry, files, ahead) for entry in history.of("plan")]


@dataclass
class _EarlierPlan:
    """A plan that the study has, set against the one in `files`. Both are read by this release, so they compare."""

    history: History
    entry: Entry
    files: PlanFiles
    ahead: bool  # the new plan is only being registered, so its data play no part

    @cached_property
    def result(self) -> RegisteredPlan:
        result = self.history.result(self.entry)
        assert isinstance(result, RegisteredPlan)
        return result

    @cached_property
    def plan(self) -> Plan:
        return Plan.parse(parse_document(self.result.plan_file, f"{self.entry.directory}/plan.yaml"))

    @cached_property
    def steps(self) -> list[Entry]:
        return [entry for entry in self.history.entries if entry.plan == self.entry.step]

    @property
    def has_scored(self) -> bool:
        """Whether it made a step, or found its results among those of the steps before it."""
        return bool(self.steps) or (not self.result.registration.ahead and bool(self.history.used(self.entry.step)))

    @cached_property
    def changes(self) -> dict[str, str]:
        """How the new plan differs, by key."""
        changes = self.files.plan.changes_from(self.plan)
        if not self._has_the_same_models():
            changes["models"] = "a model changed"
        exclusions = self.result.registration.exclusions
        if exclusions and _exclusions_hash(self.files) not in (exclusions, None):
            changes["data"] = "the data's exclusion rules changed"
        elif self._data and not self.ahead and self.known_data_hash is None:
            changes["data"] = "the data changed"
        return changes

    @property
    def may_be_amended(self) -> bool:
        """Whether, if nothing was scored, the new plan can replace it without a deviation.

        One that was registered ahead binds from when the data exist, except in keys that could not be applied to them.
        """
        if not self.result.registration.ahead or not self.files.has_data:
            return True
        unusable = {key for key, _ in faults_on_data(self.plan, self.files.candidates.readable[0].data)}
        return self.changes.keys() <= unusable

    @property
    def _data(self) -> DataUsed | None:
        """The data that it is tied to: by its registration or, if that came ahead of them, by its first step."""
        return next((entry.data for entry in (self.entry, *self.steps) if entry.data.hash), None)

    @cached_property
    def known_data_hash(self) -> str | None:
        """The hash of its data, if the new plan's have the same content."""
        if self._data is None or self.ahead:
            return None
        inputs = self.files.candidates.readable[0]
        if hash_among(inputs, [self._data.hash]) or self._data.content == content_hash(inputs):
            return self._data.hash
        return None

    def _has_the_same_models(self) -> bool:
        if self.result.registration.models:
            return self.result.registration.models == _model_hashes(self.files)
        # Older studies registered only the content hashes of the models that could read the data.
        models = self.files.models if self.ahead else [each.model for each in self.files.candidates.readable]
        if [each.hash for each in self.entry.models] != [model.content_hash for model in models]:
            return False
        current = {_model_hash(model) for model in (*models, *self.files.edits.values())}
        return all(_model_hash(model) in current for model in self._kept_models())

    def _kept_models(self) -> list[Model]:
        """The frozen and the edited models whose files its steps kept."""
        models = []
        for result in map(self.history.result, self.steps):
            if isinstance(result, FrozenScore):
                models.append(result.frozen)
            elif isinstance(result, Refit) and result.edited_name:
                models += filter(None, [Recipe.of(result.model).edited_model()])
        return models


def _model_hashes(files: PlanFiles) -> list[str]:
    edits = [files.edits[planned.edited] for planned in files.plan.updates if planned.edited]
    return [_model_hash(model) for model in (*files.models, *edits)]


def _model_hash(model: Model) -> str:
    """Cover the model's content, what a refit reads besides, and whom it was built on.

    Defaults are left out, so that a key which a later release adds changes nothing.
    """
    spec = model.spec
    estimable = spec.model_dump(mode="json", include={"parameters", "random_effects"}, exclude_defaults=True)
    development = spec.development or Development()
    built_on = development.model_dump(mode="json", exclude={"files", "proof"}, exclude_defaults=True)
    return digest([model.content_hash, estimable, built_on])


def _exclusions_hash(files: PlanFiles) -> str | None:
    if files.described is None:
        return None
    description = files.described.description
    rules: list[object] = [description.exclude, description.exclude_subjects]
    # Neither the order of the tables nor their names matter.
    in_tables = sorted([table.exclude, table.exclude_subjects] for table in description.tables)
    further = [[each for each in in_tables if any(each)], description.exclude_without]
    return digest([*rules, *further] if any(further) else rules)
