"""Whether each random effect's mean and variance suit the cohort."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nlmeval.base.arrays import Floats, Ints, owners, ranges
from nlmeval.engine.core import Engine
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


def check_random_effects(engine: Engine, fits: IndividualFits, confidence: float) -> list[RandomEffectCheck]:
    """Give each random effect's shrinkage, and estimate its mean and its variance relative to the model's ω².

    Shrinkage is 1 − SD(modes) / ω: see Savic and Karlsson (2009), AAPS J 11:558.

    However great the shrinkage, under the model the posterior means m average 0, and with the posterior SDs s,
    m² + s² averages ω². But a departure shows only in part, so each is divided by the part that would show. With
    k = 1 − s² / ω², the mean is mean(m) / mean(k), and the ratio is 1 + mean((m² + s²) / ω² − 1) / mean(k²).
    """
    integrals = fits.inference.integrals
    assert integrals is not None
    subject, place = subject_places(engine)
    effect = engine.effects.place_effect[engine.effects.place_starts[subject] + place]
    checks = []
    for index, name in enumerate(engine.model.spec.random_effects):
        own = (effect == index) & np.isfinite(integrals.effect_means)
        subjects, owner = np.unique(subject[own], return_inverse=True)
        if len(subjects) < _FEWEST_SUBJECTS:
            continue
        variance = engine.model.dispersion**2 * engine.model.omega[index, index]
        shrinkage = 1 - fits.inference.effect_modes[own].std(ddof=1) / variance**0.5
        means = integrals.effect_means[own]
        sds = integrals.effect_sds[own]
        information = 1 - sds**2 / variance
        if not information.mean() > _LEAST_INFORMATION:
            checks.append(
                RandomEffectCheck(effect=name, variance=variance, n=len(means), shrinkage=shrinkage, consistent=True)
            )
            continue
        mean = _moment(0, means, information.mean(), owner, confidence)
        ratio = _moment(1, (means**2 + sds**2) / variance - 1, np.mean(information**2), owner, confidence)
        checks.append(
            RandomEffectCheck(
                effect=name,
                variance=variance,
                n=len(means),
                shrinkage=shrinkage,
                mean=mean.estimate,
                mean_lower=mean.lower,
                mean_upper=mean.upper,
                variance_ratio=ratio.estimate,
                variance_ratio_lower=ratio.lower,
                variance_ratio_upper=ratio.upper,
                consistent=mean.agrees_with(0, _MARGIN * variance**0.5) and ratio.agrees_with(1, _MARGIN),
            )
        )
    return checks


def _moment(ideal: float, departures: Floats, response: float, owner: Ints, confidence: float) -> _Moment:
    """Estimate ideal + mean(departures) / response, with a t interval that takes a subject's occasions together."""
    sums = np.bincount(owner, departures - departures.mean())
    t = stdtrit(len(sums) - 1, (1 + confidence) / 2)
    half_width = t * sums.std(ddof=1) * len(sums) ** 0.5 / len(departures) / response
    return _Moment(ideal + departures.mean() / response, half_width)
