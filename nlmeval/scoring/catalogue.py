"""The metrics by name: what each is, and what a perfect model would score. Light enough for any command to import."""

from typing import NamedTuple


class Metric(NamedTuple):
    rows: str  # which rows it is defined on: a key of ROW_RULES
    ideal: float | None  # None: the lower the better
    title: str
    formula: str
    unit: str = ""


ROW_RULES = {
    "quantified": "levels that are not censored",
    "relative": "uncensored levels above zero",
    "logarithmic": "uncensored levels above zero with a prediction above zero",
    "interval": "uncensored levels with a predictive distribution",
    "likelihood": "all levels with a predictive distribution, censored ones included",
    "normalised": "all levels, censored ones imputed below their limit",
}

METRICS = {
    "bias": Metric("quantified", 0, "Bias", "mean(P − O)", "level"),
    "rmse": Metric("quantified", 0, "RMSE", "√mean((P − O)²)", "level"),
    "relative_bias": Metric("relative", 0, "Relative bias", "mean PE", "%"),
    "relative_rmse": Metric("relative", 0, "Relative RMSE", "√mean(PE²)", "%"),
    "mape": Metric("relative", 0, "MAPE", "mean |PE|", "%"),
    "mdpe": Metric("relative", 0, "MDPE", "median PE", "%"),
    "mdape": Metric("relative", 0, "MDAPE", "median |PE|", "%"),
    "f20": Metric("relative", 100, "Within 20%", "share with |PE| ≤ 20", "%"),
    "f30": Metric("relative", 100, "Within 30%", "share with |PE| ≤ 30", "%"),
    "mean_log_residual": Metric("logarithmic", 0, "Mean log residual", "mean(log O − log P)"),
    "rms_log_residual": Metric("logarithmic", 0, "RMS log residual", "√mean((log O − log P)²)"),
    "calibration_intercept": Metric("logarithmic", 0, "Calibration intercept", "a in log O = a + b log P"),
    "calibration_slope": Metric("logarithmic", 1, "Calibration slope", "b in log O = a + b log P"),
    "coverage_50": Metric("interval", 50, "50% coverage", "share of O in the central 50% interval", "%"),
    "coverage_90": Metric("interval", 90, "90% coverage", "share of O in the central 90% interval", "%"),
    "coverage_95": Metric("interval", 95, "95% coverage", "share of O in the central 95% interval", "%"),
    "crps": Metric("interval", 0, "CRPS", "mean ∫(F(y) − [y ≥ O])² dy", "level"),
    "log_score": Metric("likelihood", None, "Log score", "mean −log p(O); −log F(limit) if censored"),
    "npde_mean": Metric("normalised", 0, "NPDE mean", "mean NPDE"),
    "npde_variance": Metric("normalised", 1, "NPDE variance", "variance of NPDE"),
}

EVIDENCE = {
    "frozen_external": "the model as published; these outcomes never informed it",
    "post_update_fit": "scored on the subjects that the update was estimated from; a fit, not a validation",
    "held_out": "scored on subjects that nothing in the study had scored before the update was made",
    "held_out_reused": "scored on subjects outside the update, but whose outcomes had been seen and may have guided it",
    "cross_validated": "the whole update repeated inside subject-level folds",
    "selected": "the winner of a comparison, scored on the subjects that chose it; optimistic",
    "individual_fit": "each level informed its own prediction; a fit, not a forecast",
}
