from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from nlmeval.base.documents import to_yaml
from nlmeval.data.cohort import describe_cohort, outside_range
from nlmeval.engine.core import Engine
from nlmeval.model.choices import Method
from nlmeval.prediction.request import INDIVIDUAL_TARGETS, Request
from nlmeval.prediction.tables import effect_columns, effect_table, subject_ids
from nlmeval.scoring.advice import FEWEST_SUBJECTS, Advice, advise
from nlmeval.scoring.assessment import Assessment, baselines, of_population
from nlmeval.scoring.npde import SIMULATIONS, npde_tests
from nlmeval.scoring.residuals import check_random_effects, fit_individuals, subject_places, time_after_dose
from nlmeval.scoring.tables import Scorer, on_common_rows
from nlmeval.scoring.vpc import vpc_table
from nlmeval.study import rules
from nlmeval.study.options import Options
from nlmeval.study.split import draw_split, record_split
from nlmeval.study.steps import scores
from nlmeval.study.steps.predict import describe_predictions
from nlmeval.study.store import Draft, Step
from nlmeval.study.visit import Inputs, Visit, dosing_notes, save


def score_frozen_step(root: Path, inputs: Inputs, options: Options) -> Step:
    request, criteria = options.request(inputs.model, scores.FROZEN_DEFAULTS), scores.read_criteria(inputs, options)
    with Visit.open(root, inputs, options) as visit:
        sealed = draw_split(visit)
        subjects = visit.unsealed(sealed)
        rules.require_unseen(visit, visit.model, subjects)

        def write(draft: Draft) -> None:
            engine, evidence = visit.engine(subjects), rules.frozen_evidence(visit, visit.model, subjects)
            assessment, result, scorer, expected = scores.score_model(engine, request, options)
            table = scores.score_table(scorer, scores.all_scores(scorer, result), engine.model.endpoints, expected)
            table = scores.labelled(table, "frozen", evidence, request)
            scores.save_scores(draft, table)
            scores.judge(draft, criteria, table, "frozen", request)
            save(draft, "predictions", scores.labelled(result.predictions, "frozen", evidence, request))
            describe_predictions(draft, result.predictions, request)
            del result  # on a large cohort, a quarter of the memory
            describe_inputs(draft, engine)
            if len(scorer.ids) < FEWEST_SUBJECTS:
                draft.summary["warnings"].append(f"With only {len(scorer.ids)} subjects, intervals are unreliable.")
            _save_baselines(draft, assessment, scorer, evidence)
            population = of_population(assessment)
            _save_diagnostics(draft, population, options)
            _save_advice(draft, inputs, assessment, advise(assessment, options.by, population))
            draft.record["scored_frozen"] = [visit.model.content_hash]
            draft.record["conditions"] = [request.conditions(target) for target in request.targets]
            draft.record["subjects"]["scored"] = visit.numbers(subjects)
            draft.record["parents"] = [e["step"] for e in visit.history.entries if "split" in e]
            record_split(visit, draft, sealed)

        names = ("weight", "by", "require", "holdout", "holdout_where", "stratify", "revises")
        return visit.step("score-frozen", options.recorded(request, *names), subjects, write)


def describe_inputs(draft: Draft, engine: Engine) -> None:
    content = {key: value for key, value in engine.model.document.content.items() if key != "provenance"}
    (draft.folder / "frozen.yaml").write_bytes(to_yaml(content).encode())
    draft.summary["cohort"] = [
        {"characteristic": row.characteristic, "value": row.value} for row in describe_cohort(engine.model, engine.data)
    ]
    draft.summary["outside_range"] = [vars(row) for row in outside_range(engine.model, engine.data)]
    draft.summary["notes"] += dosing_notes(engine)


def _save_baselines(draft: Draft, assessment: Assessment, scorer: Scorer, evidence: str) -> None:
    engine, request = assessment.engine, assessment.request
    frames: dict[str, pl.DataFrame] = {}
    individual = [target for target in request.targets if target in INDIVIDUAL_TARGETS]
    if individual:
        save(draft, "etas", effect_table(engine, assessment.forecasts[individual[0]]))
    for target in filter(request.is_forecast, individual):
        compared = baselines(engine, assessment.forecasts[target], assessment.rows[target])
        frames |= {name: rows.frame() for name, rows in compared.items()}
    if frames:
        common = dict(zip(frames, on_common_rows(list(frames.values())), strict=True))
        table = pl.concat(
            scorer.table(scorer.score(frame), engine.model.endpoints, name, {}) for name, frame in common.items()
        )
        table = scores.labelled(table, "frozen", evidence, request)
        save(draft, "baselines", table)
        draft.summary["baselines"] = table.filter(stratum="all").drop("stratum").to_dicts()


def _save_diagnostics(draft: Draft, population: Assessment, options: Options) -> None:
    engine, rows, replicates = population.engine, population.rows["typical"], population.replicates
    assert replicates is not None
    data, model, records, fits = engine.data, engine.model, rows.records, fit_individuals(engine, options.seed)
    axes = {"time": data.time[records], "time_after_dose": time_after_dose(data)[records]}
    covariates = {
        f"covariate:{name}" + ("" if text is None else f"={text}"): data.covariates[records, position]
        for position, (name, text) in enumerate(model.covariate_inputs)
    }
    residuals = pl.DataFrame(subject_ids(data).gather(rows.subject)).with_columns(
        line=data.line[records], **axes, endpoint=pl.Series(model.endpoints).gather(data.endpoint[records]),
        observed=rows.observed, censored=rows.censored.astype(np.int8), pred=rows.prediction, ipred=fits.ipred,
        iwres=fits.iwres, cwres=fits.cwres, npd=replicates.npd, npde=replicates.npde,
        npde_symmetric=replicates.npde_symmetric, **covariates,
    )  # fmt: skip
    save(draft, "residuals", residuals.sort("line"))
    vpc: list[dict[str, Any]] = []
    draft.summary["npde"] = {"simulations": SIMULATIONS, "decorrelation": "cholesky", "tests": {}}
    for position, name in enumerate(model.endpoints):
        own = data.endpoint[records] == position
        draft.summary["npde"]["tests"][name] = npde_tests(replicates.npde[own])
        for axis, x in axes.items():
            if len(members := np.flatnonzero(own & np.isfinite(x))):
                vpc += [
                    {"endpoint": name, "axis": axis} | row
                    for row in vpc_table(rows, members, x[members], options.level)
                ]
    save(draft, "vpc", vpc)
    subject, place = subject_places(engine)
    effects = effect_columns(engine, fits.inference, subject, place, np.arange(len(subject)))
    save(draft, "effects", effects.insert_column(0, subject_ids(data).gather(subject)))
    draft.summary |= {"ofv": fits.ofv, "ofv_method": fits.method}
    draft.summary["random_effects"] = check_random_effects(engine, fits, options.level)


def _save_advice(draft: Draft, inputs: Inputs, assessment: Assessment, advice: Advice) -> None:
    target, request = assessment.request.targets[0], assessment.request
    target = "typical" if request.is_fit(target) else target
    command = None
    if advice.advice in get_args(Method):
        defaults = Request().conditions(target) | {"target": "typical"}
        changed = {name: value for name, value in request.conditions(target).items() if value != defaults.get(name)}
        flags = [part for name, value in changed.items() for part in (f"--{name}", str(value))]
        command = inputs.command("recalibrate", "--method", advice.advice, *flags)
    elif advice.advice in ("refit", "check-data"):
        command = inputs.command("refit", "--free", ",".join(advice.free)) if advice.free else inputs.command("check")
    draft.summary |= {"advice": advice.advice, "advice_reasons": advice.reasons, "advice_command": command}
    draft.summary |= {"advice_target": target, "advice_free": advice.free}
    save(
        draft,
        "checks",
        [{"endpoint": name} | asdict(check) for name, checks in advice.checks.items() for check in checks],
    )
