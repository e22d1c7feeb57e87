"""Whether a model misses the levels by so much that no conclusion can turn on the precision of its scores."""

import numpy as np

from nlmeval.engine.core import Engine
from nlmeval.prediction.inference import infer

_GROSS_RESIDUAL = 6.0  # in residual SDs, which costs 18 in the log score
_GROSS_SHARE = 0.2  # of the levels; far more than the stray outliers of a sound model


@np.errstate(all="ignore")
def misses_grossly(engine: Engine) -> bool:
    """Say whether many levels lie far from their subjects' own best fits, as under a placeholder's residual error."""
    data = engine.data
    measured = data.is_level & ~data.censored
    if engine.model.is_bound or not measured.any():  # the engine does not know such a calibration
        return False
    jobs = engine.subject_jobs(used=data.is_level, wanted=measured)
    modes = infer(engine, jobs).modes
    fit = engine.at_points(jobs, np.nan_to_num(modes))
    levels = data.level[measured]
    residuals = np.where(engine.lognormal[measured], np.log(levels / fit.mean[:, 0]), levels - fit.mean[:, 0])
    return bool(np.mean(np.abs(residuals / fit.sd[:, 0]) > _GROSS_RESIDUAL) > _GROSS_SHARE)
