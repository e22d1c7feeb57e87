"""Numbers that carry a bound on their rounding error (Higham, Accuracy and Stability of Numerical Algorithms, §3.3)."""

from nlmeval.base.immutable import immutable
from nlmeval.engine.native.vectors import Vector

_MOST_CANCELLED = 1e4  # leaves twelve digits


@immutable
class Rounded:
    """A value, and the size that it would have if no terms had cancelled. Its error is that size's rounding."""

    value: Vector
    size: Vector

    @classmethod
    def of(cls, value: Vector) -> "Rounded":
        """Wrap a value in which nothing has cancelled."""
        return cls(value, value.function("abs"))

    def __add__(self, other: "Rounded") -> "Rounded":
        return Rounded(self.value + other.value, self.size + other.size)

    def __sub__(self, other: "Rounded") -> "Rounded":
        return Rounded(self.value - other.value, self.size + other.size)

    def __mul__(self, other: "Rounded") -> "Rounded":
        return Rounded(self.value * other.value, self.size * other.size)

    def is_precise(self) -> Vector:
        """Mark the lanes that are finite, and have kept enough digits."""
        return (self.size - self.value.function("abs") * _MOST_CANCELLED).compare("<=", 0.0)
