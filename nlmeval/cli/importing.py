"""The commands that import a model of nlmixr2 or mrgsolve."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nlmeval.base.progress import note
from nlmeval.cli.headings import Command
from nlmeval.cli.parameters import JSON, option, reporting_errors
from nlmeval.cli.steps import print_json

if TYPE_CHECKING:
    from nlmeval.formats.importing import ImportedFile

_OUT = option("out", "MODEL", "The model file to write.", type=Path, required=True)
_OBSERVED = option("observed", "NAME", "The one endpoint or variable that was measured.")
_COVARIATES = "The entries of $PARAM that the data supply, as WT,CRCL, or `none`."


@click.command(
    cls=Command,
    params=[
        click.Argument(["file"], type=Path, help="R code with an nlmixr2 model function."),
        _OUT,
        option("function", "NAME", "Which model to take, if FILE has several."),
        _OBSERVED,
        JSON,
    ],
)
def import_nlmixr2(file: Path, out: Path, function: str | None, observed: str | None, json: bool) -> None:
    """Translate an nlmixr2 or rxode2 model into a model file."""
    from nlmeval.formats import importing

    with reporting_errors():
        _show("import-nlmixr2", importing.import_nlmixr2(file, out, function, observed), json)


@click.command(
    cls=Command,
    params=[
        click.Argument(["file"], type=Path, help="An mrgsolve model."),
        _OUT,
        option("covariates", "NAMES", _COVARIATES, repeats=True),
        _OBSERVED,
        JSON,
    ],
)
def import_mrgsolve(file: Path, out: Path, covariates: list[str] | None, observed: str | None, json: bool) -> None:
    """Translate an mrgsolve model into a model file."""
    from nlmeval.formats import importing

    with reporting_errors():
        names = ",".join(covariates) if covariates else None
        _show("import-mrgsolve", importing.import_mrgsolve(file, out, names, observed), json)


def _show(command: str, result: "ImportedFile", as_json: bool) -> None:
    for text in result.notes:
        note(text)
    files = {"model": str(result.model)}
    if as_json:
        print_json(
            {"command": command, **files, "covariates": result.covariates, "notes": result.notes, "files": files}
        )
    else:
        print(f"Wrote {result.model}, which needs {', '.join(result.covariates) or 'no covariates'}.")
