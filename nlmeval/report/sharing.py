"""Taking IDs and single-patient values out of a step's result."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from nlmeval.base.errors import counted
from nlmeval.data.characteristics import Count, OutsideRange
from nlmeval.data.cohort import SMALLEST_GROUP
from nlmeval.report.small_groups import without_small_scores
from nlmeval.results.base import Analysis, StepResult
from nlmeval.results.comparison import Comparison, ModelRow
from nlmeval.results.evaluation import Evaluation
from nlmeval.results.frozen import FrozenScore
from nlmeval.results.monitoring import Moment, Monitoring, Size
from nlmeval.results.records import Record, Remark, note, reason, warning
from nlmeval.results.scores import WHOLE, Scored
from nlmeval.results.study import RegisteredPlan, WithheldStep
from nlmeval.results.updates import FailedRefit

LEFT_OUT = "(left out: it may identify subjects)"
_HIDDEN_CONDITION = "left_out"  # in the place of a hold-out's condition, which must still parse
_QUOTED_RULE = re.compile("`.*`", re.DOTALL)  # a count's label quotes the user's text so


def without_personal_warnings(result: StepResult, directory: str) -> StepResult:
    """Count the warnings that may name subjects, in place of quoting them. `directory` is the step's, in the study."""
    if not isinstance(result, Analysis):
        return result
    others = [remark for remark in result.remarks if remark.kind != "warning"]
    warnings = [warning(text, shareable=True) for text in _shareable_texts(result.remarks, "warning", directory)]
    return result.updated(remarks=others + warnings)


def without_individuals(result: StepResult, directory: str) -> StepResult:
    """Make a copy whose fields point to no subject.

    Its tables, except a monitoring's and the clinical ones, stay whole: whatever shows them must ask whether
    individuals may be shown.
    """
    if isinstance(result, RegisteredPlan) and result.plan.get("holdout_where"):
        return result.updated(plan=result.plan | {"holdout_where": LEFT_OUT})
    if not isinstance(result, Analysis):
        return result
    changes: dict[str, object] = {
        "remarks": _shareable_remarks(result.remarks, directory),
        "adjustments": _shareable_counts(result.adjustments),
    }
    if isinstance(result, FrozenScore | Comparison):
        changes["cohort"] = [replace(row, value=row.shareable) for row in result.cohort]
        if result.options.holdout_where:
            changes["options"] = result.options.replace(holdout_where=_HIDDEN_CONDITION)
    if isinstance(result, FrozenScore):
        changes["advice_command"] = None  # it holds paths
        changes["outside_range"] = _of_several(result.outside_range)
    if isinstance(result, Comparison):
        changes["failures"] = dict.fromkeys(result.failures, LEFT_OUT) | {
            name: f"it needs {', '.join(needs)}." for name, needs in result.needs.items()
        }
        changes["model_rows"] = [_shareable_model(row, result.n_subjects) for row in result.model_rows]
        changes["applicability"] = {name: _of_several(own) for name, own in result.applicability.items()}
    if isinstance(result, Comparison | Evaluation):
        changes["hangs_on"] = [each.model_copy(update={"subject": LEFT_OUT}) for each in result.hangs_on]
    if isinstance(result, Scored):
        result = without_small_scores(_with_shareable_answers(result))
    if isinstance(result, FailedRefit):
        changes["error"] = LEFT_OUT
    if isinstance(result, Monitoring):
        return _without_dates(result).updated(**changes)
    return result.updated(**changes)


def withheld_if_small(result: StepResult) -> StepResult:
    """Every number of a step on a few subjects describes them, so only its place and its exit code stay."""
    if not (isinstance(result, Analysis) and 0 < result.n_subjects < SMALLEST_GROUP):
        return result
    withheld = WithheldStep(of_command=result.command, step=result.step, exit_code=result.exit_code)
    return withheld.located(Path(str(result.directory)), [], result.repeated)


def _without_dates(result: Monitoring) -> Monitoring:
    """A date or a place in the order is one patient's. Only periods stay, and only those with enough subjects."""
    periods = result.periods.filter(pl.col("n_subjects") >= SMALLEST_GROUP)

    def vague(record: Record) -> dict[str, Moment]:
        moments = {name: value.period for name, value in record if isinstance(value, Moment)}
        shown = {name: period if period in periods["period"] else "" for name, period in moments.items()}
        return {name: Moment(date=None, subject=None, period=period) for name, period in shown.items()}

    alarm = result.alarm
    if alarm:
        sizes = {name: None for name, size in alarm if isinstance(size, Size) and size.n_subjects < SMALLEST_GROUP}
        alarm = alarm.model_copy(update=vague(alarm) | sizes)
    return result.updated(alarm=alarm, **vague(result)).with_files(periods=periods)


def _with_shareable_answers(result: Scored) -> Scored:
    """Drop each check, bin and row of a clinical table in which any score rests on few subjects."""
    groups = {
        "range_calibration": ("stratum", "place", "bin_lower"),
        "earlier_levels": (),
        "auc_agreement": ("levels",),
    }
    for name, within in groups.items():
        if result.has(name):
            fewest = pl.col("n_subjects").min().over("model", "endpoint", "target", *within)
            result = result.with_files(**{name: getattr(result, name).filter(fewest >= SMALLEST_GROUP)})
    if not result.range_checks:
        return result
    return result.updated(range_checks=[each for each in result.range_checks if each.n_subjects >= SMALLEST_GROUP])


def _of_several(outside: list[OutsideRange]) -> list[OutsideRange]:
    """That one subject is outside a range would tell something of that subject."""
    return [each for each in outside if each.n_subjects >= SMALLEST_GROUP]


def _shareable_model(row: ModelRow, n_subjects: int) -> ModelRow:
    """Drop free notes, which may name patients, and a share that sets a few subjects apart."""
    changes: dict[str, None] = {"notes": None}
    if row.n_in_range is not None and 0 < min(row.n_in_range, n_subjects - row.n_in_range) < SMALLEST_GROUP:
        changes |= {"n_in_range": None, "share_in_range": None}
    return row.model_copy(update=changes)


def without_small_groups(scores: pl.DataFrame) -> pl.DataFrame:
    """Drop the scores of strata with few subjects. An overall score of nobody stays, to be shown as missing."""
    n_subjects = pl.col("n_subjects")
    of_nobody = (n_subjects == 0) & (pl.col("stratum") == WHOLE)
    return scores.filter((n_subjects >= SMALLEST_GROUP) | of_nobody)


def _shareable_remarks(remarks: list[Remark], directory: str) -> list[Remark]:
    reasons = [remark.text if remark.shareable else LEFT_OUT for remark in remarks if remark.kind == "reason"]
    return [
        *(warning(text, shareable=True) for text in _shareable_texts(remarks, "warning", directory)),
        *(note(text, shareable=True) for text in _shareable_texts(remarks, "note", directory)),
        *(reason(text, shareable=True) for text in reasons),
    ]


def _shareable_texts(remarks: list[Remark], kind: str, directory: str) -> list[str]:
    """List the shareable remarks of one kind, and then a sentence that counts the others."""
    of_kind = [remark for remark in remarks if remark.kind == kind]
    texts = [remark.text for remark in of_kind if remark.shareable]
    n_dropped = len(of_kind) - len(texts)
    if n_dropped:
        dropped = counted(n_dropped, kind)
        texts.append(f"{dropped} not shown here, in case subjects are named: see {directory}/summary.json.")
    return texts


def without_rule(label: str) -> str:
    """Take the user's rule out of a count's label."""
    return _QUOTED_RULE.sub("a rule that may identify them", label)


def _shareable_counts(counts: list[Count]) -> list[Count]:
    """Add up the counts that can no longer be told apart. Any rule may hold a patient's value, so none is quoted."""
    totals: Counter[str] = Counter()
    for count in counts:
        totals[without_rule(count.shareable)] += count.number
    return [Count(what, total, shareable=what) for what, total in totals.items()]
