"""Levels and predictions against a target range and a tolerance.

A value's place is −1 below the range, 0 within it and 1 above it.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Floats, Ints, Sides
from nlmeval.base.errors import InputError, listing
from nlmeval.base.special import ndtr
from nlmeval.data.assay import Limits
from nlmeval.data.dataset import ABOVE_LIMIT, BELOW_LIMIT, Dataset
from nlmeval.prediction.predictive import Predictive
from nlmeval.prediction.targets import Forecast
from nlmeval.specs.goals import TargetRange, Tolerance
from nlmeval.specs.groups import Aiming

G = TypeVar("G", TargetRange, Tolerance)

CHANCES = ("p_below_range", "p_in_range", "p_above_range")
_ROUNDING = 1e-9  # relative; a change of unit must not move a level that lies on a limit


class Goals(NamedTuple):
    """The target range and the tolerance of each of some records, in the model's units. NaN where there is none."""

    low: Floats
    high: Floats
    amount: Floats
    percent: Floats

    @classmethod
    def of(cls, asked: Aiming, endpoints: Sequence[str], data: Dataset) -> "Goals | None":
        """Give every record's goals, if any were asked for. They are stated in the unit of the data's levels."""
        if not (asked.range or asked.tolerance):
            return None
        table = np.full((len(endpoints), 4), np.nan)
        for position, limits in _by_position("range", asked.range, endpoints).items():
            table[position, :2] = limits.low, limits.high
        for position, tolerance in _by_position("tolerance", asked.tolerance, endpoints).items():
            table[position, 2:] = tolerance.amount, tolerance.percent
        if data.level_factors:
            table[:, :3] *= np.array(data.level_factors)[: len(endpoints), None]
        return cls(*table[np.where(data.is_dose, 0, data.endpoint)].T)

    def take(self, rows: Ints) -> "Goals":
        """Keep these rows."""
        return Goals(*(values[rows] for values in self))

    @np.errstate(invalid="ignore")
    def places(self, values: Floats, sides: Sides | None = None) -> Floats:
        """Place [row, anything] values. A censored one is placed only if all that lies beyond its limit is alike.

        >>> goals = Goals(*np.array([[5.0], [10.0], [np.nan], [np.nan]]))
        >>> goals.places(np.array([[4.0, 5.0, 11.0, 5.0, 6.0]]), np.array([[0, 0, 0, 1, 1]])).tolist()
        [[-1.0, 0.0, 1.0, -1.0, nan]]
        """
        low, high = self.low[:, None], self.high[:, None]
        slack = _ROUNDING * np.abs(np.where(np.isfinite(values), values, 0.0))
        places = 1.0 * (values - slack > high) - (values + slack < low)
        if sides is not None and sides.any():
            if_below = np.select([values - slack <= low, np.isinf(low) & (places == 0)], [-1.0, 0.0], np.nan)
            if_above = np.select([values + slack >= high, np.isinf(high) & (places == 0)], [1.0, 0.0], np.nan)
            places = np.select([sides == BELOW_LIMIT, sides == ABOVE_LIMIT], [if_below, if_above], places)
        return np.where(np.isnan(values) | np.isnan(low), np.nan, places)

    def can_place(self, limits: Limits) -> Bools:
        """Say which rows have a range, and an assay that would place any level, censored or not."""
        reach = np.column_stack(limits)
        ends = self.places(reach, np.where(np.isinf(reach), 0, [BELOW_LIMIT, ABOVE_LIMIT]).astype(np.int8))
        return np.asarray(~np.isnan(ends).any(axis=1))

    def chances(self, predictive: Predictive) -> Floats:
        """Give each row's probabilities that a new measurement is below, in and above the range, as [3, row]."""
        limits = np.column_stack([self.low, self.high])
        scores, _ = predictive.locate(np.where(np.isfinite(limits), limits, 1.0))
        up_to = np.where(np.isinf(limits), limits > 0, ndtr(scores))
        up_to[np.isnan(limits) | np.isnan(scores)] = np.nan
        return np.array([up_to[:, 0], up_to[:, 1] - up_to[:, 0], 1 - up_to[:, 1]])

    def chance_columns(self, forecast: Forecast) -> dict[str, Floats]:
        """Give the probabilities for a forecast's table, if it has a distribution and there is a range."""
        if np.isnan(self.low).all() or (predictive := forecast.predictive) is None:
            return {}
        return dict(zip(CHANCES, self.take(forecast.records).chances(predictive), strict=True))

    def point_terms(self, observed: Floats, sides: Sides, predicted: Floats) -> dict[str, Floats]:
        """Give the [row, replicate] terms of `range_agreement` and `accuracy`, which are 100 for a hit."""
        places = self.places(observed, sides)
        agrees = places == self.places(predicted[:, None])
        allowed = np.maximum(self.amount[:, None], self.percent[:, None] / 100 * observed)
        is_close = np.abs(predicted[:, None] - observed) <= allowed * (1 + _ROUNDING)
        return {
            "range_agreement": np.where(np.isnan(places), np.nan, 100.0 * agrees),
            "accuracy": np.where((sides == 0) & (allowed > 0), 100.0 * is_close, np.nan),
        }

    def chance_terms(self, observed: Floats, sides: Sides, predictive: Predictive, limits: Limits) -> dict[str, Floats]:
        """Give the terms of Brier's score (1950, Mon Weather Rev 78:1), with the place and the chances behind it.

        Only rows whose assay can place every level count. To drop just the levels that it failed to place would keep
        outcomes according to what they were.
        """
        places = np.where(self.can_place(limits)[:, None], self.places(observed, sides), np.nan)
        chances = dict(zip(CHANCES, self.chances(predictive)[:, :, None], strict=True))
        brier = np.where(np.isnan(places), np.nan, ((places == 0) - chances["p_in_range"]) ** 2)
        return {"range_brier": brier, "place": places, **chances}


def _by_position(option: str, given: Sequence[G], endpoints: Sequence[str]) -> dict[int, G]:
    """Give each endpoint's value. One is named, or numbered from 1; a value without either serves the others."""
    known = {str(position + 1): position for position in range(len(endpoints))}
    known |= {name: position for position, name in enumerate(endpoints)}
    found = {position: each for each in given if not each.endpoint for position in range(len(endpoints))}
    for each in given:
        if each.endpoint in known:
            found[known[each.endpoint]] = each
        elif each.endpoint:
            fault = f"{spelling.option(option, each)}: the model has no endpoint {each.endpoint}."
            raise InputError(fault, f"it has {listing(list(endpoints))}. Give one's name, or its number from 1.")
    return found


def require_clear_goals(asked: Aiming, endpoints: Sequence[str], data: Dataset) -> None:
    """Refuse an endpoint that the model lacks, and one concentration for the levels of several endpoints."""
    Goals.of(asked, endpoints, data)
    measured = [endpoints[position] for position in np.unique(data.endpoint[data.is_level])]
    amounts = [each for each in asked.tolerance if each.amount]
    for option, given in (("range", asked.range), ("tolerance", amounts)):
        for each in given:
            if not each.endpoint and len(measured) > 1:
                fault = f"{spelling.option(option, each)}: the data have levels of {listing(measured)}."
                named = spelling.option(option, f"{measured[0]}={each}")
                raise InputError(fault, f"say which it is for, as in {named}; each may have its own.")
