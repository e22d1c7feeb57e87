"""Which models an evaluation scores beside the update, and under which labels."""

import numpy as np

from nlmeval.analyses.best_set import Rival
from nlmeval.base import spelling
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError
from nlmeval.data.inputs import Inputs
from nlmeval.model.definition import Model
from nlmeval.results.comparison import Comparison
from nlmeval.specs.commands import EvaluateSpec
from nlmeval.specs.evidence import weakest
from nlmeval.study.development import lineage
from nlmeval.study.entry import Entry
from nlmeval.study.history import History
from nlmeval.study.labels import Labels
from nlmeval.updating.candidate import Candidate


def comparison_behind(history: History, frozen: Model, spec: EvaluateSpec) -> Entry:
    """Find the latest comparison in which the frozen model, or one that it is an update of, took part."""
    option = spelling.option("best_set")
    if spec.folds:
        fault = f"{option} needs subjects that the comparison never saw, and {spelling.option('folds')} reuses its own."
        raise InputError(fault, "run them as two commands.")
    hashes = {model.content_hash for model in lineage(frozen)}
    for entry in reversed(history.of("compare")):
        if hashes & set(entry.scored_frozen):
            return entry
    raise InputError(f"{option}: this study has not compared {frozen.name} with other models.", f"leave out {option}.")


def rivals_of(labels: Labels, frozen: Inputs, comparison: Entry, subjects: Bools) -> list[Rival]:
    """List the other models of that comparison's best set, with their data. One that cannot read them is warned of."""
    result = labels.history.result(comparison)
    assert isinstance(result, Comparison)
    ranks = {row.model: row.rank for row in result.rankings[0] if row.in_best_set is not False}
    others = [
        model
        for model in result.candidates.load_models()
        if model.name in ranks and model.content_hash != frozen.model.content_hash
    ]
    if not others:
        labels.warn(f"The best set of step {comparison.step} holds no other model, so none is scored here.")
    helped_to_choose = bool(comparison.subjects.scored & labels.enrolment.numbers(subjects))
    rivals = []
    for model in sorted(others, key=lambda model: ranks[model.name]):
        if inputs := _on_the_same_levels(frozen, model):
            evidence = labels.frozen(inputs, subjects)
            evidence = weakest(evidence, "selected") if helped_to_choose else evidence
            rivals.append(Rival(Candidate(inputs.model, inputs.data_of(subjects)), ranks[model.name], evidence))
        else:
            labels.warn(f"{model.name}, of the best set, cannot read these data as the update does; `check` says why.")
    return rivals


def _on_the_same_levels(frozen: Inputs, model: Model) -> Inputs | None:
    try:
        inputs = frozen.for_model(model)
    except InputError:
        return None
    expected, found = [each.data.line[each.data.is_level] for each in (frozen, inputs)]
    return inputs if np.array_equal(expected, found) else None
