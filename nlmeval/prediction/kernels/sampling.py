"""Draws from each job's proposal."""

import math

from nlmeval.engine.native.frames import LaneArray, Lanes
from nlmeval.engine.native.lanes import after, exp, greater, inlined, log, splat
from nlmeval.prediction.layout import Draws


@inlined
def _squared_distance(d: Draws, draw: LaneArray, stride: int, at: int, is_diagonal: bool) -> Lanes:
    """Give a block's squared distance from one part's mean, in that part's SDs."""
    n = d.n
    squares = splat(0.0)
    for i in range(n):
        rest = draw[i * stride] - d.means[at * n + i]
        for j in range(0 if is_diagonal else i):
            rest -= d.factors[(at * n + i) * n + j] * d.standard[j]
        d.standard[i] = rest * (1.0 / d.factors[(at * n + i) * n + i])
        squares += d.standard[i] * d.standard[i]
    return squares


def draw(d: Draws) -> None:
    """Make each job's draws, and the log of the prior's density over the whole mixture's at each.

    Each block comes from one part of the mixture and is weighed against all of them: the balance heuristic of
    Veach and Guibas (1995), or deterministic mixture sampling (Owen and Zhou 2000, JASA 95:135).
    """
    n = d.n
    blocks = d.part_starts[d.n_parts]
    for job in range(d.n_jobs):
        draws = after(d.draws, job * n * blocks)
        normals = after(d.normals, d.point_set[job] * n * blocks)
        source = 0
        for block in range(blocks):
            if block == d.part_starts[source + 1]:
                source += 1
            own = job * d.n_parts + source
            prior = splat(0.0)
            for i in range(n):
                value = splat(d.means[own * n + i])
                for j in range(i + 1):
                    value += d.factors[(own * n + i) * n + j] * normals[j * blocks + block]
                draws[i * blocks + block] = value
                prior -= 0.5 * value * value
            highest = splat(-math.inf)
            squares = splat(0.0)
            for part in range(d.n_parts):
                at = job * d.n_parts + part
                if part and part % 2 == 0:  # a mode's second part is its first, widened
                    squares *= (d.factors[(at - 1) * n * n] / d.factors[at * n * n]) ** 2
                else:
                    squares = _squared_distance(d, after(draws, block), blocks, at, part == 0)
                d.logs[part] = d.log_heights[at] - 0.5 * squares
                highest = greater(d.logs[part], highest)
            density = on_modes = on_first = splat(0.0)
            for part in range(d.n_parts):
                share = exp(greater(d.logs[part] - highest, -200.0))  # the floor avoids slow subnormal numbers
                density += share
                on_modes += share * (1.0 if part > 0 else 0.0)
                on_first += share * (1.0 if 0 < part <= 2 else 0.0)
            d.log_ratios[job * blocks + block] = prior - highest - log(density)
            d.first_mode_shares[job * blocks + block] = on_first / on_modes
