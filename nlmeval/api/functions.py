"""What needs no study, since it sets no outcome beside a prediction."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, TypeVar, cast

from nlmeval.api.copies import Copies, require_new_description
from nlmeval.api.signatures import options_after_two
from nlmeval.base.errors import InputError
from nlmeval.base.executor import workers
from nlmeval.base.files import replacing
from nlmeval.base.progress import note
from nlmeval.base.settings import settings
from nlmeval.specs.commands import CheckSpec, PredictSpec, SimulateSpec

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

    from nlmeval.base.arrays import Bools
    from nlmeval.data.dataset import Dataset
    from nlmeval.data.source import DataSource
    from nlmeval.formats.folders import Models
    from nlmeval.model.definition import Model
    from nlmeval.model.loading import ModelSource
    from nlmeval.results.base import StepResult
    from nlmeval.results.check import DataCheck, ModelsCheck
    from nlmeval.results.predictions import Prediction, Simulation

R = TypeVar("R", bound="StepResult")


def load_model(source: ModelSource) -> Model:
    """Load a model from a YAML file, a built-in model's name, a dict, or a file of nlmixr2 (.R) or mrgsolve (.cpp).

    A dict is copied, so changing it later does not change the model. A `Model` is returned as it is.
    """
    from nlmeval.formats.folders import is_folder
    from nlmeval.formats.loading import read_model

    if is_folder(source):
        raise InputError(
            f"{source}: is a folder, which only `check`, `compare` and plans take.", "name one file in it."
        )
    return read_model(source, note if settings().on_command_line else logging.getLogger("nlmeval").warning)


def log_warnings(result: StepResult) -> None:
    """A script may never print its results, so their warnings also go to the logger `nlmeval`."""
    for text in getattr(result, "warnings", ()):
        logging.getLogger("nlmeval").warning("%s", text)


@options_after_two(PredictSpec)
def predict(model: ModelSource, data: DataSource, spec: PredictSpec) -> Prediction:
    """Predict for the stated targets. `Study.predict` also records this, and leaves out held-out subjects."""
    from nlmeval.analyses.inputs import with_lines_of_files
    from nlmeval.analyses.predict import predict
    from nlmeval.data.inputs import Inputs

    inputs = Inputs.read(load_model(model), data)
    copies = Copies.checked(spec, inputs.files)
    with workers(spec.workers):
        return _finished(with_lines_of_files(predict(inputs.model, inputs.data, spec), inputs.data), copies)


@options_after_two(SimulateSpec)
def simulate(model: ModelSource, data: DataSource, spec: SimulateSpec) -> Simulation:
    """Simulate new outcomes on the data's design. With `out` they go straight to that file, however many they are."""
    from nlmeval.analyses.simulate import simulate
    from nlmeval.data.inputs import Inputs

    inputs = Inputs.read(load_model(model), data)
    copies = Copies.checked(spec, inputs.files)
    with workers(spec.workers):
        result = simulate(inputs.model, inputs.data, spec.for_output())
        return _finished(result if spec.out else result.with_files(simulations=result.simulations), copies)


@options_after_two(CheckSpec)
def check(model: Models, data: DataSource, spec: CheckSpec) -> DataCheck | ModelsCheck:
    """See whether a model and a dataset fit together. Faults in the data are listed in `errors`, not raised.

    For a list or a folder of models, see what each still needs, with a `draft` for the data description.
    """
    with workers(spec.workers):
        return check_one_or_several(model, data, spec.out)


def check_one_or_several(
    models: Models, data: DataSource, out: Path | None, held_out: Callable[[Dataset], Bools] | None = None
) -> DataCheck | ModelsCheck:
    """Check a model, or else a list or a folder of them. With `out`, write the drafted description there."""
    from nlmeval.formats.folders import ModelList, is_several

    if out or is_several(models):
        from nlmeval.analyses.check_models import check_models

        if out:
            require_new_description(out)
        result = check_models(ModelList.read(models), data, held_out, out and out.parent)
        if not (out and result.draft):
            return result
        with replacing(out) as file:
            file.write_bytes(result.draft.encode())
        return result.model_copy(update={"draft_file": str(out)})
    from nlmeval.analyses.check import check

    return check(load_model(cast("ModelSource", models)), data, held_out)


def _finished(result: R, copies: Copies) -> R:
    copies.write_main_file(result)
    log_warnings(result)
    return result
