"""What cannot be done with a model whose calibration is bound to one target."""

from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.model.definition import Model


def require_unbound(model: Model, command: str) -> None:
    """Refuse a model with a least-squares calibration."""
    if model.is_bound:
        frozen = f"its frozen model, {model.frozen.name}" if model.frozen else "the model without its `calibration`"
        raise InputError(
            f"{model.document.source} is recalibrated by least squares: it corrects one target's predictions, and is "
            f"not a model of how levels arise, which `{command}` needs.",
            f"use {frozen}, or recalibrate that with {spelling.option('estimator', 'likelihood')}.",
        )
