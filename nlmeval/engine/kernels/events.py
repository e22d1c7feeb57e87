"""A subject's records, taken in file order. Closed forms and ODEs differ only in the propagator."""

import math

from nlmeval.engine.kernels.common import fail, finite
from nlmeval.engine.kernels.steady_state import add_steady_state
from nlmeval.engine.kernels.trains import bolus_falls_on, drop_finished, run_until, start_doses, train
from nlmeval.engine.layout import (
    BOLUS,
    COMPARTMENT,
    COUNT,
    DOSE,
    DURATION,
    ENDED,
    EXPOSURE,
    INTERVAL,
    INVALID_DOSING,
    MODELLED_DURATION,
    MODELLED_RATE,
    RATE,
    RESET,
    RESET_AND_DOSE,
    SLACK,
    START,
    STARTED,
    Solver,
)
from nlmeval.engine.native.lanes import after, call, compiled, splat, where

_CONSTANT_INFUSION_PERIOD = 24.0  # any length serves


@compiled
def _take_inputs(s: Solver, record: int) -> None:
    """Make the record's time, covariates and occasions the current ones."""
    records, model = s.records, s.model
    s.values[0] = records.time[record]
    s.stale |= model.kinetics_use_time
    if records.stretch[record] == s.stretch:
        return
    s.stretch = records.stretch[record]
    covariates = after(s.values, 1 + model.n_parameters)
    for c in range(model.n_covariates):
        known = min(record, s.cutoff) if model.measured[c] else record
        covariates[c] = records.covariates[known * model.n_covariates + c]
    k = model.n_effects
    for e in range(k):
        effect = splat(0.0)
        for f in range(e + 1):
            loading = s.parameters[model.n_parameters + e * k + f]
            if loading != 0.0:
                effect += loading * s.draws[records.slots[record * k + f]]
        covariates[model.n_covariates + e] = effect
    call(model.setup, (s.values, s.amounts, s.results))
    s.stale = 1


@compiled
def _reset(s: Solver, time: float) -> None:
    call(s.model.initial, (s.values, s.amounts, s.amounts))
    s.n_trains = 0
    s.clock[0] = time


@compiled
def _give_dose(s: Solver, record: int) -> None:
    records, time = s.records, s.records.time[record]
    steady_state, coded_rate = records.steady_state[record], records.rate[record]
    if steady_state == 1:
        _reset(s, time)
    call(s.model.dosing, (s.values, s.amounts, s.results))
    modelled = after(s.results, 4 * records.compartment[record])
    lag, amount = modelled[0], modelled[1] * records.amount[record]
    rate = modelled[3] if coded_rate == MODELLED_RATE else splat(coded_rate)
    interval, count = records.interval[record], records.additional[record] + 1
    if steady_state and records.amount[record] == 0.0:  # an endless infusion that stops here
        interval, count = _CONSTANT_INFUSION_PERIOD, 0
        lag, amount = splat(0.0), rate * interval
    if coded_rate == MODELLED_DURATION:
        duration = modelled[2]
    elif coded_rate != 0.0:
        duration = amount / rate
    else:
        duration = splat(records.duration[record])
    valid = (lag >= 0.0) & (amount >= 0.0) & (duration >= 0.0) & finite(lag + amount + duration)
    fail(s, ~valid, INVALID_DOSING)
    s.mean[record - s.first] = lag
    lag, amount, duration = where(valid, lag, 0.0), where(valid, amount, 0.0), where(valid, duration, 0.0)

    doses = train(s, s.n_trains)
    s.n_trains += 1
    doses[START], doses[INTERVAL], doses[COUNT], doses[DURATION] = time + lag, interval, count, duration
    doses[STARTED] = doses[ENDED] = 0.0
    doses[COMPARTMENT] = records.compartment[record]
    doses[BOLUS] = where(duration > 0.0, 0.0, amount)
    doses[RATE] = where(duration > 0.0, amount / duration, 0.0)
    # As in NONMEM, a lagged dose precedes a record at its time, and an additional dose without lag follows it.
    doses[SLACK] = where(lag > 0.0, 1.0, -1.0)
    if steady_state:
        add_steady_state(s, time)
    if count:
        start_doses(s, doses, where(lag > 0.0, 0.0, 1.0))


@compiled
def _observe(s: Solver, record: int) -> None:
    position = record - s.first
    if s.records.evid[record] == EXPOSURE:
        s.mean[position], s.sd[position] = s.area[0] + s.broken[0], 0.0
        return
    s.values[0] = s.records.time[record]
    call(s.model.observe, (s.values, s.amounts, s.results))
    endpoint = s.records.endpoint[record]
    s.mean[position] = s.results[2 * endpoint] + s.broken[0]
    s.sd[position] = abs(s.results[2 * endpoint + 1])


def solve(s: Solver) -> None:
    records, model = s.records, s.model
    s.stretch, s.failure, s.stiff, s.step = -1, 0, 0, math.inf
    s.broken[0] = s.area[0] = 0.0
    for i in range(model.n_parameters):
        s.values[1 + i] = s.parameters[i]
    for i in range(model.n_compartments):
        s.peak[i] = 0.0
    for record in range(s.first, s.last + 1):
        s.record = record
        time, evid = records.time[record], records.evid[record]
        starts_afresh = record == s.first or evid >= RESET
        if model.carry_next:
            _take_inputs(s, record)
        # What leads up to a reset matters only to the exposure.
        if not starts_afresh or (record > s.first and records.window_end > records.window_start):
            run_until(s, time)
        _take_inputs(s, record)
        if starts_afresh:
            _reset(s, time)
        if evid != DOSE and evid != RESET_AND_DOSE:
            _observe(s, record)
            s.tied[record - s.first] = bolus_falls_on(s, time)
        elif model.n_compartments:
            _give_dose(s, record)
        drop_finished(s)
