"""`predict` and `simulate`. Both respect the seal, and a prediction that uses levels is a look at them."""

import numpy as np

from nlmeval.base.arrays import Bools
from nlmeval.base.errors import counted
from nlmeval.data.inputs import Inputs
from nlmeval.identity.groups import group_of
from nlmeval.results.predictions import Prediction, Simulation
from nlmeval.results.records import note
from nlmeval.specs.commands import PredictSpec, SimulateSpec
from nlmeval.study.development import ancestors
from nlmeval.study.entry import Usage
from nlmeval.study.looks import SEEN, texts_to_keep
from nlmeval.study.recording import Destination, Recorder


def predict(destination: Destination, inputs: Inputs, spec: PredictSpec) -> Prediction:
    """Predict for the subjects that are not held out, and record whose levels that used."""
    from nlmeval.analyses.predict import predict

    spec = spec.for_model(inputs.model)
    with Recorder.open(destination, inputs, uses_outcomes=False) as study:
        history = study.enrolment.history
        subjects = study.enrolment.unsealed()

        def analyse() -> tuple[Prediction, Usage]:
            result = predict(inputs.model, inputs.data_of(subjects), spec)
            seen = _predicted_from(inputs, result)
            n_seen = inputs.data.count_people(seen)
            if not n_seen:
                return result, Usage(n_predicted_from=0)
            if not history.sealed:
                text = (
                    f"These predictions use the levels of {counted(n_seen, 'subject')}, so the study counts them as "
                    "seen. To keep a hold-out unseen, seal it first."
                )
                result = result.updated(remarks=[*result.remarks, note(text, shareable=True)])
            usage = Usage(
                n_predicted_from=n_seen,
                model_texts=texts_to_keep(history, [inputs.model]),
                also_named=ancestors([inputs.model]),
            )
            return result.with_files(subjects_seen=group_of(inputs.data, seen, SEEN, study.enrolment.traits)), usage

        return study.record(spec, subjects, analyse)


def _predicted_from(inputs: Inputs, result: Prediction) -> Bools:
    """A forecast, like a fit, shows how far a subject's levels are from the model's typical ones."""
    tables = (result.predictions, result.exposure)
    ids = {each for table in tables for each in table["id"].filter(table["n_used"] > 0).unique().to_list()}
    return np.array([each in ids for each in inputs.data.ids], np.bool_)


def simulate(destination: Destination, inputs: Inputs, spec: SimulateSpec) -> Simulation:
    """Simulate for the subjects that are not held out. It uses no level."""
    from nlmeval.analyses.simulate import simulate

    with Recorder.open(destination, inputs, uses_outcomes=False) as study:
        subjects = study.enrolment.unsealed()
        return study.record(spec, subjects, lambda: (simulate(inputs.model, inputs.data_of(subjects), spec), Usage()))
