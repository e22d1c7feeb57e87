"""The order that a study must keep, and the label that each score has earned."""

from dataclasses import replace
from typing import Any

import numpy as np

from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.model.definition import Model
from nlmeval.study.history import people
from nlmeval.study.manifest import Entry
from nlmeval.study.recognition import recognise
from nlmeval.study.roster import Roster
from nlmeval.study.visit import Visit

USED, SEEN = "used", "seen"  # in provenance: outcomes that an update was estimated from, or that were known by then


def in_provenance(visit: Visit, model: Model, role: str) -> Bools:
    found = np.zeros(visit.data.n_subjects, np.bool_)
    groups = model.spec.provenance.subjects if model.spec.provenance else []
    origin = visit.history.origin(model.content_hash)
    for group in (group for group in groups if group.get("role", USED) == role):
        roster = Roster.from_json(group, model.document.source)
        # This study already knows who is who in its own update; weak matches could only add false ones.
        own = origin is not None and group is groups[0]
        result = recognise(visit.data, roster, weak=not own)
        found |= (result.match >= 0) & visit.has_levels
        ambiguous = (result.match < 0) & (result.namesake >= 0) & visit.has_levels
        if role == USED and not own and ambiguous.any():
            raise RuleError(
                f"{model.document.source} was updated on subject {visit.names(ambiguous)}, with other outcomes, so "
                "these IDs are ambiguous.",
                "if they are other people, name their `cohort` in a data description. If they are the same people, "
                "corrected, score the frozen model with --revises in the update's own study, or start a new --study.",
            )
    return found


def informed(visit: Visit, model: Model) -> Bools:
    """The subjects whose outcomes shaped the model, by its provenance or by this study's own record."""
    found = in_provenance(visit, model, USED)
    origin = visit.history.origin(model.content_hash)
    while origin:
        found |= visit.among(people(origin, "updated_on"))
        earlier = visit.history.origin(origin["model"]["hash"])
        origin = earlier if earlier and earlier["step"] < origin["step"] else None
    return found


def require_unseen(visit: Visit, model: Model, subjects: Bools) -> None:
    if (overlap := informed(visit, model) & subjects).any():
        folds = replace(visit.inputs, model_argument=model.document.source).command(
            "evaluate", "--folds", "5", "--study", str(visit.store.root)
        )
        can_fold = model.frozen is not None and not visit.options.folds
        raise RuleError(
            f"{model.document.source} was updated on {counted(int(overlap.sum()), 'subject')} here "
            f"({visit.names(overlap)}), so a score on them would be a fit, not a validation.",
            f"use other subjects{f', or cross-validate the update with `{folds}`' if can_fold else ''}. "
            "To keep some for this, seal them with `score-frozen --holdout 0.3` before updating.",
        )


def require_frozen_score(visit: Visit, subjects: Bools, conditions: dict[str, Any] | None = None) -> list[Entry]:
    """The steps that scored this model frozen on these subjects, for these conditions if any are given."""
    needed, scores = visit.numbers(subjects), visit.history.frozen_scores(visit.model.content_hash)
    if not needed:
        raise InputError(f"{visit.data.source}: has no levels to update on.")
    fitting = [
        entry
        for entry in scores
        if (conditions is None or conditions in entry["conditions"]) and people(entry, "scored") & needed
    ]
    missing = needed.difference(*(people(entry, "scored") for entry in fitting))
    if not missing:
        return fitting
    options = [part for name, value in (conditions or {}).items() if value for part in (f"--{name}", str(value))]
    if not scores:
        fault, options = "this model has no frozen score in this study", options if options[1:2] != ["typical"] else []
    elif not fitting and needed & set().union(*(people(entry, "scored") for entry in scores)):
        fault = f"this model was not scored frozen for {' '.join(options)}"
    else:
        fault = f"this model's frozen score does not cover subject {visit.names(visit.among(missing))}"
    raise RuleError(
        f"{fault}, and an update must come after one.",
        f"run `{visit.command('score-frozen', *options)}` first"
        + ("." if visit.history.sealed else "; add `--holdout 0.3` to keep subjects for judging the update."),
    )


def frozen_evidence(visit: Visit, model: Model, subjects: Bools) -> str:
    return "selected" if visit.history.selections(model.content_hash, visit.numbers(subjects)) else "frozen_external"


def held_out_evidence(visit: Visit, subjects: Bools) -> str:
    origin, model_hash = visit.history.origin(visit.model.content_hash), visit.model.content_hash
    if visit.history.selections(model_hash, visit.numbers(subjects)):
        return "selected"
    if origin:
        seen = visit.history.everyone("scored", "updated_on", before=origin["step"])
    else:  # made elsewhere, at an unknown time: every look but its own may have come first
        others = [entry for entry in visit.history.entries if entry.get("model", {}).get("hash") != model_hash]
        seen = set().union(*(people(entry, "scored", "updated_on") for entry in others))
    reused = (visit.among(seen) | in_provenance(visit, visit.model, SEEN)) & subjects
    return "held_out_reused" if reused.any() else "held_out"


def provenance_subjects(visit: Visit, subjects: Bools) -> list[dict[str, Any]]:
    """This update's subjects first, then others whose outcomes the study had seen, then those of earlier updates."""
    groups = [{"role": USED, **Roster.of(visit.data).take(np.flatnonzero(subjects & visit.has_levels)).to_json()}]
    seen = visit.history.everyone("scored", "updated_on") - visit.numbers(subjects)
    for _, roster, numbers in visit.history.rosters:
        if len(members := np.flatnonzero(np.isin(numbers, list(seen)))):
            groups.append({"role": SEEN, **roster.take(members).to_json()})
            seen -= set(numbers.tolist())
    return groups + (visit.model.spec.provenance.subjects if visit.model.spec.provenance else [])
