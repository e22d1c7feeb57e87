"""`score-frozen`: the step that must come first, and that may seal a hold-out."""

from nlmeval.analyses import score
from nlmeval.analyses.scores import settled
from nlmeval.base.memory import give_back_freed_memory
from nlmeval.base.progress import note
from nlmeval.data.inputs import Inputs
from nlmeval.results.frozen import FrozenScore
from nlmeval.specs.commands import ScoreSpec
from nlmeval.study.development import ancestors
from nlmeval.study.entry import Subjects, Usage
from nlmeval.study.labels import Labels
from nlmeval.study.looks import texts_to_keep
from nlmeval.study.prior_weights import WeightTrial
from nlmeval.study.recording import Destination, Recorder
from nlmeval.study.steps.admission import admit, warn_of_earlier_looks
from nlmeval.study.steps.participants import require_columns, with_open_subjects


def score_frozen(destination: Destination, inputs: Inputs, spec: ScoreSpec) -> FrozenScore:
    """Score the model as it stands, under the label that it has earned."""
    model = inputs.model
    spec = spec.for_model(model)
    scoring = settled(spec, inputs)
    require_columns([inputs], spec)
    with Recorder.open(destination, inputs, revises=spec.revises) as study:
        enrolment = study.enrolment
        labels = Labels(enrolment, corrected=spec.revises is not None)
        split, subjects = admit(labels, [inputs], spec)
        trial = WeightTrial.of(labels, spec, subjects, [model])

        def analyse() -> tuple[FrozenScore, Usage]:
            evidence = labels.frozen(inputs, subjects)
            warn_of_earlier_looks(labels, [inputs], split, subjects)
            result = score.score_frozen(model, inputs.data_of(subjects), trial.labelling(scoring, labels), evidence)
            give_back_freed_memory()
            result = with_open_subjects(result, labels, [inputs], subjects, spec.describe, split.sealed)
            command = result.command_to_follow(model.argument or "MODEL", inputs.data_argument or "DATA", {})
            usage = Usage(
                subjects=Subjects(scored=enrolment.numbers(subjects)),
                parents=[entry.step for entry in enrolment.history.entries if entry.split],
                scored_frozen=[model.content_hash],
                conditions=spec.all_conditions,
                also_named=ancestors([model]),
                model_texts=texts_to_keep(enrolment.history, [model] if model.frozen else []),
                built_on=labels.built_on(),
            )
            return labels.explained(result.updated(advice_command=command)), split.recorded(usage, enrolment)

        result = study.record(spec, subjects, analyse, also=trial.identity(labels.development_identity(subjects)))
        if result.repeated and result.evidence == "frozen_external" and (won := labels.selections(inputs, subjects)):
            text = f"this score came before {won[0].directory} chose the model; a new one here would be `selected`."
            note(text, "warning")
        return trial.noted(result)
