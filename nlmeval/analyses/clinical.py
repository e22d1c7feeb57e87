"""The answers to a clinician's questions, for one model or several."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np
import polars as pl

from nlmeval.analyses.model_scores import ModelScores
from nlmeval.analyses.scores import labelled
from nlmeval.base import spelling
from nlmeval.base.errors import counted
from nlmeval.base.immutable import immutable
from nlmeval.data.assay import assay_limits
from nlmeval.results.clinical import RangeBin, RangeCheck
from nlmeval.results.records import Remark, note, warning
from nlmeval.results.scores import Scored
from nlmeval.scoring import reliability
from nlmeval.scoring.goals import Goals
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.groups import Accruing, Exposure, Scoring
from nlmeval.updating.candidate import Candidate
from nlmeval.updating.common_units import level_units

R = TypeVar("R", bound=Scored)
Models = Mapping[str, tuple[ModelScores, Evidence]]  # by name, the best first, each with the label that it has earned

_MOST_WITH_BINS = 3  # models; the bins' intervals are costly, and no figure has room for more
_MISTAKEN_UNIT = 5  # a range that is this many times beyond every level was probably meant in another unit


@immutable
class ClinicalAnswers:
    """Whichever of the tables were asked for."""

    tables: dict[str, pl.DataFrame]  # by a result's attribute
    range_checks: list[RangeCheck]
    remarks: list[Remark]

    @classmethod
    def of(cls, models: Models, like: Candidate, scorer: Scorer, spec: Scoring) -> "ClinicalAnswers":
        """Gather them from the models' rows, which are all in the units of `like`."""
        parts: dict[str, list[pl.DataFrame]] = {}
        for name, (own, earned) in models.items():
            if own.exposure is not None:
                parts.setdefault("exposure", []).append(labelled(own.exposure, name, earned, spec))
            if own.earlier_levels is not None:
                parts.setdefault("earlier_levels", []).append(labelled(own.earlier_levels, name, earned, spec))
            if own.auc_agreement is not None:
                labels = (pl.lit(name).alias("model"), pl.lit("individual_fit").alias("evidence"))
                parts.setdefault("auc_agreement", []).append(own.auc_agreement.select(*labels, pl.all()))
        tables = {attribute: pl.concat(own, how="diagonal") for attribute, own in parts.items()}
        remarks = [*_what_is_missing(spec, tables), *_what_failed(models)]
        goals = Goals.of(spec, like.model.endpoints, like.data)
        if goals is None or not spec.range:
            return cls(tables, [], remarks)
        checks, bins = _range_checks(models, like, goals, scorer, spec)
        if bins:
            tables["range_calibration"] = RangeBin.frame(bins)
        return cls(tables, checks, [*remarks, *_doubts_about_the_range(like, goals)])

    def added_to(self, result: R) -> R:
        """Give the result with these tables and remarks."""
        if self.range_checks:
            result = result.updated(range_checks=self.range_checks)
        return result.updated(remarks=result.remarks + self.remarks).with_files(**self.tables)


def _range_checks(
    models: Models, like: Candidate, goals: Goals, scorer: Scorer, spec: Scoring
) -> tuple[list[RangeCheck], list[RangeBin]]:
    checks = []
    bins = []
    for position, (name, (own, earned)) in enumerate(models.items()):
        for target, frame in own.scored.frames.items():
            keys = {"model": name, "evidence": spec.evidence(target, earned), "target": target}
            for endpoint, stratum, part in reliability.parts_to_check(frame):
                keys |= {"endpoint": like.model.endpoints[endpoint], "stratum": stratum}
                record = (like.data.is_level & (like.data.endpoint == endpoint)).argmax()
                limits = {
                    "low": goals.low[record],
                    "high": goals.high[record],
                    "unit": level_units(like.model)[endpoint],
                }
                checks.append(RangeCheck.model_validate(keys | limits | reliability.check(part, scorer)))
                if position < _MOST_WITH_BINS:
                    bins += [RangeBin.model_validate(keys | row) for row in reliability.bins(part, scorer)]
    return checks, bins


def _what_is_missing(spec: Scoring, tables: Mapping[str, pl.DataFrame]) -> Iterator[Remark]:
    if (most := spec.part(Accruing).earlier_levels) and "earlier_levels" not in tables:
        text = f"No level could be forecast from {counted(most, 'earlier level')}, so there is no table of them."
        yield note(text, shareable=True)
    if spec.part(Exposure).auc and "auc_agreement" not in tables:
        text = "No AUC is set against that from all levels: that needs drug in the window, and levels to leave out."
        yield note(text, shareable=True)


def _what_failed(models: Models) -> Iterator[Remark]:
    for name, (own, _) in models.items():
        if reason := own.why_no_earlier_levels:
            yield warning(f"The table of earlier levels is left out for model {name}: {reason}", shareable=False)


def _doubts_about_the_range(like: Candidate, goals: Goals) -> Iterator[Remark]:
    data = like.data
    option = spelling.option("range")
    hidden = ~goals.can_place(assay_limits(data)) & ~np.isnan(goals.low)
    for position, endpoint in enumerate(like.model.endpoints):
        own = data.is_level & (data.endpoint == position)
        of = f" of {endpoint}" if len(like.model.endpoints) > 1 else ""
        levels = data.level[own]
        is_far = np.all(levels * _MISTAKEN_UNIT < goals.low[own]) or np.all(levels > goals.high[own] * _MISTAKEN_UNIT)
        if own.any() and is_far:
            yield warning(f"No level{of} comes near {option}, which is in the data's unit.", shareable=True)
        if n_hidden := int((own & hidden).sum()):
            text = (
                f"The chance of being in range is not checked for {counted(n_hidden, 'level')}{of}: a limit of "
                "quantification hides which side of the range some levels of that assay are on."
            )
            yield note(text, shareable=True)
