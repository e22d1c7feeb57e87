"""What a comparison has to say beside its ranking, kept short enough for many models."""

from collections.abc import Mapping, Sequence

from nlmeval.base.errors import listing
from nlmeval.data.oddities import is_only_about_a_range
from nlmeval.results.comparison import MANY_MODELS
from nlmeval.results.records import Remark, warning
from nlmeval.results.scores import ScoreRow
from nlmeval.updating.candidate import Candidate

_FAR_OFF = (-80, 400)  # median errors, in percent, of a factor of five either way


def concerning(texts: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Turn each model's messages into each message's models."""
    names: dict[str, list[str]] = {}
    for name, own in texts.items():
        for text in own:
            names.setdefault(text, []).append(name)
    return names


def warnings_once(texts: Mapping[str, Sequence[str]], n_models: int) -> list[str]:
    """Give each warning once, with the models that it concerns unless that is all of them.

    Among many models, the share of subjects outside each one's ranges is left to the table.
    """
    return [
        text if len(names) == len(texts) and (len(names) > 1 or n_models == 1) else f"{text} ({listing(names)})"
        for text, names in concerning(texts).items()
        if n_models <= MANY_MODELS or not is_only_about_a_range(text)
    ]


def data_warnings(candidates: Mapping[str, Candidate]) -> list[Remark]:
    """Give the warnings from reading the data."""
    texts = warnings_once({name: each.data.warnings for name, each in candidates.items()}, len(candidates))
    return [warning(text, shareable=False) for text in texts]


def failure_warnings(failures: Mapping[str, str]) -> list[Remark]:
    """Give each reason once, with every model that it stopped."""
    reasons = concerning({name: [text] for name, text in failures.items()})
    return [
        warning(f"{', '.join(names)} could not be scored: {text}", shareable=False) for text, names in reasons.items()
    ]


def far_off_warnings(scores: Sequence[ScoreRow], best: str) -> list[Remark]:
    """Warn if even the best model's population predictions are so far off that a unit is the likelier cause."""
    lowest, highest = _FAR_OFF
    errors = [row.estimate for row in scores if (row.model, row.target, row.metric) == (best, "typical", "mdpe")]
    if all(error is None or lowest < error < highest for error in errors):
        return []
    text = (
        f"Even {best} is off by a factor of five or more in its typical predictions, so the ranking may mean little: "
        "check the units of dose and concentration."
    )
    return [warning(text, shareable=True)]
