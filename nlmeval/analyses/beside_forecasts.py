"""What a frozen score sets beside each forecast: its random effects, simpler predictions, and later covariates."""

from dataclasses import field

import polars as pl

from nlmeval.analyses.covariate_cost import with_recorded_covariates
from nlmeval.base.immutable import immutable
from nlmeval.model.choices import Target
from nlmeval.prediction.tables import effect_table
from nlmeval.scoring.assessment import Assessment
from nlmeval.scoring.baselines import baselines
from nlmeval.scoring.outputs import kept_small
from nlmeval.scoring.rows import Rows
from nlmeval.scoring.tables import Scorer, on_common_rows
from nlmeval.specs.request import INDIVIDUAL_TARGETS


@immutable
class BesideForecasts:
    """Each list has an entry for every part of the cohort that has any such rows."""

    effects: list[pl.DataFrame] = field(default_factory=list)
    baselines: dict[str, list[Rows]] = field(default_factory=dict)
    recorded_covariates: dict[Target, list[Rows]] = field(default_factory=dict)

    def gather(self, part: Assessment) -> None:
        """Add one part's, while it still has its forecasts."""
        request = part.request
        if individual := [target for target in request.targets if target in INDIVIDUAL_TARGETS]:
            self.effects.append(kept_small(effect_table(part.engine, part.forecasts[individual[0]])))
        compared: dict[str, Rows] = {}
        for target in filter(request.is_forecast, request.targets):
            compared |= baselines(part.engine, part.forecasts[target], part.rows[target])
        for name, rows in compared.items():
            self.baselines.setdefault(name, []).append(rows)
        for target, rows in with_recorded_covariates(part).items():
            self.recorded_covariates.setdefault(target, []).append(rows)

    def baseline_table(self, scorer: Scorer, endpoints: tuple[str, ...]) -> pl.DataFrame | None:
        """Score each forecast beside simpler ones, on the rows that all of them have."""
        if not self.baselines:
            return None
        # Every row follows an earlier level, so the stratum of real forecasts would repeat the whole.
        frames = on_common_rows([Rows.joined(parts).frame().drop("stratum 0") for parts in self.baselines.values()])
        named = zip(self.baselines, frames, strict=True)
        return pl.concat(scorer.table(scorer.score(frame), endpoints, name, {}) for name, frame in named)
