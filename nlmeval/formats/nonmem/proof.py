"""The imported model's typical predictions against NONMEM's PRED."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from nlmeval.base.errors import InputError, NumericalError, counted
from nlmeval.data.dataset import OBSERVATION, Dataset
from nlmeval.engine.core import Engine
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.importer import Proof
from nlmeval.model.definition import Model

TOLERANCE = 1e-3  # estimates are printed to six digits, and an exponential decay magnifies their rounding
_NEGLIGIBLE = 1e-6  # of the largest prediction: below this, NONMEM's absolute error dominates


def prove(stream: ControlStream, model: Model, data: Dataset, table: Path, printed: list[Decimal]) -> Proof:
    """InputError if the two cannot be compared; NumericalError if they differ."""
    if stream.all("SIMULATION") and len(printed) % len(data.time) == 0:
        printed = printed[-len(data.time) :]  # the estimates are the last subproblem's too
    if len(printed) != len(data.time):
        fault = f"has {counted(len(printed), 'row')}, but {data.source} has {counted(len(data.time), 'record')}."
        raise InputError(f"{table}: {fault}", "give a table of this run with a row for every record.")
    # Elsewhere PRED is a likelihood, or whatever the code left in Y.
    rows = np.flatnonzero((data.is_level if data.is_level.any() else data.evid == OBSERVATION) & ~data.censored)
    if not len(rows):
        raise InputError(f"{data.source}: has no observation to compare with PRED.")
    engine = Engine(model, data)
    theirs = np.array(printed, np.float64)[rows]
    rounding = np.array([10.0 ** int(value.as_tuple().exponent) / 2 if value.is_finite() else 0 for value in printed])
    ours, rounding = engine.typical().mean[rows], rounding[rows] * (theirs != 0)
    if engine.lognormal[rows].all():
        theirs = np.exp(theirs)
        rounding *= theirs
    scale = np.maximum(np.abs(theirs), max(_NEGLIGIBLE * np.abs(theirs).max(), np.finfo(float).tiny))
    difference = np.abs(ours - theirs) / scale
    excess = difference - rounding / scale - _tolerance(stream)
    if failed := np.count_nonzero(~(excess <= 0)):
        worst = excess.argmax()
        raise NumericalError(
            f"{table}: the imported model differs from PRED in {failed:,} of {counted(len(rows), 'observation')}; "
            f"at {data.place(rows[worst])} it predicts {ours[worst]:.6g}, and NONMEM {theirs[worst]:.6g}.",
            "check that the table, the data and the estimates (--ext) are all from this run. No model was written.",
        )
    largest = float(difference.max())
    return Proof(str(table), len(rows), largest, passed=True)


def _tolerance(stream: ControlStream) -> float:
    """NONMEM integrates each step to TOL digits, so with TOL=3 its own PRED is good to about two."""
    stated = [record.option("TOL") or "" for record in stream.all("SUBROUTINES")]
    return max([TOLERANCE, *(10.0 ** (1 - max(int(digits), 3)) for digits in stated if re.fullmatch(r"\d+", digits))])
