"""Where each random effect sits in a subject's vector of draws."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats, Ints, first_alike
from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model


@dataclass(frozen=True, eq=False)
class EffectLayout:
    """The subject's own effects come first, then each occasion's as it first appears.

    So a forecast needs only the start of the vector. An effect without variance has no place in it.
    """

    slots: Ints  # [record, effect]
    dimensions: Ints  # [record]: the places taken so far
    place_starts: Ints  # [subject]: where its places start in the two arrays below
    place_effect: Ints
    place_record: Ints  # where the place is first used
    factor: Floats

    def loadings(self, subjects: Ints, dimensions: int) -> Floats:
        """[subject, place, coordinate]: the matrices that turn standard normal draws into random effects."""
        places = self.place_starts[subjects, None] + np.arange(dimensions)
        result = np.zeros((len(subjects), dimensions, dimensions))
        for effect in range(len(self.factor)):
            loading = self.factor[self.place_effect[places], effect]
            subject, place = np.nonzero(loading)
            coordinate = self.slots[self.place_record[places[subject, place]], effect]
            result[subject, place, coordinate] = loading[subject, place]
        return result


def lay_out_effects(model: Model, data: Dataset) -> EffectLayout:
    n_records, effects = len(data.time), list(model.spec.random_effects.values())
    first_record: dict[str | None, Ints] = {None: data.starts[data.subject]}
    for position, column in enumerate(model.occasion_columns):
        first_record[column] = first_alike(data.subject, data.occasions[:, position])
    order = [
        e for e in np.argsort([effect.per is not None for effect in effects], stable=True) if model.omega[e, e] > 0
    ]
    opens = np.zeros((n_records, len(effects)), np.int64)
    for e in order:
        opens[first_record[effects[e].per], e] = 1
    opened = opens.sum(axis=1)
    before = np.cumsum(opened) - opened
    before -= before[data.starts[data.subject]]
    slots, taken = np.zeros_like(opens), before.copy()
    for e in order:
        slots[:, e] = taken[first_record[effects[e].per]]
        taken += opens[:, e]
    record, rank = np.nonzero(opens[:, order])
    place_starts = np.searchsorted(record, data.starts)
    return EffectLayout(
        slots, taken, place_starts, np.array(order, np.int64)[rank], record, cholesky_factor(model.omega)
    )


def cholesky_factor(omega: Floats) -> Floats:
    """Lower triangular, also for a covariance that is only semi-definite."""
    factor = np.zeros_like(omega)
    for j in range(len(omega)):
        rest = omega[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > 1e-12 * omega[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return factor
