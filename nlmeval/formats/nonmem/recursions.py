"""What the code's variables hand on from one record to the next."""

from dataclasses import field
from typing import ClassVar

from nlmeval.base.immutable import immutable
from nlmeval.formats.assignments import Variables
from nlmeval.formats.nonmem.columns import IS_FIRST_RECORD
from nlmeval.formats.nonmem.reserved import array_of
from nlmeval.formats.terms import ONE, ZERO, Term, apply, bare, constant, item, leaf, leaves, number, substitute, within

NEWIND = leaf("unknown", "NEWIND")
DOSTIM = leaf("unknown", "DOSTIM")
_NEWIND_VALUES = (0, 1, 2)  # on the data's first record, on another subject's first, and on any other
_STARTS_THE_AMOUNTS = apply("or", IS_FIRST_RECORD, apply(">=", item("EVID"), number(3)))  # as A_0FLG does


@immutable
class Recursions:
    """Each variable's value at the end of a record, in which a `retained` leaf is a value from the record before."""

    AT_DOSES: ClassVar[str] = "$PK also runs as a lagged or additional dose arrives"

    final: Variables
    final_in_pk: Variables = field(default_factory=dict)  # at the end of a call of $PK alone
    has_calls_at_doses: bool = False
    off_the_records: dict[str, str] = field(default_factory=dict)  # why a variable may change not once a record

    def stated(self, root: Term) -> Term:
        """Return a term with `retained` for each variable that it reads before assigning it, and without NEWIND."""
        known = {leaf("unknown", "A_0FLG"): _STARTS_THE_AMOUNTS}
        if not self.has_calls_at_doses:
            known[DOSTIM] = ZERO
        for term in leaves("unknown", root):
            # Verbatim code and $DES share COM, and so it may hold anything.
            if term.text in self.final and array_of(term.text) != "COM":
                known[term] = leaf("retained", term.text)
        return substitute(root, known | _without_newind(root))

    def update_of(self, name: str, in_pk: bool = False) -> Term:
        """Return a variable's value at the end of a record, or of $PK. Where none is assigned, it keeps the last."""
        earlier = leaf("retained", name)
        value = (self.final_in_pk if in_pk else self.final).get(name, earlier)
        return substitute(self.stated(value), {leaf("unset", name): earlier})

    def assignment_of(self, name: str) -> tuple[Term, Term]:
        """Return the condition under which a record gives a variable a new value, and that value."""
        return _assignment(self.update_of(name), leaf("retained", name))

    def updates_for(self, *roots: Term) -> dict[str, Term]:
        """Return the update of each variable whose earlier value these terms read, directly or not."""
        updates: dict[str, Term] = {}
        waiting = leaves("retained", *roots)
        while waiting:
            name = waiting.pop().text
            if name not in updates:
                updates[name] = self.update_of(name)
                waiting += leaves("retained", updates[name])
        return updates

    def depends_on_data_alone(self, root: Term) -> bool:
        """Say whether a term, and each earlier value that it reads, is free of parameters, effects and amounts."""
        terms = within(root, *self.updates_for(root).values())
        return all(term.parts or term.kind in ("number", "item", "retained", "unset") for term in terms)

    def is_a_baseline(self, name: str) -> bool:
        """Say whether a variable changes on a subject's first record alone."""
        later = substitute(self.update_of(name), {IS_FIRST_RECORD: ZERO})
        return all(term.kind == "named" or term is leaf("retained", name) for term in within(later))


def _assignment(update: Term, earlier: Term) -> tuple[Term, Term]:
    """Split an update into the condition under which it assigns a new value, and that value."""
    choice = bare(update)
    if choice is earlier:
        return ZERO, ZERO
    if choice.kind != "if" or earlier not in within(choice):
        return ONE, choice
    condition, yes, no = choice.parts
    yes_assigns, yes_value = _assignment(yes, earlier)
    no_assigns, no_value = _assignment(no, earlier)
    if no_assigns is ZERO:
        return apply("and", condition, yes_assigns), yes_value
    if yes_assigns is ZERO:
        return apply("and", apply("not", condition), no_assigns), no_value
    return apply("if", condition, yes_assigns, no_assigns), apply("if", condition, yes_value, no_value)


def _without_newind(root: Term) -> dict[Term, Term]:
    """Restate each term of NEWIND alone by FIRST_RECORD, unless it treats the first subject unlike the others."""
    restated = {}
    has_other_inputs: dict[Term, bool] = {}
    for term in within(root):
        is_other_input = not term.parts and term is not NEWIND and term.kind != "number"
        has_other_inputs[term] = is_other_input or any(has_other_inputs[part] for part in term.parts)
        if has_other_inputs[term] or term.kind == "named" or constant(term) is not None:
            continue
        very_first, first, later = (constant(substitute(term, {NEWIND: number(each)})) for each in _NEWIND_VALUES)
        if first is not None and later is not None and very_first == first:
            restated[term] = _on_first_record(number(first), number(later))
    return restated


def _on_first_record(first: Term, later: Term) -> Term:
    if (first, later) == (ONE, ZERO):
        return IS_FIRST_RECORD
    if (first, later) == (ZERO, ONE):
        return apply("not", IS_FIRST_RECORD)
    return apply("if", IS_FIRST_RECORD, first, later)
