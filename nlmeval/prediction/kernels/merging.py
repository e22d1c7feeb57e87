"""A row's draws as the components of a normal mixture. Those that are nearly alike can be merged into one.

A merged component keeps its draws' weight, mean and variance, so a thousand draws become about a hundred components,
and each of a table's twenty knots costs a tenth as much.
"""

from nlmeval.engine.kernels.common import finite
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.lanes import compiled, exp, flat, floor, greater, log, sqrt, where
from nlmeval.prediction.layout import CELL_SLOTS, SMALLEST_SD, Components, RowDraws

# Draws are merged within a cell. At this size a normal score moves by thousandths, far less than the draws' error.
_SD_STEP = 0.02  # in the logarithm of the residual SD
_LOCATION_STEP = 0.3  # in residual SDs
_STRIDE = 11.0  # the slots between cells of neighbouring SDs, which leaves room for their neighbours in location


@compiled
def take_each(d: RowDraws, c: Components) -> None:
    """Make each of the loaded draws a component, in its own lane."""
    c.n_blocks = d.n_blocks
    for block in range(d.n_blocks):
        c.weights[block] = d.weights[block]
        c.squared_weights[block] = d.weights[block] * d.weights[block]
        c.locations[block] = d.means[block]
        c.precisions[block] = 1.0 / greater(d.sds[block], SMALLEST_SD)


@compiled
def _find_cells(d: RowDraws, c: Components) -> None:
    """Give each draw its cell, as the cell's SD and its lower corner, and the slot at which to look that cell up."""
    for block in range(d.n_blocks):
        level = floor(log(greater(d.sds[block], SMALLEST_SD)) * (1.0 / _SD_STEP))
        width = _LOCATION_STEP * exp(level * _SD_STEP)
        place = floor(d.means[block] / width)
        key = _STRIDE * level + place
        c.levels[block] = level
        c.corners[block] = where(abs(place) < 1e15, place * width, d.means[block])
        c.slots[block] = where(finite(key), key - CELL_SLOTS * floor(key * (1.0 / CELL_SLOTS)), 0.0)


@compiled
def _add_up_cells(d: RowDraws, c: Components) -> int:
    """Sum the draws' weights, and their moments about their cell's corner. Give the number of components.

    A slot remembers only its latest cell. One that was displaced starts another component, which loses only time.
    """
    weights, means, sds = flat(d.weights), flat(d.means), flat(d.sds)
    levels, corners, slots = flat(c.levels), flat(c.corners), flat(c.slots)
    sums, squares, shifts, variances = flat(c.weights), flat(c.squared_weights), flat(c.shifts), flat(c.precisions)
    own_corners = flat(c.locations)
    for slot in range(CELL_SLOTS):
        c.in_slot[slot] = -1
    count = 0
    for draw in range(d.n_blocks * WIDTH):
        weight = weights[draw]
        if weight > 0.0:
            slot = int(slots[draw])
            own = c.in_slot[slot]
            if own < 0 or own_corners[own] != corners[draw] or c.own_levels[own] != levels[draw]:
                own = c.in_slot[slot] = count
                count += 1
                own_corners[own], c.own_levels[own] = corners[draw], levels[draw]
                sums[own] = squares[own] = shifts[own] = variances[own] = 0.0
            shift = means[draw] - corners[draw]
            sums[own] += weight
            squares[own] += weight * weight
            shifts[own] += weight * shift
            variances[own] += weight * (shift * shift + sds[draw] * sds[draw])
    for own in range(count, (count + WIDTH - 1) // WIDTH * WIDTH):
        own_corners[own] = sums[own] = squares[own] = shifts[own] = variances[own] = 0.0
    return count


@compiled
def merge(d: RowDraws, c: Components) -> None:
    """Make a component of the loaded draws in each cell."""
    _find_cells(d, c)
    c.n_blocks = (_add_up_cells(d, c) + WIDTH - 1) // WIDTH
    for block in range(c.n_blocks):
        scale = 1.0 / greater(c.weights[block], 1e-300)
        shift = c.shifts[block] * scale
        c.locations[block] += shift
        variance = c.precisions[block] * scale - shift * shift
        c.precisions[block] = 1.0 / greater(sqrt(variance), SMALLEST_SD)
