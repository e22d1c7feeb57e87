"""Whether two models would lead to the same dosing decision."""

import polars as pl

from nlmeval.results.scores import BandDisagreement


def band_disagreement(first: pl.DataFrame, second: pl.DataFrame) -> list[BandDisagreement]:
    """For each endpoint and target, how often two models' `exposures` put a subject in different bands.

    A subject with several courses counts once, and differs if any course does.
    """
    pairs = first.select("id", "endpoint", "target", "band").with_columns(other=second["band"]).drop_nulls()
    table = (
        pairs.group_by("endpoint", "target", maintain_order=True)
        .agg(
            n_subjects=pl.n_unique("id"), n_different=pl.col("id").filter(pl.col("band") != pl.col("other")).n_unique()
        )
        .with_columns(share=pl.col("n_different") / pl.col("n_subjects"))
    )
    return [BandDisagreement.model_validate(row) for row in table.iter_rows(named=True)]
