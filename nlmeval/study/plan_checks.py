"""Finding a plan's faults before it is registered, and before anything is scored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nlmeval.analyses.bound_models import require_unbound
from nlmeval.analyses.compare import with_model_defaults
from nlmeval.analyses.scores import require_scored_metrics
from nlmeval.base import spelling
from nlmeval.base.documents import Document
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.data.columns import column_formula, evaluate_formula, text_column, unmatched_in
from nlmeval.data.dataset import Dataset
from nlmeval.data.grouping import with_cuts
from nlmeval.estimation.prior import Prior
from nlmeval.model.definition import Model
from nlmeval.model.equations import Origin
from nlmeval.prediction.exposure import require_one_clock
from nlmeval.scoring.goals import require_clear_goals
from nlmeval.specs.advice import target_to_update
from nlmeval.specs.commands import CompareSpec, RecalibrateSpec, RefitSpec, ScoreSpec
from nlmeval.specs.plan import Plan, PlannedUpdate, PlanOptions
from nlmeval.study import rules
from nlmeval.study.labels import Labels
from nlmeval.study.plan_files import PlanFiles
from nlmeval.study.recording import Destination, Recorder
from nlmeval.study.split import strata_of
from nlmeval.study.steps.admission import admit
from nlmeval.study.steps.update import require_an_edit
from nlmeval.updating.refitting import free_in


def check_against_models(files: PlanFiles) -> None:
    """Raise the first fault that can be found without data."""
    plan = files.plan
    with _at(files.document, "models"):
        if files.compares:
            with_model_defaults(plan.options.part(CompareSpec), files.models)
        else:
            plan.options.part(ScoreSpec).for_model(files.models[0])
    with _at(files.document, "holdout_where"):
        if plan.options.holdout_where:
            column_formula(plan.options.holdout_where.text, Origin("the condition"))
    for position, planned in enumerate(plan.updates):
        with _at(files.document, "updates", position):
            for model in files.models:
                _check_update(plan, planned, model, files.edits.get(planned.edited or ""))
    with _at(files.document, "require" if plan.options.require else "primary_metric"):
        require_scored_metrics(plan.options)
    with _at(files.document, "prior_weight"):
        plan.options.require_a_use_for_the_weight()
    with _at(files.document, "earlier_levels"):
        plan.options.require_forecasts_to_count()
    with _at(files.document, "evaluate"):
        if plan.evaluation.best_set and not files.compares:
            raise InputError("`best_set` needs a comparison, and the plan has one model.", "leave it out.")
        for evaluation in plan.evaluation_specs():
            require_scored_metrics(evaluation)


def _check_update(plan: Plan, planned: PlannedUpdate, frozen: Model, edited: Model | None) -> None:
    spec = planned.spec and plan.update_spec(planned.spec)
    if isinstance(spec, RecalibrateSpec) and spec.for_model(frozen).estimator == "least-squares":
        scored = plan.options.for_model(frozen)
        target = spec.primary if spec.was_given("targets") else target_to_update(scored)
        if scored.is_fit(target) or target not in scored.targets:
            fault = f"{spelling.option('using', 'all')} is a fit, whose errors say nothing of forecasts."
            raise InputError(fault, "score and recalibrate a forecast, or the `typical` target.")
    if isinstance(spec, RefitSpec):
        start = edited or frozen
        for model in (frozen, start):
            require_unbound(model, spec.command)
        free = free_in(start, spec.free)
        if spec.prior and not spec.prior_width:
            Prior.of(start, free, None)
        if edited and plan.evaluation.folds:
            rules.require_repeatable(frozen, edited, spec)


def faults_on_data(plan: Plan, data: Dataset) -> Iterator[tuple[str, InputError]]:
    """Yield each key that cannot be applied to these data, with the reason."""
    for key, check in _DATA_CHECKS.items():
        try:
            check(plan.options, data)
        except InputError as error:
            yield key, error


def check_against_data(files: PlanFiles) -> None:
    """Raise the first fault that the data show."""
    for inputs in files.candidates.readable:
        for key, error in faults_on_data(files.plan, inputs.data):
            raise files.document.error((key,), error.message, error.hint)
        with _at(files.document, "range" if files.plan.options.range else "tolerance"):
            require_clear_goals(files.plan.options, inputs.model.endpoints, inputs.data)
    for position, planned in enumerate(files.plan.updates):
        if planned.edited:
            with _at(files.document, "updates", position):
                require_an_edit(files.candidates.readable[0], files.edited_inputs[planned.edited])


def rehearse(files: PlanFiles, root: Path) -> None:
    """Let the study's rules refuse the first score, without recording anything."""
    plan = files.plan
    with Recorder.open(Destination(root), files.candidates.readable[0]) as study:
        try:
            _, subjects = admit(Labels(study.enrolment), files.candidates.readable, plan.options)
        except InputError as error:  # about the split; the study's own refusals are not the fault of any one key
            key = "holdout_where" if plan.options.holdout_where else "holdout"
            raise files.document.error((key,), error.message, error.hint) from None
        n_people = len(study.enrolment.numbers(subjects))
    if plan.updates and (plan.evaluation.folds or 0) > n_people:
        fault = f"is more than the {counted(n_people, 'subject')} that are not held out."
        raise files.document.error(("evaluate", "folds"), fault, "each fold needs one.")


@contextmanager
def _at(document: Document, *key: str | int) -> Iterator[None]:
    """Start any error in the block with the place of this key."""
    try:
        yield
    except (InputError, RuleError) as error:
        kind = RuleError if isinstance(error, RuleError) else InputError
        raise kind(f"{document.place(*key)}: {error.message}", error.hint) from None


def _check_condition(options: PlanOptions, data: Dataset) -> None:
    if options.holdout_where:
        formula = column_formula(options.holdout_where.text, Origin("the condition"))
        evaluate_formula(data, formula)
        unmatched_in(data, formula)  # raises if the encoding may be the cause; the split reports the rest


def _check_using(options: PlanOptions, data: Dataset) -> None:
    if column := options.using.column:
        missing = np.flatnonzero(text_column(data, column, carried=True).is_null().to_numpy() & data.is_level)
        if len(missing):
            raise InputError(f"{data.place(missing[0])}: {column} is missing.", "fill in the column.")


def _check_window(options: PlanOptions, data: Dataset) -> None:
    if options.auc:
        require_one_clock(data)


_DATA_CHECKS: dict[str, Callable[[PlanOptions, Dataset], object]] = {
    "by": lambda options, data: [with_cuts(text, data) for text in options.by],
    "stratify": lambda options, data: strata_of(data, options.stratify),
    "holdout_where": _check_condition,
    "using": _check_using,
    "auc": _check_window,
}
