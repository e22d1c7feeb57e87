"""The first screen: three questions, answered in plain words."""

from dataclasses import dataclass, field

from nlmeval.base.errors import counted
from nlmeval.report import wording
from nlmeval.report.blocks import Phrase
from nlmeval.report.evidence import LOOKS, Look
from nlmeval.report.records import Record, Study, Update
from nlmeval.report.wording import number, with_span

_MOST_FINDINGS, _MOST_PARAMETERS = 2, 4  # so that the answers fit one screen
_HOLDS = {"none": "Yes", "inconclusive": "Cannot tell", "check-data": "Check the data first"}
_HELPED = {
    "better": "Yes",
    "worse": "No: it made things worse",
    "no demonstrable difference": "No demonstrable difference",
}
_OUTCOMES = {"pass": "met", "fail": "failed", "inconclusive": "inconclusive"}


@dataclass(frozen=True)
class Finding:
    verdict: str
    text: list[str | Look]
    record: Record


@dataclass(frozen=True)
class Answer:
    question: str
    verdict: str
    findings: list[Finding] = field(default_factory=list)
    remark: Phrase = ""


def _answer(question: str, findings: list[Finding], otherwise: tuple[str, str]) -> Answer:
    if not findings:
        return Answer(question, otherwise[0], remark=otherwise[1])
    verdicts = list(dict.fromkeys(finding.verdict for finding in findings))
    left = len(findings) - _MOST_FINDINGS
    remark = f"The latest {_MOST_FINDINGS} of {len(findings)} results; the others are below." if left > 0 else ""
    return Answer(question, _overall(verdicts), findings[-_MOST_FINDINGS:], remark)


def _overall(verdicts: list[str]) -> str:
    """
    >>> _overall(["Yes", "Yes (in cross-validation)"]), _overall(["Yes", "No"])
    ('Yes (on evidence of differing strength)', 'Mixed results')
    """
    plain = {verdict.split(" (")[0] for verdict in verdicts}
    if len(verdicts) == 1:
        return verdicts[0]
    return f"{plain.pop()} (on evidence of differing strength)" if len(plain) == 1 else "Mixed results"


def _criteria(record: Record) -> str:
    several = len(record.endpoints) > 1
    results = [
        each["criterion"] + f" for {each['endpoint']}" * several + f" {_OUTCOMES[each['outcome']]}"
        for each in record.summary.get("criteria", ())
    ]
    return f" {'Criteria' if len(results) > 1 else 'Criterion'}: {'; '.join(results)}." if results else ""


def _qualified(verdict: str, record: Record) -> str:
    """A yes is no plain yes where a stated criterion was not met."""
    outcomes = {each["outcome"] for each in record.summary.get("criteria", ())}
    if "fail" in outcomes:
        return (
            "No" if verdict == "Cannot tell" else f"{verdict}, but a criterion failed" if verdict == "Yes" else verdict
        )
    return f"{verdict}, but a criterion is inconclusive" if verdict == "Yes" and "inconclusive" in outcomes else verdict


def _frozen(record: Record, named: bool) -> Finding:
    summary, target = record.summary, record.targets[0]
    look, errors = record.look(target=target), []
    for endpoint in record.endpoints:
        scores = record.scores(endpoint=endpoint, target=target)
        if scores.get("mdpe", {}).get("estimate") is not None:
            expected = wording.span(scores["mdape"], "expected_")
            errors.append(
                f"a median error of {with_span(scores['mdpe'], unit='%')}"
                + f" in {endpoint}" * (len(record.endpoints) > 1)
                + f" and a median absolute error of {number(scores['mdape']['estimate'])}%"
                + f", where a true model would give {expected}%" * bool(expected)
            )
    text = f" {summary['model_name']}:" * named + f" {wording.ADVICE[summary['advice']]}"
    text += f" On {counted(summary['n_subjects'], 'subject')}, the {target} target has {'; '.join(errors)}." * bool(
        errors
    )
    text += " It won a comparison on these subjects, so this is optimistic." * (look.label == "selected")
    return Finding(_qualified(_HOLDS.get(summary["advice"], "No"), record), [look, text + _criteria(record)], record)


def _held(study: Study) -> Answer:
    latest = {
        (each.summary["model_hash"], each.entry["data"]["file"]): each for each in study.of("score-frozen")
    }.values()
    several = len({each.summary["model_hash"] for each in latest}) > 1
    findings = [_frozen(record, several) for record in sorted(latest, key=lambda each: each.number)]
    for record in study.of("compare")[-1:] if not findings else ():
        look = LOOKS[record.summary["ranking"][0]["evidence"]]
        findings.append(
            Finding(
                "Models are ranked, but none is judged yet", [look, f" {wording.selection(record.summary)}"], record
            )
        )
    return _answer(
        "Did the frozen model hold?", findings, _unanswered(study, "No model has been put through score-frozen.")
    )


def _unanswered(study: Study, text: str) -> tuple[str, str]:
    if study.withheld:
        return "Not shown", "Some steps' results are withheld; the study's record, below, says why."
    return "Not tested yet", text


def _change(update: Update) -> str:
    summary = update.records[0].summary
    if not update.made:
        return f"{summary['model_name']} is a {summary['update']} of {summary['frozen_name']}, made elsewhere."
    if summary["update"] == "refit" and 0 < len(summary.get("estimates", ())) <= _MOST_PARAMETERS:
        moves = [
            "the variance of " * (row["kind"] == "random" and ":" not in row["parameter"])
            + f"{row['parameter']} from {number(row['frozen'])} to {number(row['estimate'])}"
            for row in summary["estimates"]
        ]
        return f"A refit moved {wording.series(moves)}."
    return wording.what_changed(summary)


def _changed(study: Study) -> Answer:
    n_made = sum(bool(update.evaluations) or "estimates" in update.records[0].summary for update in study.updates)
    verdict = {0: "Nothing: the update failed", 1: "One update was made"}.get(n_made, f"{n_made} updates were made")
    findings = []
    for update in study.updates:
        findings.append(Finding(verdict, [_change(update)], update.records[0]))
    nothing = _unanswered(study, "") if study.withheld else ("Nothing", "No update has been made.")
    return _answer("What was changed?", findings, nothing)


def _evaluation(update: Update) -> Finding:
    """The strongest test of an update: on other subjects if there is one, and then the latest."""
    record = max(
        update.evaluations,
        key=lambda each: (each.summary["evidence"] != "individual_fit", "looks" in each.summary, each.number),
    )
    summary, look = record.summary, LOOKS[record.summary["evidence"]]
    verdict = _qualified(_HELPED[summary["conclusion"]], record)
    verdict = {
        "cross_validated": f"{verdict} (in cross-validation)",
        "held_out_reused": f"{verdict} (on subjects seen before)",
        "individual_fit": "Not tested: only individual fits were compared",
    }.get(look.label, verdict)
    changes = [
        f"{each['endpoint']}: "
        * (len(summary["conclusions"]) > 1)
        + f"{each['conclusion']}; {wording.metric_name(each['metric'])} {number(each['frozen'])} → "
        f"{number(each['updated'])}, {wording.change(each)}"
        for each in summary["conclusions"]
    ]
    text = f" {update.title}, {record.targets[0]} target, {wording.whom(summary)}: {'; '.join(changes)}."
    text += f" {wording.looks(summary)}" * (summary.get("looks", 1) > 1)
    return Finding(verdict, [look, text + _criteria(record)], record)


def _helped(study: Study) -> Answer:
    findings = [_evaluation(update) for update in study.updates if update.evaluations]
    made = any("estimates" in update.records[0].summary for update in study.updates)
    text = "A score on the update's own subjects is a fit, not a validation." if made else "There is no update to test."
    if study.still_sealed:
        text += f" Still sealed, and in no part of this report: {counted(len(study.still_sealed), 'held-out subject')}."
    return _answer("Did that help on subjects it never saw?", findings, ("Not tested yet", text))


def answers(study: Study) -> list[Answer]:
    return [_held(study), _changed(study), _helped(study)]
