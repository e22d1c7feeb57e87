"""Log scores, normal scores and interval limits far into the tails, against grids and closed forms."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from integration_accuracy import log_densities_by_quadrature
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_ndtr, logsumexp
from support import IV, LOG, ORAL, as_odes, engine_for, forecast
from tail_accuracy import Case, Grid
from workloads import workload, workload_model

from nlmeval.base.executor import workers
from nlmeval.prediction.averaging import average, evidence_by_row
from nlmeval.prediction.targets import STATUSES
from nlmeval.scoring.assessment import assess
from nlmeval.scoring.calibration import calibrate
from nlmeval.scoring.level_rows import level_rows
from nlmeval.scoring.outputs import scored
from nlmeval.specs.request import Request

SCORES = np.array([-8, -6, -4, -2.5, -1, 0, 1, 2.5, 4, 6, 8])
COARSE = (801, 401)


def levels_of(engine, target="posterior", **options):
    return forecast(engine, target, distributions=True, **options).levels


def constant(sd, error, typical=12):
    """A model under which the log levels are jointly normal."""
    return {
        "name": "constant",
        "random_effects": {"eta": {"sd": sd}},
        "observations": {"c": {"prediction": f"{typical} * exp(eta)", "sd": error, "distribution": "lognormal"}},
    }


def one_each(levels):
    return pl.DataFrame({"ID": np.arange(len(levels)), "TIME": 1, "DV": levels})


def conditional(covariance, residuals, row, used):
    """The normal distribution of one log residual given some others."""
    gain = np.linalg.solve(covariance[np.ix_(used, used)], covariance[used, row])
    return stats.norm(gain @ residuals[used], np.sqrt(covariance[row, row] - gain @ covariance[used, row]))


@pytest.mark.parametrize(
    "case",
    [
        Case("additive", 0.02),
        Case("additive", 0.2, ((2, 19.0),)),
        Case("proportional", 0.05),
        Case("proportional", 0.2, ((2, 19.0),)),
        Case("combined", 0.02, ((2, 14.0), (6, 11.0))),
        Case("combined", 0.1, ((2, 19.0),)),
        Case("lognormal", 0.02, ((2, 19.0),)),
        Case("lognormal", 0.2),
    ],
    ids=str,
)
def test_out_to_eight_sds_against_a_grid(case):
    grid = Grid(case, COARSE)
    levels = grid.levels_at(SCORES)
    scores = np.array([grid.score(level) for level in levels])
    assert_allclose(scores, SCORES, atol=0.5)
    engine = engine_for(case.model(), case.table(levels))
    last = engine.data.time[engine.data.is_level] == case.time
    result = forecast(engine, "posterior" if case.earlier else "typical", distributions=True, level=0.9999)
    assert_allclose(result.levels.log_likelihood[last], [grid.log_density(level) for level in levels], atol=0.05)
    assert_allclose(result.levels.scores[last], scores, atol=0.04)
    limits = [grid.score(result.columns[name][last][0]) for name in ("lower", "upper")]
    assert_allclose(limits, stats.norm.interval(0.9999), atol=0.03)
    assert not result.levels.unstable.any()


def test_odes_and_censored_levels():
    case = Case("combined", 0.1, ((2, 19.0),))
    grid = Grid(case, COARSE)
    levels = grid.levels_at(SCORES)
    table = case.table(levels).with_columns(CENS=(pl.col("TIME") == case.time).cast(pl.Int64))
    found = levels_of(engine_for(as_odes(case.model()), table)).log_likelihood[1::2]
    assert_allclose(found, log_ndtr([grid.score(level) for level in levels]), atol=0.05)


def test_one_step_ahead_scores_add_up_to_the_marginal_likelihood():
    rng = np.random.default_rng(4)
    tables, exact = [], 0.0
    for subject in range(30):
        times = np.array([2.0, 6.0, 10.0])
        latent = Grid.curve(*rng.normal(size=2), times)
        levels = latent * (1 + 0.15 * rng.normal(size=3))
        levels[1] *= 3 if subject % 10 == 0 else 1
        case = Case("combined", 0.15, tuple(zip(times[:2], levels[:2], strict=True)))
        grid = Grid(case, (161, 161))
        exact += grid.log_evidence + grid.log_density(levels[2])
        tables.append(case.table(levels[2:]).with_columns(ID=subject))
    total = levels_of(engine_for(case.model(), pl.concat(tables))).log_likelihood.sum()
    assert 2 * total == pytest.approx(2 * exact, abs=0.1)


@pytest.mark.parametrize("name", ["tdm", "oral"])
def test_three_random_effects_against_quadrature(name):
    engine = engine_for(workload_model(name), workload(name, 8, seed=5))
    assert_allclose(levels_of(engine).log_likelihood, log_densities_by_quadrature(engine, points=57), atol=0.05)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    sd=st.floats(0.1, 0.8),
    error=st.floats(0.02, 0.2),
    scores=st.lists(st.floats(-8, 8), min_size=1, max_size=3),
)
def test_any_levels_of_a_log_linear_model_score_as_the_closed_form(sd, error, scores):
    covariance = sd**2 + error**2 * np.eye(len(scores))
    residuals = np.linalg.cholesky(covariance) @ scores
    levels = 12 * np.exp(residuals)
    found = levels_of(
        engine_for(constant(sd, error), pl.DataFrame({"ID": 1, "TIME": range(len(scores)), "DV": levels}))
    )
    exact = [conditional(covariance, residuals, k, np.arange(k)).logpdf(r) for k, r in enumerate(residuals)]
    assert_allclose(found.log_likelihood, exact - np.log(levels), atol=0.05)
    assert_allclose(found.scores, scores, atol=0.04)


@pytest.mark.parametrize(
    ("options", "used", "weight"),
    [
        ({"covariates": "recorded"}, [0, 1, 2], 4),
        ({"covariates": "known"}, [0, 1, 2], 2),
        ({"covariates": "baseline"}, [0, 1, 2], 1),
        ({"using": "first:1"}, [0], 1),
        ({"using": "last:1"}, [2], 2),
        ({"using": "before:2.5"}, [0, 1], 1),
        ({"using": "earlier:OCC"}, [0, 1], 1),
        ({"lead": 1.5}, [0, 1], 1),
        ({"using": "all"}, [0, 1, 2, 3], 4),
    ],
    ids=str,
)
def test_an_outlier_under_each_rule(options, used, weight):
    model = constant(0.4, 0.05, typical="12 * WT")
    model |= {"covariates": {"WT": {"changes": "measured"}}, "covariate_carry": "previous"}
    levels = np.array([14, 15, 27, 80])
    table = pl.DataFrame({"ID": 1, "TIME": [1, 2, 3, 4], "DV": levels, "WT": [1, 1, 2, 4], "OCC": [1, 1, 2, 2]})
    weights = np.minimum([1, 1, 2, 4], weight)
    residuals = np.log(levels / (12 * weights))
    # The fifth is a new measurement at the last time.
    exact = conditional(0.16 + 0.0025 * np.eye(5), residuals, 4, np.array(used))
    found = levels_of(engine_for(model, table), **options)
    assert found.log_likelihood[3] == pytest.approx(exact.logpdf(residuals[3]) - np.log(80), abs=0.05)
    assert found.scores[3] == pytest.approx((residuals[3] - exact.mean()) / exact.std(), abs=0.04)


def test_levels_at_one_time_are_each_scored_on_the_earlier_ones():
    levels = np.array([14, 20, 21])
    residuals = np.log(levels / 12)
    exact = conditional(0.16 + 0.0025 * np.eye(3), residuals, 1, np.array([0]))
    found = levels_of(engine_for(constant(0.4, 0.05), pl.DataFrame({"ID": 1, "TIME": [1, 2, 2], "DV": levels})))
    assert_allclose(found.log_likelihood[1:], exact.logpdf(residuals[1:]) - np.log(levels[1:]), atol=0.05)


def test_a_dozen_random_effects_by_occasion():
    model = LOG | {
        "random_effects": {"eta": {"sd": 0.4}, "kappa": {"sd": 0.2, "per": "OCC"}},
        "observations": {"c": {"prediction": "exp(eta + kappa)", "distribution": "lognormal", "sd": 0.05}},
    }
    occasion = np.repeat(np.arange(11), 2)
    covariance = 0.16 + 0.04 * (occasion[:, None] == occasion) + 0.0025 * np.eye(22)
    scores = np.random.default_rng(1).normal(size=22)
    scores[[8, 19, 20]] = 8, -6, -8
    residuals = np.linalg.cholesky(covariance) @ scores
    table = pl.DataFrame({"ID": 1, "TIME": range(22), "DV": np.exp(residuals), "OCC": occasion})
    found = levels_of(engine_for(model, table))
    exact = [conditional(covariance, residuals, k, np.arange(k)).logpdf(r) - r for k, r in enumerate(residuals)]
    assert_allclose(found.log_likelihood, exact, atol=0.05)
    assert_allclose(found.scores, scores, atol=0.04)


def test_a_level_that_two_modes_explain():
    """A small volume and a large one both give a low trough; the next level tells them apart."""
    model = IV | {
        "parameters": {"CL": 2},
        "random_effects": {"eta": {"variance": 0.5}},
        "equations": "V = 20 * exp(eta)",
        "observations": {"c": {"prediction": "central / V", "sd": "0.05 * prediction + 0.001"}},
    }
    eta = np.linspace(-7, 7, 40_001)
    volume = 20 * np.exp(eta)
    latent = 100 / volume * np.exp(-2 / volume * np.array([[10], [24]]))
    for levels in ([0.1, 0.1], [0.1, 0.13], [1, 0.04], [1, 0.4]):
        terms = stats.norm.logpdf(np.array(levels)[:, None], latent, 0.05 * latent + 0.001)
        evidences = logsumexp(np.vstack([stats.norm.logpdf(eta, 0, 0.5**0.5), terms]).cumsum(axis=0), axis=1)
        found = levels_of(engine_for(model, f"TIME,AMT,DV 0,100,. 10,.,{levels[0]} 24,.,{levels[1]}"))
        assert_allclose(found.log_likelihood, np.diff(evidences), atol=0.05)


def test_a_level_that_the_lag_may_precede():
    """Draws whose lag has not ended predict zero with no error at all."""
    model = ORAL | {
        "random_effects": {"eta": {"sd": 0.4}},
        "dosing": {"depot": {"lag": "0.5 * exp(eta)"}},
        "observations": {"c": {"prediction": "central / V", "sd": "0.05 * prediction"}},
    }
    eta = np.linspace(-5, np.log(2) - 1e-9, 200_001)
    since = 1 - 0.5 * np.exp(eta)
    latent = 5 / 0.9 * (np.exp(-0.1 * since) - np.exp(-since))
    log_weights = stats.norm.logpdf(eta, 0, 0.4) + np.log(eta[1] - eta[0])
    levels = [0.1, 0.5, 2, 3.3, 3.9]
    exact = [logsumexp(log_weights + stats.norm.logpdf(level, latent, 0.05 * latent)) for level in levels]
    table = "ID,TIME,AMT,DV " + " ".join(f"{i},0,100,. {i},1,.,{level}" for i, level in enumerate(levels))
    assert_allclose(levels_of(engine_for(model, table), "typical").log_likelihood, exact, atol=0.05)


def test_a_model_without_random_effects():
    model = LOG | {"random_effects": {}, "observations": {"c": {"prediction": "10", "sd": 1}}}
    scores = np.array([-9, 0.5, 6, 60])
    result = forecast(engine_for(model, one_each(10 + scores)), "typical", distributions=True, level=1 - 1e-9)
    assert_allclose(result.levels.log_likelihood, stats.norm.logpdf(scores), atol=1e-6)
    assert_allclose(result.levels.scores, scores, atol=1e-6)
    assert_allclose(result.columns["upper"], 10 + stats.norm.isf(5e-10), atol=0.01)


@pytest.mark.parametrize("target", ["typical", "marginal", "map", "eta-mean", "posterior"])
def test_a_recalibrated_model(target):
    offset, slope, dispersion = 0.3, 0.9, 1.5
    adjustment = {"c": {"offset": offset, "slope": slope, "dispersion": dispersion}}
    settings_ = {"method": "slope+dispersion", "target": target, "using": "previous", "covariates": "recorded"}
    model = constant(0.4, 0.05) | {"calibration": settings_ | {"endpoints": adjustment}}
    frozen = stats.norm(0, np.hypot(0.4, 0.05))
    if target not in ("typical", "marginal"):
        frozen = conditional(0.16 + 0.0025 * np.eye(2), np.log([20 / 12]), 1, np.array([0]))
    exact = stats.norm(offset + slope * (np.log(12) + frozen.mean()), dispersion * frozen.std())
    logs = exact.mean() + exact.std() * SCORES
    table = "ID,TIME,DV " + " ".join(f"{i},1,20 {i},2,{level}" for i, level in enumerate(np.exp(logs)))
    found = levels_of(engine_for(model, table), target)
    assert_allclose(found.log_likelihood[1::2], exact.logpdf(logs) - logs, atol=0.05)
    assert_allclose(found.scores[1::2], SCORES, atol=0.04)


def test_an_average_is_the_mixture_of_its_members():
    members, log_weights, parts = [], [], []
    levels = 20 * np.exp(np.array([-0.9, -0.3, 0, 0.5, 1.1]))
    table = "ID,TIME,DV " + " ".join(f"{i},1,20 {i},2,{level}" for i, level in enumerate(levels))
    for sd, error in ((0.4, 0.05), (0.15, 0.1)):
        engine = engine_for(constant(sd, error), table)
        result = forecast(engine, "posterior", distributions=True, level=0.9999)
        members.append((result, evidence_by_row(engine, result)))
        log_weights.append([stats.norm.logpdf(np.log(20 / 12), 0, np.hypot(sd, error))])
        parts.append(conditional(sd**2 + error**2 * np.eye(2), np.log([20 / 12]), 1, np.array([0])))
    log_weights -= logsumexp(log_weights)

    def scores_of(values):
        below = sum(np.exp(w) * part.cdf(np.log(values / 12)) for w, part in zip(log_weights, parts, strict=True))
        above = sum(np.exp(w) * part.sf(np.log(values / 12)) for w, part in zip(log_weights, parts, strict=True))
        return np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above))

    mixed = average(members, Request(target="posterior", level=0.9999))
    rows = level_rows(engine, mixed)
    exact = logsumexp(log_weights + [part.logpdf(np.log(levels / 12)) for part in parts], axis=0) - np.log(levels)
    assert_allclose(rows.terms()["log_score"][1::2, 0], -exact, atol=0.05)
    assert_allclose(rows.scores[1::2], scores_of(levels), atol=0.04)
    limits = np.array([mixed.columns[name][1] for name in ("lower", "upper")])
    assert_allclose(scores_of(limits), stats.norm.interval(0.9999), atol=0.04)


def test_one_outlier_in_a_hundred_does_not_reverse_a_ranking():
    """The rival has the wrong centre, but an error so wide that few draws score the outlier well."""
    levels = 12 * np.exp(np.hypot(0.5, 0.05) * np.append(stats.norm.ppf((np.arange(99) + 0.5) / 99), 6))
    means = {}
    for name, (sd, error, typical) in {"true": (0.5, 0.05, 12), "rival": (0.3, 0.4, 16)}.items():
        result = scored(assess(engine_for(constant(sd, error, typical), one_each(levels)), Request()), ())
        exact = stats.lognorm(np.hypot(sd, error), scale=typical)
        means[name] = result.frames["typical"]["log_score"].mean()
        assert means[name] == pytest.approx(-exact.logpdf(levels).mean(), abs=0.005)
        assert 1 - result.predictions["quantile"][-1] == pytest.approx(exact.sf(levels[-1]), rel=0.05)
    assert means["true"] < means["rival"]


@pytest.mark.parametrize("spread", [0.6, 1, 2])
def test_dispersion_with_an_outlier_and_a_narrow_error(spread):
    scores = spread * np.append(stats.norm.ppf((np.arange(49) + 0.5) / 49), 5)
    engine = engine_for(constant(0.5, 0.02), one_each(12 * np.exp(np.hypot(0.5, 0.02) * scores)))
    rows = level_rows(engine, forecast(engine, "typical", distributions=True))
    estimate = calibrate(rows, "dispersion", "observation").estimates["dispersion"].value
    assert estimate == pytest.approx(np.sqrt(np.mean(scores**2)), rel=0.02)


def test_no_later_level_and_no_other_subject_changes_a_score():
    table = workload("tdm", 4).with_row_index().with_columns(DV=pl.col("DV") * (1 + 3 * (pl.col("index") % 3 == 0)))
    model = workload_model("tdm")

    def results(rows):
        engine = engine_for(model, rows.drop("index"))
        result = forecast(engine, "posterior", distributions=True, level=0.9999)
        values = {"score": result.levels.scores, "log": result.levels.log_likelihood, "upper": result.columns["upper"]}
        return rows.filter(EVID=0).select("index").with_columns(**values).sort("index")

    whole = results(table)
    assert whole["score"].abs().max() > 4
    early = table.filter(pl.col("TIME") < 100, pl.col("ID") > 1)
    with workers(1):
        part = results(early.with_columns(ID=10 - pl.col("ID")).sort("ID", maintain_order=True))
    assert_array_equal(part, whole.filter(pl.col("index").is_in(part["index"].implode())))


def test_a_level_does_not_change_its_own_interval():
    usual, outlying = (
        forecast(engine_for(constant(0.5, 0.05), one_each([level])), "marginal", distributions=True, level=0.9999)
        for level in (12, 300)
    )
    assert_array_equal(usual.predictive.knots, outlying.predictive.knots)
    assert usual.columns["upper"] == outlying.columns["upper"]


def test_a_level_that_no_subject_could_have_is_reported():
    model = LOG | {"observations": {"c": {"prediction": "10 + (eta > 0)", "sd": "1e-200"}}}
    result = forecast(engine_for(model, one_each([1e60])), "typical", distributions=True)
    assert STATUSES[result.status[0]] == "unstable-integral"
