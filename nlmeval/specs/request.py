"""What to predict, and from what."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, get_args

from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.model.choices import CovariateRule, Point, Target
from nlmeval.specs.evidence import Evidence, weakest
from nlmeval.specs.phrases import Using
from nlmeval.specs.spec import Option, OptionError, Spec, stored_schema
from nlmeval.specs.values import Choice, Json, Number, Parsed, Several, Switch, Whole

if TYPE_CHECKING:
    from nlmeval.model.definition import Model

INDIVIDUAL_TARGETS = ("map", "eta-mean", "posterior")  # these use the subject's own levels
INTEGRATED_TARGETS = ("marginal", "posterior")  # these are summaries of a distribution, chosen by `point`
DEFAULT_SEED = 20_240_101  # arbitrary, but fixed so that a repeated command gives the same bytes
WHAT = "What to predict"
RUNNING = "Files and resources"


@immutable
class Conditions:
    """A target, with the settings that its predictions depend on. An update needs a frozen score with the same."""

    target: Target
    covariates: CovariateRule
    using: Using | None = None  # None, like `lead`, where the prediction does not depend on it
    lead: float | None = None
    prior_weight: float = 1.0

    def stored(self) -> dict[str, Json]:
        content: dict[str, Json] = {"target": self.target, "covariates": self.covariates}
        if self.using:
            content |= {"using": str(self.using), "lead": self.lead}
        return content if self.prior_weight == 1 else content | {"prior_weight": self.prior_weight}

    @classmethod
    def from_stored(cls, content: Mapping[str, Any]) -> "Conditions":
        return Targeting(**content).conditions(content["target"])

    def as_options(self) -> "Targeting":
        """The fewest options that ask for these conditions."""
        asked = Targeting(
            target=self.target,
            using=None if self.using == Targeting.using.default else self.using,
            lead=self.lead or None,
            prior_weight=None if self.prior_weight == 1 else self.prior_weight,
        )
        return asked if asked.conditions(self.target) == self else asked.replace(covariates=self.covariates)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        return stored_schema(cls)


class Targeting(Spec):
    """The predictions that are wanted."""

    targets: Option[tuple[Target, ...]] = Option(
        Several(Choice(get_args(Target), "a target")),
        default=("typical",),
        help="Repeatable; the first is the primary one.",
        panel=WHAT,
        alias="target",
        key="targets",
    )
    using: Option[Using] = Option(
        Parsed(Using.parse),
        default=Using("previous"),
        help="The levels that an individual target may use: previous, first:N, last:N, before:TIME, "
        "earlier:COLUMN, preceding (every level above it in the file), or all (a fit, not a forecast).",
        metavar="RULE",
        panel=WHAT,
    )
    lead: Option[float] = Option(
        Number(0, 1e9, inclusive=True),
        default=0.0,
        help="Use only results available this long before.",
        metavar="HOURS",
        panel=WHAT,
    )
    covariates: Option[CovariateRule | None] = Option(
        Choice(get_args(CovariateRule), "a rule for covariates"),
        default=None,
        help="Default: known for forecasts, else recorded.",
        panel=WHAT,
    )
    point: Option[Point] = Option(
        Choice(get_args(Point), "a point prediction"),
        default="latent-mean",
        help="For marginal and posterior.",
        panel=WHAT,
    )
    prior_weight: Option[float] = Option(
        Number(0.001, 1000, inclusive=True),
        default=1.0,
        help="Multiplies the random effects' penalty in an individual target: below 1, its levels count for more.",
        metavar="W",
        panel=WHAT,
        formerly=1.0,
    )
    # A study sets it: other weights have been tried on these subjects.
    weight_was_chosen: Option[bool] = Option(Switch(), default=False, recorded=False)

    def _check(self) -> None:
        super()._check()
        if self.using.kind in ("all", "preceding") and self.lead:
            rule = spelling.option("using", self.using.kind)
            fault = f"{spelling.option('lead')} holds results back, and {rule} takes every one."
            raise OptionError.about("lead", fault, "drop one of the two.")

    @property
    def primary(self) -> Target:
        """The target that criteria, advice and conclusions are about."""
        return self.targets[0]

    def is_forecast(self, target: Target) -> bool:
        """Whether this target predicts each level from others that came before it."""
        return target in INDIVIDUAL_TARGETS and self.using.kind != "all"

    def is_fit(self, target: Target) -> bool:
        """Whether each level informs its own prediction."""
        return target in INDIVIDUAL_TARGETS and self.using.kind == "all"

    def evidence(self, target: Target, earned: Evidence) -> Evidence:
        """The label of this target's scores: what the model has earned, unless they are only a fit or a choice."""
        if self.is_fit(target):
            return "individual_fit"
        return self._after_any_choice(earned) if target in INDIVIDUAL_TARGETS else earned

    def _after_any_choice(self, earned: Evidence) -> Evidence:
        return weakest(earned, "selected") if self.weight_was_chosen else earned

    def require_a_use_for_the_weight(self) -> None:
        """Refuse a prior weight that would change nothing."""
        if self.was_given("prior_weight") and self.prior_weight != 1 and not set(self.targets) & {*INDIVIDUAL_TARGETS}:
            fault = f"{spelling.option('prior_weight')} acts only on a target that uses the subject's levels."
            raise OptionError.about("prior_weight", fault, f"add {spelling.option('target', 'map')}.")

    def covariate_rule(self, target: Target) -> CovariateRule:
        """A forecast may use only what was known; any other prediction takes covariates as recorded."""
        return self.covariates or ("known" if self.is_forecast(target) else "recorded")

    def conditions(self, target: Target) -> Conditions:
        """The settings that this target's predictions depend on."""
        rule = self.covariate_rule(target)
        if target in INDIVIDUAL_TARGETS:
            return Conditions(target, rule, self.using, self.lead, self.prior_weight)
        if rule == "known":
            return Conditions(target, rule, self.using, self.lead)
        return Conditions(target, rule)

    @property
    def all_conditions(self) -> list[Conditions]:
        return [self.conditions(target) for target in self.targets]

    def for_model(self, model: "Model") -> Self:
        """A recalibrated model brings its own defaults, and refuses options that its correction is not for."""
        calibration = model.bound_calibration
        if calibration is None:
            return self
        bound = Targeting(
            target=calibration.target,
            using=calibration.using,
            lead=calibration.lead,
            covariates=calibration.covariates,
            point=calibration.point,
            prior_weight=1,
        )
        for option in (
            Targeting.targets,
            Targeting.using,
            Targeting.lead,
            Targeting.covariates,
            Targeting.prior_weight,
        ):
            if self.was_given(option.attribute) and getattr(self, option.attribute) != getattr(bound, option.attribute):
                own = spelling.option(option.alias, bound.as_typed()[option.alias])
                raise InputError(
                    f"{model.document.source} was recalibrated for {own}. Its correction was estimated from those "
                    "predictions, and would be wrong for others.",
                    f"leave out {spelling.option(option.alias)}, or recalibrate the frozen model for what you need.",
                )
        return self.with_defaults(bound)


class Seeded(Spec):
    seed: Option[int] = Option(
        Whole(0, 2**63), default=DEFAULT_SEED, help="For every random choice.", metavar="N", panel=RUNNING
    )


class Confident(Spec):
    confidence: Option[float] = Option(
        Number(0, 1), default=0.95, help="The level of every interval.", metavar="SHARE", panel=WHAT, alias="level"
    )


class Request(Targeting, Confident, Seeded):
    """All that a prediction depends on, besides the model and the data."""

    def retargeted(self, targeting: Targeting) -> "Request":
        """A request for other predictions, with this one's seed and confidence."""
        return Request(level=self.confidence, seed=self.seed).with_defaults(targeting)
