"""External evaluation and minimal updating of population PK models.

import nlmeval

study = nlmeval.Study("my-study")
frozen = study.score_frozen("model.yaml", "data.csv", holdout=0.3)
updated = study.refit("model.yaml", "data.csv", free=["TVCL"]).model
study.evaluate(updated, "data.csv")
"""

TYPE_CHECKING = False  # spares the import of `typing`; type checkers take the name as true
if TYPE_CHECKING:
    from nlmeval.api.functions import check, load_model, predict, simulate
    from nlmeval.api.study import Study
    from nlmeval.base.errors import InputError, NlmevalError, NumericalError, RuleError
    from nlmeval.formats.exporting.exporter import export
    from nlmeval.formats.importing import import_mrgsolve, import_nlmixr2
    from nlmeval.formats.nonmem.importer import import_nonmem
    from nlmeval.model.definition import Model
    from nlmeval.model.loading import built_in_models
    from nlmeval.results.check import DataCheck, ModelsCheck
    from nlmeval.results.comparison import Comparison
    from nlmeval.results.evaluation import Evaluation
    from nlmeval.results.frozen import FrozenScore
    from nlmeval.results.monitoring import Monitoring
    from nlmeval.results.predictions import Prediction, Simulation
    from nlmeval.results.study import PlanRun, Report, Status
    from nlmeval.results.updates import Recalibration, Refit

__version__ = "0.6.1"

# Each name is imported when it is first used, so that `import nlmeval` takes no time.
_MODULES = {
    "api.functions": ("check", "load_model", "predict", "simulate"),
    "api.study": ("Study",),
    "base.errors": ("InputError", "NlmevalError", "NumericalError", "RuleError"),
    "formats.exporting.exporter": ("export",),
    "formats.importing": ("import_mrgsolve", "import_nlmixr2"),
    "formats.nonmem.importer": ("import_nonmem",),
    "model.definition": ("Model",),
    "model.loading": ("built_in_models",),
    "results.check": ("DataCheck", "ModelsCheck"),
    "results.comparison": ("Comparison",),
    "results.evaluation": ("Evaluation",),
    "results.frozen": ("FrozenScore",),
    "results.monitoring": ("Monitoring",),
    "results.predictions": ("Prediction", "Simulation"),
    "results.study": ("PlanRun", "Report", "Status"),
    "results.updates": ("Recalibration", "Refit"),
}
__all__ = [
    "Comparison",
    "DataCheck",
    "Evaluation",
    "FrozenScore",
    "InputError",
    "Model",
    "ModelsCheck",
    "Monitoring",
    "NlmevalError",
    "NumericalError",
    "PlanRun",
    "Prediction",
    "Recalibration",
    "Refit",
    "Report",
    "RuleError",
    "Simulation",
    "Status",
    "Study",
    "built_in_models",
    "check",
    "export",
    "import_mrgsolve",
    "import_nlmixr2",
    "import_nonmem",
    "load_model",
    "predict",
    "simulate",
]

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"nlmeval.{module}"), name)
        raise AttributeError(f"module 'nlmeval' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
