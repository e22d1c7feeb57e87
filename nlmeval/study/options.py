"""Everything that a step can be asked, from the command line or from a plan."""

import math
from dataclasses import dataclass
from typing import Any

from nlmeval.base.errors import InputError, near_miss
from nlmeval.model.choices import CovariateRule, Method, Point, Target, Weight
from nlmeval.model.definition import Model
from nlmeval.prediction.request import DEFAULT_SEED, Request, resolve_request
from nlmeval.scoring.catalogue import METRICS

_OPEN_RANGES = {"level": (0, 1), "holdout": (0, 1), "prior_width": (0, math.inf)}
_CLOSED_RANGES = {
    "lead": (0, 1e9), "seed": (0, 2**63), "folds": (2, 10**6), "repeats": (1, 1000), "bootstrap": (0, 100_000),
    "replicates": (1, 10**7),
}  # fmt: skip
_NEEDS = {"stratify": "holdout", "bands": "auc"}


@dataclass(frozen=True)
class Options:
    targets: tuple[Target, ...] = ()
    using: str | None = None
    lead: float | None = None
    covariates: CovariateRule | None = None
    point: Point | None = None
    level: float = 0.95
    seed: int = DEFAULT_SEED
    weight: Weight = "subject"
    by: tuple[str, ...] = ()
    holdout: float | None = None
    holdout_where: str | None = None
    stratify: str | None = None
    revises: str | None = None
    require: tuple[str, ...] = ()
    primary_metric: str | None = None
    average: bool = False
    auc: str | None = None
    bands: str | None = None
    method: Method = "offset"
    df_correction: bool = False
    free: tuple[str, ...] = ()
    prior: bool = False
    prior_width: float | None = None
    bootstrap: int = 0
    folds: int | None = None
    repeats: int = 1
    replicates: int = 1
    observations_only: bool = False
    parquet: bool = False
    advised: bool = False
    plan: int | None = None  # the step that registered it

    def __post_init__(self) -> None:
        for name, (low, high) in (_OPEN_RANGES | _CLOSED_RANGES).items():
            value, is_open = getattr(self, name), name in _OPEN_RANGES
            if value is not None and not (low < value < high if is_open else low <= value <= high):
                bounds = f"above {low} and below {high:g}" if is_open else f"from {low} to {high:g}"
                raise InputError(f"--{name.replace('_', '-')} {value:g}: must be {bounds}.")
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise InputError(f"--{name} goes with --{needed}.")
        if self.repeats > 1 and self.folds is None:
            raise InputError("--repeats goes with --folds.")
        if self.holdout is not None and self.holdout_where is not None:
            raise InputError("--holdout and --holdout-where are two ways to split.", "choose one.")
        if self.primary_metric is not None and self.primary_metric not in METRICS:
            raise InputError(
                f"--primary-metric {self.primary_metric}: not a metric.", near_miss(self.primary_metric, METRICS)
            )

    def request(self, model: Model, defaults: Request) -> Request:
        given = {
            name: getattr(self, name) for name in ("targets", "using", "lead", "covariates", "point", "level", "seed")
        }
        return resolve_request(model, given, defaults)

    def recorded(self, request: Request | None, *names: str) -> dict[str, Any]:
        """What a step depends on: its request as resolved, and the named options."""
        return (vars(request) if request else {"seed": self.seed}) | {name: getattr(self, name) for name in names}
