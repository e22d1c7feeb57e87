"""`compare`: a frozen score of each model, and a choice among them."""

from nlmeval.analyses import compare as analysis
from nlmeval.analyses.scores import settled
from nlmeval.results.comparison import Comparison
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.values import Json
from nlmeval.study.candidates import Candidates
from nlmeval.study.development import ancestors
from nlmeval.study.entry import Subjects, Usage
from nlmeval.study.labels import Labels
from nlmeval.study.prior_weights import WeightTrial
from nlmeval.study.recording import Destination, Recorder, inputs_identity, model_used
from nlmeval.study.steps.admission import admit, warn_of_earlier_looks
from nlmeval.study.steps.participants import require_columns, with_open_subjects
from nlmeval.updating.candidate import Candidate


def compare(destination: Destination, candidates: Candidates, spec: CompareSpec) -> Comparison:
    """Rank the models on the same subjects, each under the label that it has earned."""
    readable = candidates.readable
    spec = analysis.with_model_defaults(spec, [each.model for each in readable])
    scoring = settled(spec, readable[0])
    require_columns(readable, spec)
    with Recorder.open(destination, readable[0]) as study:
        enrolment = study.enrolment
        labels = Labels(enrolment)
        split, subjects = admit(labels, readable, spec)
        trial = WeightTrial.of(labels, spec, subjects, [each.model for each in readable])

        def analyse() -> tuple[Comparison, Usage]:
            earned = {each.model.name: labels.frozen(each, subjects) for each in readable}
            warn_of_earlier_looks(labels, readable, split, subjects)
            with_data = [Candidate(each.model, each.data_of(subjects)) for each in readable]
            result = analysis.compare(with_data, trial.labelling(scoring, labels), candidates.unreadable, earned)
            result = result.updated(remarks=[*candidates.remarks, *result.remarks], needs=candidates.needs)
            result = with_open_subjects(result, labels, readable, subjects, spec.describe, split.sealed)
            scored = [each.model for each in readable if each.model.name not in result.failures]
            hashes = [model.content_hash for model in scored]
            best = candidates.named(result.best_model).model
            usage = Usage(
                subjects=Subjects(scored=enrolment.numbers(subjects)),
                model=model_used(best),
                models=[model_used(model) for model in scored],
                scored_frozen=hashes,
                conditions=spec.all_conditions,
                winner=best.content_hash if len(scored) - len(result.unranked) > 1 else None,
                also_named=[each for each in candidates.hashes if each not in hashes] + ancestors(scored),
                built_on=labels.built_on(),
            )
            return labels.explained(result), split.recorded(usage, enrolment)

        others: list[Json] = [[inputs_identity(each) for each in readable], [*candidates.unreadable]]
        if development := labels.development_identity(subjects):
            others.append(development)
        return trial.noted(study.record(spec, subjects, analyse, also=trial.identity(others), others=readable))
