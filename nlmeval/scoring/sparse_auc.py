"""The AUC from few levels, against that from all. The second is the same model's fit, and no measurement."""

import numpy as np
import polars as pl

from nlmeval.engine.core import Engine
from nlmeval.prediction.exposure import exposures
from nlmeval.results.clinical import AS_ASKED
from nlmeval.scoring.basis import mean_score
from nlmeval.scoring.intervals import score_interval
from nlmeval.scoring.metrics import point_terms
from nlmeval.scoring.tables import Scorer
from nlmeval.specs.groups import Exposure
from nlmeval.specs.request import INDIVIDUAL_TARGETS, Request

_SPARSE_RULES = ("last:1", "last:2")  # a trough, and a peak with it, are what most hospitals draw
_METRICS = ("bias", "rmse", "relative_bias", "relative_rmse", "mape", "mdpe", "mdape", "f20", "f30")


def against_all_levels(
    engine: Engine, request: Request, asked: Exposure, scorer: Scorer
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Give the `exposures` with the all-levels AUC beside each, and their agreement if any subject shows it.

    The request's own AUCs are joined by those from the latest one and two levels up to the window's end.
    """
    window = asked.auc
    assert window is not None
    model, data = engine.model, engine.data
    areas = exposures(model, data, request, window, asked.bands)
    if model.is_bound:  # its correction suits no other choice of levels
        return areas, None
    target = next((each for each in request.targets if each in INDIVIDUAL_TARGETS), "posterior")
    plain = Request(target=target, point=request.point, level=request.confidence, seed=request.seed)
    whole = exposures(model, data, plain.replace(using="all"), window, asked.bands)

    estimates = [(AS_ASKED, areas.filter(target=each)) for each in request.targets if not request.is_fit(each)]
    for rule in _SPARSE_RULES:
        sparse = plain.replace(using=rule, prior_weight=request.prior_weight)
        estimates.append((rule, exposures(model, data, sparse, window, asked.bands, at_the_end=True)))
    rows = [{"levels": levels} | row for levels, own in estimates for row in _agreement(own, whole, scorer)]
    beside = pl.concat(areas.filter(target=each).with_columns(auc_all_levels=whole["auc"]) for each in request.targets)
    return beside, pl.DataFrame(rows).select("endpoint", "target", pl.exclude("endpoint", "target")) if rows else None


def _agreement(sparse: pl.DataFrame, whole: pl.DataFrame, scorer: Scorer) -> list[dict[str, object]]:
    """Score the subjects who have drug in the window, and more levels than the sparse AUC used."""
    pairs = sparse.with_columns(whole=whole["auc"], line=pl.int_range(pl.len()), taper=1.0)
    if "band" in whole:
        pairs = pairs.with_columns(same_band=100.0 * (sparse["band"] == whole["band"]))
    is_defined = (pl.col("whole") > 0) & pl.col("whole").is_finite() & pl.col("auc").is_not_nan()
    rows = []
    for own in pairs.filter(whole["n_used"] > sparse["n_used"], is_defined).partition_by(
        "endpoint", maintain_order=True
    ):
        terms = point_terms(own["whole"].to_numpy()[:, None], np.zeros((len(own), 1), np.int8), own["auc"].to_numpy())
        frame = own.select("id", "line", "taper", endpoint=0).with_columns(
            pl.Series(name, values[:, 0]) for name, values in terms.items()
        )
        (scores,) = scorer.score(frame).values()
        found = {name: (name, scores[name]) for name in _METRICS}
        if "same_band" in own:
            found["same_band"] = ("range_agreement", mean_score(scorer, own, "same_band"))
        for name, (kind, score) in found.items():
            lower, upper = score_interval(kind, score, scorer.confidence)
            keys = {"endpoint": own["endpoint"][0], "target": own["target"][0], "metric": name}
            rows.append(
                keys | {"estimate": score.estimate, "lower": lower, "upper": upper, "n_subjects": score.n_subjects}
            )
    return rows
