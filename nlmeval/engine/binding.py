"""A model and a dataset, laid out as the frames that the kernels read."""

import numpy as np

from nlmeval.base.arrays import Bools
from nlmeval.data.dataset import Dataset
from nlmeval.engine import layout
from nlmeval.engine.codegen import compile_model
from nlmeval.engine.effects import EffectLayout
from nlmeval.engine.native.frames import lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.model.definition import Model

_KERNELS = "nlmeval.engine.kernels"
_CLOSED_FORM_SCRATCH = 32  # room for three 3 x 3 matrices, three modes and KA


class Binding:
    """The frames that all threads share, from which each gets a solver of its own."""

    def __init__(self, model: Model, data: Dataset, effects: EffectLayout, window: tuple[float, float, int]) -> None:
        self._model = model
        self._data = data
        self._effects = effects
        lognormal_endpoints = np.array(
            [entry.distribution == "lognormal" for entry in model.spec.observations.values()]
        )
        endpoint = np.where(data.is_dose, 0, data.endpoint)  # a dose has none, and any will do
        self.lognormal: Bools = lognormal_endpoints[endpoint]  # for each record
        self._compiled = compile_model(model)
        self._equations = self._equation_frame(lognormal_endpoints)
        self._records = self._record_frame(window)
        self._plain_solve = kernel(f"{_KERNELS}.events", "solve")
        self._solve = kernel(f"{_KERNELS}.calibration", "solve") if model.calibration else self._plain_solve

    def new_solver(self, tolerance: float) -> layout.Solver:
        """Allocate working memory that is large enough for any of the subjects."""
        n = len(self._model.compartments)
        most_records = int(np.diff(self._data.starts).max(initial=0))
        most_dimensions = int(self._effects.dimensions.max(initial=0))
        return layout.Solver(
            records=self._records,
            model=self._equations,
            solve=self._solve,
            tolerance=tolerance,
            is_ode=bool(self._model.program.derivatives),
            draws=lane_array(most_dimensions),
            mean=lane_array(most_records),
            sd=lane_array(most_records),
            tied=np.zeros(most_records, np.int64),
            values=lane_array(self._compiled.n_values),
            results=lane_array(self._compiled.n_results),
            amounts=lane_array(n),
            inflow=lane_array(n),
            peak=lane_array(n),
            clock=lane_array(2),
            broken=lane_array(1),
            area=lane_array(1),
            trains=lane_array((most_records + 1) * layout.TRAIN_SIZE),
            scratch=lane_array(layout.ODE_SCRATCH_VECTORS * n + 2 * n * n + _CLOSED_FORM_SCRATCH),
            steady_scratch=lane_array(layout.STEADY_SCRATCH_VECTORS * n + n * n),
            calibration=self._calibration_frame(most_records, most_dimensions) if self._model.calibration else 0,
        )

    def _calibration_frame(self, most_records: int, most_dimensions: int) -> layout.Calibration:
        return layout.Calibration(
            plain_solve=self._plain_solve,
            n_endpoints=len(self._model.endpoints),
            dimensions=self._effects.dimensions,
            draws=lane_array(most_dimensions),
            typical=lane_array(most_records),
        )

    def _equation_frame(self, lognormal_endpoints: Bools) -> layout.Equations:
        model = self._model
        program = model.program
        method = "ode" if program.derivatives else "closed_form"
        return layout.Equations(
            **self._compiled.routines,
            advance=kernel(f"{_KERNELS}.{method}", "advance") if model.compartments else 0,
            n_parameters=len(model.spec.parameters),
            first_loading=len(model.parameter_values),
            n_covariates=len(model.covariate_inputs),
            n_effects=len(model.omega),
            n_compartments=len(model.compartments),
            has_depot="KA" in program.closed_form,
            kinetics_use_time="t" in program.graph.inputs(program.kinetics),
            carry_next=model.spec.covariate_carry == "next",
            measured=np.array([model.spec.covariates[name].changes != "planned" for name, _ in model.covariate_inputs]),
            lognormal=lognormal_endpoints,
            feeding=np.array(program.feeding),
            has_switches=len(program.switches),
        )

    def _record_frame(self, window: tuple[float, float, int]) -> layout.Records:
        data = self._data
        inputs_change = np.zeros(len(data.time), np.bool_)
        for columns in (data.covariates, self._effects.slots):
            inputs_change[1:] |= (columns[1:] != columns[:-1]).any(axis=1)
        with np.errstate(all="ignore"):  # the logarithm is taken of every record, and kept only where it is meant
            outcome = np.where(self.lognormal, np.log(data.level), data.level)
        shared = {name: getattr(data, name) for name in layout.Records.__annotations__ if hasattr(data, name)}
        start, end, endpoint = window
        return layout.Records(
            **shared,
            outcome=outcome,
            slots=self._effects.slots,
            stretch=np.cumsum(inputs_change),
            window_start=start,
            window_end=end,
            window_endpoint=endpoint,
        )
