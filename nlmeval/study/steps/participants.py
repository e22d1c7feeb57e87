"""Adding to a step's result who was analysed, and what became of everyone else."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from nlmeval.analyses.flow import flow
from nlmeval.analyses.table1 import table1
from nlmeval.base.arrays import Bools
from nlmeval.data.described_columns import described_columns
from nlmeval.data.inputs import Inputs
from nlmeval.results.participants import HELD_OUT, Group
from nlmeval.results.scores import Scored
from nlmeval.specs.groups import Describing
from nlmeval.study import rules
from nlmeval.study.labels import Labels

R = TypeVar("R", bound=Scored)


def require_columns(models: Sequence[Inputs], spec: Describing) -> None:
    """Find a misspelt column before anything is scored or sealed."""
    if spec.describe:
        described_columns(models, spec.describe, models[0].data.has_levels)


def with_open_subjects(
    result: R,
    labels: Labels,
    models: Sequence[Inputs],
    subjects: Bools,
    columns: Sequence[str],
    sealed_now: Bools | bool = False,
) -> R:
    """Describe the subjects of a step that leaves any hold-out sealed."""
    sealed = labels.enrolment.among(labels.history.sealed) | sealed_now
    group: Group = "development" if sealed.any() else "all"
    return _with_tables(result, labels, models, {group: subjects}, sealed, columns)


def with_tested_subjects(result: R, labels: Labels, subjects: Bools, columns: Sequence[str]) -> R:
    """Describe the subjects that tested an update, beside any in the same data that it was estimated from."""
    enrolment = labels.enrolment
    inputs = enrolment.inputs
    sealed = enrolment.among(labels.history.sealed) & ~subjects
    own = rules.informed(enrolment, inputs.model) & enrolment.has_levels & ~subjects & ~labels.development(inputs)
    groups: dict[Group, Bools] = {"development": own} if own.any() else {}
    return _with_tables(result, labels, [inputs], groups | {"validation": subjects}, sealed & ~own, columns)


def inherited_columns(labels: Labels) -> tuple[str, ...]:
    """Give the columns that the latest frozen score or comparison was asked to describe, if these data have them."""
    entries = labels.history.of("score-frozen", "compare")
    asked = Describing.from_stored(entries[-1].options).describe if entries else ()
    present = {name.casefold() for name in labels.enrolment.inputs.data.table}
    return tuple(name for name in asked if name.casefold() in present)


def _with_tables(
    result: R,
    labels: Labels,
    models: Sequence[Inputs],
    groups: Mapping[Group, Bools],
    sealed: Bools,
    columns: Sequence[str],
) -> R:
    others = ~sealed
    for subjects in groups.values():
        others = others & ~subjects
    built_on = labels.development(*models)
    set_aside = {
        "a model was built on them": others & built_on,
        "the study had already seen their outcomes": others & ~built_on,
        HELD_OUT: sealed,
    }
    return result.with_files(table1=table1(models, groups, columns), flow=flow(models[0].data, groups, set_aside))
