"""From rows to scores: every metric in every stratum, with its interval and the range that the model expects."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats, Ints, batches, run_starts, select_lists
from nlmeval.base.executor import in_threads, streamed
from nlmeval.model.choices import Weight
from nlmeval.scoring.bootstrap import Resamples, central_range, interval
from nlmeval.scoring.metrics import (
    FAMILIES,
    MEDIANS,
    Terms,
    from_totals,
    percent_errors,
    row_weights,
    subject_totals,
    weighted_median,
)
from nlmeval.scoring.rows import Rows, assay_limits
from nlmeval.specs.metrics import METRICS

Stratum = tuple[int, str]  # an endpoint, and a label
_CELLS_AT_ONCE = 60_000


@dataclass(frozen=True)
class Score:
    estimate: float
    resampled: Floats
    n_subjects: int
    n_observations: int


Scores = dict[Stratum, dict[str, Score]]
Ranges = dict[Stratum, dict[str, tuple[float, float]]]


def _strata(frame: pl.DataFrame) -> Iterator[tuple[Stratum, Ints]]:
    """Endpoints are never pooled."""
    frame = frame.select("endpoint", pl.lit("all").alias("whole"), pl.col("^stratum .*$")).with_row_index("row")
    for column in frame.columns[2:]:
        groups = frame.group_by("endpoint", column).agg("row")
        keyed = [((endpoint, label), rows) for endpoint, label, rows in zip(*groups, strict=True)]
        for key, rows in sorted(keyed, key=lambda group: (group[0][0], _natural(group[0][1]))):
            yield key, np.sort(rows.to_numpy()).astype(np.int64)


def _natural(label: str) -> list[Any]:
    return [float(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+(?:\.[0-9]+)?)", label))]


@dataclass(frozen=True)
class Scorer:
    """Scores on the same resamples of these subjects, so that any two are paired."""

    ids: tuple[str, ...]
    resamples: Resamples
    weight: Weight
    confidence: float

    @classmethod
    def of(cls, ids: tuple[str, ...], weight: Weight, confidence: float, seed: int) -> "Scorer":
        return cls(ids, Resamples.draw(len(ids), seed), weight, confidence)

    def score(self, frame: pl.DataFrame) -> Scores:
        """A level may have several rows, one for each repeat of a cross-validation."""
        position = pl.col("id").cast(pl.Enum(self.ids)).to_physical().cast(pl.Int64)
        frame = frame.with_columns(subject=position).drop("id")
        frame = frame if frame["subject"].is_sorted() else frame.sort("subject", maintain_order=True)
        strata = list(_strata(frame))
        results = in_threads(
            lambda stratum: self._score_stratum(frame if len(stratum[1]) == len(frame) else frame[stratum[1]]),
            strata,
            "resampling",
        )
        return {key: result for (key, _), result in zip(strata, results, strict=True)}

    def _score_stratum(self, frame: pl.DataFrame) -> dict[str, Score]:
        subject, by_subject = frame["subject"].to_numpy(), self.weight == "subject"
        first, is_new = run_starts(subject), frame["line"].is_first_distinct().to_numpy()
        terms = {name: frame[name].to_numpy() for names in FAMILIES.values() for name in names if name in frame}
        totals = subject_totals(terms, first, by_subject)
        matrix = np.column_stack(list(totals.values()))
        with np.errstate(invalid="ignore"):
            sums = np.column_stack([matrix.sum(axis=0), self.resamples.sums(subject[first], matrix)])
        values = from_totals(dict(zip(totals, sums, strict=True)), int(is_new.sum()))
        weights = row_weights(~np.isnan(terms["pe"]), first, by_subject)
        for metric, term in MEDIANS.items():
            middle = weighted_median(terms[term][None], weights[None])
            values[metric] = np.append(middle, self.resamples.medians(subject, terms[term], weights))
        counts = {
            family: (int((totals[family] > 0).sum()), int((is_new & ~np.isnan(terms[names[0]])).sum()))
            for family, names in FAMILIES.items()
            if family in totals
        }
        return {
            name: Score(float(values[name][0]), values[name][1:], *counts[metric.rows])
            for name, metric in METRICS.items()
            if name in values
        }

    def expected(self, rows: Rows, frame: pl.DataFrame) -> Ranges:
        """The central range of each metric over cohorts simulated from the model on this design."""
        if rows.simulated is None:
            return {}
        strata, limits, subject = dict(_strata(frame)), assay_limits(rows.data), rows.subject
        by_subject, replicates = self.weight == "subject", rows.simulated.shape[1]
        starts = np.append(run_starts(subject), len(subject))

        def totals_of(subjects: Ints) -> dict[Stratum, Terms]:
            part = select_lists(starts, subjects)[1]
            terms, result = rows.take(part).simulated_terms(limits), {}
            for key, members in strata.items():
                own = members[slice(*np.searchsorted(members, [part[0], part[-1] + 1]))]
                if len(own):
                    chosen = terms if len(own) == len(part) else {name: v[own - part[0]] for name, v in terms.items()}
                    totals = subject_totals(chosen, run_starts(subject[own]), by_subject)
                    result[key] = {name: values.sum(axis=0) for name, values in totals.items()}
            return result

        def medians_of(columns: Ints) -> dict[Stratum, Terms]:
            assert rows.simulated is not None
            values = rows.simulated[:, columns].astype(np.float64)
            errors = percent_errors(np.where(values < limits[rows.records, None], np.nan, values), rows.prediction)
            result = {}
            for key, members in strata.items():
                weights = row_weights(~np.isnan(errors[members]), run_starts(subject[members]), by_subject)
                own, weights = np.ascontiguousarray(errors[members].T), np.ascontiguousarray(weights.T)
                result[key] = {"mdpe": weighted_median(own, weights), "mdape": weighted_median(np.abs(own), weights)}
            return result

        sums: dict[Stratum, Terms] = {key: {} for key in strata}
        for part in streamed(totals_of, batches(np.diff(starts) * replicates, _CELLS_AT_ONCE), "expected ranges", 8):
            for key, totals in part.items():
                sums[key] = {name: values + sums[key].get(name, 0.0) for name, values in totals.items()}
        medians = in_threads(medians_of, batches(np.full(replicates, len(subject)), 4 * _CELLS_AT_ONCE))
        ranges = {}
        for key, members in strata.items():
            metrics = from_totals(sums[key], len(members))
            metrics |= {name: np.concatenate([part[key][name] for part in medians]) for name in MEDIANS}
            ranges[key] = {name: central_range(values, (1 - self.confidence) / 2) for name, values in metrics.items()}
        return ranges

    def table(self, scores: Scores, endpoints: tuple[str, ...], target: str, expected: Ranges) -> pl.DataFrame:
        return pl.DataFrame(
            [
                (
                    *(endpoints[key[0]], target, key[1], name, score.estimate),
                    *interval(score.resampled, self.confidence, score.n_subjects),
                    *expected.get(key, {}).get(name, (np.nan, np.nan)),
                    *(score.n_subjects, score.n_observations),
                )
                for key, metrics in scores.items()
                for name, score in metrics.items()
            ],
            dict.fromkeys(("endpoint", "target", "stratum", "metric"), pl.String)
            | dict.fromkeys(("estimate", "lower", "upper", "expected_lower", "expected_upper"), pl.Float64)
            | dict.fromkeys(("n_subjects", "n_observations"), pl.Int64),
            orient="row",
        )


def on_common_rows(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Frames of the same rows, each term left only where it is defined for all."""
    for leader, *_ in FAMILIES.values():
        if all(leader in frame for frame in frames):
            undefined = np.any([frame[leader].is_nan().to_numpy() for frame in frames], axis=0)
            frames = [
                frame.with_columns(pl.Series(leader, np.where(undefined, np.nan, frame[leader]))) for frame in frames
            ]
    return frames


def difference(new: Score, old: Score) -> Score:
    with np.errstate(invalid="ignore"):
        return Score(new.estimate - old.estimate, new.resampled - old.resampled, new.n_subjects, new.n_observations)


def shortfall(metric: str, score: Score) -> Score:
    """How far a score is from the ideal, so that lower is always better."""
    ideal = METRICS[metric].ideal
    if ideal is None:
        return score
    return Score(abs(score.estimate - ideal), np.abs(score.resampled - ideal), score.n_subjects, score.n_observations)
