"""Frozen models compared with each other."""

from collections.abc import Iterator

from nlmeval.report import wording
from nlmeval.report.blocks import Block, Bullets, Cells, Heading, Paragraph, Table
from nlmeval.report.evidence import LOOKS
from nlmeval.report.figures import forests
from nlmeval.report.figures.topic import topics
from nlmeval.report.formatting import estimate_text, share
from nlmeval.report.sections import common
from nlmeval.report.sections.cohort import outside_range
from nlmeval.report.steps import ReportedStudy, ScoredStep
from nlmeval.results.comparison import Comparison, RankRow

_OTHER_METRICS = ("mdpe", "mdape", "f30", "coverage_90")  # those that papers most often give beside a ranking


def blocks(study: ReportedStudy) -> Iterator[Block]:
    """Give each comparison's winner, figure and ranking."""
    for step in study.comparisons:
        result = step.result
        yield Heading(f"Step {step.number}: {wording.cohort(result)}", step.anchor)
        yield Paragraph(wording.selection(result))
        if result.failures:
            yield Bullets([f"{name}: {text}" for name, text in result.failures.items()], "Could not be scored")
        for topic in topics(step):
            yield forests.models_compared(topic)
        yield from _ranking(step)
        yield from _applicability(result)
        yield from _bands(result)
        yield from common.strata_table(step)
        yield from common.remarks(step)


def _ranking(step: ScoredStep[Comparison]) -> Iterator[Table]:
    primary = wording.primary_metric(step.result)
    others = [metric for metric in _OTHER_METRICS if metric != primary]
    rank_rows: list[Cells] = []
    other_rows: list[Cells] = []
    for title, where in common.by_target(step):
        rank_rows.append([title])
        other_rows.append([f"{title}: {step.headline_part(**where).title}"])
        for row in RankRow.rows(step.result.ranking.filter(**where)):
            labels: Cells = [f"{row.rank}. {row.model}", LOOKS[row.evidence]]
            scores = step.scores(model=row.model, **where)
            rank_rows.append([*labels, estimate_text(row), wording.behind_the_best(row), share(row.win_share)])
            other_rows.append([*labels, *(common.cell(scores, metric) for metric in others)])
    note = common.interval_note(step)
    header = ["Model", "Evidence", wording.metric_title(primary), "Behind the best", "Wins"]
    wins = "Wins is the share of resamples that a model leads."
    yield Table("The models, ranked", header, rank_rows, n_labels=2, note=f"{note} {wins}")
    header = ["Model", "Evidence", *map(wording.metric_title, others)]
    yield Table("Other scores of the models", header, other_rows, n_labels=2, note=note, folded=True)


def _applicability(result: Comparison) -> Iterator[Table]:
    outside = {model: outside_range(covariates) for model, covariates in result.applicability.items()}
    rows = [[model, text] for model, text in outside.items() if text]
    if rows:
        caption = "Subjects outside the ranges in which a model was developed"
        yield Table(caption, ["Model", "Range: share outside"], rows, n_labels=2)


def _bands(result: Comparison) -> Iterator[Table]:
    rows = [
        [*(row.models or ()), row.endpoint, row.target, f"{row.n_different:,} ({share(row.share)})"]
        for row in result.bands
    ]
    if rows:
        limits = result.options.stored()["bands"]
        caption = f"Subjects whom two frozen models put in different AUC bands (limits {limits})"
        yield Table(caption, ["Model", "Other model", "Endpoint", "Target", "Subjects"], rows, n_labels=4, folded=True)
