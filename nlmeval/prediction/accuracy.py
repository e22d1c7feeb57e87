"""How closely integrals are computed: the draws of each round, and the errors that end them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nlmeval.base.immutable import immutable

Rounds = tuple[tuple[int, float], ...]  # draws, and the error that ends the rounds; each round's draws place the next's


@immutable
class Accuracy:
    """Every error here is a standard error, which the draws themselves measure."""

    pilot_draws: int  # enough to move a proposal from a skewed posterior's mode towards its mean
    means: Rounds  # relative errors in a row's mean. Later rounds ask less, since they cost more.
    # Errors in a log marginal likelihood. A job that misses the first has uneven weights, and the estimate of its error
    # is less sure, so it must then do better, until it has thousands of draws.
    evidence: Rounds
    log_likelihood: float  # the error in a level's, beyond which it gets integrals of its own
    normal_score: float  # likewise
    fewest_draws: int  # behind a density
    # Subjects take these in turn. With one, no forecast depends on other subjects; with many, their errors cancel.
    point_sets: int

    @property
    def evidence_goal(self) -> float:
        """The error in a log marginal likelihood that is good enough."""
        return self.evidence[0][1]


# Keeps all but about one log score in 10,000 within 0.05: see docs/validation.md. With fewer draws behind a density,
# one in a thousand erred by more while meeting the goal.
FULL = Accuracy(
    pilot_draws=128,
    means=((1024, 0.002), (4096, 0.0025), (16384, 0.005), (65536, math.inf)),
    evidence=((512, 0.008), (1024, 0.006), (4096, 0.007), (16384, 0.01), (65536, math.inf)),
    log_likelihood=0.015,
    normal_score=0.012,
    fewest_draws=110,
    point_sets=1,
)

# Where only sums over a large cohort count: see benchmarks/integration_accuracy.py.
SCREENING = Accuracy(
    pilot_draws=64,
    means=((256, 0.012), (1024, 0.012), (4096, 0.015), (16384, math.inf)),
    evidence=((256, 0.04), (1024, 0.03), (4096, 0.03), (16384, math.inf)),
    log_likelihood=0.08,
    normal_score=0.06,
    fewest_draws=12,
    point_sets=64,
)

_current = ContextVar("nlmeval_accuracy", default=FULL)


def current_accuracy() -> Accuracy:
    """Give the accuracy of the predictions that this thread asks for."""
    return _current.get()


@contextmanager
def at_accuracy(accuracy: Accuracy) -> Iterator[None]:
    """Make the block's predictions at this accuracy."""
    token = _current.set(accuracy)
    try:
        yield
    finally:
        _current.reset(token)
