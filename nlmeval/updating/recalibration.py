"""A recalibration, by the estimator that was asked for or that suits the model."""

from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.updating.by_likelihood import by_likelihood
from nlmeval.updating.corrections import Recalibrated
from nlmeval.updating.least_squares import by_least_squares


def recalibrate(model: Model, data: Dataset, spec: RecalibrateSpec, resamples: Resamples | None = None) -> Recalibrated:
    """Estimate what the spec's method names. Least squares gives intervals only with `resamples`."""
    if spec.estimator_for(model) == "likelihood":
        return by_likelihood(model, data, spec)
    return by_least_squares(model, data, spec, resamples)
