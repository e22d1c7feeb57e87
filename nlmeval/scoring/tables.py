"""From rows to scores: every metric in every stratum, with its interval and the range that the model expects."""

from dataclasses import replace

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Floats, Ints, owners, run_starts
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.model.choices import Weight
from nlmeval.scoring.bootstrap import RankedRows, Resamples
from nlmeval.scoring.expected import Ranges as Ranges
from nlmeval.scoring.expected import meeting
from nlmeval.scoring.intervals import SHARES, Score, difference_interval, score_interval, spread
from nlmeval.scoring.medians import weighted_quantiles
from nlmeval.scoring.metrics import (
    FAMILIES,
    MEDIANS,
    Terms,
    from_totals,
    medians_by_family,
    subject_totals,
)
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.strata import Stratum, strata_of
from nlmeval.scoring.weights import level_weights
from nlmeval.specs.metrics import METRICS

_SCHEMA = {
    "endpoint": pl.String,
    "target": pl.String,
    "stratum": pl.String,
    "metric": pl.String,
    "estimate": pl.Float64,
    "lower": pl.Float64,
    "upper": pl.Float64,
    "expected_lower": pl.Float64,
    "expected_upper": pl.Float64,
    "n_subjects": pl.Int64,
    "n_observations": pl.Int64,
}


_ANY_SEED = 0  # for resamples that only measure a spread

Scores = dict[Stratum, dict[str, Score]]


def _widened(name: str, ends: tuple[float, float], factor: float) -> tuple[float, float]:
    """Stretch a range about its middle, but not beyond the values that the metric can take."""
    lower, upper = ends
    more = (factor - 1) * (upper - lower) / 2
    metric = METRICS[name]
    if name in SHARES:
        return max(lower - more, 0.0), min(upper + more, 100.0)
    is_a_size = (metric.ideal == 0 and not metric.signed) or name == "npde_variance"
    return max(lower - more, 0.0) if is_a_size else lower - more, upper + more


@immutable
class Scorer:
    """Scores on the same resamples of these subjects, so that any two are paired."""

    ids: tuple[str, ...]  # each once, so that a person's courses are resampled together
    resamples: Resamples
    weight: Weight
    confidence: float

    @classmethod
    def of(cls, ids: tuple[str, ...], weight: Weight, confidence: float, seed: int) -> "Scorer":
        """Draw resamples of these subjects, and make a scorer that uses them."""
        return cls(ids, Resamples.draw(len(ids), seed), weight, confidence)

    def weights(self, frame: pl.DataFrame, term: str) -> Floats:
        """Give each row's weight in the mean of this term: 0 where it is undefined. Rows are grouped by subject."""
        first_rows = run_starts(frame["id"].rle_id().to_numpy().astype(np.int64))
        return level_weights(self.weight, frame["taper"].to_numpy(), ~np.isnan(frame[term].to_numpy()), first_rows)

    def score(self, frame: pl.DataFrame) -> Scores:
        """Score a `Rows.frame`. A level may have several rows, one for each repeat of a cross-validation."""
        position = pl.col("id").cast(pl.Enum(self.ids)).to_physical().cast(pl.Int64)
        frame = frame.with_columns(subject=position).drop("id")
        if not frame["subject"].is_sorted():
            frame = frame.sort("subject", maintain_order=True)

        subject = frame["subject"].to_numpy()
        taper = frame["taper"].to_numpy()
        is_first_repeat = frame["line"].is_first_distinct().to_numpy()
        terms = {name: frame[name].to_numpy() for names in FAMILIES.values() for name in names if name in frame}

        def score_rows(rows: Ints) -> dict[str, Score]:
            own = slice(None) if len(rows) == len(frame) else rows  # which spares the largest copies
            own_terms = {name: values[own] for name, values in terms.items()}
            return self._score_stratum(own_terms, subject[own], taper[own], is_first_repeat[own])

        strata = strata_of(frame)
        return dict(zip(strata, in_threads(score_rows, list(strata.values()), "resampling"), strict=True))

    def _score_stratum(self, terms: Terms, subject: Ints, taper: Floats, is_first_repeat: Bools) -> dict[str, Score]:
        first_rows = run_starts(subject)
        totals = subject_totals(terms, first_rows, self.weight, taper)
        ranked = self._ranked(terms, first_rows, taper)
        values = self._values(totals, ranked, subject[first_rows], int(is_first_repeat.sum()))

        counts = {}
        for family, (leading_term, *_) in FAMILIES.items():
            if family in totals:
                n_subjects = int((totals[family] > 0).sum())
                counted = is_first_repeat & ~np.isnan(terms[leading_term])
                counts[family] = (n_subjects, int(counted.sum()), float(taper[counted].sum()))
        return {
            name: Score(float(values[name][0]), values[name][1:], *counts[metric.rows])
            for name, metric in METRICS.items()
            if name in values and (counts[metric.rows][1] or not metric.needs)  # an endpoint may have no goal
        }

    def _values(self, totals: Terms, ranked: dict[str, RankedRows], subjects: Ints, n_levels: int) -> Terms:
        """Give each metric's value on the cohort, followed by the resamples'. One pass over those serves all."""
        matrix = np.column_stack([*totals.values(), *(rows.halves(len(subjects)) for rows in ranked.values())])
        with np.errstate(invalid="ignore"):
            sums = np.column_stack([matrix.sum(axis=0), self.resamples.sums(subjects, matrix)])
        values = from_totals(dict(zip(totals, sums, strict=False)), n_levels)
        for (name, rows), halves in zip(ranked.items(), np.split(sums[len(totals) :, 1:], len(ranked)), strict=True):
            estimate = weighted_quantiles(rows.values, rows.weights, np.array([0.5]))
            values[name] = np.append(estimate, self.resamples.medians(rows, subjects, halves))
        return values

    def _ranked(self, terms: Terms, first_rows: Ints, taper: Floats) -> dict[str, RankedRows]:
        """Sort the rows for each median-type metric."""
        owner = owners(np.append(first_rows, len(taper)))
        ranked: dict[str, RankedRows] = {}
        for family, names in medians_by_family().items():
            errors = terms[FAMILIES[family][0]]
            weights = level_weights(self.weight, taper, ~np.isnan(errors), first_rows)
            ranked |= {name: RankedRows.of(owner, MEDIANS[name](errors), weights) for name in names}
        return ranked

    def allowing_for_courses(self, ranges: Ranges, frame: pl.DataFrame, rows: Rows) -> Ranges:
        """Widen the ranges, which simulate a person's courses as strangers, by the root of the design effect.

        That is a score's standard error when people are resampled, over the one when courses are (Kish 1965, Survey
        Sampling). No range is narrowed.
        """
        if not ranges or len(run_starts(rows.subject)) == len(run_starts(rows.person)):
            return ranges
        courses = pl.Series("id", rows.subject).cast(pl.String)
        names = tuple(courses.unique(maintain_order=True))
        of_courses = replace(self, ids=names, resamples=Resamples.draw(len(names), _ANY_SEED, len(self.resamples)))
        by_course = of_courses.score(frame.with_columns(courses))
        by_person = self.score(frame)
        widened: Ranges = {stratum: {} for stratum in ranges}
        for stratum, metrics in ranges.items():
            for name, ends in metrics.items():
                apart = by_course[stratum].get(name)
                together = by_person[stratum].get(name)
                is_clustered = apart and together and together.n_subjects < apart.n_subjects and spread(apart) > 0
                factor = spread(together) / spread(apart) if apart and together and is_clustered else 1.0
                widened[stratum][name] = _widened(name, ends, factor) if factor > 1 else ends
        return widened

    def table(
        self, scores: Scores, endpoints: tuple[str, ...], target: str, expected: Ranges, differences: bool = False
    ) -> pl.DataFrame:
        """Tabulate one target's scores, or `differences` between scores, with a row for each stratum and metric."""
        interval = difference_interval if differences else score_interval
        table = []
        for stratum, metrics in scores.items():
            endpoint, label = stratum
            for name, score in metrics.items():
                keys = (endpoints[endpoint], target, label, name)
                ends = interval(name, score, self.confidence)
                expected_ends = meeting(score.estimate, expected.get(stratum, {}).get(name, (np.nan, np.nan)))
                table.append((*keys, score.estimate, *ends, *expected_ends, score.n_subjects, score.n_observations))
        return pl.DataFrame(table, _SCHEMA, orient="row")


def on_common_rows(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Take frames of the same rows, and leave each family of terms defined only where it is defined in all."""
    for leading_term, *_ in FAMILIES.values():
        if all(leading_term in frame for frame in frames):
            undefined = np.any([frame[leading_term].is_nan().to_numpy() for frame in frames], axis=0)
            frames = [
                frame.with_columns(pl.Series(leading_term, np.where(undefined, np.nan, frame[leading_term])))
                for frame in frames
            ]
    return frames
