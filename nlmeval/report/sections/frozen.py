"""Frozen models: compared with each other, and examined one by one."""

from collections.abc import Hashable, Iterator

from nlmeval.report import wording
from nlmeval.report.blocks import Block, Bullets, Heading, Listing, Paragraph, Phrase, Table
from nlmeval.report.evidence import LOOKS
from nlmeval.report.figures import distributions, fit, forecasts, forests
from nlmeval.report.records import Record, Study
from nlmeval.report.sections import common
from nlmeval.report.sections.inputs import outside_range
from nlmeval.report.wording import number, with_span

_OF_THE_TARGETS = (
    forecasts.interval_calibration,
    forecasts.error_by_levels_used,
    forecasts.individual_forecasts,
    forests.strata,
)
_OF_THE_POPULATION = (fit.residuals, fit.residuals_by_covariate, distributions.predictive_check, distributions.npde)
_BASELINES = {"population": "Population prediction", "last-level": "Last level carried forward"}


def _ranking(record: Record) -> Iterator[Table]:
    summary, metric = record.summary, record.options["primary_metric"]
    others = [name for name in ("mdpe", "mdape", "f30", "coverage_90") if name != metric]
    ranks: list[list[Phrase]] = []
    more: list[list[Phrase]] = []
    for title, where in common.by_target(record):
        ranks.append([title])
        more.append([title])
        for row in record.rows("ranking", **where):
            labels: list[Phrase] = [f"{row['rank']:.0f}. {row['model']}", LOOKS[row["evidence"]]]
            behind = with_span(row, "behind_best", "behind_") if row["rank"] > 1 else ""
            ranks.append([*labels, with_span(row), behind, wording.share(row["win_share"])])
            more.append([*labels, *(common.cell(record.scores(model=row["model"], **where), name) for name in others)])
    header = ["Model", "Evidence", wording.metric_title(metric), "Behind the best", "Wins"]
    note = common.interval_note(record)
    yield Table("The models, ranked", header, ranks, 2, f"{note} Wins is the share of resamples that a model leads.")
    yield Table("Other scores of the models", [*header[:2], *map(wording.metric_title, others)], more, 2, note, True)
    if rows := [[name, text] for name, each in summary["applicability"].items() if (text := outside_range(each))]:
        yield Table(
            "Subjects outside the ranges in which a model was developed", ["Model", "Range: share outside"], rows, 2
        )


def comparisons(study: Study) -> Iterator[Block]:
    for record in study.of("compare"):
        summary = record.summary
        yield Heading(f"Step {record.number}: {wording.cohort(summary)}", record.anchor)
        yield Paragraph(wording.selection(summary))
        if summary["failures"]:
            yield Bullets([f"{name}: {text}" for name, text in summary["failures"].items()], "Could not be scored")
        for topic in common.topics(record):
            yield from forests.models_compared(topic)
        yield from _ranking(record)
        if bands := summary.get("bands"):
            rows = [
                [
                    *row["models"],
                    row["endpoint"],
                    row["target"],
                    f"{row['n_different']:,} ({wording.share(row['share'])})",
                ]
                for row in bands
            ]
            caption = f"Subjects whom two frozen models put in different AUC bands (limits {record.options['bands']})"
            yield Table(caption, ["Model", "Other model", "Endpoint", "Target", "Subjects"], rows, 4, folded=True)
        yield from common.strata_table(record)
        yield from common.remarks(record)


def _advice(record: Record) -> Iterator[Block]:
    summary = record.summary
    yield Paragraph(
        [
            " ".join([wording.ADVICE[summary["advice"]], *summary["advice_reasons"]]),
            f" This rests on the {summary['advice_target']} target.",
        ],
        f"Advice: {summary['advice']}.",
    )
    if summary["advice_command"]:
        yield Listing("The advised command", summary["advice_command"], folded=True)


def _checks(record: Record) -> Iterator[Table]:
    several = len(record.endpoints) > 1
    rows = [
        [
            f"{row['endpoint']}: " * several
            + (row["name"] if row["kind"] in ("bias", "spread") else f"trend with {row['name']}"),
            number(row["effect"] and float(row["effect"])),  # in other tables, this column holds names
            *(number(row[key]) for key in ("se", "margin")),
            wording.p_value(row["p"]),
            "yes" if row["flagged"] == "true" else "no",
        ]
        for row in record.rows("checks")
    ]
    if rows:
        header = ["Pattern", "Log ratio", "SE", "Margin", "Test", "Flagged"]
        note: Phrase = [record.population_look, " A pattern is flagged if it is both clear and larger than its margin."]
        yield Table("The checks behind the advice", header, rows, note=note, folded=True)


def _baselines(record: Record) -> Iterator[Table]:
    rows: list[list[Phrase]] = []
    metrics = ("mdpe", "mdape", "rms_log_residual")
    for (endpoint, target), look in {
        (row["endpoint"], row["target"]): LOOKS[row["evidence"]] for row in record.summary.get("baselines", ())
    }.items():
        if scores := record.scores("baselines", endpoint=endpoint, target=target):
            name = f"{endpoint}: " * (len(record.endpoints) > 1) + _BASELINES.get(target, f"Forecast ({target})")
            rows.append([name, look, *(common.cell(scores, metric) for metric in metrics)])
    if rows:
        header = ["Prediction", "Evidence", *map(wording.metric_title, metrics)]
        caption = "The forecast against simpler ones, on the levels that follow an earlier level"
        yield Table(caption, header, rows, 2, common.interval_note(record))


def _random_effects(record: Record) -> Iterator[Table]:
    rows = [
        [
            row["effect"],
            number(row["variance"]),
            wording.share(row["shrinkage"]),
            *(with_span(row, key, f"{key}_") if key in row else "n/a" for key in ("mean", "variance_ratio")),
            "n/a" if "mean" not in row else "yes" if row["consistent"] else "no",
        ]
        for row in record.summary["random_effects"]
    ]
    if rows:
        header = ["Effect", "Model's variance", "Shrinkage", "Mean", "Variance ratio", "Consistent"]
        note = (
            " The mean (0 under the model) and the ratio of this cohort's variance to the model's (1) are corrected "
            "for shrinkage, so with thin data a ratio or its limits can fall below zero."
        )
        yield Table("Do the random effects suit these subjects?", header, rows, note=[record.population_look, note])


def frozen_scores(study: Study) -> Iterator[Block]:
    diagnosed: dict[Hashable, int] = {}
    for record in study.of("score-frozen"):
        summary, topics = record.summary, common.topics(record)
        yield Heading(f"Step {record.number}: {summary['model_name']} on {wording.cohort(summary)}", record.anchor)
        yield from _advice(record)
        yield from common.remarks(record)
        yield from common.criteria_table(record, "frozen")
        yield from common.score_tables(record, f"Scores of {summary['model_name']}")
        yield from common.strata_table(record)
        yield from _checks(record)
        for topic in topics:
            yield from fit.observed_against_predicted(topic)
        first = diagnosed.setdefault((summary["model_hash"], record.cohort), record.number)
        if first == record.number:
            yield from (plate for topic in topics for draw in _OF_THE_POPULATION for plate in draw(topic))
            yield from distributions.random_effects(record)
            yield from _random_effects(record)
        else:
            yield Paragraph(f"Residuals, the predictive check and random effects are shown under step {first}.")
        yield from (plate for topic in topics for draw in _OF_THE_TARGETS for plate in draw(topic))
        yield from _baselines(record)
        yield Paragraph(
            f"Objective function value ({summary['ofv_method']}, without the 2π constant): {number(summary['ofv'], 6)}."
        )
