"""Criteria such as `abs(mdpe) <= 20`, judged on the metrics' whole intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.errors import Exit, InputError, near_miss
from nlmeval.model.equations import Origin
from nlmeval.model.formula import Formula
from nlmeval.scoring.catalogue import METRICS

_GRID_POINTS = 200_000


@dataclass(frozen=True)
class Criterion:
    formula: Formula

    @classmethod
    def parse(cls, text: str) -> "Criterion":
        formula = Formula(text, Origin(f"--require {text!r}"))
        for name in formula.names:
            if name not in METRICS:
                raise InputError(f"--require {text!r}: {name} is not a metric.", near_miss(name, METRICS))
        probe = formula.evaluate(lambda name: np.array([-7.3, 0.37, 41.9]))
        if not 0 < len(formula.names) <= 6 or not np.isin(probe[np.isfinite(probe)], (0, 1)).all():
            raise InputError(
                f"--require {text!r}: is not a comparison of one to six metrics.", "try `abs(mdpe) <= 20`."
            )
        return cls(formula)

    def judge(self, scores: pl.DataFrame) -> list[dict[str, Any]]:
        """For each endpoint of one model's and target's scores: pass or fail only if that holds throughout."""
        results, names = [], self.formula.names
        whole = scores.filter(pl.col("stratum") == "all", pl.col("metric").is_in(names))
        for (endpoint,), rows in whole.group_by("endpoint", maintain_order=True):
            metrics = {row.pop("metric"): row for row in rows.select("metric", "estimate", "lower", "upper").to_dicts()}
            points = int(_GRID_POINTS ** (1 / len(names)))
            axes = [np.append(np.linspace(m["lower"], m["upper"], points), m["estimate"]) for m in metrics.values()]
            grid = dict(zip(metrics, np.meshgrid(*axes, sparse=True), strict=True))
            truth = self.formula.evaluate(lambda name, grid=grid: grid.get(name, np.nan))  # type: ignore[misc]
            outcome = "pass" if (truth == 1).all() else "fail" if (truth == 0).all() else "inconclusive"
            results.append(
                {"criterion": self.formula.text, "endpoint": endpoint, "outcome": outcome, "metrics": metrics}
            )
        return results


def exit_code(results: list[dict[str, Any]]) -> Exit:
    outcomes = {result["outcome"] for result in results}
    if "fail" in outcomes:
        return Exit.CRITERION_FAILED
    return Exit.CRITERION_INCONCLUSIVE if "inconclusive" in outcomes else Exit.DONE
