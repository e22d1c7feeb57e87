"""The parts of the first screen: what one step says, and how several steps make one answer."""

from dataclasses import field

from nlmeval.base.immutable import immutable
from nlmeval.report.blocks import Phrase, plain_text
from nlmeval.report.steps import ReportedStep
from nlmeval.results.base import StepResult
from nlmeval.results.scores import Scored
from nlmeval.results.study import PlainAnswer

_MOST_FINDINGS = 2  # with no more, the answers fit one screen
_OUTCOMES = {"pass": "met", "fail": "failed", "inconclusive": "inconclusive"}
WITHHELD = "Some steps' results are withheld; the study's record, below, says why."


@immutable
class Finding:
    """What one step says in answer to a question."""

    verdict: str
    text: Phrase
    step: ReportedStep[StepResult]
    is_test: bool = True  # false if the scored outcomes may have shaped the model


@immutable
class Answer:
    """A question, its verdict in a few words, and the findings behind that."""

    question: str
    verdict: str
    findings: list[Finding] = field(default_factory=list)
    remark: str = ""

    def in_plain_text(self) -> PlainAnswer:
        """Return the same for a terminal or a program."""
        details = [f"{plain_text(finding.text)} (Step {finding.step.number}.)" for finding in self.findings]
        return PlainAnswer(
            question=self.question, answer=self.verdict, details=list(filter(None, [*details, self.remark]))
        )


def answer(question: str, findings: list[Finding]) -> Answer:
    """A fit neither changes the verdict of real tests, nor pushes the last of them off the screen."""
    tests = [finding for finding in findings if finding.is_test]
    shown = findings[-_MOST_FINDINGS:]
    which = f"The latest {_MOST_FINDINGS}"
    if tests and not any(finding.is_test for finding in shown):
        shown = [tests[-1], *shown[1:]]
        which = "The latest test and the latest"
    remark = f"{which} of {len(findings)} results; the others are below." if len(findings) > len(shown) else ""
    return Answer(question, _overall([finding.verdict for finding in tests or findings]), shown, remark)


def _overall(verdicts: list[str]) -> str:
    """Make one verdict of several.

    >>> _overall(["Yes", "Yes (in cross-validation)"]), _overall(["Yes", "No"])
    ('Yes (on evidence of differing strength)', 'Mixed results')
    """
    if len(set(verdicts)) == 1:
        return verdicts[0]
    without_brackets = {verdict.split(" (")[0] for verdict in verdicts}
    if len(without_brackets) == 1:
        return f"{without_brackets.pop()} (on evidence of differing strength)"
    return "Mixed results"


def qualified(verdict: str, result: Scored) -> str:
    """Weaken a verdict where a stated criterion was not met."""
    outcomes = {each.outcome for each in result.criteria}
    if verdict == "Cannot tell" and "fail" in outcomes:
        return "No"
    if verdict == "Yes" and "fail" in outcomes:
        return "Yes, but a criterion failed"
    if verdict == "Yes" and "inconclusive" in outcomes:
        return "Yes, but a criterion is inconclusive"
    return verdict


def criteria(result: Scored) -> str:
    """Write a sentence on the criteria, with a space in front, if there are any."""
    outcomes = []
    for each in result.criteria:
        endpoint = f" for {each.endpoint}" if len(result.endpoints) > 1 else ""
        outcome = "met, but only by a fit" if each.met_by_a_fit else _OUTCOMES[each.outcome]
        outcomes.append(f"{each.criterion}{endpoint} {outcome}")
    if not outcomes:
        return ""
    noun = "Criteria" if len(outcomes) > 1 else "Criterion"
    return f" {noun}: {'; '.join(outcomes)}."
