"""Several frozen models on the same rows."""

import json
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Floats
from nlmeval.base.errors import InputError, NlmevalError
from nlmeval.base.executor import repetitions
from nlmeval.data.cohort import describe_cohort, outside_range
from nlmeval.data.dataset import Dataset
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Target
from nlmeval.model.definition import Model
from nlmeval.model.loading import load_model
from nlmeval.prediction.averaging import average, evidence_by_row
from nlmeval.prediction.exposure import Window, band_disagreement, exposures
from nlmeval.prediction.request import Request
from nlmeval.prediction.targets import Forecast
from nlmeval.scoring.assessment import Assessment, level_rows
from nlmeval.scoring.outputs import Scored, scored
from nlmeval.scoring.tables import Ranges, on_common_rows
from nlmeval.study import rules
from nlmeval.study.options import Options
from nlmeval.study.split import draw_split, record_split
from nlmeval.study.steps import scores
from nlmeval.study.steps.predict import describe_predictions
from nlmeval.study.steps.update import CANDIDATES_FILE
from nlmeval.study.store import Draft, Step, plain
from nlmeval.study.visit import Inputs, Visit, save
from nlmeval.updating.recipe import recorded
from nlmeval.updating.selection import rank

AVERAGE = "model-average"


@dataclass(frozen=True)
class Field:
    """The models that can read the data, and why the others cannot."""

    entrants: list[Inputs]
    failures: dict[str, str]

    @classmethod
    def read(cls, arguments: list[str], data: Path) -> "Field":
        models, entrants, failures = [load_model(argument) for argument in arguments], [], {}
        names = [model.name for model in models]
        if len(set(names) - {AVERAGE}) < max(len(names), 2):
            raise InputError(
                "compare needs two or more models, each with a `name` of its own.", f"they are {', '.join(names)}."
            )
        for argument, model in zip(arguments, models, strict=True):
            try:
                entrants.append(Inputs.read(argument, data, model))
            except InputError as error:
                failures[model.name] = error
        if not entrants:
            raise next(iter(failures.values()))
        first = entrants[0]
        for other in entrants[1:]:
            columns = ("line", "level", "endpoint")
            same = all(np.array_equal(getattr(first.data, c), getattr(other.data, c), equal_nan=True) for c in columns)
            units = {each.model.spec.units.concentration for each in (first, other)} - {None}
            if not same or (len(units) > 1 and len(first.data.files) == 1):
                fault = (
                    f"{first.model.name} and {other.model.name} read different levels, endpoints or units from {data}."
                )
                raise InputError(fault, "give the models the same units and endpoints.")
        return cls(entrants, {name: str(error) for name, error in failures.items()})


@dataclass(frozen=True)
class _Result:
    scored: Scored
    expected: dict[Target, Ranges]
    forecasts: dict[Target, tuple[Forecast, Floats]]  # with each row's evidence, for averaging
    exposure: pl.DataFrame | None


@dataclass(frozen=True)
class _ScoreTask:
    request: Request
    options: Options

    def __call__(self, entrant: tuple[Model, Dataset]) -> _Result | NlmevalError:
        options = self.options
        try:
            engine, request = Engine(*entrant), options.request(entrant[0], self.request)
            if (
                any(request.conditions(t) != self.request.conditions(t) for t in request.targets)
                or request.targets != self.request.targets
            ):
                flags = " ".join(f"--{name} {value}" for name, value in request.conditions(request.targets[0]).items())
                raise InputError("it is recalibrated for other predictions than these.", f"compare with {flags}.")
            assessment, result, _, expected = scores.score_model(engine, request, options)
            exposure = exposures(*entrant, request, Window.parse(options.auc, options.bands)) if options.auc else None
        except NlmevalError as error:
            return error
        forecasts = {
            target: (replace(forecast, inference=None, samples=None), evidence_by_row(engine, forecast))
            for target, forecast in assessment.forecasts.items()
            if options.average
        }
        return _Result(result, expected, forecasts, exposure)


def compare_step(root: Path, field: Field, options: Options) -> Step:
    options = replace(options, primary_metric=options.primary_metric or "rms_log_residual")
    plain_models = [each.model for each in field.entrants if not each.model.spec.calibration]
    request = options.request((plain_models or [field.entrants[0].model])[0], scores.FROZEN_DEFAULTS)
    scores.read_criteria(field.entrants[0], options)
    if options.auc:
        Window.parse(options.auc, options.bands)
    if options.average and not any(map(request.is_forecast, request.targets)):
        raise InputError("--average weights models by a subject's earlier levels.", "add --target posterior.")
    with Visit.open(root, field.entrants[0], options) as visit:
        sealed = draw_split(visit)
        subjects = visit.unsealed(sealed)
        for entrant in field.entrants:
            rules.require_unseen(visit, entrant.model, subjects)

        def write(draft: Draft) -> None:
            engines = {each.model.name: each for each in field.entrants}
            data = {name: each.data.take(np.flatnonzero(subjects)) for name, each in engines.items()}
            outcomes = repetitions(
                _ScoreTask(request, options), [(each.model, data[name]) for name, each in engines.items()], "models"
            )
            results = {name: each for name, each in zip(engines, outcomes, strict=True) if isinstance(each, _Result)}
            errors = {
                name: each for name, each in zip(engines, outcomes, strict=True) if isinstance(each, NlmevalError)
            }
            if not results:
                raise next(iter(errors.values()))
            entrants = {name: engines[name] for name in results}
            first = visit.engine(subjects, entrants[next(iter(results))])
            draft.summary["failures"] = field.failures | {name: str(error) for name, error in errors.items()}
            draft.summary["warnings"] = _data_warnings(entrants)
            draft.summary["warnings"] += [
                f"{name} could not be scored: {text}" for name, text in draft.summary["failures"].items()
            ]
            draft.summary["applicability"] = {
                name: [vars(row) for row in outside_range(each.model, data[name])] for name, each in entrants.items()
            }
            draft.summary["cohort"] = [
                {"characteristic": row.characteristic, "value": row.value}
                for row in describe_cohort(first.model, first.data)
            ]
            winner = _write_comparison(draft, first, results, request, options)
            draft.summary |= {"model_name": winner, "model_hash": entrants[winner].model.content_hash}
            candidates: dict[str, object] = {
                "models": [each.model.document.content for each in entrants.values()],
                "metric": options.primary_metric,
                "weight": options.weight,
            }
            candidates["request"] = recorded(replace(request, targets=request.targets[:1]))
            (draft.folder / CANDIDATES_FILE).write_text(json.dumps(plain(candidates)))
            draft.record |= {
                "model": entrants[winner].record["model"],
                "models": [each.record["model"] for each in entrants.values()],
            }
            draft.record["scored_frozen"] = [each.model.content_hash for each in entrants.values()]
            draft.record["conditions"] = [request.conditions(target) for target in request.targets]
            draft.record["winner"] = entrants[winner].model.content_hash if len(results) > 1 else None
            draft.record["subjects"]["scored"] = visit.numbers(subjects)
            record_split(visit, draft, sealed)

        names = ("weight", "by", "primary_metric", "average", "holdout", "holdout_where", "stratify", "auc", "bands")
        also = [[each.identity for each in field.entrants], list(field.failures)]
        return visit.step("compare", options.recorded(request, *names), subjects, write, also)


def _data_warnings(entrants: dict[str, Inputs]) -> list[str]:
    """Each once, and with the models that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    for name, inputs in entrants.items():
        for text in inputs.data.warnings:
            concerned.setdefault(text, []).append(name)
    return [
        text if len(names) == len(entrants) else f"{text} ({', '.join(names)})" for text, names in concerned.items()
    ]


def _averaged(engine: Engine, results: list[_Result], request: Request, options: Options) -> _Result:
    forecasts = {
        target: average([result.forecasts[target] for result in results], request) for target in request.targets
    }
    rows = {target: level_rows(engine, forecast) for target, forecast in forecasts.items()}
    rows = {
        target: each if request.is_forecast(target) else replace(each, n_used=None) for target, each in rows.items()
    }
    result = scored(Assessment(engine, request, forecasts, rows, None), options.by)
    # NPDE of a population target come from simulating one model.
    frames = {
        t: frame if request.is_forecast(t) else frame.drop("npde", "npde^2") for t, frame in result.frames.items()
    }
    return _Result(replace(result, frames=frames), {}, {}, None)


def _write_comparison(
    draft: Draft, engine: Engine, results: dict[str, _Result], request: Request, options: Options
) -> str:
    """Gives the name of the best single model."""
    if options.average and len(results) > 1:
        results = results | {AVERAGE: _averaged(engine, list(results.values()), request, options)}
    scorer, endpoints, metric = scores.scorer_for(engine, options), engine.model.endpoints, options.primary_metric or ""
    frames = {t: on_common_rows([result.scored.frames[t] for result in results.values()]) for t in request.targets}
    found = {name: {t: scorer.score(frames[t][i]) for t in request.targets} for i, name in enumerate(results)}
    ranking: list[dict[str, Any]] = []
    for target in request.targets:
        for key in (key for key in found[next(iter(found))][target] if key[1] == "all"):
            entries = {name: each[target][key][metric] for name, each in found.items() if metric in each[target][key]}
            ranking += [
                {"endpoint": endpoints[key[0]], "target": target} | row for row in rank(entries, metric, options.level)
            ]
    winner = next(row["model"] for row in ranking if row["model"] != AVERAGE)
    chosen = {ranking[0]["model"], winner} if len(results) > 1 else set()
    evidence = {name: "selected" if name in chosen else "frozen_external" for name in results}
    tables = {
        name: scores.score_table(scorer, found[name], endpoints, result.expected) for name, result in results.items()
    }
    scores.save_scores(
        draft, pl.concat(scores.labelled(table, name, evidence[name], request) for name, table in tables.items())
    )
    predictions = pl.concat(
        scores.labelled(each.scored.predictions, name, evidence[name], request) for name, each in results.items()
    )
    save(draft, "predictions", predictions.sort("line", maintain_order=True))
    describe_predictions(draft, predictions, request)
    for row in ranking:
        row["evidence"] = "individual_fit" if request.is_fit(row["target"]) else evidence[row["model"]]
    save(draft, "ranking", ranking)
    draft.summary |= {"ranking": ranking, "winner": ranking[0]["model"], "best_model": winner}
    areas = {name: result.exposure for name, result in results.items() if result.exposure is not None}
    if areas:
        save(
            draft,
            "exposure",
            pl.concat(scores.labelled(table, name, evidence[name], request) for name, table in areas.items()),
        )
        pairs = combinations(areas, 2) if options.bands else ()
        draft.summary["bands"] = [
            {"models": [a, b]} | row for a, b in pairs for row in band_disagreement(areas[a], areas[b])
        ]
    return str(winner)
