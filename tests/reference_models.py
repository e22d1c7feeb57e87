"""The models of the reference cases, written from their descriptions."""

import json

import polars as pl
from support import read, reference


def _effects(*variances):
    return {f"eta{i}": {"variance": variance} for i, variance in enumerate(variances, 1)}


def _observed(prediction, variance, **more):
    return {"c": {"prediction": prediction, "sd": f"sqrt({variance})", **more}}


_DEPOT = {"compartments": 1, "absorption": "first_order"}
_BASE = "CL = 4 * exp(eta1)\nV = 70 * exp(eta2)\nKA = exp(eta3)\n"
_PROPORTIONAL = "0.05 * prediction^2"
_ORAL = {
    "name": "oral",
    "random_effects": _effects(0.2, 0.2, 0.2),
    "equations": _BASE,
    "structure": _DEPOT,
    "observations": _observed("central / V", _PROPORTIONAL),
}
_FOUR = {"random_effects": _effects(*[0.2] * 4)}
_FIVE = {"random_effects": _effects(*[0.2] * 5)}
_TWO = (
    _ORAL
    | _FOUR
    | {
        "equations": _BASE + "V1 = V\nQ = 4\nV2 = 50 * exp(eta4)",
        "structure": _DEPOT | {"compartments": 2},
    }
)
_SATURABLE = "VMAX = 10000 * exp(eta1)\nV = 70 * exp(eta2)\nKA = exp(eta3)\nKM = 2500 * exp(eta4)\nC = central / V\n"
_SATURABLE_ODES = {"odes": {"depot": "-KA * depot", "central": "KA * depot - VMAX * C / (KM + C) - CL * C"}}

# (folder, suffix of its files) -> model
MAP_CASES = {
    ("map_estimates", "_oral_proportional"): _ORAL,
    ("map_estimates", "_oral_additive"): _ORAL | {"observations": _observed("central / V", "5000")},
    ("map_estimates", "_oral_combined"): _ORAL | {"observations": _observed("central / V", "5000 + " + _PROPORTIONAL)},
    ("map_estimates", "_oral_log_additive"): _ORAL | {"observations": _observed("log(central / V)", "0.05")},
    ("map_estimates", "_oral_lag"): _ORAL | _FOUR | {"dosing": {"depot": {"lag": "exp(eta4)"}}},
    ("map_estimates", "_zero_order"): _ORAL | {"dosing": {"central": {"duration": "4 * exp(eta3)"}}},
    ("map_estimates", "_two_compartment_oral"): _TWO,
    ("map_estimates", "_two_compartment_infusion"): _TWO,
    ("map_estimates", "_parent_metabolite"): _ORAL | _FIVE | {
        "equations": _BASE + "CLM = 2.5 * exp(eta4)\nVM = 60 * exp(eta5)",
        "structure": {"odes": {
            "depot": "-KA * depot",
            "central": "KA * depot - CL / V * central",
            "metabolite": "0.7 * CL / V * central - CLM / VM * metabolite",
        }},
        "observations": {
            "parent": _observed("central / V", _PROPORTIONAL, cmt=2)["c"],
            "metabolite": _observed("metabolite / VM", _PROPORTIONAL, cmt=3)["c"],
        },
    },
    ("michaelis_menten", "_saturable"): _ORAL | _FOUR | {
        "equations": _SATURABLE + "CL = 0", "structure": _SATURABLE_ODES,
    },
    ("michaelis_menten", "_saturable_plus_linear"): _ORAL | _FIVE | {
        "equations": _SATURABLE + "CL = 4 * exp(eta5)", "structure": _SATURABLE_ODES,
    },
    ("time_varying_covariates", "_map"): _ORAL | {
        "covariates": {"BW": {}, "SEX": {}},
        "covariate_carry": "next",
        "equations": _BASE.replace("4 *", "4 * (BW / 75)^1.5 * 0.75^SEX *"),
    },
    ("inter_occasion", ""): {
        "name": "methotrexate",
        "random_effects": _effects(0.266256, 0.233289, 0.430336, 0.4096)
        | {"kappa": {"variance": 0.027225, "per": "CYCLE"}},
        "covariances": [["eta1", "eta2", 0.002401], ["eta3", "eta4", 0.084164]],
        "equations": "CL = 7.1 * exp(eta1 + kappa)\nV1 = 25.1 * exp(eta2)\nQ = 0.15 * exp(eta3)\nV2 = 2.7 * exp(eta4)",
        "structure": {"compartments": 2},
        "observations": _observed("2.2 * central / V1", "0.2116 * prediction^2 + 225"),
    },
}  # fmt: skip

DOSING_PATTERNS = {
    "name": "patterns",
    "covariates": {"LAGT": {}, "BIOAV": {}, "DUR2": {}},
    "parameters": {"CL": 1.1, "V": 20, "KA": 1.5},
    "structure": _DEPOT,
    "dosing": {"central": {"lag": "LAGT", "bioavailability": "BIOAV", "duration": "DUR2"}},
    "observations": _observed("1000 * central / V", "1"),
}

VANCOMYCIN = {
    "name": "vancomycin",
    "covariates": {"WT": {"changes": "measured"}, "CRCL": {"changes": "measured"}},
    "covariate_carry": "next",
    "random_effects": _effects(0.0729, 0.0225, 0.2401, 1.69),
    "covariances": [["eta1", "eta2", 0.01]],
    "equations": "CL = 2.99 * (1 + 0.0154 * (CRCL * 1000 / 60 - 66)) * exp(eta1)\nV1 = 0.675 * WT * exp(eta2)\n"
    "Q = 2.28 * exp(eta3)\nV2 = 0.732 * WT * exp(eta4)",
    "structure": {"compartments": 2},
    "observations": _observed("central / V1", "1.6^2 + (0.15 * prediction)^2"),
}


def expected(folder):
    return json.loads(reference(folder, "expected.json").read_text())


def _split(values):
    effects = {name: {"variance": value} for name, value in values.items() if name.startswith("omega")}
    return {name: value for name, value in values.items() if name not in effects}, effects


def phenobarbital(stage):
    parameters, effects = _split(expected("phenobarbital")[f"{stage}_estimates"])
    for name, lower in {"theta1": 0, "theta2": 0, "theta3": -0.99, "sigma2": 0}.items():
        parameters[name] = {"value": parameters[name], "lower": lower}
    return {
        "name": "phenobarbital",
        "covariates": {"WGT": {}, "APGR": {}},
        "parameters": parameters,
        "random_effects": effects,
        "equations": "CL = theta1 * WGT * exp(omega2_CL)\nV = theta2 * WGT * exp(omega2_V)\n"
        "if APGR < 5:\n    V = V * (1 + theta3)\n",
        "structure": {"compartments": 1},
        "observations": _observed("central / V", "sigma2 * prediction^2"),
    }


def warfarin(stage):
    parameters, effects = _split(expected("warfarin_focei")[f"{stage}_estimates"])
    return {
        "name": "warfarin",
        "parameters": parameters,
        "random_effects": effects,
        "equations": "KA = exp(log_ka + omega2_ka)\nCL = exp(log_CL + omega2_CL)\nV = exp(log_V + omega2_V)",
        "structure": _DEPOT,
        "observations": _observed("central / V", "(sd_prop * prediction)^2 + sd_add^2"),
    }


def below_limit(run):
    """The model and the data, on the concentration scale."""
    values = expected("blq_m3")[run]
    omega = values["omega"]
    names = ("CL", "V1", "Q", "V2")
    model = {
        "name": "below-limit",
        "parameters": {f"mu{i}": mu for i, mu in enumerate(values["mu"], 1)} | {"sigma": values["sd"]},
        "random_effects": _effects(*(omega[i][i] for i in range(4))),
        "covariances": [[f"eta{i + 1}", f"eta{j + 1}", omega[i][j]] for i in range(4) for j in range(i)],
        "equations": "\n".join(f"{name} = exp(mu{i} + eta{i})" for i, name in enumerate(names, 1)),
        "structure": {"compartments": 2},
        "observations": {"c": {"prediction": "central / V1", "distribution": "lognormal", "sd": "sigma"}},
    }
    level = pl.when(pl.col("BLQ") == 1).then(-3.5).otherwise("DV").exp()
    data = read(reference("blq_m3", "data.csv")).with_columns(DV=level, CENS="BLQ", MDV=pl.col("EVID")).drop("BLQ")
    return model, data
