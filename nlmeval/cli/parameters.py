"""The arguments and options that commands share, each declared once."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Argument, Option

from nlmeval.model import choices

if TYPE_CHECKING:
    _Target = str
else:
    _Target = StrEnum("_Target", {name: name for name in get_args(choices.Target)})

DEFAULT_STUDY = Path("nlmeval-study")
_WHAT, _SCORING, _SPLIT, _RUNNING = "What to predict", "Scoring", "Hold-out", "Files and resources"


def _option(text: str, panel: str | None = None, *names: str, metavar: str | None = None) -> object:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Model = Annotated[str, Argument(metavar="MODEL", help="A YAML file, or the name of a built-in model.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A table, or a YAML description that points to one.")]

Study = Annotated[
    Path, Option(envvar="NLMEVAL_STUDY", metavar="DIR", help="The study folder.", rich_help_panel=_RUNNING)
]
Out = Annotated[Path | None, _option("Also copy the main file here.", _RUNNING, metavar="FILE")]
Json = Annotated[bool, _option("Print the summary as JSON, and nothing else.", _RUNNING, "--json")]
Junit = Annotated[Path | None, _option("Write the criteria as JUnit XML.", _RUNNING, metavar="FILE")]
Seed = Annotated[int | None, _option("For every random choice. The default is fixed.", _RUNNING, metavar="N")]
Workers = Annotated[
    int | None, Option(min=1, max=1024, metavar="N", help="Default: every core.", rich_help_panel=_RUNNING)
]
Scheduler = Annotated[str | None, _option("Run repetitions on this Dask cluster.", _RUNNING, metavar="ADDRESS")]

Targets = Annotated[list[_Target] | None, _option("Repeatable; the first is the primary one.", _WHAT, "--target")]
Using = Annotated[
    str | None,
    _option(
        "The levels that an individual target may use: previous (default), first:N, last:N, before:TIME, "
        "earlier:COLUMN, or all (a fit, not a forecast).",
        _WHAT,
        metavar="RULE",
    ),
]
Lead = Annotated[float | None, _option("Use only results available this long before.", _WHAT, metavar="HOURS")]
Covariates = Annotated[choices.CovariateRule | None, _option("Default: known for forecasts, else recorded.", _WHAT)]
Point = Annotated[choices.Point | None, _option("For marginal and posterior. Default: latent-mean.", _WHAT)]
Level = Annotated[float | None, _option("The level of every interval. Default: 0.95.", _WHAT, metavar="SHARE")]
Auc = Annotated[str | None, _option("Also give the AUC over this window.", _WHAT, metavar="START:END")]
Bands = Annotated[str | None, _option("Limits between AUC bands, such as 400,600.", _WHAT, metavar="LIMITS")]

Weight = Annotated[choices.Weight | None, _option("What counts once. Default: subject.", _SCORING)]
By = Annotated[
    list[str] | None, _option("Also score each value of this column. Repeatable.", _SCORING, metavar="COLUMN")
]
Require = Annotated[list[str] | None, _option("Such as 'abs(mdpe) <= 20'. Repeatable.", _SCORING, metavar="EXPR")]
PrimaryMetric = Annotated[
    str | None, _option("Default: rms_log_residual, or log_score for a dispersion update.", _SCORING, metavar="METRIC")
]

Holdout = Annotated[float | None, _option("Seal this share of the subjects for `evaluate`.", _SPLIT, metavar="SHARE")]
HoldoutWhere = Annotated[str | None, _option("Seal the subjects for whom this holds.", _SPLIT, metavar="EXPR")]
Stratify = Annotated[str | None, _option("Seal that share of each value of this column.", _SPLIT, metavar="COLUMN")]
Revises = Annotated[str | None, _option("DATA is a corrected version of that step's.", _SPLIT, metavar="STEP")]

Method = Annotated[choices.Method | None, _option("Default: offset.")]
DfCorrection = Annotated[bool, _option("Widen dispersion for the estimated offset and slope.", None, "--df-correction")]
Free = Annotated[
    list[str],
    _option("Parameters, random effects or covariances (a:b), or structural, random, residual or all.", metavar="A,B"),
]
Prior = Annotated[bool, _option("Shrink toward the frozen values, by their `se`.", None, "--prior")]
PriorWidth = Annotated[float | None, _option("Shrink with this relative SD where there is no `se`.", metavar="SHARE")]
Bootstrap = Annotated[int | None, _option("Also refit on this many resamples of the subjects.", metavar="N")]
Folds = Annotated[int | None, _option("Repeat the update inside this many folds of subjects.", metavar="K")]
Repeats = Annotated[int | None, _option("Draw the folds this many times.", metavar="R")]
Average = Annotated[bool, _option("Add the per-subject average of the models as a candidate.", None, "--average")]
Replicates = Annotated[int | None, _option("Default: 1.", metavar="N")]
ObservationsOnly = Annotated[bool, _option("Write just REPLICATE, ID, TIME and DV.", None, "--observations-only")]
Figures = Annotated[Path | None, _option("Also save each figure here, as SVG and PNG.", metavar="DIR")]
NoIndividuals = Annotated[bool, _option("Leave out IDs and single-patient values.", None, "--no-individuals")]
