"""Draws from each job's proposal."""

import math

from nlmeval.engine.native.lanes import after, exp, greater, log, splat
from nlmeval.prediction.layout import Draws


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
            for part in range(d.n_parts):
                at = job * d.n_parts + part
                height = splat(d.log_heights[at])
                for i in range(n):
                    rest = draws[i * blocks + block] - d.means[at * n + i]
                    for j in range(i):
                        rest -= d.factors[(at * n + i) * n + j] * d.standard[j]
                    d.standard[i] = rest * (1.0 / d.factors[(at * n + i) * n + i])
                    height -= 0.5 * d.standard[i] * d.standard[i]
                d.logs[part] = height
                highest = greater(height, highest)
            density = on_modes = on_first = splat(0.0)
            for part in range(d.n_parts):
                share = exp(greater(d.logs[part] - highest, -200.0))  # the floor avoids slow subnormal numbers
                density += share
                on_modes += share * (1.0 if part > 0 else 0.0)
                on_first += share * (1.0 if 0 < part <= 2 else 0.0)
            d.log_ratios[job * blocks + block] = prior - highest - log(density)
            d.first_mode_shares[job * blocks + block] = on_first / on_modes
