"""Who was scored, and what was left out of the data."""

from collections.abc import Iterator

from nlmeval.base.errors import counted
from nlmeval.data.cohort import OutsideRange
from nlmeval.report import wording
from nlmeval.report.blocks import Block, Paragraph, Table
from nlmeval.report.formatting import capitalised, share
from nlmeval.report.steps import AnyScoredStep, ReportedStudy, ScoredStep, data_name
from nlmeval.results.comparison import Comparison
from nlmeval.results.frozen import FrozenScore


def blocks(study: ReportedStudy) -> Iterator[Block]:
    """Describe each cohort once, by the last step that scored it."""
    described = {step.cohort_key: step for step in study.frozen_steps}.values()
    for step in described:
        yield from _description(step)
        yield _adjustments(step)
    described_data = {step.entry.data.hash for step in described}
    evaluated_data = {step.entry.data.hash: step for step in study.evaluations}
    for data_hash, evaluation in evaluated_data.items():
        if data_hash not in described_data:
            yield Paragraph(_what_was_scored(evaluation))
            yield _adjustments(evaluation)


def outside_range(covariates: list[OutsideRange]) -> str:
    """List each covariate's range in a model, with the share of subjects who leave it."""
    return "; ".join(
        f"{each.covariate} {each.range[0]:g} to {each.range[1]:g}: {share(each.share)}"
        for each in covariates
        if each.share
    )


def _description(step: ScoredStep[FrozenScore | Comparison]) -> Iterator[Block]:
    result = step.result
    text = _what_was_scored(step)
    if result.n_held_out:
        text += f" This leaves out {counted(result.n_held_out, 'held-out subject')}."
    outside = outside_range(result.outside_range) if isinstance(result, FrozenScore) else ""
    if outside:
        text += f" Shares of subjects outside the ranges in which {result.model_name} was developed: {outside}."
    yield Paragraph(text)
    rows = [[row.characteristic, row.value] for row in result.cohort]
    note = "Covariates are those of each subject's first record."
    yield Table(f"The cohort of step {step.number}", ["Characteristic", "Value"], rows, n_labels=2, note=note)


def _what_was_scored(step: AnyScoredStep) -> str:
    return f"Step {step.number} scored {wording.levels_from_subjects(step.result)} in {data_name(step.entry)}."


def _adjustments(step: AnyScoredStep) -> Block:
    data = data_name(step.entry)
    rows = [[capitalised(what), f"{count:,}"] for what, count in step.result.counts.items()]
    if not rows:
        return Paragraph(f"No record of {data} was excluded or adjusted.")
    return Table(f"Exclusions and adjustments in all of {data}", ["What", "Number"], rows)
