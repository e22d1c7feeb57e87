"""[a, b, ...], the convolution of exp(−at), exp(−bt), ...: what a chain of compartments with these rates passes on.

Up to its sign, it is a divided difference of the exponential, so [a, ..., b] = ([a, ...] − [..., b]) / (b − a). One
rate taken j times gives tʲ⁻¹ exp(−kt) / (j − 1)!. With one other rate, the recurrence cancels where (k − a) t is small,
so there it is run backwards from Taylor's series (McCurdy, Ng and Parlett 1984, Mathematics of Computation 43:501).
"""

from collections import Counter
from collections.abc import Callable, Collection

from nlmeval.engine.emitters.rounding import Rounded
from nlmeval.engine.emitters.writer import Writer
from nlmeval.engine.native.vectors import Vector
from nlmeval.engine.pattern import NO_DECAY

Modes = tuple[int, ...]  # the numbers of some rates of decay, sorted, and each as often as it occurs

_NEGLIGIBLE = 1e-17  # a term of the series, relative to the first


def _near(repeats: int) -> float:
    """Return the |k − a| t below which the recurrence would lose over a digit and a half, for so many repeats of k."""
    return repeats**2 / (repeats + 8)


def _series(repeats: int) -> list[float]:
    """Return the coefficients of [k, ..., k, a] / (t [k, ..., k]), in powers of (k − a) t."""
    coefficients = [1 / repeats]
    while repeats * coefficients[-1] * _near(repeats) ** (len(coefficients) - 1) > _NEGLIGIBLE:
        coefficients.append(coefficients[-1] / (repeats + len(coefficients)))
    return coefficients[:-1]


def _without(modes: Modes, mode: int) -> Modes:
    place = modes.index(mode)
    return modes[:place] + modes[place + 1 :]


class Convolutions:
    """Emits the `wanted` convolutions over one span, and each that they rest on, once.

    `decay(a)` gives a mode's rate, and `per_gap(a, b)` gives 1 / (b − a).
    """

    def __init__(
        self,
        writer: Writer,
        span: Vector,
        wanted: Collection[Modes],
        decay: Callable[[int], Vector],
        per_gap: Callable[[int, int], Vector],
    ) -> None:
        self._writer = writer
        self._span = span
        self._wanted = wanted
        self._decay = decay
        self._per_gap = per_gap
        self._known: dict[Modes, Rounded] = {}

    def of(self, modes: Modes) -> Rounded:
        """Return the convolution of these modes."""
        if modes not in self._known:
            self._add(modes)
        return self._known[modes]

    def _most_repeats(self, mode: int, beside: int) -> int:
        return max(modes.count(mode) for modes in self._wanted if beside in modes)

    def _add(self, modes: Modes) -> None:
        counts = Counter(modes)
        commonest = max(counts, key=lambda mode: (counts[mode], self._most_repeats(mode, mode)))
        others = [mode for mode in counts if mode != commonest]
        if not others:
            value = self._repeated(modes)
            self._known[modes] = Rounded(value, value)
        elif counts[commonest] == len(modes) - 1:
            self._add_pairs(commonest, others[0])
        else:  # the commonest is kept for `_add_pairs`, in which least cancels
            ends = others if len(others) > 1 and counts[commonest] > 1 else list(counts)
            self._known[modes] = self._by_recurrence(modes, ends[0], ends[-1])

    def _repeated(self, modes: Modes) -> Vector:
        if len(modes) > 1:
            return self.of(modes[1:]).value * (self._span * (1 / (len(modes) - 1)))
        return (
            self._writer.number(1.0) if modes[0] == NO_DECAY else (-self._decay(modes[0]) * self._span).function("exp")
        )

    def _by_recurrence(self, modes: Modes, first: int, last: int) -> Rounded:
        difference = self.of(_without(modes, last)) - self.of(_without(modes, first))
        return difference * Rounded.of(self._per_gap(first, last))

    def _add_pairs(self, repeated: int, other: int) -> None:
        """Add [k, a], [k, k, a] and so on, as far as they are wanted."""
        most = self._most_repeats(repeated, other)
        keys = {count: tuple(sorted([repeated] * count + [other])) for count in range(1, most + 1)}
        for modes in keys.values():
            if modes not in self._known:
                self._known[modes] = self._by_recurrence(modes, other, repeated)
        gap = self._decay(repeated) - self._decay(other)
        distance = (gap * self._span).function("abs")

        def backwards() -> list[Vector]:
            vectors: list[Vector] = []
            value = self.of((repeated,) * most).value * self._span * (gap * self._span).polynomial(_series(most))
            for count in reversed(keys):
                is_near = distance.compare("<", _near(count))
                forwards = self._known[keys[count]]
                vectors = [is_near.choose(value, forwards.value), is_near.choose(value, forwards.size), *vectors]
                value = self.of((repeated,) * count).value + gap * value
            return vectors

        self.of((repeated,) * most)  # what is first emitted in a branch could not be used after it
        as_they_are = [part for modes in keys.values() for part in (self.of(modes).value, self.of(modes).size)]
        mended = self._writer.if_any(distance.compare("<", _near(most)), backwards, as_they_are)
        self._known |= zip(keys.values(), map(Rounded, mended[::2], mended[1::2]), strict=True)
