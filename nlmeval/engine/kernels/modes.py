"""The exponential modes of one to three compartments: the eigenvalues and eigenvectors of their rate matrix K.

Nothing here divides by a difference of rates, so coinciding rates need no special case. Scaled by the square roots of
the volumes, K is symmetric, and cyclic Jacobi rotations (Golub and Van Loan, Matrix Computations, 4th edition, §8.5)
find its modes. Two compartments need only one, which is written out. A slow rate beside a very fast one would be lost
to cancellation, so it is taken from a determinant instead, which is a product of positive terms.
"""

from nlmeval.engine.kernels.common import finite
from nlmeval.engine.native.frames import LaneArray, Lanes, Mask
from nlmeval.engine.native.lanes import (
    after,
    anywhere,
    compiled,
    greater,
    inlined,
    lesser,
    splat,
    sqrt,
    temporary,
    where,
)

# Matrices are stored as 3 x 3 whatever the model: (i, j) is at ROW * i + j, and (i, i) at DIAGONAL * i.
ROW = 3
DIAGONAL = 4

# Places among the modes' numbers.
RATES = 0  # of each mode
TO_AMOUNTS = 3  # [compartment, mode]: from the modes' sizes to amounts
TO_MODES = 12  # [compartment, mode]: the reverse
MODES_SIZE = 21

NEGLIGIBLE_RATE = 1e-200  # below this nothing decays, and dividing by the rate is unsafe
_MOST_SWEEPS = 5  # Jacobi's method converges quadratically
_UNCOUPLED = 1e-17  # a coupling, as a share of the rates that it joins
INSTANT_RATE = 1e100  # as good as infinite, and a product of three does not overflow


@inlined
def _rotate(rates: LaneArray, vectors: LaneArray, p: int, q: int) -> None:
    """Apply the Jacobi rotation that makes element (p, q) of the rates zero."""
    coupling = rates[ROW * p + q]
    gap = 0.5 * (rates[DIAGONAL * q] - rates[DIAGONAL * p])
    size = abs(gap) + sqrt(gap * gap + coupling * coupling)
    tangent = where(size > 0.0, where(gap < 0.0, -coupling, coupling) / size, 0.0)
    cosine = 1.0 / sqrt(1.0 + tangent * tangent)
    sine = tangent * cosine
    rates[DIAGONAL * p] -= tangent * coupling
    rates[DIAGONAL * q] += tangent * coupling
    rates[ROW * p + q] = rates[ROW * q + p] = 0.0
    for i in range(3):
        if i != p and i != q:
            at_p = rates[ROW * i + p]
            at_q = rates[ROW * i + q]
            rates[ROW * i + p] = rates[ROW * p + i] = cosine * at_p - sine * at_q
            rates[ROW * i + q] = rates[ROW * q + i] = sine * at_p + cosine * at_q
        at_p = vectors[ROW * i + p]
        at_q = vectors[ROW * i + q]
        vectors[ROW * i + p] = cosine * at_p - sine * at_q
        vectors[ROW * i + q] = sine * at_p + cosine * at_q


@inlined
def _is_coupled(rates: LaneArray, p: int, q: int) -> Mask:
    return abs(rates[ROW * p + q]) > _UNCOUPLED * lesser(rates[DIAGONAL * p], rates[DIAGONAL * q])


@inlined
def _exchange(array: LaneArray, first: int, second: int, lanes: Mask) -> None:
    array[first], array[second] = where(lanes, array[second], array[first]), where(lanes, array[first], array[second])


@inlined
def _correct_slowest(rates: LaneArray, n: int, determinant: Lanes) -> None:
    """Make the least of the first n diagonal elements such that their product is the determinant."""
    slowest = rates[0]
    others = splat(1.0)
    position = splat(0.0)
    for i in range(1, n):
        rate = rates[DIAGONAL * i]
        others *= greater(rate, slowest)
        position = where(rate < slowest, i, position)
        slowest = lesser(rate, slowest)
    corrected = where(others > 0.0, determinant / others, 0.0)
    for i in range(n):
        rates[DIAGONAL * i] = where(abs(position - i) < 0.5, corrected, rates[DIAGONAL * i])


@inlined
def _elimination(given: LaneArray) -> Lanes:
    return lesser(given[0] / given[1], INSTANT_RATE)


@inlined
def _flow(given: LaneArray, peripheral: int) -> Lanes:
    return lesser(given[2 * peripheral], INSTANT_RATE * lesser(given[1], given[2 * peripheral + 1]))


@inlined
def _two_modes(given: LaneArray, modes: LaneArray) -> None:
    """The first mode is the one that would be the central compartment, were the exchange slow."""
    elimination = _elimination(given)
    outward = _flow(given, 1) / given[1]
    inward = _flow(given, 1) / given[3]
    gap = 0.5 * (inward - outward - elimination)
    root = sqrt(gap * gap + outward * inward)
    fast = 0.5 * (inward + outward + elimination) + root
    slow = where(fast > 0.0, elimination * inward / fast, 0.0)
    modes[RATES] = where(gap < 0.0, fast, slow)
    modes[RATES + 1] = where(gap < 0.0, slow, fast)

    size = abs(gap) + root
    per_size = where(size > NEGLIGIBLE_RATE, where(gap < 0.0, -1.0, 1.0) / size, 0.0)
    below = outward * per_size
    above = -inward * per_size
    per_determinant = 1.0 / (1.0 - below * above)
    modes[TO_AMOUNTS] = modes[TO_AMOUNTS + DIAGONAL] = 1.0
    modes[TO_AMOUNTS + 1] = above
    modes[TO_AMOUNTS + ROW] = below
    modes[TO_MODES] = modes[TO_MODES + DIAGONAL] = per_determinant
    modes[TO_MODES + 1] = -below * per_determinant
    modes[TO_MODES + ROW] = -above * per_determinant


@inlined
def _diagonalise(given: LaneArray, rates: LaneArray, vectors: LaneArray) -> None:
    """Leave the rates of three compartments' modes on the diagonal of `rates`."""
    for i in range(ROW * ROW):
        rates[i] = 0.0
        vectors[i] = 1.0 if i % DIAGONAL == 0 else 0.0
    rates[0] = determinant = _elimination(given)
    for i in range(1, 3):
        rates[0] += _flow(given, i) / given[1]
        rates[DIAGONAL * i] = _flow(given, i) / given[2 * i + 1]
        rates[i] = rates[ROW * i] = -_flow(given, i) / sqrt(given[1] * given[2 * i + 1])
        determinant *= rates[DIAGONAL * i]
    first_minor = (_elimination(given) + _flow(given, 2) / given[1]) * rates[DIAGONAL]
    _rotate(rates, vectors, 0, 1)
    _correct_slowest(rates, 2, first_minor)
    for _ in range(_MOST_SWEEPS):
        _rotate(rates, vectors, 0, 2)
        _rotate(rates, vectors, 1, 2)
        _rotate(rates, vectors, 0, 1)
        if not anywhere(_is_coupled(rates, 0, 2) | _is_coupled(rates, 1, 2)):
            break
    _correct_slowest(rates, 3, determinant)


@compiled
def _three_modes(given: LaneArray, modes: LaneArray) -> None:
    rates = temporary(after(modes, TO_MODES), ROW * ROW)
    vectors = temporary(after(modes, TO_AMOUNTS), ROW * ROW)
    # The faster exchange must be rotated away first.
    per_volume = 1.0 / given[1]
    is_reversed = given[4] * (per_volume + 1.0 / given[5]) > given[2] * (per_volume + 1.0 / given[3])
    for i in range(2):
        _exchange(given, 2 + i, 4 + i, is_reversed)
    _diagonalise(given, rates, vectors)
    _exchange(given, 3, 5, is_reversed)
    for mode in range(3):
        _exchange(vectors, ROW + mode, 2 * ROW + mode, is_reversed)
        modes[RATES + mode] = rates[DIAGONAL * mode]
    for i in range(3):  # undo the scaling
        scale = sqrt(given[2 * i + 1] / given[1])
        for mode in range(3):
            modes[TO_MODES + ROW * i + mode] = vectors[ROW * i + mode] * (1.0 / scale)
            modes[TO_AMOUNTS + ROW * i + mode] = vectors[ROW * i + mode] * scale


@inlined
def is_valid(given: LaneArray, n: int, n_depots: int) -> Mask:
    """Mark the lanes in which the parameters are finite, none is negative, and no volume is zero."""
    total = least_flow = given[2 * n] if n_depots else splat(0.0)
    least_volume = given[1]
    for i in range(n):
        total += 0.0 * given[2 * i] + 0.0 * given[2 * i + 1]  # NaN unless both are finite
        least_flow = lesser(given[2 * i], least_flow)
        least_volume = lesser(given[2 * i + 1], least_volume)
    return finite(total) & (least_flow >= 0.0) & (least_volume > 0.0)


@inlined
def find_modes(given: LaneArray, n: int, modes: LaneArray) -> None:
    """Find the modes of n compartments, given CL, V1, and then Q and V of each peripheral one."""
    if n == 1:
        modes[RATES] = _elimination(given)
        modes[TO_AMOUNTS] = modes[TO_MODES] = 1.0
    elif n == 2:
        _two_modes(given, modes)
    else:
        _three_modes(given, modes)
