"""What a user's edit changed in a frozen model's values."""

import math

from nlmeval.estimation.free import Free, all_values
from nlmeval.model.definition import Model

_SAME = 1e-9  # relative; restating a variance as an SD changes its last digits


def retyped(frozen: Model, edited: Model, free: list[Free]) -> list[str]:
    """The values that the edit replaced or added, and which are neither estimated nor declared fixed.

    Such a value may have been read off these very subjects, and no fold could estimate it again without them.
    """
    before = all_values(frozen)
    entries = edited.spec.parameters | edited.spec.random_effects
    estimated = {each.name for each in free}
    return [
        name
        for name, value in all_values(edited).items()
        if not math.isclose(value, before.get(name, 0.0), rel_tol=_SAME)
        if name not in estimated and not any(entries[part].fixed for part in name.split(":") if part in entries)
    ]
