"""Write a model as the code of another program, or refuse what that program cannot state exactly."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nlmeval.base import spelling
from nlmeval.base.destinations import require_safe
from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.immutable import immutable
from nlmeval.formats.exporting import mrgsolve, nlmixr2, nonmem
from nlmeval.formats.exporting.adapting import refuse_dosing_by_amounts
from nlmeval.formats.exporting.calibration import calibrated
from nlmeval.formats.exporting.formulation import Formulation, formulate
from nlmeval.formats.exporting.heading import conditions, heading
from nlmeval.formats.exporting.written import Written
from nlmeval.formats.loading import read_model
from nlmeval.formats.model_file import write_all
from nlmeval.model.loading import ModelSource

_MOST_OCCASIONS = 100


class _Program(NamedTuple):
    name: str
    comment: str
    write: Callable[[Formulation, int | None], Written]


_PROGRAMS = {
    "nonmem": _Program("NONMEM", ";", nonmem.write),
    "nlmixr2": _Program("nlmixr2", "#", nlmixr2.write),
    "mrgsolve": _Program("mrgsolve", "//", mrgsolve.write),
}


@immutable
class ExportedFile:
    """The file that an export wrote, the covariates that it reads, and what its data must be like."""

    file: Path
    covariates: list[str]
    notes: list[str]


def export(model: ModelSource, to: str, out: str | Path, occasions: int | None = None) -> ExportedFile:
    """Write a model for "nonmem", "nlmixr2" or "mrgsolve", with its source and any update in a comment.

    `occasions` is the largest occasion of the data, which is needed if effects are drawn per occasion.
    Nothing is written after an InputError, which names what cannot be written exactly.
    """
    program = _PROGRAMS.get(str(to).lower())
    if program is None:
        fault = f"{spelling.option('to', to)}: it must be nonmem, nlmixr2 or mrgsolve."
        raise InputError(fault, near_miss(str(to), _PROGRAMS))
    if occasions is not None and occasions not in range(1, _MOST_OCCASIONS + 1):
        raise InputError(f"{spelling.option('occasions', occasions)}: it must be from 1 to {_MOST_OCCASIONS}.")
    loaded = read_model(model)
    path = Path(out)
    asked = spelling.option("out", str(path))
    require_safe(path, asked, [loaded.file] if loaded.file else [])
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{asked}: the file will hold code, not YAML.", "end its name in .mod, .R or .cpp.")
    try:
        formulation = calibrated(formulate(loaded))
        refuse_dosing_by_amounts(formulation)
        written = program.write(formulation, occasions)
    except RecursionError:
        fault = f"{loaded.document.source}: its equations nest too deeply to be written out."
        raise InputError(fault, "shorten the longest chain of assignments.") from None
    comment = [f"{program.comment} {line}".rstrip() for line in heading(written, program.name)]
    write_all({path: "\n".join([*comment, "", *written.lines, ""])})
    return ExportedFile(path, list(written.columns.values()), list(conditions(written, program.name)))
