"""Drug that is left from one course when the next begins, although each course starts from empty compartments."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import NlmevalError, counted
from nlmeval.data.added_records import with_closing_records
from nlmeval.data.dataset import OTHER, Dataset
from nlmeval.data.places import named_lines
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.results.records import Remark, warning

_NEGLIGIBLE = 0.05  # of a usual level; less is lost in an assay's error


def carry_over_warnings(model: Model, data: Dataset) -> list[Remark]:
    """Warn of courses at whose start the typical subject would still have drug from the one before.

    It uses no level. Courses whose clocks start again are an unknown time apart, and cannot be checked.
    """
    if data.course_zero is None or not model.compartments:
        return []
    firsts = data.starts[:-1]
    zero = data.course_zero[firsts]
    later = np.flatnonzero((np.diff(data.person) == 0) & np.isfinite(np.diff(zero))) + 1
    if not len(later):
        return []
    begins = zero[later] + data.solved_time[firsts[later]] - zero[later - 1]  # on the earlier course's clock
    try:
        shares = _shares_left(model, data, later - 1, begins)
    except NlmevalError:  # the analysis itself says what is wrong with the model
        return []
    is_cut = shares > _NEGLIGIBLE
    if not is_cut.any():
        return []
    lines = named_lines(data.source, np.sort(data.line[firsts[later[is_cut]]]))
    text = (
        f"Drug is still on board at the start of {counted(int(is_cut.sum()), 'course')} ({lines}): for the typical "
        f"subject, up to {shares[is_cut].max():.0%} of a usual level. Each course starts from empty compartments, so "
        "its predictions are too low. Join such courses: state a longer `episode_gap`, and `ignore: EPISODE` if that "
        "column divides them."
    )
    return [warning(text, shareable=False)]


def _shares_left(model: Model, data: Dataset, courses: Ints, until: Floats) -> Floats:
    """Give what each course's doses still add at that time, as a share of what doses usually add to a sample."""
    extended = with_closing_records(data.take(courses), until, OTHER)
    closing = extended.starts[1:] - 1
    in_samples = _added_by_doses(model, data)
    is_sample = data.is_level if data.is_level.any() else ~data.is_dose
    shares = np.zeros(len(courses))
    for endpoint in range(len(model.endpoints)):
        usual = in_samples[is_sample & (data.endpoint == endpoint) & (in_samples > 0)]
        if len(usual):
            extended.endpoint[closing] = endpoint
            shares = np.fmax(shares, _added_by_doses(model, extended)[closing] / np.median(usual))
    return shares


def _added_by_doses(model: Model, data: Dataset) -> Floats:
    """Give how far the doses move each typical prediction, which need not be zero without them."""
    nothing = np.zeros(len(data.time))
    undosed = replace(data, amount=nothing, rate=nothing, duration=nothing, steady_state=0 * data.steady_state)
    with np.errstate(invalid="ignore"):
        return np.abs(Engine(model, data).typical().mean - Engine(model, undosed).typical().mean)
