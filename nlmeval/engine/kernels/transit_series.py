"""R(τ), what an input b τⁿ exp(−kτ) has brought to an empty linear system, as a series.

With μ at least k and every compartment's rate of loss, R(τ) = τⁿ⁺¹ exp(−μτ) Σ wⱼ, where

    (n + 1 + j) wⱼ = τ (A + μI) wⱼ₋₁ + b ((μ − k) τ)ʲ / j!

follows from the ODEs. This is the series of the incomplete gamma function (Abramowitz and Stegun, §6.5.29), shifted so
that no term is negative. It takes about μτ terms. Since wⱼ is a multiple of τʲ, the terms for one τ are kept while the
rates hold, and give R at any earlier τ as a polynomial.
"""

import math

from nlmeval.engine.layout import (
    DECAY,
    EXCESS,
    FASTEST_LOSS,
    FIRST_FEED,
    FIRST_SHARE,
    LOG_SIZE,
    MOST_TRANSIT_TERMS,
    POWER,
    SHAPE,
    SHIFT,
    SINCE,
    TAKEN,
    TRANSIT_TERMS,
    WEIGHT,
    Solver,
)
from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, anywhere, call, compiled, exp, greater, inlined, log, splat, where

_CONVERGED = 1e-15  # of the sum: a term this small ends the series
_SCALE = 2.0**-400  # of the terms, which grow to about exp(μτ)
_LOG_SCALE = math.log(_SCALE)


@compiled
def transit_of(solver: Solver, index: int) -> LaneArray:
    """Return the numbers of one of the inputs."""
    return after(solver.linear.transits, index * (FIRST_SHARE + solver.model.n_moving))


@inlined
def shift_of(solver: Solver, transit: LaneArray) -> Lanes:
    """Return μ, or NaN if a flow within a group is negative."""
    return greater(transit[DECAY], solver.linear.rates[FASTEST_LOSS])


@compiled
def largest_share(solver: Solver, transit: LaneArray) -> Lanes:
    """Return the size of b. It is taken out of the sums, since it may hold the reciprocal of a huge factorial."""
    size = splat(1e-300)  # avoids 0 / 0
    for i in range(solver.model.n_moving):
        size = greater(abs(transit[FIRST_SHARE + i]), size)
    return size


@inlined
def _terms_of(solver: Solver, index: int) -> LaneArray:
    """Return the terms that are kept, as [j, compartment]."""
    return after(solver.linear.terms, index * (1 + MOST_TRANSIT_TERMS) * solver.model.n_moving)


@compiled
def _keep_terms(solver: Solver, index: int, reach: Lanes) -> None:
    """Compute the terms for one τ, until none matters."""
    linear = solver.linear
    n = solver.model.n_moving
    transit = transit_of(solver, index)
    terms = _terms_of(solver, index)
    drive = linear.drive
    total = after(drive, FIRST_FEED + n)
    drive[SINCE] = linear.reaches[index] = reach
    drive[SHIFT] = shift_of(solver, transit) * reach
    drive[EXCESS] = drive[SHIFT] - transit[DECAY] * reach
    drive[SHAPE] = transit[POWER] + 1.0
    drive[WEIGHT] = _SCALE
    unit = largest_share(solver, transit)
    for i in range(n):
        drive[FIRST_FEED + i] = transit[FIRST_SHARE + i] / unit
        terms[i] = total[i] = drive[FIRST_FEED + i] * _SCALE / drive[SHAPE]
    for taken in range(0, MOST_TRANSIT_TERMS, TRANSIT_TERMS):
        drive[TAKEN] = taken
        call(linear.transit_terms, (linear.rates, terms, drive))
        terms = after(terms, TRANSIT_TERMS * n)
        linear.n_terms[index] = taken + TRANSIT_TERMS
        unconverged = False
        for i in range(n):
            unconverged |= anywhere((reach > 0.0) & (abs(terms[i]) > _CONVERGED * abs(total[i])))
        if not unconverged:
            return


@inlined
def _polynomial(terms: LaneArray, stride: int, degree: int, x: Lanes) -> Lanes:
    """Sum by Horner's rule in x⁴, as four sums that need not wait for each other. The degree is a multiple of 4."""
    fourth_power = (x * x) * (x * x)
    first = second = third = fourth = splat(0.0)
    for j in range(degree, 0, -4):
        fourth = fourth * fourth_power + terms[j * stride]
        third = third * fourth_power + terms[(j - 1) * stride]
        second = second * fourth_power + terms[(j - 2) * stride]
        first = first * fourth_power + terms[(j - 3) * stride]
    return terms[0] + x * (first + x * (second + x * (third + x * fourth)))


@compiled
def by_series(solver: Solver, index: int, time: Lanes, ahead: Lanes, response: LaneArray) -> None:
    """Compute R(τ). If the kept terms do not reach that far, make them reach as far `ahead` too."""
    linear = solver.linear
    n = solver.model.n_moving
    transit = transit_of(solver, index)
    if anywhere(time > linear.reaches[index]):
        _keep_terms(solver, index, greater(greater(ahead, time), linear.reaches[index]))
    log_size = transit[LOG_SIZE] + log(largest_share(solver, transit)) - _LOG_SCALE
    size = exp(log_size + (transit[POWER] + 1.0) * log(time) - shift_of(solver, transit) * time)
    share = time / linear.reaches[index]
    for i in range(n):
        total = _polynomial(after(_terms_of(solver, index), i), n, linear.n_terms[index], share)
        response[i] = where(time > 0.0, size * total, 0.0)
