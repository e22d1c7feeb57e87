"""What a clinician wants of a level and of its prediction: a target range, and a tolerance."""

import math
from collections.abc import Mapping

from nlmeval.base.immutable import immutable
from nlmeval.specs.values import LARGEST, BadValue, P, Several, Text, number_text


def _amount(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if abs(value) <= LARGEST else math.nan


def _for_endpoint(endpoint: str, text: str) -> str:
    return f"{endpoint}={text}" if endpoint else text


@immutable
class TargetRange:
    """The levels that dosing aims for, both limits included. An end that is left open is infinite.

    >>> str(TargetRange.parse("5.0:10")), TargetRange.parse("parent=:2")
    ('5:10', TargetRange(low=-inf, high=2.0, endpoint='parent'))
    """

    low: float
    high: float
    endpoint: str = ""

    @classmethod
    def parse(cls, text: str) -> "TargetRange":
        endpoint, _, limits = text.rpartition("=")
        first, colon, second = (part.strip() for part in limits.partition(":"))
        low = _amount(first) if first else -math.inf
        high = _amount(second) if second else math.inf
        if not colon or math.isnan(low) or math.isnan(high) or not (first or second):
            raise BadValue("cannot be read.", "write LOW:HIGH, such as 10:20, without a unit.")
        if low >= high:
            raise BadValue("the lower limit must be below the upper one.", "write LOW:HIGH, such as 10:20.")
        # No concentration is below zero, though a normal error gives that a chance.
        return cls(-math.inf if low == 0 and second else low, high, endpoint.strip())

    @property
    def canonical(self) -> str:
        limits = (number_text(limit) if math.isfinite(limit) else "" for limit in (self.low, self.high))
        return _for_endpoint(self.endpoint, ":".join(limits))

    def __str__(self) -> str:
        return self.canonical


@immutable
class Tolerance:
    """How far a prediction may be from its level: by an amount or by a percentage of the level, whichever is more.

    >>> str(Tolerance.parse("20 %, 2.5")), Tolerance.parse("15%").amount
    ('2.5,20%', 0.0)
    """

    amount: float  # 0 where only the other is given
    percent: float
    endpoint: str = ""

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        endpoint, _, sizes = text.rpartition("=")
        parts = [part.strip() for part in sizes.split(",")]
        amounts = [_amount(part) for part in parts if not part.endswith("%")]
        percents = [_amount(part[:-1]) for part in parts if part.endswith("%")]
        hint = "give an amount, a percentage or both, such as 2.5,20%."
        if len(amounts) > 1 or len(percents) > 1 or any(map(math.isnan, amounts + percents)):
            raise BadValue("cannot be read.", hint)
        if min(amounts + percents) < 0 or max(amounts + percents) == 0:
            raise BadValue("must be above zero.", hint)
        return cls(float(sum(amounts)), float(sum(percents)), endpoint.strip())

    @property
    def canonical(self) -> str:
        sizes = [number_text(size) + sign for size, sign in ((self.amount, ""), (self.percent, "%")) if size]
        return _for_endpoint(self.endpoint, ",".join(sizes))

    def __str__(self) -> str:
        return self.canonical


@immutable
class ByEndpoint(Several[P]):
    """One value, or one for each of some endpoints. A value may come as a list of its parts, such as [10, 20]."""

    separator: str = ":"

    def read(self, given: object) -> tuple[P, ...]:
        if isinstance(given, Mapping):
            given = [f"{endpoint}={self._joined(value)}" for endpoint, value in given.items()]
        elif isinstance(given, list | tuple) and given and all(map(self._is_a_part, given)):
            given = self._joined(given)
        values = super().read(given)
        endpoints = [str(value).rpartition("=")[0] for value in values]
        if len(set(endpoints)) < len(endpoints):
            raise BadValue("gives one endpoint two values.", "keep one, or write ENDPOINT= in front of each.")
        return values

    def _is_a_part(self, item: object) -> bool:
        return isinstance(item, int | float) or (isinstance(item, str) and not {self.separator, "="} & set(item))

    def _joined(self, parts: object) -> str:
        return self.separator.join(map(Text().read, parts if isinstance(parts, list | tuple) else [parts]))
