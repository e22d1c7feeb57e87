"""Whether each random effect's mean and variance suit the cohort."""

from typing import NamedTuple

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints, owners, ranges
from nlmeval.base.special import stdtrit
from nlmeval.engine.core import Engine
from nlmeval.prediction.tables import is_uninformed, prior_variances
from nlmeval.results.frozen import RandomEffectCheck
from nlmeval.scoring.residuals import IndividualFits

_FEWEST_SUBJECTS = 3  # fewer give no usable standard error
_LEAST_INFORMATION = 0.02  # if the data remove less of the variance than this, dividing by it only magnifies noise
_MARGIN = 0.25  # of the effect's SD for the mean, and of 1 for the variance ratio; a smaller departure matters little


class _Moment(NamedTuple):
    estimate: float
    half_width: float  # of its confidence interval

    @property
    def lower(self) -> float:
        return self.estimate - self.half_width

    @property
    def upper(self) -> float:
        return self.estimate + self.half_width

    def agrees_with(self, ideal: float, margin: float) -> bool:
        return bool(abs(self.estimate - ideal) <= max(self.half_width, margin))


def subject_places(engine: Engine) -> tuple[Ints, Ints]:
    """Give, for each coordinate of `IndividualFits.inference`, its subject and its place among that one's effects."""
    jobs = engine.subject_jobs(used=engine.data.is_level)
    return owners(jobs.coordinate_starts), ranges(np.zeros_like(jobs.dimensions), jobs.dimensions)


def informed_effects(engine: Engine, fits: IndividualFits) -> Bools:
    """Say, for each coordinate of `IndividualFits.inference`, whether any of the subject's levels bears on it."""
    effect = _effect_of_each(engine)
    return ~is_uninformed(fits.inference, np.arange(len(effect)), prior_variances(engine)[effect])


def _effect_of_each(engine: Engine) -> Ints:
    subject, place = subject_places(engine)
    return np.asarray(engine.effects.place_effect[engine.effects.place_starts[subject] + place])


def check_random_effects(engine: Engine, fits: IndividualFits, confidence: float) -> list[RandomEffectCheck]:
    """Give each random effect's shrinkage, and estimate its mean and its variance relative to the model's ω².

    Only the subjects, or occasions, whose levels bear on the effect count. Shrinkage is 1 − SD(modes) / ω: see Savic
    and Karlsson (2009), AAPS J 11:558.

    However great the shrinkage, under the model the posterior means m average 0, and with the posterior SDs s,
    m² + s² averages ω². But a departure shows only in part, so each is divided by the part that would show. With
    k = 1 − s² / ω², the mean is mean(m) / mean(k), and the ratio is 1 + mean((m² + s²) / ω² − 1) / mean(k²).
    """
    moments = fits.inference.moments
    assert moments is not None
    person = engine.data.person[subject_places(engine)[0]]
    effect = _effect_of_each(engine)
    informed = informed_effects(engine, fits) & np.isfinite(moments.means)
    checks = []
    for index, (name, variance) in enumerate(
        zip(engine.model.spec.random_effects, prior_variances(engine), strict=True)
    ):
        if len(np.unique(person[effect == index])) < _FEWEST_SUBJECTS:
            continue
        own = (effect == index) & informed
        check = RandomEffectCheck(effect=name, variance=variance, n=int(own.sum()), shrinkage=None, consistent=True)
        subjects, owner = np.unique(person[own], return_inverse=True)
        if len(subjects) >= _FEWEST_SUBJECTS:
            shrinkage = 1 - fits.inference.effect_modes[own].std(ddof=1) / variance**0.5
            check = check.model_copy(update={"shrinkage": float(shrinkage)})
            check = _with_moments(check, moments.means[own], moments.sds[own], owner, confidence)
        checks.append(check)
    return checks


def _with_moments(
    check: RandomEffectCheck, means: Floats, sds: Floats, owner: Ints, confidence: float
) -> RandomEffectCheck:
    """Add the mean and the variance ratio, if these posteriors hold enough information."""
    variance = check.variance
    information = 1 - sds**2 / variance
    if not information.mean() > _LEAST_INFORMATION:
        return check
    mean = _moment(0, means, information.mean(), owner, confidence)
    ratio = _moment(1, (means**2 + sds**2) / variance - 1, float(np.mean(information**2)), owner, confidence)
    # Thin data can carry a moment estimate below zero, where no variance lies. Its interval then starts from zero.
    possible_ratio = _Moment(max(ratio.estimate, 0.0), ratio.half_width)
    return RandomEffectCheck(
        effect=check.effect,
        variance=variance,
        n=check.n,
        shrinkage=check.shrinkage,
        mean=mean.estimate,
        mean_lower=mean.lower,
        mean_upper=mean.upper,
        variance_ratio=possible_ratio.estimate,
        variance_ratio_lower=max(possible_ratio.lower, 0.0),
        variance_ratio_upper=possible_ratio.upper,
        consistent=mean.agrees_with(0, _MARGIN * variance**0.5) and possible_ratio.agrees_with(1, _MARGIN),
    )


def _moment(ideal: float, departures: Floats, response: float, owner: Ints, confidence: float) -> _Moment:
    """Estimate ideal + mean(departures) / response, with a t interval that takes a person's values together."""
    sums = np.bincount(owner, departures - departures.mean())
    t = stdtrit(len(sums) - 1, (1 + confidence) / 2)
    half_width = t * sums.std(ddof=1) * len(sums) ** 0.5 / len(departures) / response
    return _Moment(ideal + departures.mean() / response, half_width)
