"""The range of each metric that the model expects of itself, from levels simulated one step ahead."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches, run_starts
from nlmeval.base.executor import in_threads, streamed
from nlmeval.data.assay import assay_limits
from nlmeval.model.choices import Weight
from nlmeval.prediction.information import n_preceding
from nlmeval.prediction.layout import AT
from nlmeval.scoring import metrics
from nlmeval.scoring.medians import weighted_medians
from nlmeval.scoring.metrics import FAMILIES, Terms
from nlmeval.scoring.rows import Rows, SimulatedSteps
from nlmeval.scoring.strata import Strata, Stratum

Range = tuple[float, float]
Ranges = dict[Stratum, dict[str, Range]]
Totals = dict[Stratum, Terms]  # the weighted sum of each term, for each simulated cohort

_CELLS_AT_ONCE = 60_000  # about twenty terms of this size are in memory together
_MEDIAN_CELLS_AT_ONCE = 4 * _CELLS_AT_ONCE  # medians need far fewer arrays
_BATCHES_AHEAD = 8  # for each thread; their results are small, and the threads stay busy
_ROUNDING = 1e-9  # relative; equal shares differ by less when their terms are summed in another order
# A range of whole counts may miss by these multiples of the stated rate: at 95%, it holds 92% to 98.5%.
_FEWEST_MISSES = 0.3
_MOST_MISSES = 1.6


def expected_ranges(
    rows: Rows, steps: SimulatedSteps, strata: Strata, totals: Totals, weight: Weight, confidence: float
) -> Ranges:
    """Give each metric's central range over the simulated cohorts, from these rows' `simulated_totals`."""
    strata = _with_ranges(rows, steps, strata, weight)
    if not strata:
        return {}
    medians = _simulated_medians(rows, steps, strata, _weights(rows, weight))
    is_first = n_preceding(rows.data, rows.records) == 0
    is_in_later_course = ~rows.is_in_first_course
    ranges = {}
    for stratum, members in strata.items():
        simulated = metrics.from_totals(totals[stratum], len(members)) | medians[stratum]
        if rows.is_population and not is_first[members].all():
            # Population NPDE are decorrelated, which leaves only a subject's first level at its own normal score.
            del simulated["npde_mean"], simulated["npde_variance"]
        if is_in_later_course[members].any():
            # A later course often starts on the dose that suited the person, which flattens the line of a true model.
            del simulated["calibration_intercept"], simulated["calibration_slope"]
        ranges[stratum] = {name: holding_range(values, confidence) for name, values in simulated.items()}
    return ranges


def _with_ranges(rows: Rows, steps: SimulatedSteps, strata: Strata, weight: Weight) -> Strata:
    """Keep the strata whose levels were all simulated one step ahead, and whose weights depend on no later level."""
    return {
        stratum: members
        for stratum, members in strata.items()
        if steps.is_stepwise[members].all() and (weight != "subject" or _weighs_all_alike(rows, members))
    }


def _weights(rows: Rows, weight: Weight) -> Floats:
    return rows.taper if weight == "tapered" else np.ones(len(rows.records))


def _weighs_all_alike(rows: Rows, members: Ints) -> bool:
    """Say whether one weight for each subject comes to one for each level, in every metric."""
    counts = np.diff(run_starts(rows.person[members]), append=len(members))
    return bool((counts == counts[0]).all() and (counts[0] == 1 or not rows.censored[members].any()))


def holding_range(values: Floats, confidence: float) -> Range:
    """Give a range that holds another such value with this probability, ends included; or NaN if there is none.

    The k-th of K values has k / (K + 1) of the distribution below it. A share of few levels takes few values, so each
    end may move in by one value, to bring the probability nearest to the stated one.

    >>> holding_range(np.arange(1.0, 200), 0.95), holding_range(np.repeat([0.0, 100.0], 100), 0.95)
    ((5.0, 195.0), (nan, nan))
    """
    ordered = np.sort(values[np.isfinite(values)])
    count = len(ordered)
    if 2 * count <= len(values):
        return np.nan, np.nan
    beyond = max(round((count + 1) * (1 - confidence) / 2) - 1, 0)
    lower, upper = float(ordered[beyond]), float(ordered[-1 - beyond])
    slack = _ROUNDING * max(abs(lower), abs(upper))
    below, up_to_lower, short_of_upper, up_to_upper = np.searchsorted(
        ordered, [lower - slack, lower + slack, upper - slack, upper + slack]
    ).tolist()
    if up_to_lower - below == 1 and up_to_upper - short_of_upper == 1:
        return lower, upper

    # Each candidate is a slice of the ordered values.
    slices = [(first, stop) for first in (below, up_to_lower) for stop in (up_to_upper, short_of_upper)]
    misses = {(first, stop): (1 - (stop - first) / count) / (1 - confidence) for first, stop in slices}
    first, stop = min(slices, key=lambda each: abs(misses[each] - 1))
    if not _FEWEST_MISSES <= misses[first, stop] <= _MOST_MISSES:
        return np.nan, np.nan
    return float(ordered[first]), float(ordered[stop - 1])


def meeting(estimate: float, expected: Range) -> Range:
    """Set an end that differs from the estimate only by rounding error to the estimate, which then lies inside."""
    lower, upper = (estimate if math.isclose(end, estimate, rel_tol=_ROUNDING) else end for end in expected)
    return lower, upper


def simulated_totals(rows: Rows, steps: SimulatedSteps, strata: Strata, weight: Weight) -> Totals:
    """Score the simulated levels against the rows' predictions. Sums add up, so a few rows are taken at a time."""
    strata = _with_ranges(rows, steps, strata, weight)
    if not strata:
        return {}
    rows = replace(rows, simulated=steps.values)
    limits = assay_limits(rows.data)
    weights = _weights(rows, weight)

    def totals_of(part: Ints) -> Totals:
        in_part = {}
        for stratum, members in strata.items():
            first, stop = np.searchsorted(members, [part[0], part[-1] + 1])
            if first < stop:
                in_part[stratum] = members[first:stop]
        stratum_weights = np.zeros((len(in_part), len(part)))
        for position, own in enumerate(in_part.values()):
            stratum_weights[position, own - part[0]] = weights[own]

        terms = rows.take(part).simulated_terms(limits)
        totals = {}
        for family, names in FAMILIES.items():
            if names[0] not in terms:
                continue
            defined = ~np.isnan(terms[names[0]])
            totals[family] = stratum_weights @ defined
            for name in names:
                values = terms[name] if defined.all() else np.where(defined, terms[name], 0.0)
                totals[name] = _weighted_sums(stratum_weights, values)
        return {stratum: {name: sums[at] for name, sums in totals.items()} for at, stratum in enumerate(in_part)}

    parts = batches(np.full(len(rows.records), steps.values.shape[1]), _CELLS_AT_ONCE)
    return added_totals(streamed(totals_of, parts, "expected ranges", ahead=_BATCHES_AHEAD))


def added_totals(parts: Iterable[Totals]) -> Totals:
    """Add up the totals of different rows."""
    totals: Totals = {}
    for part in parts:
        for stratum, terms in part.items():
            so_far = totals.get(stratum, {})
            totals[stratum] = {name: values + so_far.get(name, 0.0) for name, values in terms.items()}
    return totals


@np.errstate(invalid="ignore")
def _weighted_sums(weights: Floats, values: Floats) -> Floats:
    """Give [stratum, replicate] sums. A value that is not finite makes only its own strata's sums NaN."""
    sums = weights @ values
    if np.isfinite(sums).all():
        return sums
    finite = np.isfinite(values)
    return np.where(weights @ ~finite > 0, np.nan, weights @ np.where(finite, values, 0.0))


def _simulated_medians(rows: Rows, steps: SimulatedSteps, strata: Strata, weights: Floats) -> dict[Stratum, Terms]:
    """Give each simulated cohort's median-type metrics. A median needs every row, so cohorts are taken in batches."""
    simulated = steps.values
    own_limits = assay_limits(rows.data).take(rows.records)

    def medians_of(replicates: Ints) -> dict[Stratum, Terms]:
        values = simulated[:, replicates].astype(np.float64)
        levels = np.where(own_limits.sides(values) == AT, values, np.nan)
        result: dict[Stratum, Terms] = {stratum: {} for stratum in strata}
        for family, names in metrics.medians_by_family().items():
            errors = np.ascontiguousarray(metrics.ERRORS[family](levels, rows.prediction).T)
            for name in names:
                terms = metrics.MEDIANS[name](errors)
                for stratum, members in strata.items():
                    result[stratum][name] = weighted_medians(terms, weights, members)
        return result

    parts = in_threads(medians_of, batches(np.full(simulated.shape[1], len(simulated)), _MEDIAN_CELLS_AT_ONCE))
    return {
        stratum: {name: np.concatenate([part[stratum][name] for part in parts]) for name in metrics.MEDIANS}
        for stratum in strata
    }
