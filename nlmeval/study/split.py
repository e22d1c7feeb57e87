"""Sealing a hold-out. A subject's side is settled once."""

import hashlib
from typing import Any

import numpy as np

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.data.columns import column_formula, evaluate_formula, text_column
from nlmeval.model.equations import Origin
from nlmeval.study.history import people
from nlmeval.study.store import Draft
from nlmeval.study.visit import Visit


def _rule(visit: Visit) -> dict[str, Any] | None:
    options = visit.options
    if options.holdout_where is not None:
        return {"where": "".join(options.holdout_where.split())}
    return None if options.holdout is None else {"share": options.holdout, "seed": options.seed, "by": options.stratify}


def draw_split(visit: Visit) -> Bools:
    """The subjects that this step seals."""
    rule, present = _rule(visit), visit.numbers(visit.has_levels)
    undecided = _undecided(visit)
    if rule is None:
        return np.zeros_like(undecided)
    for entry in visit.history.entries:
        if people(entry, "sealed", "open") & present and entry["split"] != rule:
            raise RuleError(
                f"{entry['directory']} has already split these subjects, and a split cannot be redrawn.",
                f"leave out the hold-out options to keep that split: `{visit.command('score-frozen')}`.",
            )
    if "where" in rule:
        chosen = _by_condition(visit) & undecided
    else:  # a person who is in the file twice is drawn once
        chosen = _by_lot(
            visit, np.intersect1d(np.flatnonzero(undecided), np.unique(visit.people, return_index=True)[1])
        )
    sealed = visit.among(visit.people[chosen].tolist())
    n_sealed, n = int((sealed & visit.has_levels).sum()), int(visit.has_levels.sum())
    if undecided[visit.has_levels].all() and n_sealed in (0, n):
        raise InputError(f"the split holds out {n_sealed} of {counted(n, 'subject')}.", "each side needs at least one.")
    return sealed


def _undecided(visit: Visit) -> Bools:
    """A rule also settles the side of a subject whose levels are still to come."""
    eligible = visit.has_levels | (visit.options.holdout_where is not None)
    return eligible & ~visit.among(visit.history.everyone("sealed", "open"))


def record_split(visit: Visit, draft: Draft, sealed: Bools) -> None:
    if rule := _rule(visit):
        draft.record["split"] = rule
        draft.record["subjects"] |= {"sealed": visit.people[sealed], "open": visit.people[_undecided(visit) & ~sealed]}
        draft.summary["n_held_out"] += int(sealed.sum())


def _by_lot(visit: Visit, subjects: Ints) -> Bools:
    """Subjects in a seeded order within their strata, sampled at even steps so that every stratum gives its share."""
    data, options, sealed = visit.data, visit.options, np.zeros(visit.data.n_subjects, np.bool_)
    strata = [""] * data.n_subjects
    if options.stratify:
        _require_no_outcome([options.stratify], "--stratify")
        strata = text_column(data, options.stratify, carried=True).gather(data.starts[:-1]).fill_null("").to_list()
    order = sorted(
        subjects, key=lambda i: (strata[i], hashlib.sha256(f"{options.seed} {data.ids[i]}".encode()).digest())
    )
    count = int((options.holdout or 0) * len(order) + 0.5 + 1e-9)
    sealed[[order[(2 * k + 1) * len(order) // (2 * count)] for k in range(count)]] = True
    return sealed


def _by_condition(visit: Visit) -> Bools:
    data, formula = visit.data, column_formula(visit.options.holdout_where or "", Origin("--holdout-where"))
    _require_no_outcome(formula.names, "--holdout-where")
    truth = evaluate_formula(data, formula)
    known, first = np.flatnonzero(~np.isnan(truth))[::-1], np.full(data.n_subjects, np.nan)
    first[data.subject[known]] = truth[known]
    if (unclear := np.isnan(first) & visit.has_levels).any():
        raise InputError(f"--holdout-where: subject {visit.names(unclear)} has no value for it.", "fill in the column.")
    if varying := len(set(data.subject[known[(truth[known] != 0) != (first[data.subject[known]] != 0)]].tolist())):
        visit.notes.append(f"--holdout-where changes within {counted(varying, 'subject')}; the first record decides.")
    return np.asarray(np.abs(first) > 0)


def _require_no_outcome(names: list[str], option: str) -> None:
    for name in names:
        if name.upper() in ("DV", "CENS"):
            raise InputError(
                f"{option}: a split that reads {name} is chosen by the outcomes.", "use a site, a date or the like."
            )
