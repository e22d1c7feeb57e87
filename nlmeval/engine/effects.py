"""Where each random effect sits in a subject's vector of draws."""

from dataclasses import dataclass

import numpy as np

from nlmeval.base.arrays import Floats, Ints, first_alike
from nlmeval.data.dataset import Dataset
from nlmeval.model.definition import Model

_ROUNDING_SHARE = 1e-12  # a smaller share of a variance, left over by the earlier effects, is rounding error


@dataclass(frozen=True, eq=False)
class EffectLayout:
    """The places of the random effects in each subject's vector of draws.

    The subject's own effects come first, then each occasion's as it first appears, so a forecast needs only the start
    of the vector. An effect without variance has no place in it.
    """

    slots: Ints  # [record, effect]: the place that the record reads
    dimensions: Ints  # [record]: the places taken so far
    place_starts: Ints  # [subject]: where its places start in the two arrays below
    place_effect: Ints  # the effect that the place holds
    place_record: Ints  # where the place is first used
    factor: Floats  # the Cholesky factor of the effects' covariance, as the model states it
    dispersion: float  # a calibration's factor on that

    def loadings(self, subjects: Ints, dimensions: int) -> Floats:
        """Return the matrices, by [subject, place, coordinate], that turn standard normal draws into random effects."""
        places = self.place_starts[subjects, None] + np.arange(dimensions)
        result = np.zeros((len(subjects), dimensions, dimensions))
        for effect in range(len(self.factor)):
            loading = self.dispersion * self.factor[self.place_effect[places], effect]
            subject, place = np.nonzero(loading)
            coordinate = self.slots[self.place_record[places[subject, place]], effect]
            result[subject, place, coordinate] = loading[subject, place]
        return result


def lay_out_effects(model: Model, data: Dataset) -> EffectLayout:
    """Give each random effect one place for each subject, or for each of the subject's occasions."""
    effects = list(model.spec.random_effects.values())
    subject_start = data.starts[data.subject]
    # For each record, the first record of its subject (under None) and of its occasion (under the column's name).
    first_record: dict[str | None, Ints] = {None: subject_start}
    for position, column in enumerate(model.occasion_columns):
        first_record[column] = first_alike(data.subject, data.occasions[:, position])
    subject_effects_first = np.argsort([effect.per is not None for effect in effects], stable=True)
    order = [effect for effect in subject_effects_first if model.omega[effect, effect] > 0]

    is_new = np.zeros((len(data.time), len(effects)), np.int64)  # 1 where a record needs a new place for an effect
    for effect in order:
        is_new[first_record[effects[effect].per], effect] = 1
    new_places = is_new.sum(axis=1)
    taken = np.cumsum(new_places) - new_places
    taken -= taken[subject_start]  # the places that the subject's earlier records took

    slots = np.zeros_like(is_new)
    for effect in order:
        slots[:, effect] = taken[first_record[effects[effect].per]]
        taken += is_new[:, effect]
    place_record, rank = np.nonzero(is_new[:, order])
    return EffectLayout(
        slots=slots,
        dimensions=taken,
        place_starts=np.searchsorted(place_record, data.starts),
        place_effect=np.array(order, np.int64)[rank],
        place_record=place_record,
        factor=cholesky_factor(model.omega),
        dispersion=model.dispersion,
    )


def cholesky_factor(omega: Floats) -> Floats:
    """Return the lower triangular L with L Lᵀ = omega (Golub and Van Loan, Matrix Computations, §4.2).

    The covariance may be only semi-definite: an effect with no variance of its own gets a column of zeros.
    """
    factor = np.zeros_like(omega)
    for j in range(len(omega)):
        rest = omega[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _ROUNDING_SHARE * omega[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return factor
