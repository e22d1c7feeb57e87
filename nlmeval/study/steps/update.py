"""`recalibrate` and `refit`: each makes a model that remembers where it came from."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nlmeval.base.arrays import Bools
from nlmeval.base.documents import parse_document, to_yaml
from nlmeval.base.errors import Exit, InputError, counted
from nlmeval.engine.core import Engine
from nlmeval.estimation.focei import Objective
from nlmeval.estimation.free import choose_free, with_values
from nlmeval.estimation.refit import Fit, FitFailure, bootstrap, intervals, refit
from nlmeval.model.definition import Model
from nlmeval.model.schema import FORMAT_VERSION
from nlmeval.prediction.inference import infer
from nlmeval.prediction.request import Request
from nlmeval.prediction.tables import subject_ids
from nlmeval.prediction.targets import predict
from nlmeval.scoring.assessment import level_rows
from nlmeval.scoring.bootstrap import Resamples, interval
from nlmeval.study import rules
from nlmeval.study.manifest import Entry, step_folder
from nlmeval.study.options import Options
from nlmeval.study.steps import scores
from nlmeval.study.steps.simulate import require_uncalibrated
from nlmeval.study.store import Draft, Step, plain
from nlmeval.study.visit import Inputs, Visit, save
from nlmeval.updating.recalibration import UNCHANGED, cautions, recalibrate
from nlmeval.updating.recipe import Recipe, recorded, request_from

CANDIDATES_FILE = "candidates.json"


def recalibrate_step(root: Path, inputs: Inputs, options: Options) -> Step:
    request = options.request(inputs.model, Request())
    if len(request.targets) > 1:
        raise InputError("a recalibration is bound to one target.", "give --target once.")
    with Visit.open(root, inputs, options) as visit:
        subjects = visit.unsealed() & visit.has_levels
        frozen = rules.require_frozen_score(visit, subjects, request.conditions(request.targets[0]))

        def write(draft: Draft) -> None:
            engine, resamples = visit.engine(subjects), Resamples.draw(int(subjects.sum()), options.seed)
            result = recalibrate(
                engine, request, options.method, options.weight == "subject", options.df_correction, resamples
            )
            estimates, influence = [], []
            for endpoint, calibrated in result.endpoints.items():
                for name, each in calibrated.estimates.items():
                    lower, upper = interval(each.resampled, options.level, len(calibrated.subjects))
                    se = np.std(each.resampled[np.isfinite(each.resampled)]) if np.isfinite(lower) else np.nan
                    row = {"parameter": name, "kind": "calibration", "frozen": UNCHANGED[name], "estimate": each.value}
                    estimates.append(row | {"se": se, "lower": lower, "upper": upper, "endpoint": endpoint})
                    ids = pl.DataFrame(subject_ids(engine.data).gather(calibrated.subjects))
                    influence.append(
                        ids.with_columns(
                            endpoint=pl.lit(endpoint),
                            parameter=pl.lit(name),
                            without=each.left_out,
                            change=each.left_out - each.value,
                        )
                    )
                draft.summary["warnings"] += cautions(calibrated, result.rows)
            if unchanged := [name for name in engine.model.endpoints if name not in result.endpoints]:
                draft.summary["warnings"].append(
                    f"Left as frozen, for lack of quantified levels: {', '.join(unchanged)}."
                )
            save(draft, "influence", pl.concat(influence))
            if left_out := sum(each.n_left_out for each in result.endpoints.values()):
                draft.summary["notes"].append(
                    f"{counted(left_out, 'level')} left out: the level or its prediction is zero or less."
                )
            draft.summary |= {"update": "recalibration", "method": options.method, "n_left_out": left_out}
            recipe = Recipe(
                kind="recalibration",
                request=recorded(request),
                weight=options.weight,
                method=options.method,
                df_correction=options.df_correction,
            )
            updated = _save_update(visit, draft, subjects, frozen, result.content, recipe, estimates)
            _save_fit_scores(draft, Engine(updated, engine.data), options.request(updated, request), options)

        return visit.step(
            "recalibrate", options.recorded(request, "weight", "method", "df_correction", "advised"), subjects, write
        )


def refit_step(root: Path, inputs: Inputs, options: Options) -> Step:
    require_uncalibrated(inputs.model, "refit")
    free = choose_free(inputs.model, options.free)
    with Visit.open(root, inputs, options) as visit:
        subjects = visit.unsealed() & visit.has_levels
        frozen = rules.require_frozen_score(visit, subjects)

        def write(draft: Draft) -> None:
            data = visit.engine(subjects).data
            draft.summary |= {
                "update": "refit",
                "free": [each.name for each in free],
                "n_changed": Counter(each.kind for each in free),
            }
            try:
                fit = refit(visit.model, data, options.free, options.prior, options.prior_width)
            except FitFailure as failure:
                draft.summary |= {"converged": False, "error": failure.message, "hint": failure.hint}
                draft.record["subjects"]["updated_on"], draft.exit_code = (
                    visit.numbers(subjects),
                    Exit.NUMERICAL_FAILURE,
                )
                draft.record["parents"] = [entry["step"] for entry in frozen]
                return
            request = _as_scored(frozen, options)
            recipe = Recipe(
                kind="refit",
                request=recorded(request),
                weight=frozen[0]["options"]["weight"],
                free=list(options.free),
                prior=options.prior,
                prior_width=options.prior_width,
                changes_spread_only=all(each.kind != "structural" for each in free),
            )
            content = with_values(visit.model, fit.free, fit.values, fit.ses)
            updated = _save_update(
                visit, draft, subjects, frozen, content, recipe, _refit_estimates(draft, visit.model, fit, options)
            )
            engine = Engine(updated, data)
            _describe_fit(draft, fit, engine, options)
            _save_fit_scores(
                draft, engine, replace(request, targets=request.targets[:1]), replace(options, weight=recipe.weight)
            )

        names = ("level", "free", "prior", "prior_width", "bootstrap", "advised")
        return visit.step("refit", options.recorded(None, *names), subjects, write)


def _as_scored(frozen: list[Entry], options: Options) -> Request:
    """The first frozen score's request, which later exploration does not displace, with any targets added since."""
    first, *later = ({name: entry["options"][name] for name in recorded(Request())} for entry in frozen)
    added = [
        target for each in later if each | {"targets": None} == first | {"targets": None} for target in each["targets"]
    ]
    return request_from(
        first | {"targets": dict.fromkeys(first["targets"] + added)}, Request(level=options.level, seed=options.seed)
    )


def _refit_estimates(draft: Draft, model: Model, fit: Fit, options: Options) -> list[dict[str, Any]]:
    lower, upper = intervals(model, fit, options.level)
    table = pl.DataFrame({"parameter": [each.name for each in fit.free], "kind": [each.kind for each in fit.free]})
    table = table.with_columns(frozen=fit.frozen, estimate=fit.values, se=fit.ses, lower=lower, upper=upper)
    if options.bootstrap:
        resampled = bootstrap(fit, options.bootstrap, options.seed)
        save(draft, "bootstrap", pl.DataFrame(resampled, table["parameter"].to_list(), orient="row"))
        converged = resampled[np.isfinite(resampled).all(axis=1)]
        limits = np.array([interval(column, options.level, draft.summary["n_subjects"]) for column in resampled.T])
        spread = converged.std(axis=0, ddof=1) if len(converged) > 1 else np.nan
        table = table.with_columns(bootstrap_se=spread, bootstrap_lower=limits[:, 0], bootstrap_upper=limits[:, 1])
        draft.summary["bootstrap"] = {"resamples": len(resampled), "converged": len(converged)}
        if len(converged) < len(resampled):
            draft.summary["warnings"].append(
                f"{len(resampled) - len(converged)} bootstrap fits did not converge, and are left out."
            )
    return table.to_dicts()


def _describe_fit(draft: Draft, fit: Fit, engine: Engine, options: Options) -> None:
    spec, objective = engine.model.spec, Objective(engine)
    integrals = infer(engine, objective.jobs, True, options.seed, options.level).integrals
    assert integrals is not None
    draft.summary["warnings"] += fit.warnings
    draft.summary |= {
        "converged": True,
        "ofv": fit.ofv,
        "frozen_ofv": fit.frozen_ofv,
        "ofv_change": fit.ofv - fit.frozen_ofv,
        "ofv_method": fit.method,
        "ofv_importance_sampling": -2 * integrals.log_evidence.sum(),
        "prior_penalty": fit.penalty,
        "standard_errors": fit.errors,
        "on_bound": fit.on_bound,
        "unidentified": fit.unidentified,
        "condition_number": fit.condition_number,
        "evaluations": fit.evaluations,
        "random_effects_structure": {
            "effects": [
                name + (f" per {each.per}" if each.per else "")
                for name, each in spec.random_effects.items()
                if each.as_variance
            ],
            "correlated": [
                f"{first}:{second}" for first, second, value in (*spec.covariances, *spec.correlations) if value
            ],
        },
        "residual_model": {name: f"{each.distribution}, SD = {each.sd}" for name, each in spec.observations.items()},
    }


def _save_update(
    visit: Visit,
    draft: Draft,
    subjects: Bools,
    frozen: list[Entry],
    content: dict[str, Any],
    recipe: Recipe,
    estimates: list[dict[str, Any]],
) -> Model:
    model = visit.model
    if visit.options.advised:
        recipe = recipe.model_copy(update={"advised": {"by": list(visit.options.by)}})
    if selections := visit.history.selections(model.content_hash, visit.numbers(subjects)):
        candidates = json.loads((step_folder(visit.store.root, selections[-1]) / CANDIDATES_FILE).read_bytes())
        recipe = recipe.model_copy(update={"selection": candidates})
    provenance = {
        "format": FORMAT_VERSION,
        "update": plain(recipe.model_dump(exclude_defaults=True)),
        "frozen": model.document.content,
        "subjects": rules.provenance_subjects(visit, subjects),
    }
    name = f"{model.name}-{'refitted' if recipe.kind == 'refit' else 'recalibrated'}-{len(visit.history.entries) + 1}"
    text = to_yaml(
        {key: value for key, value in content.items() if key != "provenance"} | {"name": name, "provenance": provenance}
    )
    (draft.folder / "model.yaml").write_bytes(text.encode())
    updated = Model.from_document(parse_document(text, "model.yaml"))
    save(draft, "estimates", estimates)
    draft.summary |= {"estimates": estimates, "updated_hash": updated.content_hash}
    draft.record |= {"made": updated.content_hash, "parents": [entry["step"] for entry in frozen]}
    draft.record["subjects"]["updated_on"] = visit.numbers(subjects)
    return updated


def _save_fit_scores(draft: Draft, engine: Engine, request: Request, options: Options) -> None:
    """Without simulations, so without NPDE and expected ranges: `evaluate` gives those."""
    (forecast,) = predict(engine, request, np.flatnonzero(engine.data.is_level), distributions=True)
    rows, scorer = level_rows(engine, forecast), scores.scorer_for(engine, options)
    frame = replace(rows, n_used=None).frame().drop("npde", "npde^2", strict=False)
    table = scorer.table(scorer.score(frame), engine.model.endpoints, forecast.target, {})
    scores.save_scores(draft, scores.labelled(table, "updated", "post_update_fit", request))
    draft.summary["targets"] = [request.conditions(forecast.target)]
