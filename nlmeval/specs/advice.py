"""The kinds of advice, and what each means to do. Hints, plans and folds all ask here."""

from collections.abc import Sequence
from typing import Literal, get_args

from nlmeval.model.choices import Method, Target
from nlmeval.specs.commands import RecalibrateSpec, RefitSpec
from nlmeval.specs.request import Targeting

FEWEST_SUBJECTS = 10  # with fewer, standard errors that are robust to a wrong model are unreliable

Verdict = Literal["holds", "does-not-hold", "inconclusive"]
Advice = Literal[
    "none",
    "inconclusive",
    "offset",
    "dispersion",
    "offset+dispersion",
    "slope",
    "slope+dispersion",
    "refit",
    "no-simple-update",
    "check-data",
]
UpdateSpec = RecalibrateSpec | RefitSpec


def target_to_update(scored: Targeting) -> Target:
    """The primary target, unless that is an individual fit, whose errors say nothing of predictions."""
    return "typical" if scored.is_fit(scored.primary) else scored.primary


def advised_update(advice: Advice, free: Sequence[str], scored: Targeting) -> UpdateSpec | None:
    """The update that follows this advice, if any does. `free` names the parameters that a refit would change.

    >>> advised_update("offset", [], Targeting(target="map", using="last:2")).as_typed()
    {'method': 'offset', 'target': 'map', 'using': 'last:2'}
    >>> advised_update("offset", [], Targeting()).as_typed()
    {'method': 'offset'}
    >>> advised_update("check-data", ["CL"], Targeting()) is None
    True
    """
    if advice == "refit":
        return RefitSpec(free=free, advised=True)
    if advice not in get_args(Method):
        return None
    conditions = scored.conditions(target_to_update(scored))
    update = RecalibrateSpec(method=advice, advised=True).overridden_by(conditions.as_options())
    # Naming the default target would make `evaluate` conclude from it, and not from the one-step-ahead score.
    return update.replace(targets=None) if scored.primary == "typical" else update
