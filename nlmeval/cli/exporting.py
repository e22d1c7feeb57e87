"""The command that writes a model for another program."""

from pathlib import Path

import click

from nlmeval.base.progress import note
from nlmeval.cli.headings import Command
from nlmeval.cli.parameters import JSON, MODEL, option, reporting_errors
from nlmeval.cli.steps import print_json


@click.command(
    cls=Command,
    params=[
        MODEL,
        option("to", "PROGRAM", "nonmem, nlmixr2 or mrgsolve.", required=True),
        option("out", "FILE", "The file to write.", type=Path, required=True),
        option("occasions", "N", "The data's largest occasion, if the model has effects per occasion.", type=int),
        JSON,
    ],
)
def export(model: str, to: str, out: Path, occasions: int | None, json: bool) -> None:
    """Write a model for NONMEM, nlmixr2 or mrgsolve."""
    from nlmeval.formats.exporting import exporter

    with reporting_errors():
        result = exporter.export(model, to, out, occasions)
    for text in result.notes:
        note(text)
    if json:
        files = {"model": str(result.file)}
        print_json({"command": "export", "covariates": result.covariates, "notes": result.notes, "files": files})
    else:
        print(f"Wrote {result.file}, which needs {', '.join(result.covariates) or 'no covariates'}.")
