"""The commands. Each hands its arguments to the Python API, whose specs declare the options."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated

import typer

from nlmeval import __version__
from nlmeval.base.blas import ONE_THREAD
from nlmeval.cli import inputs, startup, steps
from nlmeval.cli.interrupts import end_soon_after_ctrl_c
from nlmeval.cli.parameters import Data, Json, Model, command_of, reporting_errors
from nlmeval.specs import commands
from nlmeval.specs.spec import Spec

_STEPS = "Steps, in order"
_STUDY = "The whole study"
_INPUTS = "Models and data"
_SCORING = {"score-frozen", "compare", "recalibrate", "refit", "evaluate", "monitor", "run"}
_MODEL_AND_DATA = {"model": Model, "data": Data}
_MODELS = Annotated[
    list[str], typer.Argument(metavar="MODEL...", help="Model files, folders of them, or built-in models.")
]
_PLAN = Annotated[Path, typer.Argument(metavar="PLAN", help="A YAML plan.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nlmeval {__version__}")
        raise typer.Exit


def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Does a population PK model hold on your patients, what is the smallest fix, and does that fix help?"""


_OF_A_STUDY: tuple[tuple[str, str, Mapping[str, object], type[Spec] | None], ...] = (
    (_STEPS, "predict", _MODEL_AND_DATA, commands.PredictSpec),
    (_STEPS, "score-frozen", _MODEL_AND_DATA, commands.ScoreSpec),
    (_STEPS, "recalibrate", _MODEL_AND_DATA, commands.RecalibrateSpec),
    (_STEPS, "refit", _MODEL_AND_DATA, commands.RefitSpec),
    (_STEPS, "evaluate", _MODEL_AND_DATA, commands.EvaluateSpec),
    (_STEPS, "monitor", _MODEL_AND_DATA, commands.MonitorSpec),
    (_STUDY, "run", {"plan": _PLAN}, commands.RunSpec),
    (_STUDY, "report", {}, commands.ReportSpec),
    (_STUDY, "status", {}, None),
    (_STUDY, "verify", {}, None),
    (_INPUTS, "check", {"model": _MODELS, "data": Data}, commands.CheckSpec),
    (_INPUTS, "compare", {"models": _MODELS, "data": Data}, commands.CompareSpec),
    (_INPUTS, "simulate", _MODEL_AND_DATA, commands.SimulateSpec),
)


def models(name: Annotated[str | None, typer.Argument(metavar="NAME")] = None, json: Json = False) -> None:
    """List the built-in models, or print one as YAML."""
    with reporting_errors():
        if name is None:
            inputs.list_models(json)
        else:
            inputs.print_model(name, json)


def application(asked: str | None = None) -> typer.Typer:
    """If a command is `asked` for, the others' options are not built: that would be a twentieth of a short run."""
    app = typer.Typer(callback=_main, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    only = [each for each in _OF_A_STUDY if each[1] == asked]
    for panel, name, arguments, spec in only or _OF_A_STUDY:
        app.command(name, rich_help_panel=panel)(command_of(name, arguments, spec, steps.perform))
    if not only:
        for command in (*_imports_and_exports(), models):
            app.command(rich_help_panel=_INPUTS)(command)
    return app


def _imports_and_exports() -> list[Callable[..., None]]:
    from nlmeval.cli import exporting, importing, nonmem

    return [nonmem.import_nonmem, importing.import_nlmixr2, importing.import_mrgsolve, exporting.export]


def main() -> None:
    """The `nlmeval` program."""
    os.environ.update(ONE_THREAD)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # looking for them reads a file of every installed package
    logging.getLogger("distributed.client").disabled = True  # we report a cluster's faults ourselves, in a sentence
    end_soon_after_ctrl_c()
    startup.keep_freed_memory()
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    if set(sys.argv[1:2]) & _SCORING and "--help" not in sys.argv:
        startup.load_special_functions()
    sys.setswitchinterval(0.0005)  # a thread that leaves a kernel would otherwise wait 5 ms for the interpreter
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with startup.without_teardown():
        application(*sys.argv[1:2])()
