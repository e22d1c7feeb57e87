"""The results of `recalibrate` and `refit`."""

from typing import Literal

import polars as pl
from pydantic import Field

from nlmeval.model.choices import Method
from nlmeval.results import columns
from nlmeval.results.base import Analysis, Messages
from nlmeval.results.files import ModelFile, Table
from nlmeval.results.records import Real, Record, Row
from nlmeval.results.scores import Scored
from nlmeval.specs.commands import RecalibrateSpec, RefitSpec


class EstimateRow(Row):
    parameter: str
    kind: str  # structural, random, residual or calibration
    frozen: Real  # None for one that an edit added
    estimate: Real
    se: Real
    lower: Real
    upper: Real
    endpoint: str | None = None  # of a calibration
    bootstrap_se: Real = None
    bootstrap_lower: Real = None
    bootstrap_upper: Real = None


class Update(Scored):
    """A new `model`. Its scores are on the subjects that it was estimated from, so they are a fit."""

    main_file = "model"

    estimate_rows: list[EstimateRow] = Field(validation_alias="estimates", serialization_alias="estimates")
    updated_hash: str

    model = ModelFile()
    estimates = Table(EstimateRow.columns())


class Recalibration(Update):
    """A correction of the model's levels or, by least squares, of one target's predictions."""

    command = "recalibrate"

    options: RecalibrateSpec
    update: Literal["recalibration"]
    method: Method
    n_left_out: int

    influence = Table(columns.INFLUENCE)

    @property
    def is_bound(self) -> bool:
        """Whether it was estimated by least squares, and so corrects one target alone."""
        return self.options.estimator == "least-squares"

    @property
    def headline(self) -> str:
        return self.method


class RefitAttempt(Analysis):
    """What is known of a refit, whether or not it found a minimum."""

    command = "refit"

    options: RefitSpec
    update: Literal["refit"]
    free: list[str]
    n_changed: dict[str, int]  # by kind of parameter
    edited_name: str | None = None  # if it started from the user's edit of the frozen model


class FailedRefit(RefitAttempt):
    """A refit that made no model. A study records it, since it used the outcomes."""

    converged: Literal[False]
    error: str
    hint: str

    def messages(self) -> Messages:
        return [*super().messages(), ("error", f"{self.error}\nhint: {self.hint}")]

    @property
    def headline(self) -> str:
        return f"failed; free: {', '.join(self.free)}"


class BootstrapFits(Record):
    resamples: int
    converged: int


class RandomEffectsStructure(Record):
    effects: list[str]
    correlated: list[str]


class Refit(Update, RefitAttempt):
    """New estimates of the named parameters."""

    converged: Literal[True]
    ofv: Real  # NONMEM's objective, whichever was minimised
    frozen_ofv: Real
    ofv_change: Real
    ofv_method: str
    ofv_importance_sampling: Real  # the exact objective
    ofv_importance_sampling_se: Real = None  # format 1 lacks these two
    frozen_ofv_importance_sampling: Real = None
    prior_penalty: float
    standard_errors: str  # how they were found
    on_bound: list[str]
    unidentified: list[str]
    condition_number: Real
    evaluations: int
    random_effects_structure: RandomEffectsStructure
    residual_model: dict[str, str]  # by endpoint
    bootstrap_fits: BootstrapFits | None = Field(
        default=None, validation_alias="bootstrap", serialization_alias="bootstrap"
    )

    objectives = Table(columns.OBJECTIVES)
    bootstrap = Table({}, others=pl.Float64)

    @property
    def is_exact(self) -> bool:
        """Whether the exact objective was minimised, and differs from NONMEM's: that takes random effects."""
        return self.options.estimator == "likelihood" and bool(self.random_effects_structure.effects)

    @property
    def headline(self) -> str:
        return f"free: {', '.join(self.free)}"
