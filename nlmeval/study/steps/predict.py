"""`predict` and `simulate`. Neither sets outcomes beside predictions, so they need only respect the seal."""

from nlmeval.data.inputs import Inputs
from nlmeval.results.predictions import Prediction, Simulation
from nlmeval.specs.commands import PredictSpec, SimulateSpec
from nlmeval.study.entry import Usage
from nlmeval.study.recording import Destination, Recorder


def predict(destination: Destination, inputs: Inputs, spec: PredictSpec) -> Prediction:
    from nlmeval.analyses.predict import predict

    spec = spec.for_model(inputs.model)
    with Recorder.open(destination, inputs, uses_outcomes=False) as study:
        subjects = study.enrolment.unsealed()
        return study.record(spec, subjects, lambda: (predict(inputs.model, inputs.data_of(subjects), spec), Usage()))


def simulate(destination: Destination, inputs: Inputs, spec: SimulateSpec) -> Simulation:
    from nlmeval.analyses.simulate import simulate

    with Recorder.open(destination, inputs, uses_outcomes=False) as study:
        subjects = study.enrolment.unsealed()
        return study.record(spec, subjects, lambda: (simulate(inputs.model, inputs.data_of(subjects), spec), Usage()))
