"""Point errors alone, for a model that has no residual error and so no likelihood."""

from typing import TypeVar

from nlmeval.base.errors import InputError
from nlmeval.engine.core import Engine
from nlmeval.prediction.inference import NO_RESIDUAL_ERROR, STATE_AN_ERROR
from nlmeval.prediction.targets import predict
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.level_rows import level_rows
from nlmeval.specs.metrics import METRICS
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Request

R = TypeVar("R", bound=Request)

_POINT_RULES = ("quantified", "relative", "logarithmic", "placed", "tolerated")


def is_point_metric(metric: str) -> bool:
    """Say whether a metric needs only each level and its prediction."""
    return METRICS[metric].rows in _POINT_RULES


def for_population(request: R, name: str) -> R:
    """Keep the targets that use no levels, or refuse if there are none. `name` is the model's."""
    targets = [target for target in request.targets if target not in INDIVIDUAL_TARGETS]
    if not targets:
        raise InputError(f"{name} {NO_RESIDUAL_ERROR}, and no {request.primary} prediction.", STATE_AN_ERROR)
    return request.replace(targets=targets)


def assess_points(engine: Engine, request: Request) -> Assessment:
    """Set the predictions of population targets beside the levels, without their distributions."""
    forecasts = {forecast.target: forecast for forecast in predict(engine, request)}
    rows = {target: level_rows(engine, forecast, request) for target, forecast in forecasts.items()}
    return Assessment(engine, request, forecasts, rows, None)
