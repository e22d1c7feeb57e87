"""Where each subject's posterior lies: its modes, and a mixture about them that some first draws have adjusted."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.engine.core import Engine
from nlmeval.engine.jobs import Jobs
from nlmeval.engine.native.frames import WIDTH
from nlmeval.estimation.mixture import Mixture
from nlmeval.estimation.weights import weigh
from nlmeval.prediction.modes import RIVAL_MODE, SEARCH_BLOCKS, Modes, find_modes

_PILOT_POINTS = 128  # these only place the first round's draws


@immutable
class Placement:
    """The start of any integration at these parameters, however precise."""

    engine: Engine
    parameters: Floats
    seed: int
    jobs: Jobs  # one for each subject
    modes: Floats  # the best mode of each subject, end to end
    groups: list[tuple[Ints, Mixture]]  # of the subjects that have levels

    def shifts(self, subjects: Ints, mixture: Mixture, round_: int, replicates: int) -> Floats:
        """Give `Mixture.draw` its shifts. Subjects with the same ones would err alike, and their errors would add up.

        A hash of each ID is many times quicker than a random generator for each.
        """
        _, n_modes, dimensions = mixture.means.shape
        shape = (replicates, n_modes + 1, dimensions)
        keys = (f"{self.seed} {round_} {self.engine.data.ids[subject]}".encode() for subject in subjects.tolist())
        digests = b"".join(hashlib.shake_128(key).digest(4 * math.prod(shape)) for key in keys)
        words = np.frombuffer(digests, np.dtype("<u4")).astype(np.float64)
        return (words.reshape(len(subjects), *shape) + 0.5) / 2**32


def place(
    engine: Engine, parameters: Floats, seed: int, on_modes: Callable[[Ints, Modes], None] | None = None
) -> Placement:
    """Find each subject's posterior. `on_modes` is shown each batch of subjects, with all that their search found."""
    jobs = engine.subject_jobs(used=engine.data.is_level)
    placement = Placement(engine, parameters, seed, jobs, np.zeros(jobs.dimensions.sum()), [])

    def work(batch: Ints) -> list[tuple[Ints, Mixture]]:
        modes = find_modes(engine, jobs.take(batch), parameters)
        if on_modes:
            on_modes(batch, modes)
        placement.modes[jobs.coordinates(batch)] = modes.points[:, 0]
        # Where no mode was found, the draws start from the prior.
        modes.curvatures[~modes.found, 0] = np.eye(modes.points.shape[2])
        n_modes = np.maximum((modes.values < modes.values[:, :1] + RIVAL_MODE).sum(axis=1), 1)
        n_modes[jobs.used_starts[batch + 1] == jobs.used_starts[batch]] = 0
        groups = []
        for count in sorted(set(n_modes.tolist()) - {0}):
            alike = n_modes == count
            mixture = Mixture.about_modes(modes.points[alike, :count], modes.curvatures[alike, :count])
            groups.append((batch[alike], _after_pilot(placement, batch[alike], mixture)))
        return groups

    for groups in in_threads(work, jobs.batches(SEARCH_BLOCKS + _PILOT_POINTS // WIDTH), "finding modes"):
        placement.groups.extend(groups)
    return placement


def _after_pilot(placement: Placement, subjects: Ints, mixture: Mixture) -> Mixture:
    if not mixture.means.size:
        return mixture
    draws = mixture.draw(_PILOT_POINTS, placement.shifts(subjects, mixture, 0, 1))
    found = weigh(placement.engine, placement.jobs.take(subjects), draws, placement.parameters[None])
    return mixture.adapted(draws, found.weights)
