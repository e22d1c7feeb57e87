"""The warnings that go with a conclusion or a ranking."""

import numpy as np
import polars as pl

from nlmeval.base import spelling
from nlmeval.data.dataset import Dataset
from nlmeval.results.records import Remark, warning
from nlmeval.results.scores import PivotalSubject
from nlmeval.specs.groups import Judging

_CLEAR = 2.8  # standard errors; two tests then raise a false alarm in about 1% of cohorts


def pivotal_warnings(pivotal: list[PivotalSubject], what: str) -> list[Remark]:
    """Name each subject on whom the `conclusion` or the `winner` hangs."""
    return [
        warning(f"The {what} hangs on subject {each.subject}: without them it is `{each.without}`.", shareable=False)
        for each in pivotal
    ]


def feedback_warnings(data: Dataset, spec: Judging) -> list[Remark]:
    """Warn where levels may have decided later doses or samples, and the chosen score does not allow for that."""
    sampling_follows = _sampling_follows_levels(data)
    signs = []
    if _doses_follow_levels(data):
        signs.append("doses change after levels")
    if sampling_follows:
        signs.append("a level's value predicts whether another is drawn")

    texts = []
    if signs and (spec.judged_target in ("typical", "marginal") or spec.is_fit(spec.judged_target)):
        texts.append(
            f"The result rests on the {spec.judged_target} target, and {' and '.join(signs)}. Such feedback can "
            "put a wrong model above the true one. The one-step-ahead log score allows for it, "
            f"and is used when no {spelling.option('target')} is stated and no model is bound to one."
        )
    elif signs and spec.metric != "log_score":
        texts.append(
            f"The result rests on {spec.metric}, and {' and '.join(signs)}. Under such feedback the log score "
            f"still favours the true model, but {spelling.option('primary_metric', spec.metric)} need not."
        )
    if sampling_follows and spec.weight == "subject":
        texts.append(
            f"With {spelling.option('weight', 'subject')}, a level counts for less if more were drawn after it, and "
            "here a level's value predicts that. Such feedback can put a wrong model above the true one."
        )
    return [warning(text, shareable=True) for text in texts]


def _sampling_follows_levels(data: Dataset) -> bool:
    """Say whether high, low or extreme levels are more often followed by another, among subjects' k-th levels.

    Each is a score test of the covariance between the two, within each endpoint and k.
    """
    at = data.is_level
    levels = pl.DataFrame({"subject": data.subject[at], "endpoint": data.endpoint[at], "level": data.level[at]})
    levels = levels.with_columns(
        k=pl.int_range(pl.len()).over("subject", "endpoint"),
        followed=(~pl.struct("subject", "endpoint").is_last_distinct()).cast(pl.Float64),
        height=(pl.col("level").rank() / (pl.len() + 1) - 0.5).over("endpoint"),
    )

    def centred(values: pl.Expr) -> pl.Expr:
        return values - values.mean().over("endpoint", "k")

    for feature in (pl.col("height"), pl.col("height").abs()):
        products = levels.select(centred(feature) * centred(pl.col("followed"))).to_numpy()
        if abs(products.sum()) > _CLEAR * np.linalg.norm(products):
            return True
    return False


def _doses_follow_levels(data: Dataset) -> bool:
    """Say whether any dose that follows a level, and comes before another, differs from the subject's dose before."""
    doses = np.flatnonzero(data.is_dose)
    before, after = doses[:-1], doses[1:]
    levels_so_far = np.append(0, np.cumsum(data.is_level))
    subject = data.subject[after]
    has_earlier_level = levels_so_far[after] > levels_so_far[data.starts[subject]]
    has_later_level = levels_so_far[after] < levels_so_far[data.starts[subject + 1]]
    differs = (data.amount[after] != data.amount[before]) | (data.interval[after] != data.interval[before])
    return bool((differs & has_earlier_level & has_later_level & (data.subject[before] == subject)).any())
