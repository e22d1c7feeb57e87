"""Whether levels fall below, in and above the target range as often as their forecasts say.

Given what its forecast knew, a true model's level has an outcome less its chance of mean zero, whatever earlier levels
decided about doses and samples. That holds for forecasts and for first levels, but not for a population target's later
levels, which are left out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from nlmeval.base.special import ndtr
from nlmeval.results.clinical import Fault, Place
from nlmeval.results.scores import FIRST_LEVELS, FIRST_OF_POPULATION, FORECASTS
from nlmeval.scoring.basis import mean_score
from nlmeval.scoring.goals import CHANCES
from nlmeval.scoring.intervals import score_interval
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.advice import FEWEST_SUBJECTS

_N_BINS = 5  # of equal width; a hospital's cohort fills no more
_PLACES = dict(zip(get_args(Place), zip((-1, 0, 1), CHANCES, strict=True), strict=True))  # its code and its chance


def parts_to_check(frame: pl.DataFrame) -> Iterator[tuple[int, str, pl.DataFrame]]:
    """Yield each endpoint's forecasts and first levels among the rows of a `Rows.frame` that have chances."""
    if "range_brier" not in frame:
        return
    labels = [name for name in frame.columns if name.startswith("stratum ")]
    rows = frame.filter(pl.col("range_brier").is_not_nan()).sort("endpoint", "id", maintain_order=True)
    for (endpoint,), own in rows.group_by("endpoint", maintain_order=True):
        for stratum in (FORECASTS, FIRST_LEVELS, FIRST_OF_POPULATION) if labels else ():
            part = own.filter(pl.any_horizontal(pl.col(labels) == stratum))
            if len(part):
                yield int(str(endpoint)), stratum, part.select("id", "line", "taper", "range_brier", "place", *CHANCES)


def check(part: pl.DataFrame, scorer: Scorer) -> dict[str, object]:
    """Give the shares that were forecast and observed, Brier's score, and the test of their agreement."""
    rows = part.with_columns(weight=_looking_back(scorer).weights(part, "place"))
    shares: dict[str, object] = {"brier": np.average(rows["range_brier"], weights=rows["weight"])}
    for place, (code, chance) in _PLACES.items():
        shares[f"forecast_{place}"] = 100 * np.average(rows[chance], weights=rows["weight"])
        shares[f"observed_{place}"] = 100 * np.average(rows["place"] == code, weights=rows["weight"])
    n_subjects = rows["id"].n_unique()
    shares |= {"n_subjects": n_subjects, "n_observations": rows["line"].n_unique()}
    if n_subjects < FEWEST_SUBJECTS:
        return shares | dict.fromkeys(("p", "calibrated", "fault"))
    p, fault = _test(rows)
    calibrated = p >= 1 - scorer.confidence
    return shares | {"p": p, "calibrated": calibrated, "fault": None if calibrated else fault}


def _test(rows: pl.DataFrame) -> tuple[float, Fault]:
    """Test for a shift to one side, for too many or too few in range, and for too much or too little confidence.

    The last is Spiegelhalter's test (1986, Stat Med 5:421), and the three share the false alarms. Each sum's variance
    is the model's, or the one between subjects if that is more, as it is when a subject's forecasts err together.
    """
    below, inside, above = map(pl.col, CHANCES)
    miss = (pl.col("place") == 0) - inside
    spread = inside * (1 - inside)
    # Each term and its variance, under what a positive and a negative sum mean.
    tests: dict[tuple[Fault, Fault], tuple[pl.Expr, pl.Expr]] = {
        ("higher", "lower"): (pl.col("place") - (above - below), above + below - (above - below) ** 2),
        ("more in range", "fewer in range"): (miss, spread),
        ("too sure", "too cautious"): (miss * (1 - 2 * inside), spread * (1 - 2 * inside) ** 2),
    }
    weight = pl.col("weight")
    sizes: dict[Fault, float] = {}
    for (if_positive, if_negative), (term, variance) in tests.items():
        sums = rows.group_by("id", maintain_order=True).agg(term=(weight * term).sum())["term"].to_numpy()
        total = max(rows.select((weight**2 * variance).sum()).item(), (sums**2).sum())
        sizes[if_positive if sums.sum() > 0 else if_negative] = abs(sums.sum()) / np.sqrt(total) if total > 0 else 0.0
    clearest = max(sizes, key=lambda fault: sizes[fault])
    return float(min(len(tests) * 2 * ndtr(-sizes[clearest]), 1.0)), clearest


def bins(part: pl.DataFrame, scorer: Scorer) -> Iterator[dict[str, object]]:
    """Group the levels by their chance of each place, and yield how often they were there."""
    scorer = _looking_back(scorer)
    for place, (code, chance) in _PLACES.items():
        rows = part.with_columns(
            bin=(pl.col(chance) * _N_BINS).floor().clip(0, _N_BINS - 1), hit=100.0 * (pl.col("place") == code)
        )
        for own in rows.sort("bin", maintain_order=True).partition_by("bin", maintain_order=True):
            observed = mean_score(scorer, own, "hit")
            lower, upper = score_interval("range_agreement", observed, scorer.confidence)
            yield {
                "place": place,
                "bin_lower": 100 * own["bin"][0] / _N_BINS,
                "bin_upper": 100 * (own["bin"][0] + 1) / _N_BINS,
                "forecast": 100 * np.average(own[chance], weights=scorer.weights(own, chance)),
                "observed": observed.estimate,
                "lower": lower,
                "upper": upper,
                "n_subjects": observed.n_subjects,
                "n_observations": observed.n_observations,
            }


def _looking_back(scorer: Scorer) -> Scorer:
    """One weight for each subject depends on how many levels followed, and would fail a true model."""
    return replace(scorer, weight="tapered") if scorer.weight == "subject" else scorer
