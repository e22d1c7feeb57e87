"""Compare the imported model's typical predictions with NONMEM's PRED."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools
from nlmeval.base.errors import InputError, NumericalError, counted
from nlmeval.data.dataset import OBSERVATION, Dataset
from nlmeval.engine.core import Engine
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.importer import Proof
from nlmeval.model.definition import Model

TOLERANCE = 1e-3  # estimates are printed to six digits, and an exponential decay magnifies their rounding
_NEGLIGIBLE = 1e-6  # of the largest prediction: below this, NONMEM's absolute error dominates
_FEWEST_DIGITS = 3  # a lower TOL counts as this, or the comparison would accept almost anything


def observed_records(data: Dataset) -> Bools:
    """Mark the levels, or every observation record if the data has no levels, as for a simulation."""
    return data.is_level if data.is_level.any() else data.evid == OBSERVATION


def prove(stream: ControlStream, model: Model, data: Dataset, table: Path, printed: list[Decimal]) -> Proof:
    """Require |ours − PRED| / |PRED| to be within the tolerance on every observation, beyond PRED's own rounding.

    Raises InputError if the two cannot be compared, and NumericalError if they differ.
    """
    if stream.all("SIMULATION") and len(printed) % len(data.time) == 0:
        printed = printed[-len(data.time) :]  # the estimates are the last subproblem's too
    if len(printed) != len(data.time):
        fault = f"has {counted(len(printed), 'row')}, but {data.source} has {counted(len(data.time), 'record')}."
        raise InputError(f"{table}: {fault}", "give a table of this run with a row for every record.")
    # On other records PRED is a likelihood, or whatever the code left in Y.
    rows = np.flatnonzero(observed_records(data) & ~data.censored)
    if not len(rows):
        raise InputError(f"{data.source}: has no observation to compare with PRED.")

    engine = Engine(model, data)
    ours = engine.typical().mean[rows]
    theirs = np.array(printed, np.float64)[rows]
    rounding = np.array([_rounding(printed[row]) for row in rows])
    if engine.lognormal[rows].all():  # then PRED is a logarithm
        theirs = np.exp(theirs)
        rounding *= theirs
    smallest_scale = max(_NEGLIGIBLE * np.abs(theirs).max(), np.finfo(float).tiny)
    scale = np.maximum(np.abs(theirs), smallest_scale)
    difference = np.abs(ours - theirs) / scale
    excess = difference - rounding / scale - _tolerance(stream)
    agrees = excess <= 0  # never where it is NaN
    if failed := np.count_nonzero(~agrees):
        worst = excess.argmax()
        raise NumericalError(
            f"{table}: the imported model differs from PRED in {failed:,} of {counted(len(rows), 'observation')}; "
            f"at {data.place(rows[worst])} it predicts {ours[worst]:.6g}, and NONMEM {theirs[worst]:.6g}.",
            f"check that the table, the data and the estimates ({spelling.option('ext')}) are all from this run. "
            "No model was written.",
        )
    return Proof(str(table), len(rows), float(difference.max()), passed=True)


def _rounding(printed: Decimal) -> float:
    """Return half a unit of the last printed digit. A printed zero is exact, since the format has an exponent."""
    if not printed.is_finite() or float(printed) == 0:
        return 0.0
    return 10.0 ** int(printed.as_tuple().exponent) / 2


def _tolerance(stream: ControlStream) -> float:
    """Return the relative difference allowed. NONMEM integrates each step to TOL digits, and PRED loses about one."""
    tolerance = TOLERANCE
    for record in stream.all("SUBROUTINES"):
        stated = record.option("TOL") or ""
        if re.fullmatch(r"\d+", stated):
            digits = max(int(stated), _FEWEST_DIGITS)
            tolerance = max(tolerance, 10.0 ** (1 - digits))
    return tolerance
