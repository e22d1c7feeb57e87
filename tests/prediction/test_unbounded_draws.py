"""Saturable elimination at steady state, where some draws exceed the capacity and so are unboundedly high.

Under a constant infusion the steady state is Km · R / (Vmax − R), so the oracle is a plain grid over Vmax.
"""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from support import engine_for, forecast

from nlmeval.prediction.averaging import average, evidence_by_row
from nlmeval.prediction.targets import STATUSES
from nlmeval.scoring.level_rows import level_rows
from nlmeval.specs.request import Request

SATURABLE = {
    "name": "saturable",
    "parameters": {"TVVMAX": 20, "KM": 5, "V": 50},
    "random_effects": {"eta": {"sd": 0.25}},
    "equations": "VMAX = TVVMAX * exp(eta)",
    "structure": {"odes": {"central": "-VMAX * central / (KM * V + central)"}},
    "observations": {"c": {"prediction": "central / V", "distribution": "lognormal", "sd": 0.2}},
}
ETAS = np.linspace(-1.5, 1.5, 60_001)
# The rate rises beyond the typical capacity and falls again. The third level is above a limit.
RATES = np.array([13.0, 18, 21, 22, 12])
LEVELS = np.array([7.0, 19, 60, 150, 5.5])
SIDES = np.array([0, 0, -1, 0, 0])


def steady_states(subject, rates, levels, sides):
    """Each rate is infused until steady state, and then sampled at once."""
    times = 500.0 * np.arange(len(rates))
    doses = pl.DataFrame({"ID": subject, "TIME": times, "AMT": 0, "RATE": rates, "SS": 1, "II": 0})
    samples = pl.DataFrame({"ID": subject, "TIME": times, "DV": levels, "CENS": sides})
    return pl.concat([doses, samples], how="diagonal").sort("TIME", maintain_order=True)


def latent(rate, vmax):
    with np.errstate(divide="ignore"):
        return 5 * rate / np.maximum(vmax - rate, 0)


class Grid:
    """The distribution of one of the levels, given the first `n_used`."""

    def __init__(self, row, n_used, typical_vmax=20):
        self.logs = np.log(latent(RATES[:, None], typical_vmax * np.exp(ETAS)))
        weights = norm.pdf(ETAS, 0, 0.25) * np.prod([self.likelihoods(used) for used in range(n_used)], axis=0)
        self.evidence = weights.sum()
        self.weights = weights / self.evidence
        self.row = row
        self.unbounded = self.weights[np.isinf(self.logs[row])].sum()

    def likelihoods(self, row):
        z = (np.log(LEVELS[row]) - self.logs[row]) / 0.2
        return norm.sf(z) if SIDES[row] else norm.pdf(z) / 0.2 / LEVELS[row]

    def below(self, value):
        return self.weights @ norm.cdf((np.log(value) - self.logs[self.row]) / 0.2)

    def latent_quantile(self, probability):
        return np.exp(self.logs[self.row][::-1][np.searchsorted(np.cumsum(self.weights[::-1]), probability)])

    @property
    def log_likelihood(self):
        return np.log(self.weights @ self.likelihoods(self.row))


def assert_is_quantile(value, below, unbounded, probability):
    if probability > 1 - unbounded:
        assert value == np.inf
    else:
        assert norm.ppf(below(value)) == pytest.approx(norm.ppf(probability), abs=0.02)


@pytest.fixture(scope="module")
def engine():
    return engine_for(SATURABLE, steady_states(1, RATES, LEVELS, SIDES))


@pytest.mark.parametrize("target", ["marginal", "posterior"])
def test_medians_intervals_and_scores_agree_with_a_grid(engine, target):
    found = forecast(engine, target, distributions=True)
    terms = level_rows(engine, found).terms()
    for row in range(len(RATES)):
        grid = Grid(row, row if target == "posterior" else 0)
        columns = {name: values[row] for name, values in found.columns.items()}
        assert columns["latent_median"] == pytest.approx(grid.latent_quantile(0.5), rel=0.01)
        for name, probability in (("lower", 0.025), ("measured_median", 0.5), ("upper", 0.975)):
            assert_is_quantile(columns[name], grid.below, grid.unbounded, probability)
        assert found.levels.log_likelihood[row] == pytest.approx(grid.log_likelihood, abs=0.02)
        assert found.levels.scores[row] == pytest.approx(norm.ppf(grid.below(LEVELS[row])), abs=0.02)
        if grid.unbounded > 1e-5:
            assert STATUSES[found.status[row]] == "unbounded"
            assert columns["latent_mean"] == columns["measured_mean"] == np.inf
            assert found.prediction[row] == columns["latent_median"]
        elif grid.unbounded == 0:
            assert STATUSES[found.status[row]] == "ok"
            assert found.prediction[row] == pytest.approx(
                grid.weights @ np.nan_to_num(np.exp(grid.logs[row])), rel=0.005
            )

    # Up to an upper limit the CRPS is finite, even with an unbounded share.
    grid = Grid(2, 2 if target == "posterior" else 0)
    values = np.linspace(0.01, 60, 200)
    assert terms["crps"][2, 0] == pytest.approx(np.trapezoid([grid.below(x) ** 2 for x in values], values), rel=0.03)


def test_an_average_mixes_the_unbounded_shares(engine):
    other = engine_for(
        SATURABLE | {"parameters": {"TVVMAX": 30, "KM": 5, "V": 50}}, steady_states(1, RATES, LEVELS, SIDES)
    )
    forecasts = [(each, forecast(each, "posterior", distributions=True)) for each in (engine, other)]
    mixed = average([(found, evidence_by_row(each, found)) for each, found in forecasts], Request(target="posterior"))
    for row in range(3):
        grids = [Grid(row, row, vmax) for vmax in (20, 30)]
        weights = np.array([grid.evidence for grid in grids]) / sum(grid.evidence for grid in grids)
        unbounded = weights @ [grid.unbounded for grid in grids]

        def below(value, grids=grids, weights=weights):
            return weights @ [grid.below(value) for grid in grids]

        assert mixed.predictive.unbounded[row] == pytest.approx(unbounded, abs=0.003)
        for name, probability in (("lower", 0.025), ("measured_median", 0.5), ("upper", 0.975)):
            assert_is_quantile(mixed.columns[name][row], below, unbounded, probability)
        assert np.isfinite(mixed.prediction[row])


def test_a_level_where_every_draw_is_unbounded_still_has_its_score():
    table = steady_states(1, np.array([10.0, 10, 10, 30]), np.array([5.0, 5, 5, 200]), 0)
    found = forecast(engine_for(SATURABLE, table), "posterior", distributions=True)
    assert found.prediction[3] == found.columns["lower"][3] == np.inf
    logs = np.log(latent(np.array([[10.0], [30]]), 20 * np.exp(ETAS)))
    weights = norm.pdf(ETAS, 0, 0.25) * norm.pdf(np.log(5), logs[0], 0.2) ** 3
    density = weights @ norm.pdf(np.log(200), logs[1], 0.2) / weights.sum() / 200
    assert found.levels.log_likelihood[3] == pytest.approx(np.log(density), abs=0.05)


def test_predict_says_what_is_unbounded(desk):
    desk.write(model=SATURABLE, data=steady_states(1, RATES, LEVELS, SIDES))
    targets = " ".join(f"--target {name}" for name in ("posterior", "map", "eta-mean", "typical"))
    result = desk.json(f"predict model.yaml data.csv {targets}", 6)
    typical = result.table("predictions").filter(target="typical")
    assert_allclose(typical["prediction"], latent(RATES, 20), rtol=1e-5)
    assert typical["status"].to_list() == ["ok", "ok", "unbounded", "unbounded", "ok"]
    assert any("steady state" in text for text in result.summary["warnings"])


def test_an_area_has_its_median_and_its_bounded_limit(desk):
    desk.write(model=SATURABLE, data="TIME,AMT,RATE,SS,II 0,180,15,1,12")
    area = desk.json("predict model.yaml data.csv --target marginal --auc 0:12").table("exposure").row(0, named=True)
    assert area["auc"] == pytest.approx(12 * latent(15, 20), rel=0.01)
    assert area["lower"] == pytest.approx(12 * latent(15, 20 * np.exp(0.25 * 1.96)), rel=0.01)
    assert (area["upper"], area["status"]) == (np.inf, "unbounded")


def test_simulated_levels_are_infinite_or_above_their_limit(desk):
    desk.write(
        model=SATURABLE,
        data=steady_states(1, np.array([15.0, 15]), 9.0, 0).with_columns(ULOQ=pl.Series([None] * 3 + [40])),
    )
    result = desk.json("simulate model.yaml data.csv --replicates 2000")
    new = result.table("simulations").drop_nulls("DV")
    unbounded = new.filter(TIME=0)["DV"].is_infinite()
    assert unbounded.mean() == pytest.approx(norm.cdf(np.log(15 / 20) / 0.25), abs=0.02)
    assert set(new.filter(TIME=500).filter(unbounded).select("DV", "CENS").rows()) == {(40, -1)}
    assert f"For {2 * unbounded.sum()} simulated levels" in result.summary["warnings"][0]


def titrated_cohort(n):
    """Simulated subjects whose rate is raised after a low level. One whose capacity is exceeded gives no level."""
    rng = np.random.default_rng(3)
    subjects = []
    for subject, vmax in enumerate(20 * np.exp(0.25 * rng.normal(size=n))):
        first = latent(12, vmax) * rng.lognormal(0, 0.2)
        rates = np.array([12.0, 21 if first < 3.5 else 14])
        levels = np.array([first, latent(rates[1], vmax) * rng.lognormal(0, 0.2)])
        if np.isfinite(levels).all():
            subjects.append(steady_states(subject, rates, levels, 0))
    return pl.concat(subjects)


def test_a_whole_study(desk):
    data = titrated_cohort(24)
    desk.write(model=SATURABLE, data=data)
    result = desk.json("score-frozen model.yaml data.csv")
    assert result.summary["verdict"] != "does-not-hold"
    for target in ("typical", "posterior"):
        assert result.score("crps", target=target)["estimate"] == np.inf
        for metric in ("mdape", "coverage_90", "log_score"):
            assert None not in result.score(metric, target=target).values(), (target, metric)
    assert result.score("bias", target="typical")["estimate"] == np.inf
    assert result.score("bias", target="typical")["upper"] is None

    rates = data["RATE"].drop_nulls().to_numpy()
    residuals = result.table("residuals")
    logs = np.log(latent(rates[:, None], 20 * np.exp(ETAS)))
    prior = norm.pdf(ETAS, 0, 0.25) / norm.pdf(ETAS, 0, 0.25).sum()
    z = (np.log(residuals["observed"].to_numpy())[:, None] - logs) / 0.2
    assert_allclose(norm.cdf(residuals["npd"]), norm.cdf(z) @ prior, atol=0.05)
    assert residuals["npde"].is_finite().fill_null(False).all()
    by_subject = (norm.pdf(z) / 0.2).reshape(-1, 2, len(ETAS)).prod(axis=1) @ prior
    exact = -2 * np.log(by_subject).sum() - len(rates) * np.log(2 * np.pi)
    assert result.summary["ofv_importance_sampling"] == pytest.approx(exact, abs=0.05)

    highest = result.table("vpc").filter(axis="time", statistic="p95").row(-1, named=True)
    assert np.isfinite(highest["simulated_lower"]) and highest["simulated_upper"] is None
    (estimate,) = desk.json("refit model.yaml data.csv --free TVVMAX").summary["estimates"]
    assert estimate["estimate"] == pytest.approx(20, rel=0.15)


def test_doses_far_beyond_any_capacity_are_refused(desk):
    desk.write(model=SATURABLE, data=titrated_cohort(3).with_columns(pl.col("RATE") * 1000))
    assert "data.csv:3: subject 0: the dose exceeds" in desk.run("score-frozen model.yaml data.csv", 6).stderr


def test_an_infinite_metric_picks_no_winner(desk):
    other = SATURABLE | {"name": "other", "parameters": {"TVVMAX": 15, "KM": 5, "V": 50}}
    desk.write(model=SATURABLE, other=other, data=titrated_cohort(6))
    assert "crps is infinite" in desk.run("compare model.yaml other.yaml data.csv --primary-metric crps", 2).stderr
