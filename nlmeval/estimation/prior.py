"""A prior that shrinks a refit toward the frozen values."""

import numpy as np

from nlmeval.base import spelling
from nlmeval.base.arrays import Bools, Floats
from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.estimation.free import Free, frozen_values
from nlmeval.model.definition import Model

_CORRELATION_WIDTH = 0.3  # a model file has no place for the standard error of a covariance


@immutable
class Prior:
    """Independent normal distributions about the frozen values; for variances, on the log scale."""

    centres: Floats
    widths: Floats
    logged: Bools

    @classmethod
    def of(cls, model: Model, free: list[Free], width: float | None) -> "Prior":
        """Take each SD from the model's `se`, or else as the share `width` of the value."""
        centres = frozen_values(model, free)
        widths = [_width(model, each, centre, width) for each, centre in zip(free, centres.tolist(), strict=True)]
        return cls(centres, np.array(widths), np.array([each.is_variance for each in free]))

    @np.errstate(all="ignore")
    def deviations(self, values: Floats) -> Floats:
        """Return each value's distance from its centre, in SDs. The penalty is the sum of their squares."""
        return np.asarray(np.where(self.logged, np.log(values / self.centres), values - self.centres) / self.widths)


def _width(model: Model, free: Free, centre: float, share: float | None) -> float:
    if free.other is not None:
        product_of_sds = (model.omega[free.index, free.index] * model.omega[free.other, free.other]) ** 0.5
        return float((share or _CORRELATION_WIDTH) * product_of_sds)
    no_error = f"{spelling.option('prior')}: {free.name} has no `se` to shrink it by."
    if free.part:
        if not share:
            raise InputError(no_error, f"pass {spelling.option('prior_width')}.")
        return share * centre if free.part == "dispersion" else share
    if free.is_variance:
        se = model.spec.random_effects[free.name].variance_se
        if centre and se:
            return se / centre
        if centre and share:
            return 2 * share  # the share is of the SD
    else:
        se = model.spec.parameters[free.name].se
        if se:
            return se
        if centre and share:
            return share * abs(centre)
    hint = "give it an `se` in the model" + (
        f", or pass {spelling.option('prior_width')}." if centre else " and a value above 0."
    )
    raise InputError(no_error, hint)
