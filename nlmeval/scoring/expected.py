"""The range of each metric that the model expects of itself, from cohorts simulated on the same design."""

from collections.abc import Mapping

import numpy as np

from nlmeval.base.arrays import Floats, Ints, batches, run_starts, select_lists
from nlmeval.base.executor import in_threads, streamed
from nlmeval.model.choices import Weight
from nlmeval.scoring import metrics
from nlmeval.scoring.bootstrap import central_range
from nlmeval.scoring.metrics import Terms
from nlmeval.scoring.rows import Rows, assay_limits
from nlmeval.scoring.weights import level_weights

Stratum = tuple[int, str]  # an endpoint, and a label
Strata = Mapping[Stratum, Ints]  # each stratum's rows, in order
Ranges = dict[Stratum, dict[str, tuple[float, float]]]

_CELLS_AT_ONCE = 60_000  # about twenty terms of this size are in memory together
_MEDIAN_CELLS_AT_ONCE = 4 * _CELLS_AT_ONCE  # medians need far fewer arrays
_BATCHES_AHEAD = 8  # for each thread; their results are small, and the threads stay busy


def expected_ranges(rows: Rows, strata: Strata, weight: Weight, confidence: float) -> Ranges:
    """Give the central range of each metric over the simulated cohorts that the rows carry."""
    limits = assay_limits(rows.data)
    totals = _simulated_totals(rows, strata, limits, weight)
    medians = _simulated_medians(rows, strata, limits, weight)
    tail = (1 - confidence) / 2
    ranges = {}
    for stratum, members in strata.items():
        simulated = metrics.from_totals(totals[stratum], len(members)) | medians[stratum]
        ranges[stratum] = {name: central_range(values, tail) for name, values in simulated.items()}
    return ranges


def _simulated_totals(rows: Rows, strata: Strata, limits: Floats, weight: Weight) -> dict[Stratum, Terms]:
    """Sum each term over each simulated cohort. Sums add up, so a few subjects are taken at a time."""
    assert rows.simulated is not None
    subject = rows.subject
    taper = rows.taper
    starts = np.append(run_starts(subject), len(subject))

    def totals_of(subjects: Ints) -> dict[Stratum, Terms]:
        _, part = select_lists(starts, subjects)
        terms = rows.take(part).simulated_terms(limits)
        result = {}
        for stratum, members in strata.items():
            first, stop = np.searchsorted(members, [part[0], part[-1] + 1])
            own = members[first:stop]
            if not len(own):
                continue
            own_terms = terms
            if len(own) < len(part):
                own_terms = {name: values[own - part[0]] for name, values in terms.items()}
            totals = metrics.subject_totals(own_terms, run_starts(subject[own]), weight, taper[own])
            result[stratum] = {name: values.sum(axis=0) for name, values in totals.items()}
        return result

    sums: dict[Stratum, Terms] = {stratum: {} for stratum in strata}
    groups = batches(np.diff(starts) * rows.simulated.shape[1], _CELLS_AT_ONCE)
    for partial in streamed(totals_of, groups, "expected ranges", ahead=_BATCHES_AHEAD):
        for stratum, totals in partial.items():
            sums[stratum] = {name: values + sums[stratum].get(name, 0.0) for name, values in totals.items()}
    return sums


def _simulated_medians(rows: Rows, strata: Strata, limits: Floats, weight: Weight) -> dict[Stratum, Terms]:
    """Give each simulated cohort's median-type metrics. A median needs every row, so cohorts are taken in batches."""
    simulated = rows.simulated
    assert simulated is not None
    subject = rows.subject
    taper = rows.taper

    def medians_of(replicates: Ints) -> dict[Stratum, Terms]:
        values = simulated[:, replicates].astype(np.float64)
        levels = np.where(values < limits[rows.records, None], np.nan, values)
        result: dict[Stratum, Terms] = {stratum: {} for stratum in strata}
        for family, names in metrics.medians_by_family().items():
            errors = metrics.ERRORS[family](levels, rows.prediction)
            for stratum, members in strata.items():
                own = errors[members]
                weights = level_weights(weight, taper[members], ~np.isnan(own), run_starts(subject[members]))
                # Sorting is quickest along contiguous memory.
                own = np.ascontiguousarray(own.T)
                weights = np.ascontiguousarray(weights.T)
                for name in names:
                    result[stratum][name] = metrics.weighted_median(metrics.MEDIANS[name](own), weights)
        return result

    parts = in_threads(medians_of, batches(np.full(simulated.shape[1], len(subject)), _MEDIAN_CELLS_AT_ONCE))
    return {
        stratum: {name: np.concatenate([part[stratum][name] for part in parts]) for name in metrics.MEDIANS}
        for stratum in strata
    }
