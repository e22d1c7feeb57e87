"""The commands. Each hands its arguments to the Python API, whose specs declare the options."""

from pathlib import Path

import click

from nlmeval import __version__
from nlmeval.cli import steps
from nlmeval.cli.headings import INPUTS, Program
from nlmeval.cli.parameters import DATA, MODEL, command_of
from nlmeval.specs import commands
from nlmeval.specs.spec import Spec

_PURPOSE = "Does a population PK model hold on your patients, what is the smallest fix, and does that fix help?"
_STEPS = "Steps, in order"
_STUDY = "The whole study"
_PLAN = click.Argument(["plan"], type=Path, help="A YAML plan.")


def _several_models(name: str) -> click.Argument:
    text = "Model files, folders of them, or built-in models."
    return click.Argument([name], nargs=-1, required=True, metavar="MODEL...", help=text)


_OF_A_STUDY: dict[str, tuple[str, list[click.Argument], type[Spec] | None]] = {
    "predict": (_STEPS, [MODEL, DATA], commands.PredictSpec),
    "score-frozen": (_STEPS, [MODEL, DATA], commands.ScoreSpec),
    "recalibrate": (_STEPS, [MODEL, DATA], commands.RecalibrateSpec),
    "refit": (_STEPS, [MODEL, DATA], commands.RefitSpec),
    "evaluate": (_STEPS, [MODEL, DATA], commands.EvaluateSpec),
    "monitor": (_STEPS, [MODEL, DATA], commands.MonitorSpec),
    "run": (_STUDY, [_PLAN], commands.RunSpec),
    "report": (_STUDY, [], commands.ReportSpec),
    "status": (_STUDY, [], None),
    "verify": (_STUDY, [], None),
    "check": (INPUTS, [_several_models("model"), DATA], commands.CheckSpec),
    "compare": (INPUTS, [_several_models("models"), DATA], commands.CompareSpec),
    "simulate": (INPUTS, [MODEL, DATA], commands.SimulateSpec),
}


def application(asked: str = "") -> click.Group:
    """If a command is `asked` for, the others are not built, which spares a short run some time."""
    names = [asked] if asked in _OF_A_STUDY else _OF_A_STUDY
    offered = [command_of(name, *_OF_A_STUDY[name], steps.perform) for name in names]
    if asked not in _OF_A_STUDY:
        from nlmeval.cli import exporting, importing, inputs, nonmem

        offered += [nonmem.import_nonmem, importing.import_nlmixr2, importing.import_mrgsolve]
        offered += [exporting.export, inputs.models]
    program = Program("nlmeval", offered, help=_PURPOSE, context_settings={"max_content_width": 120})
    return click.version_option(__version__, message="nlmeval %(version)s", help="Print the version.")(program)
