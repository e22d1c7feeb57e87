"""The default score of models that are written as ODEs, whole process, with a check of their forecasts.

A linear model's peer is the nearest closed form. That of gamma-shaped transit input and of a stiff model is an earlier
release, whose command you give.
"""

import json
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from floors import Agreement, Row, Side
from scaling import SEED, hard_cases
from timing import NLMEVAL, timed
from workloads import workload, workload_model

from nlmeval.base.documents import to_yaml

SUBJECTS, REPEATS = 200, 3
AS_ODES, ANY_LINEAR, THAN_EARLIER = 1 / 1.2, 1 / 3, 5  # how many times faster than its peer each must be
FEW = {"gamma_transit": 10, "stiff": 100}  # subjects: an earlier release takes up to seconds for each
SAME_MODEL, OTHER_DRAWS = 1e-3, 0.05  # how far 99% of forecasts may differ
SAVIC = "exp(log(last_dose(depot)) + log(ktr) + N * log(ktr * tad) - ktr * tad - lgamma(N + 1))"


@dataclass(frozen=True)
class Case:
    design: pl.DataFrame
    model: dict
    floor: float
    closed_form: dict | None = None


def extended(model, equations="", **parts):
    """With more equations, and more entries in the model file's other parts."""
    merged = {key: model[key] | entries for key, entries in parts.items()}
    return model | merged | {"equations": model["equations"] + equations}


def with_odes(model, equations="", absorbed="0", **earlier):
    """A closed form's disposition as ODEs, which the compartments `earlier` feed."""
    odes = earlier | {"central": f"{absorbed} - CL / V1 * central"}
    for volume, flow in [("V2", "Q"), ("V3", "Q3")][: model["structure"]["compartments"] - 1]:
        exchange = f"{flow} / V1 * central - {flow} / {volume} * in_{volume}"
        odes["central"] += f" - ({exchange})"
        odes[f"in_{volume}"] = exchange
    return extended(model, equations) | {"structure": {"odes": odes}}


def with_stages(model, equations, last_rate):
    """With a depot and four transit stages. The last drains at a rate that need not be the others'."""
    stages = {"depot": "-ktr * depot", "stage1": "ktr * (depot - stage1)"}
    stages |= {f"stage{i}": f"ktr * (stage{i - 1} - stage{i})" for i in (2, 3)}
    stages["stage4"] = f"ktr * stage3 - {last_rate} * stage4"
    return with_odes(model, equations, f"{last_rate} * stage4", **stages)


def oral_designs(model, table):
    yield "plain", model, table
    is_first = pl.col("TIME") == 0
    yield "steady_state", model, table.with_columns(SS=is_first.cast(int), II=12 * is_first)
    per_occasion = {"kappa": {"variance": 0.03, "per": "OCC"}}
    occasions = extended(model, "CL = CL * exp(kappa)\n", random_effects=per_occasion)
    yield "occasions", occasions | {"covariate_carry": "previous"}, table.with_columns(OCC=pl.col("TIME") // 45)
    # No two spans are alike here, and no rates outlast a record.
    rng = np.random.default_rng(SEED)
    irregular = table.with_columns(delay=rng.uniform(0, 0.3, len(table))).with_columns(
        pl.col("TIME") + pl.col("delay").cum_sum().over("ID"),
        pl.col("CRCL") * rng.lognormal(0, 0.1, len(table)),
    )
    changing = extended(model, covariates={"CRCL": {"changes": "measured"}}) | {"covariate_carry": "next"}
    yield "changing_covariates", changing, irregular.drop("delay")


def cases(n):
    """Yield each case with its name. The designs' levels are simulated afterwards."""
    two, infusions = workload_model("tdm"), workload("tdm", n, SEED)
    one = extended(two, "V = V1\n", structure={"compartments": 1})
    three = extended(two, "Q2 = Q\nQ3 = TVQ / 5\nV3 = 3 * TVV2\n", structure={"compartments": 3})
    for count, model in enumerate((one, two, three), 1):
        yield f"odes_{count}", Case(infusions, with_odes(model), AS_ODES, model)

    oral = extended(
        two,
        "KA = TVKA * exp(eta_KA)\n",
        parameters={"TVKA": 1.5},
        random_effects={"eta_KA": {"variance": 0.25}},
        structure={"absorption": "first_order"},
    )
    boluses = infusions.with_columns(RATE=0)
    yield "odes_oral", Case(boluses, with_odes(oral, "", "KA * depot", depot="-KA * depot"), AS_ODES, oral)
    for name, model, design in oral_designs(oral, boluses):
        yield f"stages_{name}", Case(design, with_stages(model, "ktr = 3 * KA\n", "ktr"), ANY_LINEAR, model)
    yield "stages_near_ka", Case(boluses, with_stages(oral, "ktr = KA\n", "TVKA"), ANY_LINEAR, oral)

    timing = "ktr = (N + 1) * KA / 2\ntad = time_since_dose(depot)\n"
    savic = with_odes(extended(oral, parameters={"N": 3.3}), timing, "TVKA * depot", depot=f"{SAVIC} - TVKA * depot")
    yield "gamma_transit", Case(boluses, savic | {"dosing": {"depot": {"bioavailability": 0}}}, THAN_EARLIER)
    stiff = next(model for name, model, _ in hard_cases(n) if "stiff" in name)
    yield "stiff", Case(infusions, stiff, THAN_EARLIER)


def prepared(folder, model, design):
    """Make a folder with the model, and with levels that are simulated from it."""
    folder.mkdir()
    (folder / "model.yaml").write_text(to_yaml(model))
    design.write_csv(folder / "design.csv")
    timed(NLMEVAL, "simulate", "model.yaml", "design.csv", "--out", "data.csv", cwd=folder)
    return folder


def forecast(folder, *command):
    """Run a command in a fresh study. Return its timing, and the forecasts that rest on earlier levels."""
    shutil.rmtree(folder / "study", ignore_errors=True)
    run = timed(*command, "--study", "study", "--json", cwd=folder)
    table = pl.read_csv(folder / json.loads(run.stdout)["files"]["predictions"], infer_schema_length=None)
    return run, table.filter(pl.col("n_used") > 0).sort("line")["prediction"]


def default_score(folder, repeats, program=(NLMEVAL,)):
    """The median run and its forecasts. The code is compiled beforehand, on two subjects."""
    pl.read_csv(folder / "data.csv", infer_schema=False).filter(pl.col("ID").is_in(["1", "2"])).write_csv(
        folder / "two.csv"
    )
    forecast(folder, *program, "score-frozen", "model.yaml", "two.csv")
    runs = [forecast(folder, *program, "score-frozen", "model.yaml", "data.csv") for _ in range(repeats)]
    return sorted(runs, key=lambda run: run[0].seconds)[repeats // 2]


def agreement(ours, theirs, tolerance, whose):
    share = ((ours / theirs - 1).abs() < tolerance).sum() / len(ours)
    return Agreement(share >= 0.99, f"{share:.1%} within {tolerance:.1%} of {whose}")


def agreement_with_ode_solver(folder, model):
    """Of the MAP forecasts. `max` hides that the ODEs are linear, and changes nothing else."""
    odes = model["structure"]["odes"]
    hidden = odes | {"central": odes["central"].replace("* central", "* max(central, 0)")}
    (folder / "hidden.yaml").write_text(to_yaml(model | {"structure": {"odes": hidden}}))
    exact, integrated = (
        forecast(folder, NLMEVAL, "predict", file, "data.csv", "--target", "map")[1]
        for file in ("model.yaml", "hidden.yaml")
    )
    return agreement(exact, integrated, SAME_MODEL, "the ODE solver's")


def measured(name, case, earlier, scratch):
    """Our timing, the peer's if there is one, and their agreement."""
    design = case.design.filter(pl.col("ID") <= FEW[name]) if name in FEW else case.design
    folder = prepared(scratch / "odes", case.model, design)
    ours, forecasts = default_score(folder, REPEATS)
    if case.closed_form:
        peer, theirs = default_score(prepared(scratch / "closed", case.closed_form, design), REPEATS)
        if case.floor == AS_ODES:
            return ours, peer, agreement(forecasts, theirs, SAME_MODEL, "its forecasts")
        return ours, peer, agreement_with_ode_solver(folder, case.model)
    if not earlier:
        return ours, None, None
    peer, theirs = default_score(folder, 1, shlex.split(str(earlier)))
    return ours, peer, agreement(forecasts, theirs, OTHER_DRAWS, "its forecasts")


def rows(earlier, is_asked):
    """Yield a row for each case. Without the command of an `earlier` release, those that need it are timed alone."""
    for name, case in cases(SUBJECTS):
        if not is_asked(name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            run, peer, agreed = measured(name, case, earlier, Path(scratch))
        ours = Side(run.seconds, run.megabytes)
        if peer:
            whose = "closed form" if case.closed_form else "earlier release"
            yield Row(name, ours, case.floor, whose, Side(peer.seconds, peer.megabytes), agreed)
        else:
            yield Row(name, ours, case.floor)
