"""What CMT says about the model's compartments: where a dose goes, and which one a record switches on or off."""

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import listing
from nlmeval.data.cells import are_numbers, canonical, distinct, flags
from nlmeval.data.dataset import DOSE, OBSERVATION, OTHER, RESET_AND_DOSE
from nlmeval.data.table import Table
from nlmeval.model.definition import Model
from nlmeval.model.divided_doses import compartments_in

OUTPUT = "output"  # NONMEM's compartment that collects what is eliminated; a model may have one of this name
OUTPUT_NUMBERS = ("100", "1000")  # NONMEM's other numbers for it
_UNKNOWN = -1


def unsigned_cmt(cells: pl.Series) -> pl.Series:
    """Return CMT in its canonical spelling, without the minus sign that switches a compartment off."""
    return canonical(cells).str.strip_prefix("-")


def read_compartments(table: Table, model: Model, evid: Ints) -> tuple[Ints, Ints]:
    """Return `Dataset.compartment` and `Dataset.switch`. A dose without CMT enters the model's default."""
    names = model.compartments
    is_dose = np.isin(evid, (DOSE, RESET_AND_DOSE))
    if not names:
        return np.zeros(len(table), np.int64), np.zeros(len(table), np.int64)
    if "CMT" not in table:
        return np.where(is_dose, model.default_dose, 0), np.where(is_dose, model.default_dose + 1, 0)
    spellings, spelling = distinct(table.text("CMT"))
    signed = canonical(spellings).fill_null("0")
    unsigned = signed.str.strip_prefix("-")
    is_negative = flags(signed != unsigned)[spelling]
    numbers = _numbers(names) | {code: each[0] for code, each in _divisions(unsigned, names).items()}
    number = unsigned.replace_strict(numbers, default=_UNKNOWN, return_dtype=pl.Int64).to_numpy()[spelling]

    hint = f"choose from {listing([f'{position} ({name})' for position, name in enumerate(names, 1)], 20)}."
    table.refuse(is_dose & ((number == _UNKNOWN) | is_negative), "CMT", "the model has no such compartment", hint)
    switches_off = is_negative & np.isin(evid, (OBSERVATION, OTHER))
    # Nothing reads an output compartment that the model does not have, so switching it changes nothing.
    idle_output = (evid == OTHER) & flags(unsigned.is_in([str(len(names) + 1), *OUTPUT_NUMBERS]))[spelling]
    fault = "a negative CMT switches a compartment off, and the model has no such compartment"
    table.refuse(switches_off & (number == _UNKNOWN) & ~idle_output, "CMT", fault, hint)

    number = np.where(number > 0, number, np.where(is_dose, model.default_dose + 1, 0))
    is_other = evid == OTHER
    if "EVID" not in table:  # NONMEM then makes a record with MDV 1 an other-type event
        is_other = ~is_dose & table.filled("MDV")
    switches_on = is_dose | (is_other & ~is_negative)
    switch = np.select([switches_on, switches_off], [number, -number], 0)
    return np.where(is_dose, number - 1, 0), switch


def read_further_shares(table: Table, model: Model, is_dose: Bools) -> Bools | None:
    """Flag, for each record and compartment, where a CMT such as `depot + central` sends a dose besides the first."""
    if "CMT" not in table or not model.compartments or are_numbers(table.text("CMT")):
        return None
    spellings, spelling = distinct(table.text("CMT"))
    codes = canonical(spellings).fill_null("0")
    divisions = _divisions(codes, model.compartments)
    if not divisions:
        return None
    further = np.zeros((len(codes), len(model.compartments)), np.bool_)
    for position, code in enumerate(codes):
        further[position, [number - 1 for number in divisions.get(code, [])[1:]]] = True
    return np.asarray(further[spelling] & is_dose[:, None])


def _divisions(codes: pl.Series, names: tuple[str, ...]) -> dict[str, list[int]]:
    """Give the compartments' numbers for each CMT that names several of them, and none twice."""
    known = _numbers(names)
    joined = codes.filter(codes.str.contains("+", literal=True))
    numbers = {code: [known.get(part, 0) for part in compartments_in(code)] for code in joined}
    return {code: each for code, each in numbers.items() if all(each) and len(set(each)) == len(each)}


def _numbers(names: tuple[str, ...]) -> dict[str, int]:
    """Map each spelling of a compartment to its number from 1."""
    numbers = {"0": 0}
    if OUTPUT in names:
        numbers |= dict.fromkeys(OUTPUT_NUMBERS, names.index(OUTPUT) + 1)
    for number, name in enumerate(names, 1):
        numbers[name.lower()] = number
        numbers[str(number)] = number
    return numbers
