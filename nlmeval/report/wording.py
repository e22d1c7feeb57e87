"""What a step's summary means, in plain words. The terminal and the page say the same."""

import math
from collections.abc import Sequence
from typing import Any

from nlmeval.base.errors import counted
from nlmeval.scoring.catalogue import EVIDENCE, METRICS

Summary = dict[str, Any]

ADVICE = {
    "none": "The model holds on these subjects; no update is needed.",
    "inconclusive": "These data cannot tell whether the model holds.",
    "offset": "The model is biased by a common factor; an offset is the smallest fix.",
    "slope": "The model's bias changes with the level; an intercept and slope are the smallest fix.",
    "dispersion": "The model is centred, but its spread is wrong; a dispersion update is the smallest fix.",
    "offset+dispersion": "The model is biased and its spread is wrong; update the offset and the dispersion.",
    "slope+dispersion": "The model's bias changes with the level and its spread is wrong; update slope and dispersion.",
    "refit": "The model misses a trend that only its parameters can follow; refit them.",
    "no-simple-update": "The model does not hold, and no simple update fits the pattern.",
    "check-data": "The mismatch looks like an error in the data; check that before any update.",
}
_CONCLUSIONS = {
    "better": "The update is better than the frozen model",
    "worse": "The update is worse than the frozen model",
    "no demonstrable difference": "There is no demonstrable difference between the update and the frozen model",
}
_SIGNED = ("bias", "relative_bias", "mdpe", "mean_log_residual", "calibration_intercept", "npde_mean")
COVARIATES = {
    "recorded": "retrospective covariates, as recorded",
    "known": "covariates as known at the forecast time",
    "baseline": "baseline covariates",
}


def number(value: float | None, digits: int = 3) -> str:
    """
    >>> [number(value) for value in (0.04567, 12.0, 28112.7, None)]
    ['0.0457', '12.0', '28113', 'n/a']
    """
    if value is None:
        return "n/a"
    if value == 0 or 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def span(row: Summary, prefix: str = "") -> str:
    lower, upper = row.get(f"{prefix}lower"), row.get(f"{prefix}upper")
    return "" if lower is None or upper is None else " to ".join(_alike([lower, upper]))


def with_span(row: Summary, value: str = "estimate", prefix: str = "", unit: str = "") -> str:
    """
    >>> with_span({"estimate": -0.000963, "lower": -0.0149, "upper": 0.01482})
    '-0.0010 (-0.0149 to 0.0148)'
    """
    values = [row[value], row.get(f"{prefix}lower"), row.get(f"{prefix}upper")]
    if None in values[1:]:
        return number(values[0]) + unit
    estimate, lower, upper = _alike(values)
    return f"{estimate}{unit} ({lower} to {upper})"


def _alike(values: list[Any]) -> list[str]:
    """With the same decimals: three digits of the second largest, but at most four of the largest."""
    size = 0 if None in values else max(sorted(map(abs, values))[-2], max(map(abs, values)) / 10)
    if not 1e-5 <= size < 1e7 or max(map(abs, values)) >= 1e7:
        return [number(value) for value in values]
    return [f"{value:.{max(2 - math.floor(math.log10(size)), 0)}f}" for value in values]


def metric_title(metric: str, unit: str | None = None) -> str:
    shown = _metric_unit(metric, unit)
    return METRICS[metric].title + (f", {shown}" if shown else "")


def metric_label(metric: str, unit: str | None = None) -> str:
    """For an axis."""
    shown = _metric_unit(metric, unit)
    return METRICS[metric].title + (f" ({shown})" if shown else "")


def _metric_unit(metric: str, unit: str | None) -> str | None:
    return unit if METRICS[metric].unit == "level" else METRICS[metric].unit


def metric_name(metric: str) -> str:
    """Inside a sentence.

    >>> metric_name("log_score"), metric_name("rms_log_residual")
    ('log score', 'RMS log residual')
    """
    title = METRICS[metric].title
    return title if title[1].isupper() else title[0].lower() + title[1:]


def share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.0%}"


def p_value(value: float | None) -> str:
    """
    >>> p_value(0.0004), p_value(0.0226), p_value(1.0)
    ('p < 0.001', 'p = 0.023', 'p > 0.99')
    """
    if value is None:
        return "n/a"
    return "p < 0.001" if value < 0.001 else "p > 0.99" if value > 0.99 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def series(items: Sequence[str]) -> str:
    """
    >>> series(["a", "b", "c"]), series(["a"])
    ('a, b and c', 'a')
    """
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def level(summary: Summary) -> str:
    return f"{100 * summary['options']['level']:g}%"


def cohort(summary: Summary) -> str:
    return f"{counted(summary['n_subjects'], 'subject')}, {counted(summary['n_observations'], 'level')}"


def levels_from_subjects(summary: Summary) -> str:
    return f"{counted(summary['n_observations'], 'level')} from {counted(summary['n_subjects'], 'subject')}"


def conditions(target: Summary) -> str:
    parts = [f"using {target['using']}"] if "using" in target else []
    parts += [f"lead {target['lead']:g}"] if target.get("lead") else []
    return f"{target['target']} ({', '.join([*parts, COVARIATES[target['covariates']]])})"


def target_title(target: Summary) -> str:
    """Short enough for a panel."""
    using = target.get("using")
    kind = "prediction" if using is None else "fit" if using == "all" else "forecast"
    return f"{'MAP' if target['target'] == 'map' else target['target'].capitalize()} {kind}"


def whom(summary: Summary) -> str:
    """The subjects on which an update, or an evaluation, scored the updated model."""
    subjects = counted(summary["n_subjects"], "subject")
    if summary["command"] != "evaluate":
        return f"the update's own {subjects}"
    folds = summary["options"]["folds"]
    return f"{subjects} in {folds} folds" if folds else f"{subjects} outside the update"


def evidence(label: str) -> str:
    return f"{label}: {EVIDENCE[label]}"


def what_changed(summary: Summary) -> str:
    if summary["update"] == "refit":
        kinds = ", ".join(f"{count} {kind}" for kind, count in summary["n_changed"].items())
        if not summary["converged"]:
            return f"The refit of {', '.join(summary['free'])} failed, and made no model: {summary['error']}"
        return (
            f"Refit of {counted(len(summary['free']), 'parameter')} ({kinds}): {', '.join(summary['free'])}. The "
            f"{summary['ofv_method']} objective went from {summary['frozen_ofv']:.3f} to {summary['ofv']:.3f}."
        )
    endpoints: dict[str, dict[str, float]] = {}
    for row in summary["estimates"]:
        endpoints.setdefault(row["endpoint"], {})[row["parameter"]] = row["estimate"]
    sentences = []
    for name, values in endpoints.items():
        factor, parts = number(math.exp(min(values.get("offset", 0.0), 700))), []
        if "slope" in values:
            parts.append(f"each prediction P becomes {factor} × P^{number(values['slope'])}")
        elif "offset" in values:
            parts.append(f"predictions are multiplied by {factor}")
        if "dispersion" in values:
            parts.append(f"intervals are {number(values['dispersion'])} times as wide on the log scale")
        sentences.append((f"{name}: " if len(endpoints) > 1 else "") + ", and ".join(parts))
    target = summary["targets"][0]["target"]
    return f"Recalibration ({summary['method']}) of the {target} target: {'; '.join(sentences)}. No parameter changed."


def is_two_sided(metric: str) -> bool:
    """Whether a score can fall on either side of its ideal, or gains by rising to it."""
    return METRICS[metric].ideal not in (None, 0) or metric in _SIGNED


def change(conclusion: Summary) -> str:
    distance = "in distance from the ideal " * is_two_sided(conclusion["metric"])
    return f"a change {distance}of {with_span(conclusion, 'change')}"


def conclusions(summary: Summary) -> list[str]:
    sentences = []
    for each in summary["conclusions"]:
        endpoint = f" for {each['endpoint']}" if len(summary["conclusions"]) > 1 else ""
        sentences.append(
            f"{_CONCLUSIONS[each['conclusion']]}{endpoint}: the {each['target']} target's "
            f"{metric_name(each['metric'])} went from {number(each['frozen'])} to {number(each['updated'])}, "
            f"{change(each)}."
        )
    return sentences


def looks(summary: Summary) -> str:
    if "looks" not in summary:
        options = summary["options"]
        repeats = f", repeated {options['repeats']} times" if options["repeats"] > 1 else ""
        return (
            f"{options['folds']} folds{repeats}. The intervals resample subjects, and take each fold's update as given."
        )
    if summary["looks"] == 1:
        return "This is the first look at these subjects with an updated model."
    return f"This is look {summary['looks']} at these subjects: the best of several looks is optimistic."


def selection(summary: Summary) -> str:
    best = summary["ranking"][0]
    if len({row["model"] for row in summary["ranking"]}) == 1:
        return f"Only {best['model']} could be scored, so nothing was chosen."
    return (
        f"{best['model']} ranks first by {metric_name(best['metric'])} of the {best['target']} target, and wins "
        f"{best['win_share']:.0%} of resamples. It was chosen on these subjects, so its score here is optimistic."
    )


def bands(summary: Summary) -> list[str]:
    return [
        f"{' and '.join(row.get('models', ['The frozen', 'the updated model']))} put {row['n_different']} of "
        f"{row['n_subjects']} subjects ({row['share']:.0%}) in different AUC bands ({row['target']})."
        for row in summary.get("bands", ())
    ]


def criterion_values(result: Summary) -> str:
    return ", ".join(f"{name} {with_span(row)}" for name, row in result["metrics"].items())
