"""Who was scored, and what was left out of the data."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from nlmeval.base.errors import counted
from nlmeval.data.characteristics import OutsideRange
from nlmeval.report import flow, wording
from nlmeval.report.blocks import Block, Paragraph, Plate, Table
from nlmeval.report.figures.flow import flow_diagram
from nlmeval.report.formatting import capitalised, share
from nlmeval.report.steps import AnyScoredStep, ReportedStudy, ScoredStep, data_name
from nlmeval.report.table1 import count_text, table1
from nlmeval.results.comparison import Comparison
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.frozen import FrozenScore


def blocks(study: ReportedStudy) -> Iterator[Block]:
    """Describe each cohort once, by the last step that scored it, and then follow each data file to its last use."""
    described = list({step.cohort_key: step for step in study.frozen_steps}.values())
    tests = {step.cohort_key: step for step in study.evaluations if not step.result.options.folds}.values()
    described_data = {step.entry.data.hash for step in described}
    elsewhere = {step.entry.data.hash: step for step in study.evaluations if step.entry.data.hash not in described_data}
    for step in (*described, *elsewhere.values()):
        yield Paragraph(_what_was_scored(step))
    for position, table in enumerate(_characteristics(described, [*tests], [*elsewhere.values()])):
        yield replace(table, folded=position > 0)
    in_order: list[AnyScoredStep] = sorted([*described, *tests], key=lambda step: step.number)
    last_uses = {step.entry.data.hash: step for step in (*elsewhere.values(), *in_order) if step.result.has("flow")}
    for last in last_uses.values():
        yield from _flow(last)
    for step in {step.entry.data.hash: step for step in (*described, *elsewhere.values())}.values():
        yield _adjustments(step)


def outside_range(covariates: list[OutsideRange]) -> str:
    """List each covariate's range in a model, with the share of subjects who leave it."""
    return "; ".join(
        f"{each.covariate} {each.range[0]:g} to {each.range[1]:g}: {share(each.share)}"
        for each in covariates
        if each.share
    )


def _characteristics(
    described: list[ScoredStep[FrozenScore | Comparison]],
    tests: list[ScoredStep[Evaluation]],
    elsewhere: list[ScoredStep[Evaluation]],
) -> Iterator[Table]:
    """Give the latest first. Subjects who have tested an update stand beside those that it was estimated from."""
    alone = list(described)
    for test in reversed([step for step in tests if step.result.has("table1")]):
        frame = test.result.table1
        development = next((step for step in described if _led_to(step, test)), None)
        if development and "development" not in frame["group"]:
            frame = pl.concat([development.result.table1.with_columns(group=pl.lit("development")), frame])
        # A score that was repeated afterwards may describe other columns.
        alone = [step for step in alone if step is not development or step.number > test.number]
        yield _table1(test, frame)
    for step in reversed(alone):
        yield _table1(step, step.result.table1) if step.result.has("table1") else _as_stored(step)
    for other in elsewhere:
        if other.result.options.folds and other.result.has("table1"):
            yield _table1(other, other.result.table1)


def _led_to(step: AnyScoredStep, test: AnyScoredStep) -> bool:
    """Say whether a step describes the very subjects that a tested update was estimated from."""
    updates = [entry for entry in step.study.history.entries if entry.step in test.entry.parents]
    return step.result.has("table1") and any(entry.subjects.updated_on == step.entry.subjects.used for entry in updates)


def _table1(step: AnyScoredStep, frame: pl.DataFrame) -> Table:
    return table1(f"Characteristics of the subjects (step {step.number})", frame, step.individuals)


def _as_stored(step: ScoredStep[FrozenScore | Comparison]) -> Table:
    """Show a step of a release that kept only this text."""
    rows = [[row.characteristic, row.value] for row in step.result.cohort]
    note = "Covariates are those of each subject's first record."
    return Table(f"The cohort of step {step.number}", ["Characteristic", "Value"], rows, n_labels=2, note=note)


def _flow(step: AnyScoredStep) -> Iterator[Block]:
    rows = flow.shown_rows(step.result.flow, step.individuals)
    title = f"Flow of subjects and levels from {data_name(step.entry)} (step {step.number})"
    caption = (
        "A subject counts once, however many courses and files it has. Levels beyond a limit are analysed as such."
    )
    yield Plate(f"{step.number:03}-flow", title, caption, flow_diagram(rows))
    yield flow.flow_table(title, rows)


def _what_was_scored(step: AnyScoredStep) -> str:
    result = step.result
    text = f"Step {step.number} scored {wording.levels_from_subjects(result)} in {data_name(step.entry)}."
    if result.n_held_out:
        text += f" This leaves out {counted(result.n_held_out, 'held-out subject')}."
    if isinstance(result, FrozenScore) and (outside := outside_range(result.outside_range)):
        text += f" Shares of subjects outside the ranges in which {result.model_name} was developed: {outside}."
    return text


def _adjustments(step: AnyScoredStep) -> Block:
    data = data_name(step.entry)
    rows = [[capitalised(what), count_text(count, step.individuals)] for what, count in step.result.counts.items()]
    if not rows:
        return Paragraph(f"No record of {data} was excluded or adjusted.")
    return Table(f"Exclusions and adjustments in all of {data}", ["What", "Number"], rows, folded=True)
