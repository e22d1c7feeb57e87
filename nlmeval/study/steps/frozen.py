"""`score-frozen`: the step that must come first, and that may seal a hold-out."""

from nlmeval.analyses import score
from nlmeval.analyses.scores import require_strata
from nlmeval.data.inputs import Inputs
from nlmeval.results.frozen import FrozenScore
from nlmeval.specs.commands import ScoreSpec
from nlmeval.study import rules
from nlmeval.study.entry import Subjects, Usage
from nlmeval.study.recording import Destination, Recorder
from nlmeval.study.split import draw_split


def score_frozen(destination: Destination, inputs: Inputs, spec: ScoreSpec) -> FrozenScore:
    model = inputs.model
    spec = spec.for_model(model)
    require_strata(inputs.data, spec)
    with Recorder.open(destination, inputs, revises=spec.revises) as study:
        enrolment = study.enrolment
        split = draw_split(enrolment, spec)
        subjects = enrolment.unsealed(split.sealed)
        rules.require_unseen(enrolment, model, subjects)

        def analyse() -> tuple[FrozenScore, Usage]:
            evidence = rules.frozen_evidence(enrolment, model, subjects)
            result = score.score_frozen(model, inputs.data_of(subjects), spec, evidence)
            command = result.command_to_follow(model.argument or "MODEL", inputs.data_argument or "DATA", {})
            usage = Usage(
                subjects=Subjects(scored=enrolment.numbers(subjects)),
                parents=[entry.step for entry in enrolment.history.entries if entry.split],
                scored_frozen=[model.content_hash],
                conditions=spec.all_conditions,
            )
            return result.updated(advice_command=command), split.recorded(usage, enrolment)

        return study.record(spec, subjects, analyse)
