from pathlib import Path

import polars as pl

from nlmeval.base.errors import Exit, InputError, counted, listing
from nlmeval.prediction.exposure import Window, exposures
from nlmeval.prediction.request import INDIVIDUAL_TARGETS, Request
from nlmeval.prediction.tables import effect_table, in_file_order, prediction_table
from nlmeval.prediction.targets import predict
from nlmeval.study.options import Options
from nlmeval.study.store import Draft, Step
from nlmeval.study.visit import Inputs, Visit, dosing_notes, save

_WARNINGS = {
    "unstable-integral": "an integral that did not settle (see mc_error)",
    "non-finite": "no finite prediction or distribution",
    "no-mode": "no posterior mode, and so no prediction",
}


def predict_step(root: Path, inputs: Inputs, options: Options) -> Step:
    request = options.request(inputs.model, Request())
    window = Window.parse(options.auc, options.bands) if options.auc else None
    if inputs.data.is_dose.all() and not window:
        raise InputError(f"{inputs.data.source}: has only doses.", "add a record for each time to predict.")
    with Visit.open(root, inputs, options, uses_outcomes=False) as visit:
        subjects = visit.unsealed()

        def write(draft: Draft) -> None:
            engine = visit.engine(subjects)
            forecasts = predict(engine, request)
            table = in_file_order([prediction_table(engine, forecast) for forecast in forecasts])
            save(draft, "predictions", table)
            if individual := [forecast for forecast in forecasts if forecast.target in INDIVIDUAL_TARGETS]:
                save(draft, "etas", effect_table(engine, individual[0]))
            if window:
                save(draft, "exposure", exposures(engine.model, engine.data, request, window))
            draft.summary["notes"] += dosing_notes(engine)
            draft.summary["n_predictions"] = len(table)
            describe_predictions(draft, table, request)
            draft.exit_code = Exit.NUMERICAL_FAILURE if table["prediction"].is_nan().any() else Exit.DONE

        return visit.step("predict", options.recorded(request, "auc", "bands"), subjects, write)


def describe_predictions(draft: Draft, table: pl.DataFrame, request: Request) -> None:
    draft.summary["targets"] = [request.conditions(target) for target in request.targets]
    draft.summary["statuses"] = dict(table["status"].value_counts().sort("status").iter_rows())
    for status, meaning in _WARNINGS.items():
        if len(rows := table.filter(status=status)):
            subjects = listing(rows["id"].unique(maintain_order=True).to_list())
            draft.summary["warnings"].append(f"{counted(len(rows), 'row')} with {meaning}: subject {subjects}.")
