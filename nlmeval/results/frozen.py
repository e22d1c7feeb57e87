"""The result of `score-frozen`."""

from collections.abc import Mapping
from typing import Literal

import polars as pl
from pydantic import Field, computed_field

from nlmeval.base.spelling import shell_command
from nlmeval.data.characteristics import Characteristic, OutsideRange
from nlmeval.model.choices import Target
from nlmeval.results import columns
from nlmeval.results.files import ModelFile, Table
from nlmeval.results.records import Real, Record, Row
from nlmeval.results.scores import MetricRow, Scored, ScoreRow
from nlmeval.specs.advice import Advice, UpdateSpec, Verdict, advised_update
from nlmeval.specs.commands import ScoreSpec
from nlmeval.specs.evidence import Evidence


class NpdeTests(Record):
    """Of one endpoint's NPDE. With too few of them there is only `n`."""

    n: int
    mean: Real = None
    se_mean: Real = None
    variance: Real = None
    se_variance: Real = None
    skewness: Real = None
    excess_kurtosis: Real = None
    p_mean_adjusted: Real = None
    p_variance_adjusted: Real = None
    p_normality_adjusted: Real = None
    p_global: Real = None


class Npde(Record):
    simulations: int
    decorrelation: Literal["cholesky"]
    of: Literal["one-step-ahead", "population"] = "population"  # the scores that `tests` are about
    tests: dict[str, NpdeTests]  # by endpoint
    population_tests: dict[str, NpdeTests] = Field(default={})  # a true model can fail these under adaptive dosing


class RandomEffectCheck(Record):
    """Whether a random effect suits the cohort. The data may say too little for a mean and a variance ratio."""

    effect: str
    variance: float
    n: int
    shrinkage: Real
    mean: Real = None
    mean_lower: Real = None
    mean_upper: Real = None
    variance_ratio: Real = None
    variance_ratio_lower: Real = None
    variance_ratio_upper: Real = None
    consistent: bool


class CheckRow(Row):
    """One departure that the verdict looked for. Sizes are log ratios. Format 1 lacks the fields with a default."""

    endpoint: str | None  # None for a number that all endpoints share
    kind: str
    name: str
    effect: Real
    se: Real
    lower: Real = None  # of a 90% interval
    upper: Real = None
    gain: Real = None  # in −2 log likelihood
    p: Real
    margin: float
    clear: bool | None = None
    flagged: bool  # clear, and beyond the margin
    ruled_out: bool | None = None


class VpcRow(Row):
    """One statistic of one bin of the visual predictive check."""

    endpoint: str
    axis: str
    bin_lower: float
    bin_upper: float
    x: float
    n: int
    statistic: str
    observed: Real
    simulated: Real
    simulated_lower: Real
    simulated_upper: Real
    n_subjects: int | None = None  # older steps lack it


class CovariateCost(MetricRow):
    """What not knowing later covariates costs a forecast: the estimate is `honest` minus `retrospective`."""

    honest: Real  # the score of the forecast that was asked for
    retrospective: Real  # and of the same forecast with the covariates as recorded


class FrozenScore(Scored):
    """The untouched model's scores, diagnostics and advice."""

    command = "score-frozen"

    options: ScoreSpec
    statuses: dict[str, int]
    cohort: list[Characteristic]
    outside_range: list[OutsideRange]
    overall_baselines: list[ScoreRow] = Field(default=[], validation_alias="baselines", serialization_alias="baselines")
    covariate_costs: list[CovariateCost] = Field(default=[])  # the headline rows of covariate_cost.csv
    without_likelihood: str | None = None  # why there are only point errors, if so
    npde: Npde | None
    ofv: Real  # NONMEM's objective
    ofv_method: str
    ofv_importance_sampling: Real = None  # the exact one, which format 1 lacks
    ofv_importance_sampling_se: Real = None
    random_effects: list[RandomEffectCheck]
    evidence: Evidence | None = None  # of the verdict and the diagnostics; None in steps from before this was stored
    verdict: Verdict | None = None  # format 1 has none
    advice: Advice
    advice_target: Target
    advice_free: list[str]  # the parameters that an advised refit would change
    advice_gain: Real = None  # in the log score of a new subject's level
    advice_runs_check: bool = True  # for check-data: whether `check` can show the fault, as it cannot for single levels
    advice_command: str | None = None

    predictions = Table(columns.PREDICTIONS)
    etas = Table(columns.ETAS)
    baselines = Table(ScoreRow.columns())
    residuals = Table(columns.RESIDUALS, others=pl.Float64)
    effects = Table(columns.EFFECTS)
    objectives = Table(columns.OBJECTIVES)
    vpc = Table(VpcRow.columns())
    vpc_one_step = Table(VpcRow.columns())
    curves = Table(columns.CURVES)
    curve_doses = Table(columns.CURVE_DOSES)
    covariate_cost = Table(CovariateCost.columns())
    checks = Table(CheckRow.columns())
    frozen = ModelFile()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def advice_reasons(self) -> list[str]:
        return [remark.text for remark in self.remarks if remark.kind == "reason"]

    @property
    def advised_update(self) -> UpdateSpec | None:
        """The update that follows the advice, if any does."""
        return advised_update(self.advice, self.advice_free, self.options)

    def command_to_follow(self, model: str, data: str, more_options: Mapping[str, object]) -> str | None:
        """The command line that follows the advice, for these files."""
        if update := self.advised_update:
            return shell_command(update.command, model, data, options={**update.as_typed(), **more_options})
        if self.advice == "check-data" and self.advice_runs_check:
            return shell_command("check", model, data, options=more_options)
        return None

    @property
    def headline(self) -> str:
        return f"{self.verdict}; advice: {self.advice}" if self.verdict else f"advice: {self.advice}"
