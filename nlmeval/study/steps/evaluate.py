"""The updated model against the frozen one, on subjects that the update never saw."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.base.documents import Document
from nlmeval.base.errors import InputError, RuleError, counted
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.model.definition import Model
from nlmeval.prediction.exposure import Window, band_disagreement, exposures
from nlmeval.prediction.request import Request
from nlmeval.scoring.assessment import assess
from nlmeval.scoring.bootstrap import interval
from nlmeval.scoring.criteria import Criterion
from nlmeval.scoring.outputs import Scored, joined, scored
from nlmeval.scoring.tables import Ranges, Scorer, Scores, difference, on_common_rows, shortfall
from nlmeval.study import rules
from nlmeval.study.history import people
from nlmeval.study.options import Options
from nlmeval.study.steps import scores
from nlmeval.study.steps.predict import describe_predictions
from nlmeval.study.store import Draft, Step
from nlmeval.study.visit import Inputs, Visit, save
from nlmeval.updating.folds import cross_validate
from nlmeval.updating.recipe import Recipe, request_from

SIDES = ("frozen", "updated")


def evaluate_step(root: Path, inputs: Inputs, options: Options) -> Step:
    model, frozen = inputs.model, inputs.model.frozen
    if frozen is None or model.spec.provenance is None:
        raise RuleError(
            f"{model.document.source} is not an updated model: it has no provenance, so there is nothing to compare.",
            f"score it with `{inputs.command('score-frozen', '--study', str(root))}`, or give `evaluate` the "
            "model.yaml that `recalibrate` or `refit` wrote.",
        )
    recipe = Document(f"{model.document.source} (provenance.update)", model.spec.provenance.update, {}).validate(Recipe)
    request, criteria = (
        options.request(model, request_from(recipe.request, Request())),
        scores.read_criteria(inputs, options),
    )
    options = replace(options, primary_metric=options.primary_metric or recipe.default_metric)
    if options.auc and options.folds:
        raise InputError("--auc compares two fixed models, and --folds makes many.", "run them as two commands.")
    with Visit.open(root, inputs, options) as visit:
        evaluation = _Evaluation(visit, frozen, recipe, request, criteria)
        subjects = visit.unsealed() & visit.has_levels if options.folds else _unseen_subjects(visit)
        if options.folds:
            rules.require_unseen(visit, frozen, subjects)

        def write(draft: Draft) -> None:
            (evaluation.in_folds if options.folds else evaluation.on_unseen)(draft, subjects)
            draft.record["subjects"]["scored"] = visit.numbers(subjects)
            draft.record["parents"] = [origin["step"]] if (origin := visit.history.origin(model.content_hash)) else []
            draft.summary |= {"frozen_name": frozen.name, "update": recipe.kind}

        names = ("weight", "by", "require", "primary_metric", "folds", "repeats", "auc", "bands")
        return visit.step("evaluate", options.recorded(request, *names), subjects, write)


def _unseen_subjects(visit: Visit) -> Bools:
    sealed = visit.among(visit.history.sealed) & visit.has_levels
    subjects = sealed if sealed.any() else visit.has_levels
    if not subjects.any():
        raise InputError(f"{visit.data.source}: has no levels to score.")
    rules.require_unseen(visit, visit.model, subjects)
    together = [
        people(entry, "sealed") for entry in visit.history.entries if people(entry, "sealed") & visit.numbers(sealed)
    ]
    if absent := len(set().union(*together) - visit.numbers(sealed)):
        visit.notes.append(f"{counted(absent, 'held-out subject')} of the same split are not in this data.")
    if unknown := int((visit.has_levels & ~subjects & (visit.people > visit.history.n_people)).sum()):
        visit.notes.append(
            f"{counted(unknown, 'subject')} new to the study left out: this look is at its held-out set."
        )
    return subjects


class _Evaluation:
    def __init__(
        self, visit: Visit, frozen: Model, recipe: Recipe, request: Request, criteria: list[Criterion]
    ) -> None:
        self.visit, self.options, self.frozen, self.recipe = visit, visit.options, frozen, recipe
        self.request, self.criteria = request, criteria

    def _inputs_for(self, model: Model) -> Inputs:
        inputs = self.visit.inputs
        bindings = [
            (each.covariate_inputs, each.occasion_columns, each.compartments, each.endpoints, each.spec.units)
            for each in (model, inputs.model)
        ]
        if bindings[0] == bindings[1]:
            return replace(inputs, model=model)
        return Inputs.read(inputs.model_argument, inputs.data_argument, model)

    def on_unseen(self, draft: Draft, subjects: Bools) -> None:
        visit, options, frozen_inputs = self.visit, self.options, self._inputs_for(self.frozen)
        engines = [visit.engine(subjects, frozen_inputs), visit.engine(subjects)]
        results, expected = [], []
        for engine in engines:
            _, result, scorer, ranges = scores.score_model(engine, self.request, options)
            results.append(result)
            expected.append(ranges)
        evidence = (rules.frozen_evidence(visit, self.frozen, subjects), rules.held_out_evidence(visit, subjects))
        pooled = self._pooled(frozen_inputs, subjects, results[0])
        self._compare(draft, scorer, results, evidence, expected, pooled)
        earlier = [
            entry for entry in visit.history.entries if entry["command"] == "evaluate" and not entry["options"]["folds"]
        ]
        draft.summary["looks"] = 1 + sum(bool(people(entry, "scored") & visit.numbers(subjects)) for entry in earlier)
        if options.auc:
            window = Window.parse(options.auc, options.bands)
            tables = [exposures(engine.model, engine.data, self.request, window) for engine in engines]
            save(
                draft,
                "exposure",
                pl.concat(scores.labelled(*each, self.request) for each in zip(tables, SIDES, evidence, strict=True)),
            )
            draft.summary["bands"] = band_disagreement(*tables) if window.limits else []

    def _pooled(self, frozen: Inputs, subjects: Bools, on_these: Scored) -> list[pl.DataFrame]:
        """The frozen model on the update's subjects and these together, if the data holds both."""
        visit, request = self.visit, self.request
        others = rules.informed(visit, visit.model) & ~rules.informed(visit, self.frozen) & ~subjects
        if not others.any():
            return []
        both = joined(
            [on_these, scored(assess(visit.engine(others, frozen), request, expected=False), self.options.by)]
        )
        scorer = scores.scorer_for(visit.engine(others | subjects, frozen), self.options)
        whole = {
            target: scorer.score(frame.select(pl.exclude("^stratum .*$"))) for target, frame in both.frames.items()
        }
        table = scores.score_table(scorer, whole, self.frozen.endpoints).with_columns(stratum=pl.lit("pooled"))
        evidence = "selected" if self.recipe.selection else rules.frozen_evidence(visit, self.frozen, others)
        return [scores.labelled(table, "frozen", evidence, request)]

    def in_folds(self, draft: Draft, subjects: Bools) -> None:
        visit, options, selection = self.visit, self.options, self.recipe.selection
        models = (
            [Model.from_content(content, content["name"]) for content in selection["models"]]
            if selection
            else [self.frozen]
        )
        for model in models:
            rules.require_unseen(visit, model, subjects)
        engines: list[Engine] = [visit.engine(subjects, self._inputs_for(model)) for model in models]
        candidates = [(engine.model, engine.data) for engine in engines]
        folds = cross_validate(
            candidates,
            self.recipe,
            self.request,
            options.by,
            options.folds or 0,
            options.repeats,
            visit.people[subjects],
        )
        results = []
        for side in SIDES:
            parts: list[Scored] = [getattr(each, side) for each in folds]
            tagged = [
                part.predictions.with_columns(repeat=each.fold.repeat, fold=each.fold.number)
                for part, each in zip(parts, folds, strict=True)
            ]
            results.append(
                joined([replace(part, predictions=table) for part, table in zip(parts, tagged, strict=True)])
            )
        frozen_evidence = "cross_validated" if selection else rules.frozen_evidence(visit, self.frozen, subjects)
        self._compare(
            draft, scores.scorer_for(engines[0], options), results, (frozen_evidence, "cross_validated"), [{}, {}], []
        )
        table = [
            {
                "repeat": each.fold.repeat,
                "fold": each.fold.number,
                "n_subjects": int(each.fold.tested.sum()),
                "model": models[each.fold.candidate].name,
                "outcome": each.outcome,
            }
            for each in folds
        ]
        save(draft, "folds", table)
        draft.summary["folds"] = Counter(each.outcome for each in folds)
        if failed := draft.summary["folds"]["update failed"]:
            draft.summary["warnings"].append(
                f"The update failed in {counted(failed, 'fold')}, where the frozen model stands in for it."
            )

    def _compare(
        self,
        draft: Draft,
        scorer: Scorer,
        results: list[Scored],
        evidence: tuple[str, str],
        expected: list[dict[Target, Ranges]],
        more: list[pl.DataFrame],
    ) -> None:
        request, endpoints = self.request, self.frozen.endpoints
        before: dict[Target, Scores] = {}
        after: dict[Target, Scores] = {}
        for target in request.targets:
            before[target], after[target] = map(
                scorer.score, on_common_rows([result.frames[target] for result in results])
            )
        tables = [
            scores.score_table(scorer, each, endpoints, ranges)
            for each, ranges in zip((before, after), expected, strict=True)
        ]
        table = pl.concat(
            [*(scores.labelled(*each, request) for each in zip(tables, SIDES, evidence, strict=True)), *more]
        )
        scores.save_scores(draft, table)
        scores.judge(draft, self.criteria, table, "updated", request)
        predictions = pl.concat(
            scores.labelled(result.predictions, side, label, request)
            for result, side, label in zip(results, SIDES, evidence, strict=True)
        )
        save(draft, "predictions", predictions.sort("line", maintain_order=True))
        describe_predictions(draft, predictions, request)
        changes = {
            target: {
                key: {name: difference(score, before[target][key][name]) for name, score in metrics.items()}
                for key, metrics in after[target].items()
            }
            for target in request.targets
        }
        save(
            draft,
            "differences",
            scores.score_table(scorer, changes, endpoints).drop("expected_lower", "expected_upper"),
        )
        primary = request.targets[0]
        conclusions = [
            self._conclude(endpoints[key[0]], before[primary], after[primary], key)
            for key in after[primary]
            if key[1] == "all"
        ]
        if np.isnan([each["change"] for each in conclusions]).all():
            raise InputError(
                f"{self.options.primary_metric} is undefined on these levels.", "choose another --primary-metric."
            )
        verdicts = {each["conclusion"] for each in conclusions}
        draft.summary |= {
            "evidence": "individual_fit" if request.is_fit(primary) else evidence[1],
            "conclusions": conclusions,
            "conclusion": next(
                (each for each in ("worse", "better") if each in verdicts), "no demonstrable difference"
            ),
        }

    def _conclude(self, endpoint: str, before: Scores, after: Scores, key: tuple[int, str]) -> dict[str, Any]:
        metric = self.options.primary_metric or ""
        old, new = before[key][metric], after[key][metric]
        change = difference(shortfall(metric, new), shortfall(metric, old))
        lower, upper = interval(change.resampled, self.options.level, change.n_subjects)
        rounding = 1e-9 * np.nan_to_num(abs(old.estimate))
        verdict = "better" if upper < -rounding else "worse" if lower > rounding else "no demonstrable difference"
        return {
            "endpoint": endpoint, "target": self.request.targets[0], "metric": metric, "frozen": old.estimate,
            "updated": new.estimate, "change": change.estimate, "lower": lower, "upper": upper, "conclusion": verdict,
        }  # fmt: skip
