"""What a model's routine reads and writes."""

from typing import NamedTuple

from nlmeval.engine.layout import TIME

ARRAYS = ("values", "amounts", "results")  # the arguments of every routine

Place = tuple[str, int]  # one of those arrays, and a position in it
TIME_PLACE: Place = ("values", TIME)


class Body(NamedTuple):
    """The nodes that a routine loads from its arrays, and those that it computes and stores in them."""

    loads: dict[int, Place]
    stores: list[tuple[int | None, Place]]  # None stores a zero

    @property
    def roots(self) -> list[int]:
        """The nodes that it stores."""
        return [root for root, _ in self.stores if root is not None]


class Depots(NamedTuple):
    """The compartments whose exact amounts the ODE solver is given, and the body of `Method.routines["depots"]`."""

    positions: tuple[int, ...]
    body: Body
