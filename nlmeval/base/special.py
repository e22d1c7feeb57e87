"""SciPy's distribution functions, from its compiled module alone if `cli.startup` has loaded that."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["chdtr", "chdtrc", "chdtri", "erfcx", "log_ndtr", "ndtr", "ndtri", "ndtri_exp", "stdtr", "stdtrit"]

if TYPE_CHECKING:
    from scipy.special import chdtr, chdtrc, chdtri, erfcx, log_ndtr, ndtr, ndtri, ndtri_exp, stdtr, stdtrit
else:
    _compiled = sys.modules.get("scipy.special._ufuncs")
    for _name in __all__:
        globals()[_name] = getattr(_compiled, _name, None) or getattr(import_module("scipy.special"), _name)
