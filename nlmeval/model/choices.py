"""Words that both model files and options use. Imports nothing, so that `--help` stays quick."""

from typing import Literal

Target = Literal["typical", "marginal", "map", "eta-mean", "posterior"]
Point = Literal["latent-mean", "latent-median", "measured-mean", "measured-median"]
CovariateRule = Literal["recorded", "known", "baseline"]
Method = Literal["offset", "slope", "dispersion", "offset+dispersion", "slope+dispersion"]
Weight = Literal["tapered", "subject", "observation"]
Estimator = Literal["likelihood", "focei"]
CalibrationEstimator = Literal["likelihood", "least-squares"]
