"""The size of a departure over a stretch of levels, such as a month. It describes, and rings no alarm."""

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.immutable import immutable
from nlmeval.base.special import stdtrit
from nlmeval.verdict.departures import standard_error
from nlmeval.verdict.monitoring import spread
from nlmeval.verdict.monitoring.watches import Terms, Watch

_FEWEST_PEOPLE = 3
_LONGEST_PULL = 2.5  # of one person, in SDs: Huber's estimator, which then loses about 1% of its efficiency
_ROUNDS = 20
_FAR = np.log(2)  # a bias that is plain to see
_STEP = 0.2  # between the three sizes of a new parabola
_REACH = 0.25  # of a parabola, from its middle
_MOST_MOVES = 3
_SPREADS = np.linspace(np.log(1 / 8), np.log(4), 29)
_ONE_SIDED = 0.5  # the share of levels by which gross ones on one side outnumber those on the other
_NEAR_TIE = 2.0  # in log likelihood
_ABSURD = 20.0  # beyond any mistake of units
_VAGUE = 1.0  # a standard error, on the log scale, that leaves nothing to say


@immutable
class Estimate:
    """The logarithm of a factor."""

    size: float
    se: float
    n_people: int

    @property
    def percents(self) -> tuple[float, float, float]:
        """The change in percent, and its 95% interval."""
        half = float(stdtrit(self.n_people - 1, 0.975)) * self.se
        size, lower, upper = 100 * np.expm1(self.size + np.array([0, -half, half]))
        return float(size), float(lower), float(upper)


def estimate(terms: Terms, watch: Watch, levels: Ints) -> Estimate | None:
    """Find the size that fits these levels best, unless they say too little."""
    levels = levels[watch.counted[levels]]
    people, person = np.unique(terms.person[levels], return_inverse=True)
    if len(people) < _FEWEST_PEOPLE or watch.kind == "outliers":
        return None
    if watch.kind == "spread":
        return _spread(terms, levels, person)
    step = watch.scale * terms.sizes[-1]
    found = _robust(watch.profile[levels][:, [0, len(terms.sizes) // 2, -1]], 0.0, step, person)
    if watch.profile_at is None:
        return found
    # A parabola holds only near the sizes that it went through, so a large bias is followed with new integrals.
    start = _gross_bias(terms.errors[levels[watch.own[levels]]]) or (found.size if found else 0.0)
    centre = 0.0
    for _ in range(_MOST_MOVES):
        if max(abs(start - centre), step) <= _REACH:
            break
        centre, step = start, _STEP
        found = _robust(watch.profile_at(levels, centre + step * np.array([-1, 0, 1])), centre, step, person)
        start = found.size if found else centre
    return found


def _robust(profile: Floats, centre: float, step: float, person: Ints) -> Estimate | None:
    slopes, curvatures = _parabolas(profile, step, person)
    if not curvatures.sum() > 0:
        return None
    longest = _LONGEST_PULL * np.sqrt(np.maximum(curvatures, curvatures.mean()))
    move = 0.0
    for _ in range(_ROUNDS):
        pulls = np.clip(slopes - curvatures * move, -longest, longest)
        move += pulls.sum() / curvatures.sum()
    return _unless_vague(centre + move, pulls, curvatures)


def _spread(terms: Terms, levels: Ints, person: Ints) -> Estimate | None:
    grid = np.column_stack([spread.log_likelihood(terms.scores[levels], terms.sides[levels], at) for at in _SPREADS])
    best = int(np.clip(grid.sum(axis=0).argmax(), 1, len(_SPREADS) - 2))
    step = _SPREADS[1] - _SPREADS[0]
    slopes, curvatures = _parabolas(grid[:, best - 1 : best + 2], step, person)
    if not curvatures.sum() > 0:
        return None
    move = np.clip(slopes.sum() / curvatures.sum(), -step, step)
    return _unless_vague(_SPREADS[best] + move, slopes - curvatures * move, curvatures)


def _gross_bias(errors: Floats) -> float:
    """Give the median error if it is far out, as after a change of unit, and otherwise 0."""
    errors = errors[np.isfinite(errors)]
    median = float(np.median(errors)) if len(errors) else 0.0
    return median if abs(median) > _FAR else 0.0


def _parabolas(profile: Floats, step: float, person: Ints) -> tuple[Floats, Floats]:
    """Give each person's slope and downward curvature, from log likelihoods at three sizes a step apart."""
    below, middle, above = (np.bincount(person, column) for column in profile.T)
    return (above - below) / (2 * step), (2 * middle - above - below) / step**2


def _unless_vague(size: float, pulls: Floats, curvatures: Floats) -> Estimate | None:
    se = standard_error(-2 * pulls, 2 * curvatures.sum())
    return Estimate(float(size), se, len(pulls)) if se < _VAGUE and abs(size) < _ABSURD else None


def plainest(terms: Terms, watch: Watch, direction: int, levels: Ints) -> tuple[Watch, int]:
    """Name the departure in these levels: a plain bias, if one accounts for them about as well as the watch that rang.

    A large bias also moves the random effects, widens the spread and makes outliers, and any of those may ring first.
    """

    def gain(each: Watch) -> float:
        return float(each.profile[levels].sum(axis=0).max())

    biases = [each for each in terms.watches if each.kind == "bias"]
    if watch.kind == "outliers":
        (bias,) = (each for each in biases if each.name == watch.name)
        levels = levels[watch.counted[levels]]
        scores = terms.scores[levels]
        excess = np.mean(spread.is_gross(scores, terms.sides[levels]) * np.sign(np.nan_to_num(scores)))
        return (bias, int(np.sign(excess))) if abs(excess) > _ONE_SIDED else (watch, direction)
    bias = max(biases, key=gain)
    found = estimate(terms, bias, levels)
    is_clear = found is not None and abs(found.size) > max(terms.sizes[len(terms.sizes) // 2 + 1], 2 * found.se)
    if found and is_clear and gain(bias) > gain(watch) - _NEAR_TIE:
        return bias, int(np.sign(found.size))
    return watch, direction
