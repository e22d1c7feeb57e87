"""What to predict, and from what."""

from dataclasses import dataclass, replace
from typing import Any

from nlmeval.base.errors import InputError
from nlmeval.model.choices import CovariateRule, Point, Target
from nlmeval.model.definition import Model

INDIVIDUAL_TARGETS = ("map", "eta-mean", "posterior")
INTEGRATED_TARGETS = ("marginal", "posterior")
DEFAULT_SEED = 20_240_101


@dataclass(frozen=True)
class Request:
    targets: tuple[Target, ...] = ("typical",)
    using: str = "previous"
    lead: float = 0.0
    covariates: CovariateRule | None = None  # None: each target's default
    point: Point = "latent-mean"
    level: float = 0.95
    seed: int = DEFAULT_SEED

    def covariate_rule(self, target: Target) -> CovariateRule:
        return self.covariates or ("known" if self.is_forecast(target) else "recorded")

    def is_forecast(self, target: Target) -> bool:
        return target in INDIVIDUAL_TARGETS and self.using != "all"

    def is_fit(self, target: Target) -> bool:
        return target in INDIVIDUAL_TARGETS and self.using == "all"

    def conditions(self, target: Target) -> dict[str, Any]:
        """The settings that this target's predictions depend on."""
        settings: dict[str, Any] = {"target": target, "covariates": self.covariate_rule(target)}
        if target in INDIVIDUAL_TARGETS or settings["covariates"] == "known":
            settings |= {"using": self.using, "lead": self.lead}
        return settings


def resolve_request(model: Model, given: dict[str, Any], defaults: Request) -> Request:
    """The options that were given, over the defaults. A calibrated model brings its own and refuses others."""
    given = {name: value for name, value in given.items() if value is not None and value != ()}
    if "targets" in given:
        given["targets"] = tuple(dict.fromkeys(given["targets"]))
    if bound := model.spec.calibration:
        own = Request((bound.target,), bound.using, bound.lead, bound.covariates, bound.point)
        for name in ("targets", "using", "lead", "covariates"):
            if given.get(name, value := getattr(own, name)) != value:
                option, shown = ("target", bound.target) if name == "targets" else (name, value)
                raise InputError(
                    f"{model.document.source} was recalibrated for --{option} {shown}. Its correction was estimated "
                    "from those predictions, and would be wrong for others.",
                    f"leave out --{option}, or recalibrate the frozen model for what you need.",
                )
        defaults = replace(own, level=defaults.level, seed=defaults.seed)
    request = replace(defaults, **given)
    if request.using == "all" and request.lead:
        raise InputError("--lead holds results back, and --using all takes every one.", "drop one of the two.")
    return request
