"""What a search needs of an objective. The exact likelihood and FOCEI both provide it."""

from typing import Protocol

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine


@immutable
class Slopes:
    """Each subject's objective at one set of parameters, and how it changes across some brackets about that set."""

    contributions: Floats  # [subject]; not finite where the model fails
    differences: Floats  # [subject, bracket]
    likelihood: "Likelihood"  # the one to use for parameters nearby


class Likelihood(Protocol):
    """An objective, with the modes or draws that make it smooth near some parameters.

    It never changes, and can be pickled. Parameters are vectors as the engine takes them.
    """

    @property
    def engine(self) -> Engine:
        """The model and the data."""

    @property
    def method(self) -> str:
        """The objective's name in a report."""

    @property
    def bracket(self) -> float:
        """The width of the one-sided differences that its gradient comes from, in coordinates like logarithms."""

    @property
    def noisy(self) -> bool:
        """Whether it has an ODE solver's noise or the kinks of draws, so that second differences must be wide."""

    def contributions(self, parameter_sets: Floats) -> Floats:
        """Return the objective as [set, subject]."""

    def slopes(self, parameters: Floats, lows: Floats, highs: Floats) -> Slopes:
        """Return the objective, and its change from each set in `lows` to the matching one in `highs`."""

    def renewed(self, parameters: Floats) -> "Likelihood":
        """Return the objective with modes or draws that suit these parameters, however far they have moved."""

    def take(self, subjects: Ints) -> "Likelihood":
        """Return the objective of these subjects alone. They must be distinct, and in ascending order."""
