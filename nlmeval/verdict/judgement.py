"""The verdict on a model, and the advice that follows from it."""

import zlib
from dataclasses import field, replace

import numpy as np

from nlmeval.base.arrays import Ints
from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.estimation.early_levels import early_levels
from nlmeval.estimation.exact import ExactLikelihood
from nlmeval.estimation.free import with_neutral_calibration
from nlmeval.estimation.integration import Precision
from nlmeval.estimation.placement import Placement, place
from nlmeval.results.frozen import CheckRow
from nlmeval.results.records import Remark, reason
from nlmeval.specs.advice import FEWEST_SUBJECTS, Advice, Verdict
from nlmeval.verdict import sentences
from nlmeval.verdict.departures import Departure
from nlmeval.verdict.examination import Examination, examine, n_measured_subjects
from nlmeval.verdict.outliers import outliers
from nlmeval.verdict.surprises import surprises
from nlmeval.verdict.suspicions import gross_errors
from nlmeval.verdict.updates import Update, smallest_update

# A departure's size is known to about ±3% from the first of these numbers of subjects, and ±1% from the second.
_LOOKS = (500, 5000)
# Draws that stay the same from one parameter to the next err by a small part of a departure's standard error.
_ENOUGH_TO_JUDGE = Precision(2, ((32, 0.3), (64, 0.2), (128, 0.2), (256, np.inf)))


@immutable
class Judgement:
    """The verdict and the advice, with the reasons and the checks behind them."""

    verdict: Verdict
    advice: Advice
    reasons: list[Remark]
    checks: list[CheckRow] = field(default_factory=list)
    free: list[str] = field(default_factory=list)  # for a refit
    gain: float | None = None  # in the log score of a new subject's level, if the advised update is made
    run_check: bool = False  # whether `check`, which looks at units and doses but not at single levels, can help


def judge(engine: Engine, by: tuple[str, ...], percent: float, seed: int, known: Placement | None = None) -> Judgement:
    """Judge whether the model is within a margin of so many `percent` of the data. `by` names columns with strata.

    `known` spares finding the posteriors again, if it is of this model and seed. It changes no result.
    """
    margin = float(np.log1p(percent / 100))
    if engine.model.is_bound:
        return Judgement("inconclusive", "inconclusive", _about_cohort(sentences.BOUND))
    if errors := gross_errors(engine):
        return Judgement("inconclusive", "check-data", _about_cohort(*errors), run_check=True)
    # A zero that was typed in before any dose would pass for a flawless assay.
    blank = (engine.data.level == 0) & ~engine.data.censored & (engine.typical().mean == 0)
    informative = replace(engine.data, level=np.where(blank, np.nan, engine.data.level)) if blank.any() else engine.data
    data = early_levels(informative)
    if n_measured_subjects(data) < 2:
        return Judgement("inconclusive", "inconclusive", _about_cohort(sentences.TOO_FEW))
    if known is None or known.engine.data is not data:
        plain = engine if data is engine.data else Engine(engine.model, data)
        known = place(plain, plain.parameters, seed)
    engine = Engine(with_neutral_calibration(engine.model, data), data)
    likelihood = ExactLikelihood.placed(replace(known, engine=engine, parameters=engine.parameters), _ENOUGH_TO_JUDGE)
    of_all = surprises(likelihood)
    strays = outliers(likelihood, of_all)
    about_strays = [reason(strays.describe(), shareable=False)] if strays else []
    if strays and strays.dominate and strays.widening > margin / 2:
        return Judgement("inconclusive", "check-data", about_strays + _about_cohort(sentences.IF_RIGHT))

    people = _shuffled(data.by_person(), seed)
    for n_people in _LOOKS:
        looked_at = np.sort(people[:n_people])
        if len(looked_at) < data.n_people:
            subjects = data.courses_of(looked_at)
            examination = examine(likelihood.take(subjects), by, of_all.take(data, subjects))
        else:
            examination = examine(likelihood, by, of_all)
        verdict = _verdict(examination, margin)
        if verdict != "inconclusive" or len(looked_at) == len(people):
            break
    judgement = _advise(verdict, examination, margin)
    basis = _about_cohort(*sentences.basis(len(looked_at), len(people), data is not informative, int(blank.sum())))
    checks = [_check(each, examination, margin) for each in examination.departures]
    return replace(judgement, reasons=judgement.reasons + about_strays + basis, checks=checks)


def _shuffled(data: Dataset, seed: int) -> Ints:
    """The subjects that have levels, in a random order that does not depend on the file's."""
    present = np.unique(data.subject[data.is_level])
    lots = [zlib.crc32(f"{data.ids[subject]} {seed}".encode()) for subject in present.tolist()]
    return np.asarray(present[np.argsort(lots, kind="stable")])


def _verdict(examination: Examination, margin: float) -> Verdict:
    departures = examination.departures
    if examination.n_subjects < FEWEST_SUBJECTS or not departures:
        return "inconclusive"
    if any(examination.is_clear(each) and abs(each.effect) > margin for each in departures):
        return "does-not-hold"
    return "holds" if all(each.largest < margin for each in departures) else "inconclusive"


def _advise(verdict: Verdict, examination: Examination, margin: float) -> Judgement:
    departures = examination.departures
    clear = [each for each in departures if examination.is_clear(each)]
    several = len(examination.engine.model.endpoints) > 1
    if examination.n_subjects < FEWEST_SUBJECTS or not departures:
        return Judgement(verdict, "inconclusive", _about_cohort(sentences.TOO_FEW))
    if verdict == "holds":
        return Judgement(verdict, "none", _about_cohort(*sentences.holds(departures, clear, margin, several)))
    # An update is worth making well before the model is shown to be beyond the margin.
    worth_fixing = [each for each in clear if abs(each.effect) > margin / 2]
    if not worth_fixing:
        return Judgement(verdict, "inconclusive", _about_cohort(sentences.unsettled(departures, margin, several)))

    reasons = sentences.shown(worth_fixing, margin, several)
    can_be_fitted = any(each in worth_fixing for each in examination.fixable.values())
    update, left = smallest_update(examination, margin) if can_be_fitted else (None, examination)
    remaining = [each for each in _still_clear(examination, update, left) if abs(each.effect) > margin / 2]
    if any(map(left.follows_dose, remaining)):
        remaining = [each for each in remaining if not left.follows_dose(each)]
        reasons.append(sentences.FOLLOWS_DOSE)
        if update is None and not remaining:
            return Judgement("inconclusive", "check-data", _about_cohort(*reasons))
    too_large = [each for each in remaining if abs(each.effect) > margin]
    if too_large or update is None:
        advice: Advice = "no-simple-update" if verdict == "does-not-hold" or too_large else "inconclusive"
        beyond_reach = sentences.beyond_reach((too_large or remaining)[0], update, several)
        return Judgement(verdict, advice, _about_cohort(*reasons, beyond_reach))
    # The fit flatters itself by one point for each number, and a new cohort is as much worse again (Akaike).
    gain = (update.gain - 2 * len(update.free)) / 2 / int(examination.engine.data.is_level.sum())
    reasons += sentences.advised(update, gain, remaining, several)
    free = update.names if update.advice == "refit" else []
    return Judgement(verdict, update.advice, _about_cohort(*reasons), free=free, gain=gain)


def _still_clear(frozen: Examination, update: Update | None, left: Examination) -> list[Departure]:
    """Wider intervals make a trend look smaller, but move no prediction; so after those it keeps its first size."""
    clear = [each for each in left.departures if left.is_clear(each)]
    if update is None or update.moves_predictions:
        return clear
    first = {(each.kind, each.name, each.endpoint): each for each in frozen.trends if frozen.is_clear(each)}
    return [first.get((each.kind, each.name, each.endpoint), each) for each in clear]


def _check(departure: Departure, examination: Examination, margin: float) -> CheckRow:
    clear = examination.is_clear(departure)
    return CheckRow(
        endpoint=departure.endpoint,
        kind=departure.kind,
        name=departure.name,
        effect=departure.effect,
        se=departure.se,
        lower=departure.limits[0],
        upper=departure.limits[1],
        gain=departure.gain,
        p=departure.p,
        margin=margin,
        clear=clear,
        flagged=clear and abs(departure.effect) > margin,
        ruled_out=departure.largest < margin,
    )


def _about_cohort(*texts: str) -> list[Remark]:
    return [reason(text, shareable=True) for text in texts]
