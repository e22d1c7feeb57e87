"""Each draw's term in a subject's likelihood."""

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import FOR_MANY_DRAWS, PRECISE, Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH
from nlmeval.engine.native.loader import kernel
from nlmeval.estimation.layout import Weighing
from nlmeval.estimation.mixture import Draws


@immutable
class Weights:
    """A subject none of whose draws can be solved has no weights, and a total of zero."""

    weights: Floats  # [subject, draw], at the last set of parameters; they add up to 1
    log_totals: Floats  # [set, subject]: the logarithm of their sum before that
    squares: Floats  # [set, subject]: Σ weight², the inverse of the effective number of draws


@np.errstate(all="ignore")
def weigh(engine: Engine, jobs: Jobs, draws: Draws, parameter_sets: Floats, maps: Floats | None = None) -> Weights:
    """Weigh the draws at each set of parameters, in this thread. Any [set, subject] affine `maps` move them first."""
    _, n, n_draws = draws.points.shape
    shape = (len(parameter_sets), len(jobs))
    found = Weights(np.empty((len(jobs), n_draws)), np.empty(shape), np.empty(shape))
    Weighing(
        solver=engine.solver(FOR_MANY_DRAWS if n else PRECISE),
        jobs=engine.job_list(jobs, parameter_sets),
        n_sets=len(parameter_sets),
        set_size=parameter_sets.shape[1],
        n=n,
        n_blocks=n_draws // WIDTH,
        points=draws.points,
        log_multipliers=draws.log_multipliers,
        maps=np.broadcast_to(np.eye(n, 1 + n, 1), (*shape, n, 1 + n)) if maps is None else maps,
        weights=found.weights,
        log_totals=found.log_totals,
        squares=found.squares,
    ).run(kernel("nlmeval.estimation.kernels.draws", "weigh"))
    if maps is not None:
        found.log_totals[:] += np.where(found.squares > 0, np.linalg.slogdet(maps[..., 1:])[1], 0.0)
    return found
