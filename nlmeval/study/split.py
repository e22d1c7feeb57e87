"""Sealing a hold-out. A subject's side is settled once."""

import hashlib

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.base.immutable import immutable
from nlmeval.data.columns import column_formula, evaluate_formula, text_column, unmatched_in
from nlmeval.data.dataset import Dataset
from nlmeval.model.equations import Origin
from nlmeval.results.records import note, warning
from nlmeval.specs.groups import Split
from nlmeval.specs.phrases import Condition
from nlmeval.study.enrolment import Enrolment
from nlmeval.study.entry import SplitRule, Subjects, Usage
from nlmeval.study.history import union


@immutable
class DrawnSplit:
    """The sides that one step settles. Without a rule it settles none."""

    rule: SplitRule | None
    sealed: Bools
    open: Bools

    def recorded(self, usage: Usage, enrolment: Enrolment) -> Usage:
        """The step's usage, with this split."""
        if self.rule is None:
            return usage
        subjects = Subjects(
            scored=usage.subjects.scored,
            sealed=frozenset(enrolment.people[self.sealed].tolist()),
            open=frozenset(enrolment.people[self.open].tolist()),
        )
        return usage.model_copy(update={"split": self.rule, "subjects": subjects})


def draw_split(enrolment: Enrolment, spec: Split, unsuitable: Bools | None = None) -> DrawnSplit:
    """Settle the side of each subject that has none yet, if a hold-out is asked for.

    A lot neither seals nor counts the `unsuitable` subjects, who stay open.
    """
    nobody = np.zeros(len(enrolment.people), np.bool_)
    if not spec.seals:
        return DrawnSplit(None, nobody, nobody)
    _require_same_rule(enrolment, spec)
    data = enrolment.inputs.data
    undecided = ~enrolment.among(union(entry.subjects.split for entry in enrolment.history.entries))
    if spec.holdout_where:  # a condition also settles the side of a subject whose levels are still to come
        chosen = _by_condition(enrolment, spec.holdout_where) & undecided
    else:
        undecided &= enrolment.has_levels
        in_the_lot = undecided if unsuitable is None else undecided & ~unsuitable
        # A person may also be in the file under two IDs.
        once_each = np.unique(enrolment.people[data.first_courses], return_index=True)[1]
        candidates = np.intersect1d(data.person[in_the_lot], once_each)
        chosen = _by_lot(data.by_person(), candidates, spec)[data.person]
    sealed = enrolment.among(enrolment.people[chosen].tolist())
    n_sealed = enrolment.count(sealed & enrolment.has_levels)
    n_subjects = enrolment.count(enrolment.has_levels)
    if undecided[enrolment.has_levels].all() and n_sealed in (0, n_subjects):
        fault = f"the split holds out {n_sealed} of {counted(n_subjects, 'subject')}."
        raise InputError(fault, "each side needs at least one.")
    return DrawnSplit(_rule(spec), sealed, undecided & ~sealed)


def _rule(spec: Split) -> SplitRule:
    if spec.holdout_where:
        return SplitRule(where=spec.holdout_where.canonical)
    return SplitRule(share=spec.holdout, seed=spec.seed, by=spec.stratify)


def _require_same_rule(enrolment: Enrolment, spec: Split) -> None:
    same = [_rule(spec)]
    if spec.holdout_where:  # format 1 stored a condition as it was typed, without its blanks
        same.append(SplitRule(where="".join(spec.holdout_where.text.split())))
    present = enrolment.numbers(enrolment.has_levels)
    for entry in enrolment.history.entries:
        if entry.subjects.split & present and entry.split not in same:
            raise RuleError(
                f"{entry.directory} has already split these subjects, and a split cannot be redrawn.",
                f"leave out the hold-out options to keep that split: `{enrolment.command('score-frozen')}`.",
            )


def strata_of(data: Dataset, column: str | None) -> list[str]:
    """Each subject's value of the column on its first record."""
    if column is None:
        return [""] * data.n_subjects
    _require_no_outcome([column], "stratify")
    return text_column(data, column, carried=True).gather(data.starts[:-1]).fill_null("").to_list()


def _by_lot(data: Dataset, subjects: Ints, spec: Split) -> Bools:
    """A systematic sample: subjects in a seeded order within their strata, taken at even steps."""
    assert spec.holdout is not None
    strata = strata_of(data, spec.stratify)
    order = sorted(subjects, key=lambda i: (strata[i], hashlib.sha256(f"{spec.seed} {data.ids[i]}".encode()).digest()))
    count = int(spec.holdout * len(order) + 0.5 + 1e-9)  # a half rounds up, whatever the share's last digit
    sealed = np.zeros(data.n_subjects, np.bool_)
    sealed[[order[(2 * k + 1) * len(order) // (2 * count)] for k in range(count)]] = True
    return sealed


def _by_condition(enrolment: Enrolment, condition: Condition) -> Bools:
    """The first of a person's records on which the condition has a value decides, for all of their courses."""
    data = enrolment.inputs.data
    name = spelling.option("holdout_where")
    formula = column_formula(condition.text, Origin(name))
    _require_no_outcome(formula.names, "holdout_where")
    truth = evaluate_formula(data, formula)
    if unmatched := unmatched_in(data, formula):
        if len(np.unique(truth[~np.isnan(truth)] != 0)) < 2 and not enrolment.history.entries:
            raise InputError(f"{name}: {' '.join(unmatched)}", "each side needs at least one subject.")
        enrolment.notes += [warning(f"{name}: {statement}", shareable=False) for statement in unmatched]
    known = np.flatnonzero(~np.isnan(truth))[::-1]  # backwards, so that the first record is written last
    person = data.person[data.subject[known]]
    first = np.full(data.n_people, np.nan)
    first[person] = truth[known]
    unclear = np.isnan(first)[data.person] & enrolment.has_levels
    if unclear.any():
        raise InputError(f"{name}: subject {enrolment.names(unclear)} has no value for it.", "fill in the column.")
    differs = (truth[known] != 0) != (first[person] != 0)
    if n_varying := len(np.unique(person[differs])):
        text = f"The hold-out's condition changes within {counted(n_varying, 'subject')}; the first record decides."
        enrolment.notes.append(note(text, shareable=True))
    return np.asarray(np.abs(first[data.person]) > 0)


def _require_no_outcome(columns: list[str], option: str) -> None:
    for column in columns:
        if column.upper() in ("DV", "CENS"):
            fault = f"{spelling.option(option)}: a split that reads {column} is chosen by the outcomes."
            raise InputError(fault, "use a site, a date or the like.")
