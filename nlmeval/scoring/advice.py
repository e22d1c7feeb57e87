"""One piece of advice: the smallest update that fits the pattern in the residuals."""

from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np

from nlmeval.base.arrays import Floats, Ints
from nlmeval.base.errors import NlmevalError, counted, listing
from nlmeval.data.columns import text_column
from nlmeval.engine.core import Engine
from nlmeval.results.records import Remark, reason
from nlmeval.scoring.assessment import Assessment, of_population
from nlmeval.scoring.checks import BIAS_MARGIN, Check, LogResiduals, ranked
from nlmeval.scoring.dose_times import time_after_dose
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.stepwise import simulate_steps
from nlmeval.specs.advice import Advice
from nlmeval.specs.request import INDIVIDUAL_TARGETS

FEWEST_SUBJECTS = 10  # with fewer, cluster-robust standard errors are unreliable
_IMPLAUSIBLE_BIAS = np.log(4)  # populations rarely differ so much, so the data are suspect
_UNDETECTED_BIAS = np.log(1.25)  # data that could hide a bias this large cannot clear a model
# The likely mistakes in the unit of time, by the factor that would correct each.
_TIME_UNITS = {1 / 60: "minutes", 24.0: "days", 1 / 24: "hours where the model has days", 60.0: "hours for minutes"}
_MOST_CATEGORIES = 20  # a column with more would thin out the false alarms that all trends share
Features = dict[tuple[str, str], Floats]


@dataclass(frozen=True)
class Recommendation:
    """The advice, with the reasons and checks behind it."""

    advice: Advice
    reasons: list[Remark]
    free: list[str] = field(default_factory=list)  # for a refit
    checks: dict[str, list[Check]] = field(default_factory=dict)  # by endpoint


def advise(assessment: Assessment, by: tuple[str, ...], population: Assessment | None = None) -> Recommendation:
    """Advise on each endpoint, and combine that into one recommendation.

    The population's predictions are judged, because a forecast corrects itself as levels arrive, which can hide a
    fault or mimic a trend.
    """
    engine = assessment.engine
    primary = assessment.request.targets[0]
    if primary in INDIVIDUAL_TARGETS and not engine.model.is_bound:
        assessment = population or of_population(assessment)
        primary = "typical"
    rows = assessment.rows[primary]
    if rows.simulated is None:
        rows = simulate_steps(assessment).rows
    names = engine.model.endpoints
    each = {}
    for endpoint in sorted(set(rows.data.endpoint[rows.records].tolist())):
        own = np.flatnonzero(rows.data.endpoint[rows.records] == endpoint)
        each[names[endpoint]] = _advise_endpoint(engine, rows if len(own) == len(rows.records) else rows.take(own), by)
    verdicts = {advice.advice for advice, _ in each.values()}
    verdict = max(verdicts, key=get_args(Advice).index)
    if (
        verdict in ("dispersion", "slope")
        and any("dispersion" in v for v in verdicts)
        and verdicts & {"offset", "slope"}
    ):
        verdict = "slope+dispersion" if verdict == "slope" else "offset+dispersion"
    reasons = [
        reason(f"{name}: {remark.text}", shareable=remark.shareable) if len(each) > 1 else remark
        for name, (advice, _) in each.items()
        for remark in advice.reasons
    ]
    wanted = [name for advice, _ in each.values() for name in advice.free]
    free = list(dict.fromkeys(wanted)) if verdict == "refit" else []
    return Recommendation(verdict, reasons, free, {name: checks for name, (_, checks) in each.items()})


def _advise_endpoint(engine: Engine, rows: Rows, by: tuple[str, ...]) -> tuple[Recommendation, list[Check]]:
    residuals = LogResiduals(rows)
    n = residuals.n_subjects
    if (
        2 * len(residuals.kept) < (rows.observed > 0).sum()
        and np.isfinite(rows.pivot).all()
        and (rows.pivot <= 0).any()
    ):
        return Recommendation(
            "check-data", _reasons(["Most levels have no predicted drug: doses or their times may be missing."])
        ), []
    if n == 0:
        return Recommendation(
            "inconclusive", _reasons(["No level and prediction are both above zero, so no pattern can be judged."])
        ), []
    features = _features(engine, rows, residuals, by)
    offset = residuals.explain([])
    bias = residuals.bias()
    departures = residuals.departures(offset)
    trends = residuals.trends(departures, features, []) if n > 2 else []
    spread = residuals.spread(offset)
    checks = [bias, spread, *trends]
    suspicions = _suspicions(engine, rows, residuals, bias, offset, any(check.flagged for check in checks))
    if suspicions:
        return Recommendation("check-data", suspicions), checks
    if n < FEWEST_SUBJECTS:
        return Recommendation(
            "inconclusive", _reasons([_describe(bias), f"{counted(n, 'subject')} cannot support an update."])
        ), checks
    patterns = [check for check in trends if check.flagged]
    if patterns:
        return _advise_on_patterns(engine, rows, residuals, features, [bias, spread, *patterns], departures), checks
    if bias.flagged or spread.flagged:
        with_bias: Advice = "offset+dispersion" if spread.flagged else "offset"
        method: Advice = with_bias if bias.flagged else "dispersion"
        reasons = [_describe(check) for check in (bias, spread) if check.flagged]
        return Recommendation(
            method, _reasons([*reasons, "No trend with the prediction, time or a covariate stands out."])
        ), checks
    if 2 * bias.se > _UNDETECTED_BIAS or (bias.p < 0.05 and abs(bias.effect) > 1.5 * BIAS_MARGIN):
        return Recommendation(
            "inconclusive", _reasons([_describe(bias), "These data can neither show nor rule out a bias that matters."])
        ), checks
    hints = [f"Worth watching: {_describe(c)}" for c in checks[1:] if c.p < 0.05 and abs(c.effect) > c.margin]
    verdict = "No bias, spread or trend is both clear and large enough to matter."
    return Recommendation("none", _reasons([_describe(bias), verdict, *hints])), checks


def _advise_on_patterns(
    engine: Engine, rows: Rows, residuals: LogResiduals, features: Features, found: list[Check], departures: Floats
) -> Recommendation:
    _, spread, *patterns = found
    reasons = [_describe(check) for check in found if check.flagged]
    log_pivot = features.get(("slope", "the prediction"))
    if log_pivot is not None and any(check.kind == "slope" for check in patterns):
        left = [check for check in residuals.trends(departures, features, [log_pivot]) if check.flagged]
        times = [values for (kind, _), values in features.items() if kind == "time"]
        times += [values**2 for values in times] + [rows.data.time[rows.records[residuals.kept]]]
        # A slope that time explains just as well is a matter of kinetics.
        beyond_time = next(c for c in residuals.trends(departures, features, times) if c.kind == "slope")
        if not left and (beyond_time.p < 0.01 or all(check.kind != "time" for check in patterns)):
            spread = residuals.spread(residuals.explain([log_pivot]))
            reasons = [
                _describe(check) for check in (*patterns, spread) if check.flagged and check.kind in ("slope", "spread")
            ]
            method: Advice = "slope+dispersion" if spread.flagged else "slope"
            return Recommendation(method, _reasons([*reasons, "Allowing for that slope leaves no other trend."]))
    free, left = _parameters_that_explain(engine, rows, residuals, features, patterns, departures)
    if spread.flagged:  # the typical curve's sensitivities cannot settle this
        left = [check for check in left if check.kind == "group"]
    if engine.model.is_bound:
        return Recommendation(
            "no-simple-update", _reasons([*reasons, "A recalibrated model cannot be refitted; score its frozen one."])
        )
    if left or not free:
        names = listing([check.name for check in left or patterns])
        return Recommendation(
            "no-simple-update", _reasons([*reasons, f"No parameter of this model can remove the trend with {names}."])
        )
    spread = residuals.spread(residuals.explain(list(free.values())), least_shifted=True)
    variability = ["random", "residual"] if spread.flagged else []
    return Recommendation(
        "refit",
        _reasons([*reasons, f"A change in {', '.join(free)} would follow this pattern."]),
        [*free, *variability],
    )


def _parameters_that_explain(
    engine: Engine, rows: Rows, residuals: LogResiduals, features: Features, patterns: list[Check], departures: Floats
) -> tuple[dict[str, Floats], list[Check]]:
    """Add parameters by how much of the residuals their sensitivities explain, until the patterns are gone."""
    candidates = _sensitivities(engine, rows.records[residuals.kept])
    left = patterns
    chosen: dict[str, Floats] = {}
    values = residuals.departures(np.zeros(len(departures)))
    sizes = {check.name: abs(check.effect) for check in patterns}

    def unexplained(name: str) -> float:
        design = np.column_stack([*chosen.values(), candidates[name]]) * np.sqrt(residuals.weights)[:, None]
        target = values * np.sqrt(residuals.weights)
        return float(np.sum((target - design @ np.linalg.lstsq(design, target)[0]) ** 2))

    while left and candidates and len(chosen) < 4:
        best = min(candidates, key=unexplained)
        chosen[best] = candidates.pop(best)
        remaining = residuals.trends(departures, features, list(chosen.values()))
        left = [
            check for check in remaining if check.flagged and abs(check.effect) > 0.5 * sizes.get(check.name, np.inf)
        ]
    return chosen, left


def _sensitivities(engine: Engine, records: Ints) -> dict[str, Floats]:
    """Give the sensitivity of the log typical prediction to each structural parameter that may be refitted."""
    model = engine.model
    result = {}
    wanted = np.zeros(len(engine.data.time), np.bool_)
    wanted[records] = True
    jobs = engine.subject_jobs(wanted=wanted)
    typical = engine.typical().mean[records]
    for index, (name, entry) in enumerate(model.spec.parameters.items()):
        if entry.fixed or name in model.residual_names or name not in model.used_names:
            continue
        moved = engine.parameters.copy()
        moved[index] += 1e-4 * (abs(entry.value) or 1.0)
        with np.errstate(all="ignore"):
            change = np.nan_to_num(np.log(engine.at_zero(jobs, moved).mean[:, 0] / typical), posinf=0, neginf=0)
        if change.any():
            result[name] = change / np.abs(change).max()
    return result


def _features(engine: Engine, rows: Rows, residuals: LogResiduals, by: tuple[str, ...]) -> Features:
    data = rows.data
    records = rows.records[residuals.kept]
    low, high = np.percentile(residuals.log_pivot, [10, 90])
    features = {("slope", "the prediction"): residuals.log_pivot / max(high - low, 1e-9) * (high - low > 1e-6)}
    elapsed = data.time[records] - data.time[data.starts[data.subject[records]]]
    since = time_after_dose(data)[records]
    features["time", "time"] = ranked(elapsed)
    if np.isfinite(since).any() and not np.allclose(since, elapsed):
        features["time", "time after dose"] = ranked(np.nan_to_num(since))
    for position, (name, text) in enumerate(engine.model.covariate_inputs):
        features["covariate", name if text is None else f"{name}={text}"] = ranked(data.covariates[records, position])
    for name in by:
        if name.upper() not in {covariate.upper() for covariate, _ in engine.model.covariate_inputs}:
            labels = text_column(data, name, carried=True).gather(records).fill_null("missing")
            values = labels.unique().sort()
            if len(values) > _MOST_CATEGORIES:
                continue
            for value in values[-1:] if len(values) == 2 else values:
                features["group", f"{name}={value}"] = (labels == value).to_numpy().astype(np.float64)
    # A feature that sets only a few subjects apart has no trustworthy cluster-robust error.
    apart = {key: len(set(residuals.subject[values != np.median(values)].tolist())) for key, values in features.items()}
    return {key: values for key, values in features.items() if apart[key] >= 5}


def _reasons(texts: list[str]) -> list[Remark]:
    """Reasons that are about the whole cohort."""
    return [reason(text, shareable=True) for text in texts]


def _suspicions(
    engine: Engine, rows: Rows, residuals: LogResiduals, bias: Check, offset: Floats, misfit: bool
) -> list[Remark]:
    reasons = []
    if misfit and (unit := _better_time_unit(engine, rows, residuals)):
        reasons.append(f"The levels fit far better if TIME is read as {unit}: check its unit.")
    elif abs(bias.effect) > _IMPLAUSIBLE_BIAS:
        power = round(bias.effect / np.log(10))
        near = f", close to {10.0**power:g}" if power and abs(bias.effect - power * np.log(10)) < 0.5 else ""
        reasons.append(
            f"Levels are {np.exp(bias.effect):.3g} times the expected{near}. Populations rarely differ so much: check "
            "the units of levels, doses, times and covariates, and that no doses are missing."
        )
    remarks = _reasons(reasons)
    outlying, sizes = residuals.outlying_subjects(offset)
    if len(outlying) and not reasons:
        subjects = np.unique(rows.subject[residuals.kept])[outlying]
        if 200 * len(outlying) >= residuals.n_subjects or np.abs(sizes).sum() > 0.02 * residuals.n_subjects:
            lines = listing(sorted(rows.data.line[rows.data.starts[subjects]].tolist()))
            text = (
                f"The levels of {counted(len(outlying), 'subject')} are up to {np.exp(np.abs(sizes).max()):.3g} times "
                f"off, far beyond what the model allows: check the records that start on line {lines}."
            )
            remarks.append(reason(text, shareable=False))
    return remarks


def _better_time_unit(engine: Engine, rows: Rows, residuals: LogResiduals) -> str | None:
    data = rows.data
    records = rows.records[residuals.kept]

    def misfit(typical: Floats) -> float:
        return float(np.median(np.abs(np.log(data.level[records]) - np.log(np.maximum(typical[records], 1e-300)))))

    recorded = engine.typical().mean
    ratios = np.log(data.level[records]) - np.log(np.maximum(recorded[records], 1e-300))
    # A common factor must not be mistaken for a time unit, so the bar is the scatter about it.
    to_beat = 0.6 * float(np.median(np.abs(ratios - np.median(ratios))))
    if misfit(recorded) < 0.4:
        return None
    for factor, unit in _TIME_UNITS.items():
        rate = np.where(data.rate > 0, data.rate / factor, data.rate)
        times = {name: getattr(data, name) * factor for name in ("time", "interval", "duration", "available")}
        try:
            if misfit(Engine(engine.model, replace(data, rate=rate, **times)).typical().mean) < to_beat:
                return unit
        except NlmevalError:
            continue
    return None


def _describe(check: Check) -> str:
    def percent(log_ratio: float) -> str:
        return f"{100 * np.expm1(min(log_ratio, 20)):+.0f}%"

    size = f"{percent(check.effect)} ({percent(check.effect - 2 * check.se)} to {percent(check.effect + 2 * check.se)})"
    if check.kind == "bias":
        return f"Levels differ by {size} from what the model expects."
    if check.kind == "spread":
        return f"The levels' scatter differs by {size} from what the model expects."
    if "=" in check.name:
        return f"Relative to predictions, levels differ by {size} where {check.name}."
    return f"Relative to predictions, levels change by {size} from low to high {check.name.removeprefix('the ')}."
