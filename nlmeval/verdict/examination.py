"""Every departure that is looked for, about one model."""

import numpy as np

from nlmeval.base.executor import in_threads
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.free import Free, changeable
from nlmeval.verdict.departures import Departure
from nlmeval.verdict.profiles import Profiler
from nlmeval.verdict.surprises import Surprises, surprises
from nlmeval.verdict.trends import trends

_FALSE_ALARMS = 0.05  # shared among all the departures
_BEYOND_THE_DOSE = 3.0  # standard errors


@immutable
class Examination:
    """What the data say of each number that an update could change, and of each trend."""

    profiler: Profiler
    by: tuple[str, ...]
    free: list[Free]
    profiles: dict[Free, Departure]
    trends: list[Departure]
    with_dose: list[Departure]  # not faults that a verdict counts, but rivals to a slope

    @property
    def engine(self) -> Engine:
        """The model and the data."""
        return self.profiler.likelihood.engine

    @property
    def n_subjects(self) -> int:
        """The number of subjects that have a measured level."""
        return n_measured_subjects(self.engine.data)

    @property
    def departures(self) -> list[Departure]:
        """All of them, from the greatest gain to the least. In a near tie, the plainer one comes first."""
        every = [*self.profiles.values(), *self.trends]
        return sorted(every, key=lambda each: -each.gain - (each.kind in ("bias", "spread")))

    @property
    def fixable(self) -> dict[Free, Departure]:
        """The profiles that an update may follow."""
        return {free: each for free, each in self.profiles.items() if not self.follows_dose(each)}

    def follows_dose(self, departure: Departure) -> bool:
        """Whether this is a flattening slope for which the dose alone can account.

        Doses that were set by levels outside the data give that pattern under a true model.
        """
        rivals = [each for each in self.with_dose if each.endpoint == departure.endpoint and each.effect < 0]
        if departure.kind != "slope" or departure.effect > 0 or not rivals:
            return False
        common = [
            each for each in self.profiles.values() if each.kind == "bias" and each.endpoint == departure.endpoint
        ]
        others = np.column_stack([each.scores for each in (*rivals, *common)])
        shares = np.linalg.lstsq(others - others.mean(axis=0), departure.scores)[0]
        own = departure.scores - others @ shares
        return bool(own.mean() * np.sqrt(len(own)) < _BEYOND_THE_DOSE * own.std())

    def is_clear(self, departure: Departure) -> bool:
        """Whether chance cannot explain it, given how many were looked for."""
        return departure.p < _FALSE_ALARMS / (len(self.profiles) + len(self.trends))


def n_measured_subjects(data: Dataset) -> int:
    """Count the people who have a level that is not censored."""
    return data.count_people(data.subject[data.is_level & ~data.censored])


def examine(likelihood: ExactLikelihood, by: tuple[str, ...], known: Surprises | None = None) -> Examination:
    """Look for every departure. The likelihood's model must have a calibration, if only a neutral one.

    `known` spares computing the likelihood's `surprises` again.
    """
    engine = likelihood.engine
    profiler = Profiler(likelihood)
    free = changeable(engine.model)
    departures = in_threads(profiler.departure, free, "judging")
    profiles = {each: departure for each, departure in zip(free, departures, strict=True) if departure}
    found = trends(engine, known or surprises(likelihood), by)
    with_dose = [each for each in found if each.kind == "dose"]
    return Examination(profiler, by, free, profiles, [each for each in found if each not in with_dose], with_dose)
