"""Against NONMEM and PsN, within each case's stated tolerances."""

import numpy as np
import polars as pl
import pytest
import reference_models as cases
from numpy.testing import assert_allclose
from support import as_odes, engine_for, forecast, read, reference

from nlmeval.estimation.focei import Objective
from nlmeval.estimation.objectives import exact_objective
from nlmeval.prediction.parameters import parameter_table


def columns(table, prefix):
    return table.select(pl.col(f"^{prefix}\\d$")).to_numpy()


def compare(engine, folder, suffix="", pred=1e-6, ipred=1e-3, eta=1e-3, obj=0.005, absolute=False):
    rows = read(reference(folder, f"expected_observations{suffix}.csv"))
    subjects = read(reference(folder, f"expected_subjects{suffix}.csv"))
    fit = forecast(engine, "map", using="all")
    listed = np.isin(engine.data.table["ROW"].cast(int).to_numpy()[fit.records], rows["ROW"])
    for ours, column, tolerance in ((forecast(engine, "typical"), "PRED", pred), (fit, "IPRED", ipred)):
        assert_allclose(
            ours.prediction[listed], rows[column], rtol=tolerance * (not absolute), atol=tolerance * absolute
        )
    assert_allclose(fit.inference.effect_modes.reshape(len(subjects), -1), columns(subjects, "ETA"), atol=eta)
    objective = Objective(engine).of_model()
    assert_allclose(objective.contributions, subjects["OBJ"], atol=obj)
    return objective.total


@pytest.mark.parametrize(("folder", "suffix"), cases.MAP_CASES)
def test_map_estimates(folder, suffix):
    engine = engine_for(cases.MAP_CASES[folder, suffix], reference(folder, f"data{suffix}.csv"))
    compare(engine, folder, suffix, absolute="log" in suffix)


def test_lognormal_objective_is_on_the_log_scale():
    model = cases.MAP_CASES["map_estimates", "_oral_log_additive"]
    model = model | {"observations": {"c": {"prediction": "central / V", "distribution": "lognormal", "sd": 0.05**0.5}}}
    data = read(reference("map_estimates", "data_oral_log_additive.csv")).with_columns(pl.col("DV").exp())
    subjects = read(reference("map_estimates", "expected_subjects_oral_log_additive.csv"))
    assert_allclose(Objective(engine_for(model, data)).of_model().contributions, subjects["OBJ"], atol=0.005)


def test_phenobarbital():
    data = reference("phenobarbital", "data.csv")
    total = compare(engine_for(cases.phenobarbital("final"), data), "phenobarbital", "", 2e-4, 2e-4, 1e-4, 1e-3)
    assert total == pytest.approx(586.276056, abs=1e-3)
    assert Objective(engine_for(cases.phenobarbital("initial"), data)).of_model().total == pytest.approx(
        587.366441, abs=1e-3
    )


def test_warfarin():
    data = reference("warfarin_focei", "data.csv")
    total = compare(engine_for(cases.warfarin("final"), data), "warfarin_focei", "", 2e-4, 2e-4, 2e-4, 2e-3)
    assert total == pytest.approx(423.327289, abs=2e-3)
    assert Objective(engine_for(cases.warfarin("initial"), data)).of_model().total == pytest.approx(
        558.485023, abs=2e-3
    )


def test_wang_objectives():
    def model(sd):
        observations = {"c": {"prediction": "10 * exp(-0.5 * exp(eta) * t)", "sd": sd}}
        return {"name": "wang", "random_effects": {"eta": {"variance": 0.04}}, "observations": observations}

    data = reference("wang2007_objective", "data.csv")
    total = compare(engine_for(model("sqrt(0.1) * prediction"), data), "wang2007_objective", "", 1e-4, 1e-4, 1e-4, 1e-3)
    assert total == pytest.approx(39.458, abs=1e-3)
    assert Objective(engine_for(model("sqrt(0.1)"), data)).of_model().total == pytest.approx(-2.059, abs=1e-3)


@pytest.mark.parametrize("form", [dict, as_odes])
def test_dosing_patterns(form):
    engine = engine_for(form(cases.DOSING_PATTERNS), reference("dosing_patterns", "data.csv"))
    table, samples = read(reference("dosing_patterns", "expected.csv")), ~engine.data.is_dose
    assert_allclose(engine.typical().mean[samples], table["CP"].to_numpy()[samples], rtol=1e-4, atol=1e-6)
    assert engine.typical().tied[samples & (table["TIE"] == 1).to_numpy()].all()


def test_changing_weight():
    model = cases.DOSING_PATTERNS | {
        "covariates": {"WT": {}},
        "covariate_carry": "next",
        "parameters": {"V": 20, "KA": 1.5},
        "equations": "CL = 1.1 * (WT / 70)^0.75",
        "dosing": {},
    }
    engine = engine_for(model, reference("time_varying_covariates", "data_weight.csv"))
    table, samples = read(reference("time_varying_covariates", "expected_weight.csv")), ~engine.data.is_dose
    assert_allclose(engine.typical().mean[samples], table["CP"].to_numpy()[samples], rtol=1e-4)
    clearances = parameter_table(engine, forecast(engine, "map", using="all"))["CL"]
    assert_allclose(clearances, table["CL"].to_numpy()[samples], rtol=1e-4)


@pytest.mark.parametrize("n_used", [1, 2, 3, 4])
def test_sequential_forecasts(n_used):
    engine = engine_for(cases.VANCOMYCIN, reference("vancomycin_sequential", "data.csv"))
    table = read(reference("vancomycin_sequential", "expected.csv")).filter(N_USED=n_used, USED=0)
    ours = forecast(engine, "map", using=f"first:{n_used}", covariates="recorded")
    rows = np.searchsorted(ours.records, table["ROW"].to_numpy() - 1)
    assert_allclose(ours.prediction[rows], table["IPRED"], rtol=1e-3)
    assert (ours.information.n_used[rows] == n_used).all()


def test_censored_modes_and_laplace_objective():
    engine = engine_for(*cases.below_limit("laplace"))
    subjects = read(reference("blq_m3", "expected_subjects_laplace.csv"))
    stable = (subjects["UNSTABLE"] == 0).to_numpy()
    modes = forecast(engine, "map", using="all").inference.effect_modes.reshape(-1, 4)
    assert_allclose(modes[stable], columns(subjects, "ETA")[stable], atol=1e-3)
    contributions = Objective(engine).of_model().contributions[stable]
    assert_allclose(contributions, subjects["OBJ"].to_numpy()[stable], atol=0.005)
    assert contributions.sum() == pytest.approx(-126.3909, abs=0.02)


def test_censored_posterior_and_marginal_likelihood():
    engine = engine_for(*cases.below_limit("importance_sampling"))
    subjects = read(reference("blq_m3", "expected_subjects_importance_sampling.csv"))
    moments = forecast(engine, "posterior", using="all").inference.moments
    mu = cases.expected("blq_m3")["importance_sampling"]["mu"]
    errors = moments.means.reshape(-1, 4) + mu - columns(subjects, "PHI")
    assert np.sqrt(np.mean(errors**2)) < 0.015
    assert np.abs(errors).max() < 0.06
    variances = subjects.select(f"PHC{i}_{i}" for i in range(1, 5)).to_numpy()
    assert_allclose(moments.sds.reshape(-1, 4) ** 2, variances, rtol=0.35)
    exact = exact_objective(engine, seed=1)
    assert_allclose(exact.exact, subjects["OBJ"], atol=0.2)
    assert exact.total == pytest.approx(-125.345, abs=1.0)
