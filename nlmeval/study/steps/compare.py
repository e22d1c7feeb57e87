"""`compare`: a frozen score of each model, and a choice among them."""

from nlmeval.analyses import compare as analysis
from nlmeval.analyses.scores import require_strata
from nlmeval.results.comparison import Comparison
from nlmeval.specs.commands import CompareSpec
from nlmeval.specs.values import Json
from nlmeval.study import rules
from nlmeval.study.candidates import Candidates
from nlmeval.study.entry import Subjects, Usage
from nlmeval.study.recording import Destination, Recorder, inputs_identity, model_used
from nlmeval.study.split import draw_split
from nlmeval.updating.selection import Candidate


def compare(destination: Destination, candidates: Candidates, spec: CompareSpec) -> Comparison:
    readable = candidates.readable
    spec = analysis.with_model_defaults(spec, [each.model for each in readable])
    require_strata(readable[0].data, spec)
    with Recorder.open(destination, readable[0]) as study:
        enrolment = study.enrolment
        split = draw_split(enrolment, spec)
        subjects = enrolment.unsealed(split.sealed)
        for each in readable:
            rules.require_unseen(enrolment, each.model, subjects)

        def analyse() -> tuple[Comparison, Usage]:
            with_data = [Candidate(each.model, each.data_of(subjects)) for each in readable]
            result = analysis.compare(with_data, spec, candidates.unreadable)
            scored = [each.model for each in readable if each.model.name not in result.failures]
            best = candidates.named(result.best_model).model
            usage = Usage(
                subjects=Subjects(scored=enrolment.numbers(subjects)),
                model=model_used(best),
                models=[model_used(model) for model in scored],
                scored_frozen=[model.content_hash for model in scored],
                conditions=spec.all_conditions,
                winner=best.content_hash if len(scored) > 1 else None,
            )
            return result, split.recorded(usage, enrolment)

        others: Json = [[inputs_identity(each) for each in readable], [*candidates.unreadable]]
        return study.record(spec, subjects, analyse, also=others)
