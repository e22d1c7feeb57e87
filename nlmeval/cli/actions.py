"""What each command does with its arguments."""

from collections.abc import Callable
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nlmeval.base.errors import Exit, counted
from nlmeval.base.executor import Resources, resources
from nlmeval.base.progress import note
from nlmeval.cli.output import Output

if TYPE_CHECKING:
    from nlmeval.study.options import Options

Arguments = dict[str, Any]
_STEP_MODULES = {
    "predict": "predict", "score-frozen": "frozen", "recalibrate": "update", "refit": "update", "evaluate": "evaluate",
    "simulate": "simulate",
}  # fmt: skip


def perform(command: str, arguments: Arguments) -> Exit:
    resources.workers = arguments.get("workers") or Resources.workers
    resources.scheduler = arguments.get("scheduler")
    output = Output(arguments.get("study"), arguments.get("out"), arguments.get("junit"), arguments.get("json", False))
    if command in _STEP_MODULES:
        return _step(command, arguments, output)
    actions: dict[str, Callable[[Arguments, Output], Exit | None]] = {
        "compare": _compare, "run": _run, "report": _report, "status": _status, "verify": _verify, "check": _check,
        "import-nonmem": _import_nonmem, "models": _models,
    }  # fmt: skip
    return actions[command](arguments, output) or Exit.DONE


def _options(arguments: Arguments) -> "Options":
    from nlmeval.study.options import Options

    given = {field.name: arguments[field.name] for field in fields(Options) if arguments.get(field.name) is not None}
    given |= {name: tuple(dict.fromkeys(map(str, value))) for name, value in given.items() if isinstance(value, list)}
    if "free" in given:
        given["free"] = tuple(name.strip() for names in given["free"] for name in names.split(",") if name.strip())
    return Options(**given, parquet=str(arguments["out"]).lower().endswith(".parquet"))


def _step(command: str, arguments: Arguments, output: Output) -> Exit:
    from nlmeval.study.visit import Inputs

    options, inputs = _options(arguments), Inputs.read(arguments["model"], arguments["data"])
    output.protect(inputs.files, parquet=command == "simulate")
    take_step = getattr(
        import_module(f"nlmeval.study.steps.{_STEP_MODULES[command]}"), f"{command.replace('-', '_')}_step"
    )
    return output.finish(take_step(arguments["study"], inputs, options))


def _compare(arguments: Arguments, output: Output) -> Exit:
    from nlmeval.model.loading import model_path
    from nlmeval.study.steps.compare import Field, compare_step

    options, field = _options(arguments), Field.read(arguments["models"], arguments["data"])
    output.protect((*map(model_path, arguments["models"]), *field.entrants[0].files))
    return output.finish(compare_step(arguments["study"], field, options))


def _run(arguments: Arguments, output: Output) -> Exit:
    from nlmeval.study.plan import PlannedStudy

    study, steps = PlannedStudy(arguments["plan"]), []
    output.protect(study.files)
    for step in study.run(arguments["study"]):
        output.show(step, then="\n")
        steps.append(step)
    output.write_junit(steps)
    _report(arguments, output, {"command": "run", "steps": [output.summary(step) for step in steps]})
    codes = {step.exit_code for step in steps}
    worst_first = (Exit.NUMERICAL_FAILURE, Exit.CRITERION_FAILED, Exit.CRITERION_INCONCLUSIVE)
    return next((code for code in worst_first if code in codes), Exit.DONE)


def _report(arguments: Arguments, output: Output, summary: dict[str, Any] | None = None) -> None:
    from nlmeval.base.files import replacing
    from nlmeval.report.page import build_report
    from nlmeval.study.manifest import existing_study

    root = arguments["study"]
    entries = existing_study(root, verify_files=True)
    output.protect(Path(entry[key]["file"]) for entry in entries for key in ("model", "data") if key in entry)
    report, page = (
        build_report(root, entries, not arguments["no_individuals"], arguments["figures"] is not None),
        root / "report.html",
    )
    files = {arguments["figures"] / name: content for name, content in report.figures.items()}
    for path, content in (files | dict.fromkeys(filter(None, (output.out, page)), report.html.encode())).items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    output.say((summary or {"command": "report"}) | {"files": {"report": str(page)}}, f"Report: {page}")


def _status(arguments: Arguments, output: Output) -> None:
    from nlmeval.report.terminal import describe_status
    from nlmeval.study.status import study_status

    status = study_status(arguments["study"])
    output.say(status, describe_status(status))


def _verify(arguments: Arguments, output: Output) -> None:
    from nlmeval.study.manifest import existing_study

    entries = existing_study(arguments["study"], verify_files=True)
    head, n_files = entries[-1]["hash"] if entries else None, sum(len(entry["outputs"]) for entry in entries)
    text = (
        f"{counted(len(entries), 'step')} and {counted(n_files, 'file')} are as they were written.\nLast hash: {head}"
    )
    output.say({"command": "verify", "intact": True, "steps": len(entries), "hash": head}, text)


def _check(arguments: Arguments, output: Output) -> Exit:
    from nlmeval.analyses.check import check
    from nlmeval.model.loading import load_model
    from nlmeval.report.terminal import describe_check
    from nlmeval.study.visit import held_out

    result = check(load_model(arguments["model"]), arguments["data"], lambda data: held_out(arguments["study"], data))
    summary = {"command": "check"} | result.as_json()
    for kind in ("warning", "error"):
        for text in summary[f"{kind}s"]:
            note(text, kind)
    output.say(summary, describe_check(summary))
    return Exit.INVALID_INPUT if result.errors else Exit.DONE


def _import_nonmem(arguments: Arguments, output: Output) -> None:
    from nlmeval.formats.nonmem.importer import import_nonmem

    result = import_nonmem(arguments["control"], arguments["out"], arguments["table"], arguments["ext"])
    files = {name: str(path) for name, path in (("model", result.model), ("description", result.description)) if path}
    for text in result.notes:
        note(text)
    summary = {"command": "import-nonmem", **asdict(result), **files, "files": files}
    proof = "No table of PRED was found to prove the translation against."
    if result.proof:
        difference = f"{result.proof.largest_relative_difference:.1e}"
        proof = f"It reproduces NONMEM's PRED on {counted(result.proof.rows, 'row')}, to {difference} at worst."
    output.say(summary, f"Wrote {' and '.join(files.values())}, with the {result.estimates} estimates.\n{proof}")


def _models(arguments: Arguments, output: Output) -> None:
    from nlmeval.base.documents import read_document
    from nlmeval.base.errors import InputError, near_miss
    from nlmeval.model.loading import built_in_models
    from nlmeval.report.terminal import table

    library, name = built_in_models(), arguments["name"]
    if name is None:
        contents = [read_document(path).content for path in library.values()]
        rows = [
            {"name": each["name"], "covariates": list(each["covariates"]), "source": each["source"]}
            for each in contents
        ]
        text = table(("model", "needs"), [(row["name"], ", ".join(row["covariates"])) for row in rows])
        output.say(
            {"command": "models", "models": rows}, f"{text}\n\nTranscribed from secondary sources; not for dosing."
        )
    elif name in library:
        output.say(read_document(library[name]).content, library[name].read_text("utf-8").rstrip())
    else:
        raise InputError(f"{name}: no built-in model has that name.", near_miss(name, library))
