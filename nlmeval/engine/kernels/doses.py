"""From a dose record to its train, and the changes that NONMEM's rules make to a train later."""

import math

from nlmeval.engine.kernels.common import copy, fail, finite
from nlmeval.engine.kernels.inputs import take_dose_items
from nlmeval.engine.kernels.trains import next_start, rounding, start_doses, train
from nlmeval.engine.layout import (
    BEGAN,
    BOLUS,
    COMPARTMENT,
    COUNT,
    DUE,
    DURATION,
    ENDED,
    GIVEN_AMOUNT,
    INTERVAL,
    INVALID_DOSING,
    MODELLED_DURATION,
    MODELLED_RATE,
    NOTED,
    NOW,
    RATE,
    RECORD,
    SLACK,
    START,
    STARTED,
    TOO_MANY_INFUSIONS,
    TRAIN_SIZE,
    WAITING,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes, Mask
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, inlined, splat, where

_CONSTANT_INFUSION_PERIOD = 24.0  # an endless infusion is treated as back-to-back ones, and any length serves
_BRIEF = 1e6  # times the rounding of time: that could take a noticeable part of a shorter infusion
_MOST_INTERVALS = 1e9  # in a lag or duration at steady state; rounding would hide which dose is next
_SAME = 1e-12  # a relative difference that is only rounding

# What the model's `dosing` routine gives for each compartment.
_DOSING_SIZE = 4
_LAG, _BIOAVAILABILITY, _DURATION, _RATE = range(_DOSING_SIZE)


@inlined
def is_endless(solver: Solver, record: int) -> bool:
    """Say whether the record is the steady state of a constant infusion, which stops at it. Its rate may be zero."""
    return bool(solver.records.steady_state[record] != 0 and solver.records.amount[record] == 0.0)


@inlined
def _modelled(solver: Solver, record: int) -> LaneArray:
    """Return the model's lag, bioavailability, duration and rate for the record's compartment."""
    solver.history[GIVEN_AMOUNT] = solver.records.amount[record]
    call(solver.model.dosing, (solver.values, solver.amounts, solver.results))
    return after(solver.results, _DOSING_SIZE * solver.records.compartment[record])


@inlined
def _size_of_dose(solver: Solver, record: int, modelled: LaneArray) -> tuple[Lanes, Lanes, Mask]:
    """Return the amount that enters, over how long, and the lanes in which those make sense."""
    records = solver.records
    coded_rate = records.rate[record]
    amount = modelled[_BIOAVAILABILITY] * records.amount[record]
    rate = modelled[_RATE] if coded_rate == MODELLED_RATE else splat(coded_rate)
    if is_endless(solver, record):
        amount = rate * _CONSTANT_INFUSION_PERIOD
        duration = splat(_CONSTANT_INFUSION_PERIOD)
    elif coded_rate == MODELLED_DURATION:
        duration = modelled[_DURATION]
    elif coded_rate != 0.0:
        duration = amount / rate
    else:
        duration = splat(records.duration[record])
    return amount, duration, (amount >= 0.0) & (duration >= 0.0) & finite(amount + duration)


@inlined
def set_dose(solver: Solver, doses: LaneArray, amount: Lanes, duration: Lanes, time: float) -> None:
    """An infusion that is too short for the clock to tell its end from its start is a bolus."""
    is_infusion = duration > rounding(time)
    doses[DURATION] = where(is_infusion, duration, 0.0)
    doses[BOLUS] = where(is_infusion, 0.0, amount)
    doses[RATE] = where(is_infusion, amount / duration, 0.0)
    solver.any_brief |= anywhere(is_infusion & (duration < _BRIEF * rounding(time)))


@inlined
def add_train(solver: Solver, record: int, time: float) -> LaneArray:
    """Add the record's train of doses from this time on, none of which has started."""
    records = solver.records
    modelled = _modelled(solver, record)
    amount, duration, valid = _size_of_dose(solver, record, modelled)
    lag = modelled[_LAG]
    interval = records.interval[record]
    count = records.additional[record] + 1
    if is_endless(solver, record):
        lag = splat(0.0)
        interval = _CONSTANT_INFUSION_PERIOD
        count = 0

    has_lag = (lag >= 0.0) & finite(lag)
    if records.steady_state[record]:
        has_lag &= lag <= _MOST_INTERVALS * interval
        valid &= duration <= _MOST_INTERVALS * interval
    failed = ~has_lag | ~valid
    if solver.model.revises_doses and not records.steady_state[record]:  # a lagged dose is judged as it arrives
        failed = ~has_lag | (~valid & (lag <= 0.0))
    fail(solver, failed, INVALID_DOSING)
    if record == solver.record:
        solver.mean[record - solver.first] = lag
    # A failed lane gets an empty dose, so that its clock stays finite.
    lag = where(has_lag, lag, 0.0)
    amount = where(valid, amount, 0.0)
    duration = where(valid, duration, 0.0)

    doses = train(solver, solver.n_trains)
    solver.n_trains += 1
    doses[DUE] = time
    doses[START] = time + lag
    doses[INTERVAL] = interval
    doses[COUNT] = count
    doses[STARTED] = doses[ENDED] = doses[NOTED] = doses[WAITING] = 0.0
    doses[COMPARTMENT] = records.compartment[record]
    doses[RECORD] = record
    set_dose(solver, doses, amount, duration, time)
    # As in NONMEM, a lagged dose precedes a record at its time, and an additional dose without lag follows it.
    doses[SLACK] = where(lag > 0.0, 1.0, -1.0)
    return doses


@inlined
def start_unless_lagged(solver: Solver, doses: LaneArray) -> None:
    """Start a new train's first dose in the lanes where it has no lag."""
    if doses[COUNT][0] > 0.0:
        start_doses(solver, doses, where(doses[SLACK] > 0.0, 0.0, 1.0))
    if solver.model.note_doses:
        call(solver.model.note_doses, (solver,))


@inlined
def size_of_bolus(solver: Solver, record: int) -> tuple[Lanes, Mask]:
    """Return the amount that enters under the present inputs, and the lanes in which it makes sense."""
    amount, _, valid = _size_of_dose(solver, record, _modelled(solver, record))
    return amount, valid


@inlined
def resize_bolus(solver: Solver, doses: LaneArray, lanes: Mask) -> None:
    """Give a bolus that is still to come the bioavailability of the present inputs."""
    amount, valid = size_of_bolus(solver, int(doses[RECORD][0]))
    fail(solver, lanes & ~valid, INVALID_DOSING)
    doses[BOLUS] = where(lanes & valid, amount, doses[BOLUS])


@inlined
def _differs(new: Lanes, old: Lanes) -> Mask:
    return abs(new - old) > _SAME * abs(old)


@compiled
def _split(solver: Solver, doses: LaneArray) -> LaneArray:
    """Leave a train its running infusions, and return a train of the doses that are still to come."""
    if not anywhere(doses[ENDED] < doses[STARTED]) or not anywhere(doses[STARTED] < doses[COUNT]):
        return doses
    needed_later = solver.model.most_shares * (solver.last - solver.record + 1)
    if solver.n_trains + needed_later >= solver.most_trains:
        fail(solver, finite(solver.broken[0]), TOO_MANY_INFUSIONS)
        return doses
    rest = train(solver, solver.n_trains)
    solver.n_trains += 1
    copy(doses, rest, TRAIN_SIZE)
    rest[ENDED] = doses[COUNT] = doses[STARTED]
    return rest


@compiled
def _slow_down(doses: LaneArray, now: Lanes, factor: Lanes) -> None:
    """Make running infusions take `factor` times as long for what is left of them, by stretching time about `now`."""
    doses[START] += (doses[START] - now) * (factor - 1.0)
    doses[BEGAN] += (doses[BEGAN] - now) * (factor - 1.0)
    doses[INTERVAL] *= factor
    doses[DURATION] *= factor
    doses[RATE] /= factor


@compiled
def revise_trains(solver: Solver, end: float) -> None:
    """Apply the inputs of the record at `end` to the doses on the way to it (NONMEM Users Guide VI, §III.F).

    A dose takes its bioavailability and duration as it starts, and keeps them. A modelled rate acts continuously.
    """
    now = solver.clock[NOW]
    for index in range(solver.n_trains):
        doses = train(solver, index)
        record = int(doses[RECORD][0])
        starting = finite(next_start(doses, end))
        follows_model = solver.records.rate[record] == MODELLED_RATE
        running = (doses[ENDED] < doses[STARTED]) & (now < (end if follows_model else -math.inf))
        if not anywhere(starting | running):
            continue
        take_dose_items(solver, record)
        modelled = _modelled(solver, record)
        amount, duration, valid = _size_of_dose(solver, record, modelled)
        rate = modelled[_RATE]
        has_rate = (rate > 0.0) & finite(rate)
        fail(solver, (starting & ~valid) | (running & ~has_rate), INVALID_DOSING)

        old_amount = doses[BOLUS] + doses[RATE] * doses[DURATION]
        resized = starting & valid & (_differs(amount, old_amount) | _differs(duration, doses[DURATION]))
        slowed = running & has_rate & _differs(rate, doses[RATE])
        if not anywhere(resized | slowed):
            continue
        rest = _split(solver, doses)
        if anywhere(resized):
            set_dose(solver, rest, where(resized, amount, old_amount), where(resized, duration, rest[DURATION]), end)
        if anywhere(slowed):
            _slow_down(doses, now, where(slowed, doses[RATE] / rate, 1.0))
