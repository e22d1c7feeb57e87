"""Cross-validation of a whole update, with any selection and advice that led to it, over folds of subjects."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.errors import InputError, NlmevalError, NumericalError, counted
from nlmeval.base.executor import repetitions
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.definition import Model
from nlmeval.prediction.request import Request
from nlmeval.prediction.simulation import stream
from nlmeval.scoring.assessment import assess
from nlmeval.scoring.bootstrap import Resamples
from nlmeval.scoring.outputs import Scored, scored
from nlmeval.scoring.tables import Scorer, on_common_rows
from nlmeval.updating.recipe import Recipe, apply_recipe, request_from
from nlmeval.updating.selection import rank

Candidate = tuple[Model, Dataset]


@dataclass(frozen=True)
class Fold:
    repeat: int
    number: int
    tested: Bools  # [subject]
    candidate: int


@dataclass(frozen=True)
class FoldResult:
    fold: Fold
    frozen: Scored
    updated: Scored
    outcome: str


@dataclass(frozen=True)
class _FoldTask:
    candidates: list[Candidate]
    recipe: Recipe
    request: Request
    by: tuple[str, ...]

    def __call__(self, fold: Fold) -> FoldResult:
        model, data = self.candidates[fold.candidate]
        try:
            updated = apply_recipe(self.recipe, model, data.take(np.flatnonzero(~fold.tested)), self.request)
            outcome = "updated" if updated is not model else "no update advised"
        except NlmevalError:  # an analyst would be left with the frozen model, so that is what is scored
            updated, outcome = model, "update failed"
        tested = data.take(np.flatnonzero(fold.tested))
        before, after = (
            scored(assess(Engine(each, tested), self.request, expected=False), self.by) for each in (model, updated)
        )
        return FoldResult(fold, before, after, outcome)


def cross_validate(
    candidates: list[Candidate],
    recipe: Recipe,
    request: Request,
    by: tuple[str, ...],
    folds: int,
    repeats: int,
    people: Ints,
) -> list[FoldResult]:
    """Every candidate's dataset holds the same subjects, each with a level. Those that are one person share a fold."""
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    n, person = len(first), np.argsort(np.argsort(first))[person]
    if folds > n:
        raise InputError(f"--folds {folds}: is more than the {counted(n, 'subject')} here.", "each fold needs one.")
    splits = [
        (repeat + 1, number + 1, stream(request.seed, "folds", repeat).permutation(n)[person] % folds == number)
        for repeat in range(repeats)
        for number in range(folds)
    ]
    winners = _winners(candidates, recipe, request, [~tested for *_, tested in splits])
    plan = [Fold(*split, winner) for split, winner in zip(splits, winners, strict=True)]
    results = repetitions(_FoldTask(candidates, recipe, request, by), plan, "folds")
    if all(result.outcome == "update failed" for result in results):
        raise NumericalError("the update failed in every fold.", "use more folds, or a smaller update.")
    return results


def _winners(candidates: list[Candidate], recipe: Recipe, like: Request, training: list[Bools]) -> list[int]:
    """Frozen predictions do not depend on the fold, so they are made once and ranked on each training set."""
    if recipe.selection is None:
        return [0] * len(training)
    request, metric = request_from(recipe.selection["request"], like), recipe.selection["metric"]
    frames = on_common_rows([
        assess(Engine(*candidate), request, expected=False, levels_only=True).rows[request.targets[0]].frame()
        for candidate in candidates
    ])  # fmt: skip
    ids, winners = candidates[0][1].ids, []
    scorer = Scorer(ids, Resamples.draw(len(ids), like.seed, 1), recipe.selection["weight"], like.level)
    for flags in training:
        chosen = pl.col("id").is_in(pl.Series(ids).filter(flags).implode())
        scores = {
            str(i): next(iter(scorer.score(frame.filter(chosen)).values()))[metric] for i, frame in enumerate(frames)
        }
        winners.append(int(rank(scores, metric, like.level)[0]["model"]))
    return winners
