"""Where a study stands, and what comes next."""

import shlex
from pathlib import Path
from typing import Any

from nlmeval.study.history import History, people
from nlmeval.study.manifest import existing_study
from nlmeval.study.store import Step


def study_status(root: Path) -> dict[str, Any]:
    history = History(root, existing_study(root))
    evaluations = [entry for entry in history.entries if entry["command"] == "evaluate"]
    return {
        "command": "status",
        "steps": [_describe(Step(root, entry)) for entry in history.entries],
        "held_out": [
            {
                "step": entry["step"],
                "n_subjects": len(sealed),
                "looks": sum(bool(people(e, "scored") & sealed) for e in evaluations),
            }
            for entry in history.entries
            if (sealed := people(entry, "sealed"))
        ],
        "deviations": history.deviations(),
        "next": next_command(history),
    }


def _describe(step: Step) -> dict[str, Any]:
    entry, summary = step.entry, step.summary
    evidence = dict.fromkeys(score["evidence"] for score in summary.get("scores", ()))
    results = {"advice": "advice: {}", "winner": "best: {}", "conclusion": "{}", "method": "{}", "error": "failed"}
    found = [text.format(summary[key]) for key, text in results.items() if key in summary]
    found += ["free: " + ", ".join(summary["free"])] if "free" in summary else []
    return {
        **{key: entry[key] for key in ("step", "command", "directory", "time", "exit_code")},
        "model": summary.get("model_name", ""),
        "n_subjects": summary.get("n_subjects"),
        "evidence": list(evidence),
        "result": "; ".join(found),
    }


def next_command(history: History) -> str:
    entries, study = history.entries, ["--study", str(history.root)]
    frozen = [entry for entry in entries if "scored_frozen" in entry]
    evaluated = {entry["model"]["hash"] for entry in entries if entry["command"] == "evaluate"}
    pending = [entry for entry in entries if "made" in entry and entry["made"] not in evaluated]
    if entries and entries[-1]["command"] == "evaluate" and not pending:
        return shlex.join(["nlmeval", "report", *study])
    if not frozen:
        return shlex.join(["nlmeval", "score-frozen", "MODEL", "DATA", "--holdout", "0.3", *study])
    if pending:
        model, folds = (
            history.root / pending[-1]["directory"] / "model.yaml",
            [] if history.sealed else ["--folds", "5"],
        )
        return shlex.join(["nlmeval", "evaluate", str(model), pending[-1]["data"]["file"], *folds, *study])
    updates = [entry for entry in entries if "made" in entry and entry["step"] > frozen[-1]["step"]]
    if not updates and frozen[-1]["command"] == "compare":
        return shlex.join(["nlmeval", "score-frozen", frozen[-1]["model"]["file"], frozen[-1]["data"]["file"], *study])
    if not updates and (advised := Step(history.root, frozen[-1]).summary["advice_command"]):
        return f"{advised} {shlex.join(study)}"
    return shlex.join(["nlmeval", "report", *study])
