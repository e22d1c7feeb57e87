"""The result of `compare`."""

from itertools import groupby

import polars as pl
from pydantic import Field

from nlmeval.data.characteristics import Characteristic, OutsideRange
from nlmeval.model.choices import Target
from nlmeval.results import columns
from nlmeval.results.files import JsonFile, Table
from nlmeval.results.frozen import VpcRow
from nlmeval.results.records import Columns, Real, Row
from nlmeval.results.scores import BandDisagreement, CriterionResult, PivotalSubject, Scored
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.evidence import Evidence
from nlmeval.specs.recipe import Selection

AVERAGE = "model-average"
ALL_ENDPOINTS = "all endpoints"  # the endpoint of the ranking that decides, where there are several
MANY_MODELS = 10  # with more, a terminal gets one whole ranking, and the first rows of the other tables
_LABELS: Columns = {"model": pl.String, "evidence": pl.String}


class RankRow(Row):
    """One model's place in one ranking. The first ranking is the one that decides."""

    endpoint: str
    target: Target
    rank: int
    model: str
    metric: str
    estimate: Real
    lower: Real
    upper: Real
    behind_best: Real  # the paired distance from the best, with its interval
    behind_lower: Real
    behind_upper: Real
    win_share: float
    evidence: Evidence
    in_best_set: bool | None = None  # these data cannot tell it from the best; None in steps that did not test it


class ModelRow(Row):
    """What one model is, and how many of the subjects are of the kind that it was developed in."""

    model: str
    rank: int | None
    source: str | None
    population: str | None  # from the list under `Population:` in its notes
    notes: str | None  # without such a list, the sentence of its notes that counts patients
    n_developed_on: int | None
    structure: str
    covariates: str | None
    n_random_effects: int
    ranges_of: str | None  # the covariates that have a range
    n_in_range: int | None  # the subjects who stay within all of them; None if there is none
    share_in_range: Real


class ErrorRow(Row):
    """Weighted percentiles of the prediction error, 100 (P − O) / O."""

    endpoint: str
    target: str
    stratum: str
    p5: Real
    p25: Real
    p50: Real
    p75: Real
    p95: Real
    n_subjects: int
    n_observations: int


class CriterionRow(Row):
    """One model's outcome on one criterion, with one of the metrics that decided it."""

    model: str
    evidence: Evidence | None
    criterion: str
    endpoint: str
    target: str
    stratum: str
    outcome: str
    metric: str | None = None
    estimate: Real = None
    lower: Real = None
    upper: Real = None


class Comparison(Scored):
    """Several frozen models, ranked on the same rows. `model_name` is the best single model's."""

    command = "compare"

    options: CompareSpec
    statuses: dict[str, int]
    cohort: list[Characteristic]
    applicability: dict[str, list[OutsideRange]]  # by model
    failures: dict[str, str]  # why each of these models could not be scored
    needs: dict[str, list[str]] = Field(default={})  # what the data's description lacks for some of those
    unranked: dict[str, str] = Field(default={})  # why each of these was scored, but lacks the metric that decides
    ranks: list[RankRow] = Field(validation_alias="ranking", serialization_alias="ranking")
    winner: str  # may be the average
    best_model: str
    hangs_on: list[PivotalSubject] = Field(default=[])
    bands: list[BandDisagreement] = Field(default=[])
    in_full: list[str] = Field(default=[])  # the models that have expected ranges and diagnostics, best first
    model_rows: list[ModelRow] = Field(default=[], validation_alias="models", serialization_alias="models")
    criteria_by_model: dict[str, list[CriterionResult]] = Field(default={})  # `criteria` are the winner's

    ranking = Table(RankRow.columns())
    left_out = Table({"model": pl.String, "scored": pl.Boolean, "reason": pl.String})  # the models without a rank
    models = Table(ModelRow.columns())
    errors = Table(_LABELS | ErrorRow.columns())
    passes = Table(CriterionRow.columns())
    vpc = Table(_LABELS | VpcRow.columns())
    vpc_one_step = Table(_LABELS | VpcRow.columns())
    predictions = Table(columns.PREDICTIONS)
    candidates = JsonFile(lambda content: Selection.model_validate_json(content))

    @property
    def rankings(self) -> list[list[RankRow]]:
        """The rows of each endpoint and target, starting with those that decided the winner."""
        return [list(rows) for _, rows in groupby(self.ranks, lambda row: (row.endpoint, row.target))]

    @property
    def headline(self) -> str:
        return f"best: {self.winner}"
