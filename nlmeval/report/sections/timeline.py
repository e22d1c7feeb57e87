"""The manifest: what was done, when, and to which inputs."""

from collections.abc import Iterator

from nlmeval.base.documents import to_yaml
from nlmeval.base.errors import counted
from nlmeval.report.blocks import Block, Bullets, Listing, Paragraph, Phrase, Table
from nlmeval.report.evidence import LOOKS
from nlmeval.report.records import Record, Study
from nlmeval.report.sections.inputs import data_name, file_name

_EXITS = {4: "a criterion failed", 5: "a criterion is inconclusive", 6: "a numerical failure"}
_RESULTS = {"advice": "advice: {}", "winner": "best: {}", "conclusion": "{}", "method": "{}", "plan": "registered"}
_HASH_SHOWN = 12


def when(record: Record) -> str:
    return str(record.entry["time"][:16].replace("T", " "))


def _row(record: Record) -> list[Phrase]:
    start: list[Phrase] = [
        str(record.number),
        when(record),
        record.command,
        record.entry.get("model", {}).get("name", ""),
    ]
    if record.number in record.study.withheld:
        return [*start, "", "withheld", ""]
    summary = record.summary
    scores = summary.get("scores", ())
    looks = dict.fromkeys(
        LOOKS[row["evidence"]] for row in scores if record.command != "evaluate" or row["model"] == "updated"
    )
    results = [text.format(summary[key]) for key, text in _RESULTS.items() if key in summary]
    results += [", ".join(summary["free"])] if "free" in summary else []
    results += [counted(summary["n_predictions"], "prediction")] if "n_predictions" in summary else []
    results += [counted(summary["n_simulated"], "simulated level")] if "n_simulated" in summary else []
    results += [_EXITS[code]] if (code := record.entry["exit_code"]) in _EXITS else []
    evidence: Phrase = [part for look in looks for part in (look, " ")]
    return [*start, evidence, "; ".join(results), f"{summary['n_subjects']:,}" if "n_subjects" in summary else ""]


def _plan(record: Record) -> Listing:
    plan = dict(record.summary["plan"])
    for key in plan.keys() & {"models", "model", "data"}:
        plan[key] = [*map(file_name, plan[key])] if isinstance(plan[key], list) else file_name(plan[key])
    return Listing(f"The plan registered in step {record.number}", to_yaml(plan).strip(), folded=True)


def timeline(study: Study) -> Iterator[Block]:
    if not study.everything:
        yield Paragraph("The study has no steps yet.")
        return
    header = ["Step", "Time (UTC)", "Command", "Model", "Evidence", "Result", "Subjects"]
    yield Table("Every step, in order", header, [_row(record) for record in study.everything], 6)
    if study.withheld:
        yield Bullets([f"Step {number}: {reason}." for number, reason in study.withheld.items()], "Results withheld")
    if deviations := study.history.deviations():
        yield Bullets(deviations, "Deviations from the plan")
    elif not study.of("plan"):
        yield Paragraph("No plan was registered: each step may have been chosen in the light of those before it.")
    yield from map(_plan, study.of("plan"))
    rows = [
        [
            each.entry["directory"],
            data_name(each),
            *(
                part.get("hash", "")[:_HASH_SHOWN]
                for part in (each.entry["data"], each.entry.get("model", {}), each.entry)
            ),
        ]
        for each in study.everything
    ]
    note = f"The first {_HASH_SHOWN} characters of each SHA-256 hash."
    yield Table("Inputs and hashes", ["Folder", "Data", "Data hash", "Model hash", "Step hash"], rows, 5, note, True)
    yield Paragraph(
        f"The manifest ends in the hash {study.history.entries[-1]['hash']}, which the verify command prints while the "
        "study is unchanged. It makes edits evident; it cannot prove that nobody looked at the data."
    )
