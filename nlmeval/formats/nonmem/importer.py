"""Import a NONMEM run: translate it, prove it where its output allows, and only then write it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from nlmeval.base import spelling
from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.immutable import immutable

# For code that keeps the latest dose: read it from the doses as they are given, or from the records as NONMEM does.
LastDoseRule = Literal["given", "records"]


@immutable
class Proof:
    """How closely the imported model's typical predictions reproduce the PRED of one of the run's tables."""

    table: str
    rows: int  # the observations that were compared
    largest_relative_difference: float
    passed: bool


@immutable
class ImportResult:
    """The files that an import wrote, and what the user should know about them."""

    model: Path
    description: Path | None  # None if a description cannot state how the run reads its data
    estimates: str  # "final" or "initial"
    proof: Proof | None  # None if the model is unproven
    notes: list[str]
    unproven: str | None = None  # why there is no proof
    method: str | None = None  # of the last estimation step, such as "FO"
    listed_ofv: float | None = None  # the objective in the listing that gave the estimates


def import_nonmem(
    control: str | Path,
    out: str | Path,
    table: str | Path | None = None,
    ext: str | Path | None = None,
    listing: str | Path | None = None,
    last_dose: LastDoseRule | None = None,
) -> ImportResult:
    """Write the model to `out`, and a description of the run's data beside it.

    `control` is a control stream, or a listing that holds one. `ext` or `listing` gives the final estimates.
    Nothing is written after an InputError, which names what cannot be translated exactly, or a NumericalError,
    which says that the model or its data does not reproduce one of the run's tables.
    """
    if last_dose not in (None, *get_args(LastDoseRule)):
        fault = f"{spelling.option('last_dose', last_dose)}: it must be given or records."
        raise InputError(fault, near_miss(str(last_dose), get_args(LastDoseRule)))
    if find_spec("pharmpy") is None:
        hint = "install nlmeval with its `nonmem` extra."
        raise InputError("importing a NONMEM run needs pharmpy, which is not installed.", hint)
    from nlmeval.formats.nonmem.run import Run  # imports pharmpy

    try:
        run = Run(Path(control), *(Path(path) if path else None for path in (table, ext, listing)))
        return run.write(Path(out), last_dose)
    except RecursionError:
        raise InputError(f"{control}: its code nests too deeply.", "split the longest expressions.") from None
