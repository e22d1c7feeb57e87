"""The command that imports a NONMEM run."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nlmeval.base.errors import counted
from nlmeval.base.progress import note
from nlmeval.cli.headings import Command
from nlmeval.cli.parameters import JSON, option, reporting_errors
from nlmeval.cli.steps import print_json

if TYPE_CHECKING:
    from nlmeval.formats.nonmem.importer import ImportResult, LastDoseRule

_LAST_DOSE = (
    "For code that keeps the latest dose: follow the doses as given, or the records as NONMEM does. "
    "Default: given, unless that changes the predictions of the run's data."
)


@click.command(
    cls=Command,
    params=[
        click.Argument(["file"], type=Path, help="A control stream, or a listing that holds one."),
        option("out", "MODEL", "The model file to write.", type=Path, required=True),
        option("ext", "FILE", "Final estimates. Default: beside FILE.", type=Path),
        option("listing", "FILE", "A listing (.lst) with final estimates, for a run without an .ext.", type=Path),
        option("table", "FILE", "A table with PRED, to prove against. Default: those that FILE names.", type=Path),
        option("last_dose", "given|records", _LAST_DOSE),
        JSON,
    ],
)
def import_nonmem(file: Path, out: Path, last_dose: "LastDoseRule | None", json: bool, **outputs: Path | None) -> None:
    """Translate a NONMEM run into a model file and a data description."""
    from nlmeval.formats.nonmem import importer

    with reporting_errors():
        _print(importer.import_nonmem(file, out, last_dose=last_dose, **outputs), json)


def _print(result: "ImportResult", as_json: bool) -> None:
    """Print what was written, and how well it was proved."""
    files = {name: str(path) for name, path in (("model", result.model), ("description", result.description)) if path}
    for text in result.notes:
        note(text)
    if as_json:
        print_json({"command": "import-nonmem", **asdict(result), **files, "files": files})
        return
    print(f"Wrote {' and '.join(files.values())}, with the {result.estimates} estimates.")
    if result.listed_ofv is not None:
        print(f"The listing's objective is {result.listed_ofv:.3f}.")
    if result.proof:
        rows = counted(result.proof.rows, "row")
        print(f"It reproduces NONMEM's PRED on {rows}, to {result.proof.largest_relative_difference:.1e} at worst.")
    else:
        print("NOT PROVEN: it was not compared with NONMEM's predictions. The note above says why.")
