"""Which subjects to show one by one: a few typical ones, and the worst."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from nlmeval.model.choices import Target
from nlmeval.specs.request import INDIVIDUAL_TARGETS

READ_FOR_EXAMPLES = "^(id|episode|observed|prediction|censored)$"  # the columns
N_OF_EACH_KIND = 3


class Example(NamedTuple):
    """One course of one subject."""

    kind: Literal["typical", "worst"] | None  # None if there are too few to rank
    id: str
    episode: str | None

    def rows_of(self, table: pl.DataFrame) -> pl.DataFrame:
        """Keep this course's rows of a table."""
        own = table.filter(id=self.id)
        return own.filter(pl.col("episode").eq_missing(self.episode)) if "episode" in table else own


def target_to_show(targets: Sequence[Target]) -> Target:
    """Choose the first target that uses a subject's own levels, if any does."""
    return next((target for target in targets if target in INDIVIDUAL_TARGETS), targets[0])


def examples(predictions: pl.DataFrame) -> list[Example]:
    """Choose by mean |log(observed / predicted)|, from one model's, endpoint's and target's predictions."""
    table = predictions.drop_nulls("observed")
    if "episode" not in table:
        table = table.with_columns(episode=pl.lit(None, pl.String))
    course = ("id", "episode")
    error = (pl.col("observed") / pl.col("prediction")).log().abs()
    worst_first = (
        table.filter(error.is_finite(), censored=0)
        .group_by(course)
        .agg(error=error.mean(), n_levels=pl.len())
        .sort("error", *course, descending=[True, False, False])
    )
    if len(worst_first) < 2 * N_OF_EACH_KIND:
        first_ones = table.select(course).unique().sort(course).head(2 * N_OF_EACH_KIND - 1)
        return [Example(None, *row) for row in first_ones.rows()]
    from_median = (pl.col("error") - pl.median("error")).abs()
    others = worst_first.with_columns(from_median=from_median).slice(N_OF_EACH_KIND)
    has_few_levels = pl.col("n_levels") < pl.col("n_levels").quantile(0.75)
    typical_first = others.sort(has_few_levels, "from_median", maintain_order=True)
    typical = [Example("typical", *row) for row in typical_first.select(course).head(N_OF_EACH_KIND).rows()]
    return typical + [Example("worst", *row) for row in worst_first.select(course).head(N_OF_EACH_KIND).rows()]
