"""An update as a procedure, which can be recorded in a model and repeated on other subjects."""

from dataclasses import replace
from typing import Any, Literal, get_args

from pydantic import Field

from nlmeval.base.documents import Number, Section
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Method, Weight
from nlmeval.model.definition import Model
from nlmeval.prediction.request import Request


class Recipe(Section):
    kind: Literal["recalibration", "refit"]
    request: dict[str, Any]  # what the frozen model was scored for, or what a recalibration is bound to
    weight: Weight = "subject"
    method: Method | None = None
    df_correction: bool = False
    free: list[str] = Field(default=[])
    prior: bool = False
    prior_width: Number | None = None
    changes_spread_only: bool = False
    advised: dict[str, Any] | None = None  # if the update was chosen by the advice: the strata that it looked at
    selection: dict[str, Any] | None = None  # if the frozen model won a comparison: its models, request and metric

    @property
    def default_metric(self) -> str:
        return "log_score" if "dispersion" in (self.method or "") or self.changes_spread_only else "rms_log_residual"


def recorded(request: Request) -> dict[str, Any]:
    settings = {name: getattr(request, name) for name in ("using", "lead", "covariates", "point")}
    return {"targets": list(request.targets), **settings}


def request_from(record: dict[str, Any], like: Request) -> Request:
    settings: dict[str, Any] = record | {"targets": tuple(record["targets"])}
    return replace(like, **settings)


def apply_recipe(recipe: Recipe, model: Model, data: Dataset, like: Request) -> Model:
    """The updated model, without provenance; the frozen one if the advice is to leave it alone."""
    from nlmeval.estimation.free import with_values
    from nlmeval.estimation.refit import refit
    from nlmeval.scoring.advice import advise
    from nlmeval.scoring.assessment import assess
    from nlmeval.updating.recalibration import recalibrate

    request = request_from(recipe.request, like)
    request, engine = replace(request, targets=request.targets[:1]), Engine(model, data)
    method: str | None = recipe.method
    free = tuple(recipe.free)
    if recipe.advised is not None:
        advice = advise(assess(engine, request, levels_only=True), tuple(recipe.advised["by"]))
        method, free = advice.advice if advice.advice in get_args(Method) else None, tuple(advice.free)
    if method:
        content = recalibrate(engine, request, method, recipe.weight == "subject", recipe.df_correction).content
    elif free:
        fit = refit(model, data, free, recipe.prior, recipe.prior_width)
        content = with_values(model, fit.free, fit.values)
    else:
        return model
    return Model.from_content(content, model.document.source)
