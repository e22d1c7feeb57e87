"""What a study's report says. The page and the Word file are both made from this."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from nlmeval.base.errors import counted, listing
from nlmeval.base.immutable import immutable
from nlmeval.report.blocks import Block, Label, Plate, Section, Table
from nlmeval.report.figures.style import house_style
from nlmeval.report.sections import (
    clinical,
    cohort,
    comparisons,
    evaluations,
    frozen,
    methods,
    models,
    monitoring,
    timeline,
    updates,
)
from nlmeval.report.sections.answers import answers
from nlmeval.report.sections.findings import Answer
from nlmeval.report.steps import ReportedStudy, data_name
from nlmeval.results.base import StepResult
from nlmeval.specs.evidence import SHAPED_BY_OUTCOMES
from nlmeval.study.history import History

_SECTIONS = (
    ("cohort", "Cohort", cohort.blocks),
    ("model", "Model", models.blocks),
    ("comparison", "Models compared", comparisons.blocks),
    ("frozen", "The frozen model", frozen.blocks),
    ("updates", "Updates", updates.blocks),
    ("evaluation", "Updated against frozen", evaluations.blocks),
    ("monitoring", "Monitoring", monitoring.blocks),
    ("clinical", "Questions from the clinic", clinical.blocks),
    ("methods", "Methods", methods.blocks),
    ("record", "The study's record", timeline.blocks),
)
_NAMES_SHOWN = 3  # of models or data files, so that the title and the byline stay short


@immutable
class Contents:
    """A report before it has any markup."""

    title: str
    byline: list[str]
    answers: list[Answer]
    sections: list[Section]

    @property
    def plates(self) -> list[Plate]:
        """All the figures, in order."""
        return [block for section in self.sections for block in section.blocks if isinstance(block, Plate)]


def contents_of(history: History, individuals: bool) -> Contents:
    """Write a study's report. Without `individuals`, it holds no ID and no single patient's value."""
    study = ReportedStudy(history, individuals)
    counts: Counter[tuple[str, bool]] = Counter()
    with house_style():
        sections = [Section(anchor, title, list(_numbered(write(study), counts))) for anchor, title, write in _SECTIONS]
    return Contents(_title(study), _byline(study), answers(study), [each for each in sections if each.blocks])


def _numbered(blocks: Iterator[Block], counts: Counter[tuple[str, bool]]) -> Iterator[Block]:
    """Number the tables and the figures. Those that are folded away are a paper's supplement, and count apart."""
    for block in blocks:
        if isinstance(block, Table | Plate):
            series = ("Table" if isinstance(block, Table) else "Figure", bool(block.folded))
            counts[series] += 1
            block = replace(block, label=Label(*series, counts[series]))
        yield block


def _title(study: ReportedStudy) -> str:
    """Call it an external evaluation only of models whose scores these outcomes did not shape."""
    winners = {step.result.model_hash for step in study.comparisons}
    if study.comparisons and all(step.result.model_hash in winners for step in study.frozen_scores):
        comparison = study.comparisons[-1]
        return _evaluation_of(counted(len(comparison.models), "model"), _has_an_external_score(comparison.result))
    if study.frozen_scores:
        external = [step for step in study.frozen_scores if step.population_look.label not in SHAPED_BY_OUTCOMES]
        names = dict.fromkeys(step.result.model_name for step in external or study.frozen_scores)
        return _evaluation_of(listing(list(names), _NAMES_SHOWN), is_external=bool(external))
    if study.evaluations:
        evaluation = study.evaluations[-1].result
        return _evaluation_of(evaluation.frozen_name, _has_an_external_score(evaluation))
    if study.monitorings:
        return f"Monitoring of {study.monitorings[-1].result.model_name}"
    return "External evaluation"


def _has_an_external_score(result: StepResult) -> bool:
    return any(label not in SHAPED_BY_OUTCOMES for label in result.evidence_labels)


def _evaluation_of(what: str, is_external: bool) -> str:
    return f"External evaluation of {what}" if is_external else f"Evaluation of {what} (not a validation)"


def _byline(study: ReportedStudy) -> list[str]:
    """Date the page by the last step rather than by the clock, so that the same study gives the same page."""
    entries = study.history.entries
    if not entries:
        return ["No steps yet"]
    parts = [
        listing(list(dict.fromkeys(map(data_name, entries))), _NAMES_SHOWN),
        f"{counted(len(entries), 'step')}, the last on {timeline.when(entries[-1])} UTC",
    ]
    if study.plans:
        n_deviations = len(study.history.deviations())
        deviations = counted(n_deviations, "deviation") if n_deviations else "no deviation"
        parts.append(f"{deviations} from the plan")
    if not study.individuals:
        parts.append("IDs and single-patient values left out")
    return parts
