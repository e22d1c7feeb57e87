"""Which entries of a linear system's matrix, and of its exponential, can differ from zero."""

from functools import cached_property

from nlmeval.base.immutable import immutable
from nlmeval.model.flows import reachable

LOST = -1  # the row that holds what has left the column's group
NO_DECAY = -1  # the twin of a compartment that nothing leaves

Entry = tuple[int, int]  # (row, column), or (receiver, giver)


@immutable
class Pattern:
    """The shape of dx/dt = A x + u. Column `n_states + k` of the exponential is the response to the k-th input.

    A *group* is a largest set of compartments that can all reach each other.
    """

    n_states: int
    couplings: tuple[Entry, ...]  # of A
    inputs: tuple[int, ...]  # the compartments that may have a constant inflow
    twins: tuple[int, ...]  # for each compartment, the first whose rate of loss is the same expression
    has_transits: bool

    @cached_property
    def reach(self) -> list[frozenset[int]]:
        """For each compartment, those that its contents can come to, itself included."""
        states = range(self.n_states)
        receivers = {giver: {row for row, column in self.couplings if column == giver} for giver in states}
        return [reachable([state], receivers) for state in states]

    @cached_property
    def groups(self) -> list[list[int]]:
        """For each compartment, its group."""
        return [sorted(other for other in seen if own in self.reach[other]) for own, seen in enumerate(self.reach)]

    @cached_property
    def ordered_groups(self) -> list[list[int]]:
        """Each group once, and after all that flow into it."""
        distinct = [group for state, group in enumerate(self.groups) if group[0] == state]
        return sorted(distinct, key=lambda group: -len(self.reach[group[0]]))

    @cached_property
    def rates(self) -> list[Entry]:
        """The entries of A, and then the rate at which each compartment's contents leave its group."""
        return [*self.couplings, *((LOST, state) for state in range(self.n_states))]

    @cached_property
    def entries(self) -> list[Entry]:
        """The entries of the exponential, column by column."""
        entries = []
        for column, start in enumerate((*range(self.n_states), *self.inputs)):
            entries += [(row, column) for row in sorted(self.reach[start])]
            if column < self.n_states:
                entries.append((LOST, column))
        return entries

    @property
    def longest_path(self) -> int:
        """A bound on the number of flows between an amount or an input and any compartment that it reaches."""
        return max(len(seen) - (state not in self.inputs) for state, seen in enumerate(self.reach))

    @property
    def products(self) -> int:
        """How many multiplications it takes to square the exponential."""
        return sum(len(self.reach[row]) for row, _ in self.entries if row != LOST)
