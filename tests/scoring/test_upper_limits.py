"""Levels above a limit, alone and beside levels below one."""

from dataclasses import replace

import monitoring
import numpy as np
import polars as pl
import pytest
from desk import log_cohort
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from support import IV, LOG, engine_for, forecast

from nlmeval.estimation.focei import Objective
from nlmeval.estimation.objectives import exact_objective
from nlmeval.scoring.level_rows import level_rows


def test_the_objective_of_a_level_above_its_limit(desk):
    model = IV | {"observations": {"c": {"prediction": "central / V", "sd": 0.5}}}
    desk.write(model=model, data="TIME,AMT,DV,CENS 0,100,.,0 1,.,4,-1 6,.,2,0")
    result = desk.json("score-frozen model.yaml data.csv --target typical")
    assert result.summary["ofv"] == pytest.approx(1.14673, abs=1e-5)
    assert (result.summary["n_censored"], result.summary["n_above_limit"]) == (1, 1)
    assert result.table("predictions")["censored"].to_list() == [-1, 0]


# One subject of the model LOG, with levels on both sides. The last is far out, above a limit.
TIMES = np.array([1.0, 3, 9, 12, 14])
LEVELS = np.array([14.0, 11, 3, 2.5, 14])
SIDES = np.array([-1, 0, 1, 0, -1])
ETAS = np.linspace(-4, 4, 4001)


def locations(eta):
    return np.log(12) - 0.15 * TIMES + np.asarray(eta)[..., None]


def log_terms(eta):
    z = (np.log(LEVELS) - locations(eta)) / 0.3
    return np.select([SIDES == 1, SIDES == -1], [norm.logcdf(z), norm.logsf(z)], norm.logpdf(z) - np.log(0.3))


@pytest.fixture(scope="module")
def engine():
    return engine_for(LOG, pl.DataFrame({"ID": 1, "TIME": TIMES, "DV": LEVELS, "CENS": SIDES}))


@pytest.mark.parametrize("row", range(len(TIMES)))
def test_forecasts_and_their_scores_agree_with_quadrature(engine, row):
    weights = norm.pdf(ETAS, 0, 0.5) * np.exp(log_terms(ETAS)[:, :row].sum(axis=1))
    weights /= weights.sum()
    means = locations(ETAS)[:, row]
    level = LEVELS[row]

    def below(x):
        return weights @ norm.cdf(np.log(x), means, 0.3)

    posterior = forecast(engine, "posterior", distributions=True)
    terms = {name: values[row, 0] for name, values in level_rows(engine, posterior).terms().items()}
    assert posterior.prediction[row] == pytest.approx(weights @ np.exp(means), rel=0.003)
    likelihood = weights @ np.exp(log_terms(ETAS)[:, row]) / (1 if SIDES[row] else level)
    assert terms["log_score"] == pytest.approx(-np.log(likelihood), abs=0.02)

    # The assay measures from 3 to 14, but one level was reported below that.
    crps = quad(lambda x: below(x) ** 2, min(3, level), level)[0] + quad(lambda x: (1 - below(x)) ** 2, level, 14)[0]
    assert terms["crps"] == pytest.approx(crps, rel=0.005)
    if SIDES[row]:
        quantiles = np.linspace(below(level), 0 if SIDES[row] == 1 else 1, 10_001)
        assert terms["coverage_90"] == pytest.approx(100 * np.mean(np.abs(quantiles - 0.5) <= 0.45), abs=0.5)
        assert np.sign(terms["npde"] - norm.ppf(below(level))) == -SIDES[row]
        assert np.isnan(terms["error"])


def test_the_mode_and_both_objectives_agree_with_quadrature(engine):
    def objective(eta):
        return -2 * log_terms(eta).sum(axis=-1) - np.sum(SIDES == 0) * np.log(2 * np.pi) + (eta / 0.5) ** 2

    mode = minimize_scalar(objective, tol=1e-10).x
    assert forecast(engine, "map", using="all").inference.effect_modes == pytest.approx(mode, abs=1e-5)
    curvature = (objective(mode + 1e-3) - 2 * objective(mode) + objective(mode - 1e-3)) / 2e-6
    laplace = objective(mode) + np.log(0.25 * curvature)
    assert Objective(engine).of_model().total == pytest.approx(laplace, abs=1e-3)
    exact = -2 * np.log(np.trapezoid(np.exp(-objective(ETAS) / 2), ETAS) / (0.5 * np.sqrt(2 * np.pi)))
    assert exact_objective(engine, 1).total == pytest.approx(exact, abs=0.01)


@pytest.fixture
def mirrored(desk):
    """A cohort with both limits, and its mirror image y → 1 / y, in which the sides change places."""
    level = pl.col("DV")
    cohort = log_cohort(60, factor=1.4, spread=1.2, digits=8).with_columns(
        DV=level.clip(4, 14), CENS=(level < 4).cast(int) - (level > 14).cast(int)
    )
    mirror = LOG | {"observations": {"c": LOG["observations"]["c"] | {"prediction": "exp(K * t + eta) / A"}}}
    desk.write(model=LOG, data=cohort, mirror=mirror, image=cohort.with_columns(DV=1 / level, CENS=-pl.col("CENS")))

    def run(command, options=""):
        pairs = (("model", "data"), ("mirror", "image"))
        return [desk.json(f"{command} {model}.yaml {data}.csv --study {data} {options}") for model, data in pairs]

    return run


def test_a_mirror_image_has_the_mirrored_scores(mirrored):
    plain, mirror = mirrored("score-frozen", "--point latent-median")
    for key in ("ofv", "ofv_importance_sampling"):
        assert plain.summary[key] == pytest.approx(mirror.summary[key], abs=0.05)
    assert plain.summary["verdict"] == mirror.summary["verdict"] == "does-not-hold"
    offsets = [each.table("checks").filter(name="offset").row(0, named=True) for each in (plain, mirror)]
    assert offsets[0]["effect"] == pytest.approx(-offsets[1]["effect"], abs=0.01)
    assert offsets[0]["gain"] == pytest.approx(offsets[1]["gain"], rel=0.02)
    trends = [each.table("checks").filter(name="time")["effect"].item() for each in (plain, mirror)]
    assert trends[0] == pytest.approx(-trends[1], abs=0.002)

    for metric, sign, tolerance in (("coverage_50", 1, 1), ("mean_log_residual", -1, 0.002), ("npde_mean", -1, 0.003)):
        one, other = (each.score(metric, target="posterior") for each in (plain, mirror))
        assert one["estimate"] == pytest.approx(sign * other["estimate"], abs=tolerance)
        ranges = [
            sorted([s * row["expected_lower"], s * row["expected_upper"]]) for s, row in ((1, one), (sign, other))
        ]
        assert_allclose(*ranges, atol=0.1 * np.ptp(ranges[0]))

    one, other = (each.table("residuals") for each in (plain, mirror))
    assert one["censored"].equals(-other["censored"])
    assert_allclose(one["ipred"], 1 / other["ipred"], rtol=1e-5)
    assert_allclose(one["one_step_score"], -other["one_step_score"], atol=0.02)
    assert one.filter(censored=-1)["npd"].mean() == pytest.approx(-other.filter(censored=1)["npd"].mean(), abs=0.15)

    one, other = (each.table("vpc") for each in (plain, mirror))
    for ours, theirs in (("above_limit", "below_limit"), ("below_limit", "above_limit")):
        shares = one.filter(statistic=ours), other.filter(statistic=theirs)
        assert_allclose(shares[0]["observed"], shares[1]["observed"])
        assert_allclose(shares[0]["simulated"], shares[1]["simulated"], atol=0.02)
    assert one.filter(statistic="p95")["observed"].is_null().equals(other.filter(statistic="p5")["observed"].is_null())


@pytest.mark.parametrize("estimator", ["likelihood", "least-squares"])
def test_a_mirror_image_has_the_mirrored_recalibration(mirrored, estimator):
    mirrored("score-frozen", "--target typical")
    results = mirrored("recalibrate", f"--method offset+dispersion --estimator {estimator} --target typical")
    plain, mirror = ({row["parameter"]: row["estimate"] for row in each.summary["estimates"]} for each in results)
    assert plain["offset"] == pytest.approx(-mirror["offset"], abs=0.003)
    assert plain["dispersion"] == pytest.approx(mirror["dispersion"], abs=0.005)
    assert plain["offset"] == pytest.approx(np.log(1.4), abs=0.12)
    assert plain["dispersion"] == pytest.approx(1.2, abs=0.15)


def test_a_true_model_holds_on_a_titrated_cohort_with_both_limits(desk):
    cohort = monitoring.simulate(1, 200, replace(monitoring.DESIGNS["both"], lloq=6.0, uloq=22.0))
    (desk.folder / "model.yaml").write_text(monitoring.MODEL_FILE)
    desk.write(data=monitoring.as_csv(cohort))
    result = desk.json("score-frozen model.yaml data.csv")
    assert result.summary["n_above_limit"] > 0.25 * result.summary["n_observations"]
    assert result.summary["verdict"] == "holds"
    offset = result.table("checks").filter(name="offset").row(0, named=True)
    assert abs(offset["effect"]) < 2.5 * offset["se"]
    for metric in ("coverage_90", "crps", "log_score", "mdpe", "npde_mean"):
        score = result.score(metric, target="posterior")
        assert score["expected_lower"] <= score["estimate"] <= score["expected_upper"], metric

    measured = sum((~subject.censored).sum() for subject in cohort)
    grid = sum(monitoring.log_likelihood(subject, monitoring.MODEL, 61, 6.0) for subject in cohort)
    assert result.summary["ofv_importance_sampling"] == pytest.approx(-2 * grid - measured * np.log(2 * np.pi), abs=0.2)


def test_a_simulation_is_censored_on_both_sides(desk):
    desk.write(model=LOG, data="TIME,DV,CENS,LLOQ,ULOQ 1,14,-1,5,14 2,9,0,5,.")
    new = desk.json("simulate model.yaml data.csv --replicates 200").table("simulations")
    expected = (pl.col("DV") < 5).cast(int) - ((pl.col("DV") > 14) & (pl.col("TIME") == 1)).cast(int)
    assert new["CENS"].equals(new.select(expected).to_series())
    assert set(new["CENS"]) == {-1, 0, 1}
