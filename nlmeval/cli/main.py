"""The commands. Each hands its arguments to the Python API, whose specs declare the options."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from nlmeval import __version__
from nlmeval.base.blas import ONE_THREAD
from nlmeval.cli import inputs, steps
from nlmeval.cli.interrupts import end_soon_after_ctrl_c
from nlmeval.cli.parameters import Data, Json, Model, command_of, reporting_errors
from nlmeval.specs import commands
from nlmeval.specs.spec import Spec

_STEPS = "Steps, in order"
_STUDY = "The whole study"
_INPUTS = "Models and data"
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


def _keep_freed_memory() -> None:
    """glibc hands each batch's arrays back to the system, and faulting them in again is a quarter of a long run."""
    import ctypes

    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt:
        megabyte = 2**20
        mallopt(-1, 128 * megabyte)  # M_TRIM_THRESHOLD
        mallopt(-2, 32 * megabyte)  # M_TOP_PAD
        mallopt(-3, 16 * megabyte)  # M_MMAP_THRESHOLD


@contextmanager
def _without_teardown() -> Iterator[None]:
    """If the block exits the program, let threads and exit handlers finish, but do not free the objects one by one."""
    code: object = None

    @atexit.register  # handlers run in reverse, so those that the command's libraries add come first
    def end() -> None:
        if isinstance(code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)

    try:
        yield
    except SystemExit as request:
        code = request.code
        raise


def main() -> None:
    """The `nlmeval` program. The process is its own, so unlike the API it may tune that."""
    os.environ.update(ONE_THREAD)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # looking for them reads a file of every installed package
    logging.getLogger("distributed.client").disabled = True  # we report a cluster's faults ourselves, in a sentence
    end_soon_after_ctrl_c()
    _keep_freed_memory()
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with _without_teardown():
        application(*sys.argv[1:2])()
