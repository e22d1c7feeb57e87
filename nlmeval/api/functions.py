"""What needs no study, since it sets no outcome beside a prediction."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, TypeVar

from nlmeval.api.copies import Copies
from nlmeval.api.signatures import options_after_two
from nlmeval.base.executor import workers
from nlmeval.specs.commands import CheckSpec, PredictSpec, SimulateSpec

if TYPE_CHECKING:
    from nlmeval.data.source import DataSource
    from nlmeval.model.loading import ModelSource
    from nlmeval.results.base import StepResult
    from nlmeval.results.check import DataCheck
    from nlmeval.results.predictions import Prediction, Simulation

R = TypeVar("R", bound="StepResult")


def log_warnings(result: StepResult) -> None:
    """A script may never print its results, so their warnings also go to the logger `nlmeval`."""
    for text in getattr(result, "warnings", ()):
        logging.getLogger("nlmeval").warning("%s", text)


@options_after_two(PredictSpec)
def predict(model: ModelSource, data: DataSource, spec: PredictSpec) -> Prediction:
    """Predict for the stated targets. `Study.predict` also records this, and leaves out held-out subjects."""
    from nlmeval.analyses.predict import predict
    from nlmeval.data.inputs import Inputs

    inputs = Inputs.read(model, data)
    copies = Copies.checked(spec, inputs.files)
    with workers(spec.workers):
        return _finished(predict(inputs.model, inputs.data, spec), copies)


@options_after_two(SimulateSpec)
def simulate(model: ModelSource, data: DataSource, spec: SimulateSpec) -> Simulation:
    """Simulate new outcomes on the data's design. With `out` they go straight to that file, however many they are."""
    from nlmeval.analyses.simulate import simulate
    from nlmeval.data.inputs import Inputs

    inputs = Inputs.read(model, data)
    copies = Copies.checked(spec, inputs.files)
    with workers(spec.workers):
        result = simulate(inputs.model, inputs.data, spec.for_output())
        return _finished(result if spec.out else result.with_files(simulations=result.simulations), copies)


@options_after_two(CheckSpec)
def check(model: ModelSource, data: DataSource, spec: CheckSpec) -> DataCheck:
    """See whether a model and a dataset fit together. Faults in the data are listed in `errors`, not raised."""
    from nlmeval.analyses.check import check
    from nlmeval.model.loading import load_model

    with workers(spec.workers):
        return check(load_model(model), data)


def _finished(result: R, copies: Copies) -> R:
    copies.write_main_file(result)
    log_warnings(result)
    return result
