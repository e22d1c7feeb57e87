"""Recalibration by likelihood: its estimates, and the model that it makes."""

from dataclasses import replace

import monitoring
import numpy as np
import polars as pl
import pytest
import yaml
from desk import log_cohort
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize
from support import LOG, as_model, engine_for, forecast, typical

import nlmeval
from nlmeval.base.errors import InputError
from nlmeval.prediction.exposure import exposures
from nlmeval.prediction.targets import POINT_COLUMNS, predict
from nlmeval.specs.commands import RecalibrateSpec
from nlmeval.specs.phrases import Window
from nlmeval.specs.request import Request
from nlmeval.updating.recalibration import recalibrate

MONITORING = yaml.safe_load(monitoring.MODEL_FILE)
TARGETS = ["typical", "marginal", "map", "eta-mean", "posterior"]
GIVEN = {
    "name": "given",
    "covariates": {"P": {}},
    "observations": {"c": {"prediction": "P", "distribution": "lognormal", "sd": "0.05"}},
}


def calibrated(model, dispersion=1.0, **factor):
    (endpoint,) = model["observations"]
    return model | {"calibration": {"dispersion": dispersion, "endpoints": {endpoint: factor}}}


def cohort(n, truth="assay", design="both", seed=1):
    return monitoring.simulate(seed, n, monitoring.DESIGNS[design], monitoring.TRUTHS[truth])


def estimate(model, table, **options):
    engine = engine_for(model, table)
    found = recalibrate(engine.model, engine.data, RecalibrateSpec(estimator="likelihood", **options))
    return found, {each.name: each for each in found.corrections}


def one_each(predictions, levels):
    return pl.DataFrame({"ID": range(len(levels)), "TIME": 1, "P": predictions, "DV": levels}, strict=False)


@pytest.mark.parametrize(("design", "truth"), [("troughs", "assay"), ("censored", "spread")])
def test_estimates_maximise_the_grid_likelihood(design, truth):
    subjects = cohort(25, truth, design)

    def objective(x):
        spreads = {name: x[1] * getattr(monitoring.MODEL, name) for name in ("sd_cl", "sd_v", "prop", "add")}
        candidate = replace(monitoring.MODEL, factor=np.exp(x[0]), **spreads)
        return -sum(monitoring.log_likelihood(subject, candidate, 51) for subject in subjects)

    _, found = estimate(MONITORING, monitoring.as_csv(subjects), method="offset+dispersion")
    expected = minimize(objective, [0.1, 1.2], tol=1e-3).x
    assert_allclose([found["offset"].value, found["dispersion"].value], expected, atol=0.005)


def test_the_worked_examples():
    predictions = np.array([5, 4, 2.5])
    for factor, offset in ((0.9, -0.1054), (0.92, -0.08338)):
        _, found = estimate(GIVEN, one_each(predictions, factor * predictions))
        assert found["offset"].value == pytest.approx(offset, abs=5e-5)
    table = one_each([4.0] * 4, 4 * np.exp([0.08, -0.08, 0.04, -0.04]))
    update, found = estimate(GIVEN, table, method="dispersion")
    assert found["dispersion"].value == pytest.approx(1.265, abs=5e-4)
    row = forecast(engine_for(update.model, table), "marginal", distributions=True)
    assert_allclose([row.prediction[0], row.columns["lower"][0], row.columns["upper"][0]], [4, 3.534, 4.528], atol=5e-4)
    _, found = estimate(GIVEN, table, method="offset+dispersion", df_correction=True)
    assert found["dispersion"].value == pytest.approx(1.265 * (4 / 3) ** 0.5, abs=1e-3)


def test_the_interval_of_an_offset_is_students_in_a_balanced_design():
    table = log_cohort(6, factor=1.4)
    means = (table["DV"].log() - np.log(12) + 0.15 * table["TIME"]).to_numpy().reshape(6, 3).mean(axis=1)
    offset = estimate(LOG, table)[1]["offset"]
    assert_allclose([offset.lower, offset.upper], stats.ttest_1samp(means, 0).confidence_interval(), atol=0.003)
    assert_allclose(offset.left_out, (means.sum() - means) / 5, atol=0.003)


@pytest.mark.parametrize("before", [{}, {"offset": 0.3, "slope": 0.8, "reference": 2.0}])
def test_a_line_is_stated_for_the_given_models_prediction(before):
    rng = np.random.default_rng(1)
    predictions = rng.uniform(1, 30, 15)
    table = one_each(predictions, 1.5 * predictions**0.7 * rng.lognormal(0, 0.05, 15))
    model = calibrated(GIVEN, **before) if before else GIVEN
    x = np.log(typical(model, table))
    y = table["DV"].log().to_numpy()
    update, found = estimate(model, table, method="slope")
    line = np.polyfit(x, y, 1)
    without = np.array([np.polyfit(np.delete(x, k), np.delete(y, k), 1) for k in range(15)])
    for column, name in enumerate(["slope", "offset"]):
        assert found[name].value == pytest.approx(line[column], abs=1e-3)
        assert_allclose(found[name].left_out, without[:, column], atol=1e-5)
        assert found[name].se == pytest.approx(14**0.5 * without[:, column].std(), rel=1e-3)
    assert_allclose(np.log(typical(update.model, table)), np.polyval(line, x), atol=1e-3)


def test_a_much_sampled_subject_does_not_decide():
    rng = np.random.default_rng(1)
    noise = rng.normal(0, 0.05, 290)
    noise[90:] += 0.3
    ids = np.append(np.arange(30).repeat(3), [30] * 200)
    table = pl.DataFrame({"ID": ids, "TIME": range(290), "P": 4.0, "DV": 4 * np.exp(noise)})
    update, found = estimate(GIVEN, table)
    assert found["offset"].value == pytest.approx(noise[:110].mean(), abs=1e-4)
    assert found["offset"].lower < 0 < found["offset"].upper
    assert update.n_left_out == 180
    assert "180 levels of 1 subject left out" in update.remarks[0].text


def test_endpoints_share_a_dispersion_and_one_without_levels_is_left(desk):
    observations = {name: LOG["observations"]["c"] | {"dvid": str(code)} for code, name in enumerate("abc", 1)}
    table = log_cohort(20, times=(1, 2, 3, 4)).with_columns(DVID=1 + pl.col("TIME") % 2)
    desk.write(model=LOG | {"observations": observations}, data=table)
    desk.run("score-frozen model.yaml data.csv")
    result = desk.json("recalibrate model.yaml data.csv --method offset+dispersion")
    rows = result.table("estimates").select("parameter", "endpoint").rows()
    assert rows == [("offset", "a"), ("offset", "b"), ("dispersion", None)]
    assert "for lack of quantified levels: c" in result.stderr
    desk.run("report --out report.html")
    assert "all endpoints: every SD is multiplied by" in (desk.folder / "report.html").read_text("utf-8")


def test_a_slope_needs_predictions_that_vary():
    with pytest.raises(InputError, match="every prediction is the same"):
        estimate(GIVEN, one_each([4.0] * 3, [3, 4, 5]), method="slope")


def test_an_offset_is_not_applied_twice_to_a_forecast():
    subjects = cohort(8, design="censored")
    plain = engine_for(MONITORING, monitoring.as_csv([replace(each, levels=each.levels / 1.25) for each in subjects]))
    engine = engine_for(calibrated(MONITORING, offset=np.log(1.25).item()), monitoring.as_csv(subjects))
    request = Request(target=TARGETS)
    for before, after in zip(predict(plain, request), predict(engine, request), strict=True):
        assert_allclose(after.prediction, 1.25 * before.prediction, rtol=1e-4)


@pytest.mark.parametrize("distributions", [False, True])
def test_dispersion_leaves_every_point_exactly_alone(distributions):
    table = monitoring.as_csv(cohort(8))
    request = Request(target=TARGETS)
    narrow = predict(engine_for(MONITORING, table), request, distributions=distributions)
    wide = predict(engine_for(calibrated(MONITORING, dispersion=1.5), table), request, distributions=distributions)
    for before, after in zip(narrow, wide, strict=True):
        assert_array_equal(after.prediction, before.prediction)
        for name in set(POINT_COLUMNS) & set(before.columns):
            assert_array_equal(after.columns[name], before.columns[name])
    assert (wide[-1].columns["upper"] > narrow[-1].columns["upper"]).all()


def test_dispersion_gives_the_distribution_and_the_effects_of_a_model_with_wider_sds():
    table = log_cohort(4)
    wider = LOG | {"parameters": LOG["parameters"] | {"sigma": 0.45}, "random_effects": {"eta": {"sd": 0.75}}}
    stated = nlmeval.predict(nlmeval.load_model(wider), table, target="posterior")
    found = nlmeval.predict(nlmeval.load_model(calibrated(LOG, dispersion=1.5)), table, target="posterior")
    assert_allclose(found.predictions["lower", "upper"], stated.predictions["lower", "upper"], rtol=1e-4)
    numbers = pl.selectors.float()
    assert_allclose(found.etas.select(numbers), stated.etas.select(numbers), atol=1e-4)


def test_simulated_levels():
    model = nlmeval.load_model(calibrated(LOG, dispersion=1.5, offset=0.2, slope=0.7, reference=5.0))
    simulated = nlmeval.simulate(model, log_cohort(1), replicates=20_000).simulations
    logs = simulated["DV"].cast(pl.Float64).log().to_numpy().reshape(-1, 3)
    plain = np.log(12) - 0.15 * np.array([1, 3, 6])
    assert_allclose(logs.mean(axis=0), 0.2 + np.log(5) + 0.7 * (plain - np.log(5)), atol=0.02)
    assert_allclose(np.cov(logs.T), 1.5**2 * (0.25 + 0.09 * np.eye(3)), atol=0.03)


def test_an_area_is_corrected_as_its_average_concentration():
    plain = engine_for(MONITORING, monitoring.as_csv(cohort(4)))
    model = as_model(calibrated(MONITORING, dispersion=1.5, offset=0.2, slope=0.7, reference=10.0))
    request = Request(target=["typical", "marginal"])
    before = exposures(plain.model, plain.data, request, Window(12, 36), ())
    after = exposures(model, plain.data, request, Window(12, 36), ())
    average = before.filter(target="typical")["auc"].to_numpy() / 24
    assert_allclose(after["auc"] / before["auc"], np.tile(np.exp(0.2) * (average / 10) ** -0.3, 2), rtol=1e-9)


def test_a_slope_is_left_out_where_nothing_is_predicted():
    engine = engine_for(calibrated(MONITORING, offset=0.2, slope=0.7), "TIME,AMT,DV 0,.,0.1 1,1000,. 2,.,20")
    assert (engine.typical().mean[0], engine.typical().sd[0]) == (0, pytest.approx(np.exp(0.2)))


def test_a_slope_lets_no_later_covariate_into_a_forecast():
    model = calibrated(MONITORING, slope=0.6, reference=10.0) | {
        "covariates": {"CRCL": {"changes": "measured"}},
        "covariate_carry": "next",
        "equations": "CL = TVCL * CRCL / 100 * exp(eta_CL)\nV = TVV * exp(eta_V)",
    }

    def second_level(later, **options):
        table = f"TIME,AMT,DV,CRCL 0,1000,.,100 6,.,12,100 12,1000,.,{later} 20,.,18,{later}"
        return forecast(engine_for(model, table), "posterior", **options).prediction[1]

    assert second_level(100) == second_level(30)
    assert second_level(100, covariates="recorded") < second_level(30, covariates="recorded")


@pytest.fixture
def scored(desk):
    (desk.folder / "model.yaml").write_text(monitoring.MODEL_FILE)
    (desk.folder / "data.csv").write_text(monitoring.as_csv(cohort(30)))
    desk.run("score-frozen model.yaml data.csv --target posterior --target map --using last:1 --holdout 0.3")
    return desk


def test_the_default_update_is_not_bound_and_is_judged_as_the_frozen_model_was(scored):
    made = scored.json("recalibrate model.yaml data.csv --out updated.yaml")
    assert made.summary["options"]["estimator"] == "likelihood"
    assert scored.json("recalibrate model.yaml data.csv --estimator likelihood").file("model") == made.file("model")
    assert made.table("influence").height == 21
    for command in ("predict --target marginal --auc 0:24", "predict --target map --using first:1", "simulate"):
        scored.run(f"{command} updated.yaml data.csv")
    for option in ("", "--folds 2"):
        options = scored.json(f"evaluate updated.yaml data.csv {option}").summary["options"]
        assert (options["targets"], options["using"]) == (["posterior", "map"], "last:1")


def test_a_target_says_only_what_is_scored(scored):
    plain = scored.json("recalibrate model.yaml data.csv")
    named = scored.json("recalibrate model.yaml data.csv --target marginal --weight observation --out updated.yaml")
    assert named.summary["updated_hash"] == plain.summary["updated_hash"]
    assert "says how the fit is scored" in named.stderr
    assert scored.json("evaluate updated.yaml data.csv").summary["options"]["targets"] == ["marginal"]


def test_further_updates(scored):
    scored.run("recalibrate model.yaml data.csv --out updated.yaml")
    scored.write(later=pl.read_csv(monitoring.as_csv(cohort(12, seed=2)).encode()).with_columns(pl.col("ID") + 100))
    scored.run("score-frozen updated.yaml later.csv")
    first = nlmeval.load_model("updated.yaml").calibration.endpoints["level"]
    second = scored.json("recalibrate updated.yaml later.csv --out twice.yaml").table("estimates")["estimate"].item()
    assert nlmeval.load_model("twice.yaml").calibration.endpoints["level"].offset == pytest.approx(
        first.offset + second
    )
    scored.run("refit updated.yaml later.csv --free TVCL --out refitted.yaml")
    assert nlmeval.load_model("refitted.yaml").calibration.endpoints["level"] == first
    assert "must be too" in scored.run("recalibrate updated.yaml later.csv --estimator least-squares", 2).stderr


def test_a_refit_frees_an_offset_beside_a_parameter(scored):
    result = scored.json("refit model.yaml data.csv --free TVCL,offset,dispersion --out updated.yaml")
    rows = result.table("estimates").select("parameter", "kind", "frozen").rows()
    assert rows == [("TVCL", "structural", 4), ("offset", "calibration", 0), ("dispersion", "calibration", 1)]
    assert result.summary["ofv_importance_sampling"] < result.summary["frozen_ofv_importance_sampling"]
    assert scored.json("evaluate updated.yaml data.csv --folds 2").summary["folds"] == {"updated": 2}
    scored.run("report --out report.html")
    assert "1 structural, 2 calibration" in (scored.folder / "report.html").read_text("utf-8")
    assert "did you mean offset" in scored.run("refit model.yaml data.csv --free ofset", 2).stderr


def test_a_model_without_random_effects_defaults_to_least_squares(desk):
    desk.write(model=GIVEN, data=one_each([5, 4, 2.5], [4.5, 3.7, 2.2]))
    desk.run("score-frozen model.yaml data.csv")
    for option, bound in (("", True), ("--estimator likelihood", False)):
        made = desk.json(f"recalibrate model.yaml data.csv {option}")
        assert nlmeval.load_model(made.file("model")).is_bound == bound


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        ({"dispersoin": 2}, "calibration.dispersoin: unknown key"),
        ({"endpoints": {"c": {"reference": 0}}}, "calibration.endpoints.c.reference: should be greater than 0"),
        ({"endpoints": {"d": {}}}, "calibration.endpoints.d: is not an observation"),
        ({"target": "typical", "endpoints": {}}, "calibration.method: this key is required"),
    ],
)
def test_a_faulty_calibration_is_explained(calibration, message):
    with pytest.raises(InputError, match=message):
        as_model(LOG | {"calibration": calibration})
