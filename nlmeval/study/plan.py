"""A whole study stated beforehand, in one file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from nlmeval.base.documents import Number, Section, Text, read_document
from nlmeval.base.errors import Exit, InputError
from nlmeval.estimation.free import choose_free
from nlmeval.model.choices import CovariateRule, Method, Point, Target, Weight
from nlmeval.model.loading import built_in_models, model_path
from nlmeval.prediction.exposure import Window
from nlmeval.prediction.information import Using
from nlmeval.prediction.request import DEFAULT_SEED
from nlmeval.study.options import Options
from nlmeval.study.steps import compare, evaluate, frozen, scores, update
from nlmeval.study.store import Draft, Step, Store
from nlmeval.study.visit import Inputs

AS_ADVISED = "as-advised"
_LISTED = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Texts = Annotated[list[Text], _LISTED]


class PlannedUpdate(Section):
    advised: bool = False
    recalibrate: Method | None = None
    target: Target | None = None
    df_correction: bool = False
    refit: Texts = Field(default=[])
    prior: bool = False
    prior_width: Number | None = None
    bootstrap: int = 0

    @model_validator(mode="before")
    @classmethod
    def _as_advised(cls, value: object) -> object:
        return {"advised": True} if value in (AS_ADVISED, "as advised") else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.advised + bool(self.recalibrate) + bool(self.refit) != 1:
            raise ValueError(f"write `{AS_ADVISED}`, `recalibrate: METHOD` or `refit: [NAMES]`.")
        return self


class PlannedEvaluation(Section):
    folds: int | None = None
    repeats: int = 1
    require: Texts = Field(default=[])
    primary_metric: str | None = None


class Plan(Section):
    models: Annotated[list[Text], _LISTED, Field(min_length=1)]
    data: Text
    targets: Annotated[list[Target], _LISTED] = Field(default=[])
    using: Text | None = None
    lead: Number | None = None
    covariates: CovariateRule | None = None
    point: Point | None = None
    level: Number = 0.95
    seed: int = DEFAULT_SEED
    weight: Weight = "subject"
    by: Texts = Field(default=[])
    holdout: Number | None = None
    holdout_where: Text | None = None
    stratify: Text | None = None
    require: Texts = Field(default=[])
    primary_metric: str | None = None
    average: bool = False
    auc: Text | None = None
    bands: Text | None = None
    updates: list[PlannedUpdate] = Field(default=[])
    evaluate: PlannedEvaluation = Field(default_factory=PlannedEvaluation)


def _as_options(section: Section, *without: str) -> dict[str, Any]:
    content = section.model_dump(exclude=set(without))
    return {name: tuple(value) if isinstance(value, list) else value for name, value in content.items()}


class PlannedStudy:
    """Whatever can be checked is checked on reading, before the plan is registered."""

    def __init__(self, path: Path) -> None:
        document = read_document(path)
        self.path, self.plan = path, document.validate(Plan)
        plan = self.plan
        if plan.updates and not (plan.holdout or plan.holdout_where or plan.evaluate.folds):
            raise document.error(
                ("updates",), "nothing could judge these.", "add `holdout: 0.3` or `evaluate: {folds: 5}`."
            )
        self.options, self.data = (
            Options(**_as_options(plan, "models", "data", "updates", "evaluate")),
            path.parent / plan.data,
        )
        names = [name if name in built_in_models() else str(path.parent / name) for name in plan.models]
        self.field = (
            compare.Field.read(names, self.data)
            if len(names) > 1
            else compare.Field([Inputs.read(names[0], self.data)], {})
        )
        self.files = (path, *map(model_path, names), *self.field.entrants[0].files)
        _check(plan, self.field, self.options)

    def run(self, root: Path) -> Iterator[Step]:
        """Each step as it finishes."""
        plan, field = self.plan, self.field

        def register(draft: Draft) -> None:
            (draft.folder / "plan.yaml").write_bytes(self.path.read_bytes())
            draft.summary["plan"] = plan.model_dump(exclude_defaults=True)
            draft.record = {
                "options": draft.summary["plan"],
                "seed": plan.seed,
                "parents": [],
                "data": field.entrants[0].record["data"],
            }
            draft.record["models"] = [each.record["model"] for each in field.entrants]

        with Store.open(root) as store:
            registered = store.step(
                "plan", {"plan": plan.model_dump(), "inputs": [each.identity for each in field.entrants]}, register
            )
        yield registered
        options, inputs = replace(self.options, plan=registered.entry["step"]), field.entrants[0]
        if len(plan.models) > 1:
            yield (comparison := compare.compare_step(root, field, options))
            inputs = next(each for each in field.entrants if each.model.name == comparison.summary["best_model"])
        yield (frozen_score := frozen.score_frozen_step(root, inputs, options))
        # Every update is made before any is evaluated, so none can have been guided by the held-out subjects.
        updated = []
        for planned in plan.updates:
            if step := _update(root, inputs, options, planned, frozen_score.summary):
                yield step
                if step.exit_code == Exit.DONE:
                    updated.append(Inputs.read(str(step.folder / "model.yaml"), self.data))
        judging = replace(options, targets=(), **_as_options(plan.evaluate))
        judging = replace(judging, primary_metric=judging.primary_metric or plan.primary_metric)
        for each in updated:
            if judging.folds:
                alone = not (plan.holdout or plan.holdout_where)
                yield evaluate.evaluate_step(
                    root, each, replace(judging, auc=None, bands=None, require=judging.require * alone)
                )
            if plan.holdout or plan.holdout_where:
                yield evaluate.evaluate_step(root, each, replace(judging, folds=None, repeats=1))


def _check(plan: Plan, field: compare.Field, options: Options) -> None:
    Using.parse(options.using or "previous")
    if options.auc:
        Window.parse(options.auc, options.bands)
    for each in (options, replace(options, **_as_options(plan.evaluate))):
        scores.read_criteria(field.entrants[0], each)
    for planned in plan.updates:
        replace(options, prior_width=planned.prior_width, bootstrap=planned.bootstrap)
        if planned.target and planned.target not in (options.targets or scores.FROZEN_DEFAULTS.targets):
            raise InputError(f"the plan recalibrates {planned.target}, but does not score it.", "add it to `targets`.")
        for entrant in field.entrants if planned.refit else ():
            choose_free(entrant.model, tuple(planned.refit))


def _update(
    root: Path, inputs: Inputs, options: Options, planned: PlannedUpdate, frozen_summary: dict[str, Any]
) -> Step | None:
    method, free = planned.recalibrate, planned.refit
    if planned.advised:
        method, free = frozen_summary["advice"], frozen_summary["advice_free"]
    options = replace(options, **_as_options(planned, "recalibrate", "target", "refit"))
    if method in get_args(Method) and method is not None:
        target = planned.target or frozen_summary["advice_target"]
        return update.recalibrate_step(root, inputs, replace(options, method=method, targets=(target,)))
    return update.refit_step(root, inputs, replace(options, free=tuple(free))) if free else None
