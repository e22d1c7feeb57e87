"""$SUBROUTINES: which ADVAN and TRANS, and how accurately NONMEM solved the equations."""

import re

from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.options import Option, OptionList

_USER_ROUTINES = ("PRED", "PK", "ERROR", "DES", "AES", "MODEL", "INFN", "MIX", "CONTR", "CCONTR", "CRIT", "USMETA")
SUBROUTINES_OPTIONS = OptionList(
    translated=("ADVAN", "TRANS", "SS", "TOL", "PRIOR", "OTHER"),
    # SPTWO only redefines the residuals that tables show.
    harmless=("ATOL", "SSTOL", "SSATOL", "SPTWO", "SUBROUTINES", "DOUBLE", "DP", "D"),
    refused=dict.fromkeys(_USER_ROUTINES, "supplies a routine of the user's own, in Fortran"),
)


@immutable
class Subroutines:
    """The routines that a run chose."""

    advan: int
    trans: int
    digits: int | None  # TOL, if it is stated as a number
    has_prior: bool


def read_subroutines(stream: ControlStream) -> Subroutines:
    """Read $SUBROUTINES, and refuse any routine that is not from NONMEM's library and may change the model."""
    options = SUBROUTINES_OPTIONS.read_all(stream, "SUBROUTINES")
    numbers = {"ADVAN": 1, "TRANS": 1}
    digits = None
    for option in options:
        if option.name in ("ADVAN", "TRANS", "SS") and option.value:
            numbers[option.name] = _library_number(option)
        elif option.name == "TOL" and option.value.isdecimal():
            digits = int(option.value)
        elif option.name == "OTHER":
            stream.note(
                f"The Fortran in {option.value} (OTHER in $SUBROUTINES) was not read. The model calls none of it, "
                "unless that file replaces routines of NONMEM's own."
            )
    has_prior = any(option.name == "PRIOR" for option in options)
    return Subroutines(numbers["ADVAN"], numbers["TRANS"], digits, has_prior)


def _library_number(option: Option) -> int:
    """Return the 2 of ADVAN2, ADVAN=2 or ADVAN=ADVAN2."""
    found = re.fullmatch(rf"(?:{option.name})?(\d+)", option.value.upper())
    if not found:
        raise option.refusal(f"is {option.value}, which is not a routine from NONMEM's library")
    return int(found[1])
