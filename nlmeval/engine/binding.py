"""A model and a dataset, laid out as the frames that the kernels read."""

from collections.abc import Collection
from ctypes import c_int64

import numpy as np

from nlmeval.base.arrays import Bools, Floats, Ints
from nlmeval.base.errors import InputError
from nlmeval.data.dataset import Dataset
from nlmeval.engine import dosing_rules, layout
from nlmeval.engine.codegen import compile_model, compile_pattern
from nlmeval.engine.effects import EffectLayout
from nlmeval.engine.method import choose_method
from nlmeval.engine.native.frames import WIDTH, Routine, lane_array
from nlmeval.engine.native.loader import kernel
from nlmeval.engine.pattern import Pattern
from nlmeval.engine.scheduling import Scheduling, plan_schedules
from nlmeval.engine.shares import DoseRows
from nlmeval.model.conservation import conserved_projection
from nlmeval.model.definition import Model
from nlmeval.model.dose_history import counts_doses, dose_input, is_time
from nlmeval.model.linear import is_affine

_KERNELS = "nlmeval.engine.kernels"
_CLOSED_FORM_SCRATCH = 73  # room for all the places of `kernels.closed_form`
_STAGES_PER_PANEL = 4  # a longer chain of compartments can give a steeper rise, which an AUC must resolve
_TRAINS_PER_RECORD = 8  # a dose record's train is split when its doses change while some still run
_MOST_UNDER_WAY = 10_000  # additional doses with trains of their own, whose lags or infusions have not ended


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
        self._rows = DoseRows.of(data)
        rows = self._rows.data
        infused = _dosed(model, rows, (rows.rate != 0) | (rows.duration > 0))
        self.method = choose_method(model.program, infused)
        self._scheduling = Scheduling()
        if not self.method.integrates:
            self._scheduling = plan_schedules(model, data, _dosed(model, rows, rows.is_dose), infused)
        self._require_possible_steady_states()
        self._compiled = compile_model(model, self.method)
        self._linear_routines = self._compile_linear(self.method.pattern) if self.method.pattern else {}
        self._revises_doses = dosing_rules.revises_doses(model)
        self._repeats_by = dosing_rules.repeats_by(model, data)
        self._equations = self._equation_frame(lognormal_endpoints, window)
        self._records = self._record_frame(window)
        self._plain_solve = kernel(f"{_KERNELS}.events", "solve")
        self._solve = kernel(f"{_KERNELS}.calibration", "solve") if model.calibration else self._plain_solve

    def _require_possible_steady_states(self) -> None:
        data = self._data
        program = self.method.program
        is_steady = data.steady_state > 0
        fault = "the model reads the number of doses so far, and a steady state has none."
        if not counts_doses(program.graph.inputs(program.outputs)):
            is_steady &= (self._rows.next_share[: len(is_steady)] > 0) & (self.method.kernel == "ode")
            fault = "the steady states of a divided dose's shares add up only in a linear model."
        if is_steady.any():
            place = data.place(int(is_steady.argmax()))
            raise InputError(f"{place}: {fault}", "write the earlier doses out with ADDL instead of SS.")

    def _most_trains(self, most_records: int) -> int:
        data = self._data
        trains = (most_records + 1) * (_TRAINS_PER_RECORD if self._revises_doses else 1)
        if self._repeats_by:
            trains += most_records + min(int(np.bincount(data.subject, data.additional).max()), _MOST_UNDER_WAY)
        return trains * self._rows.most_shares

    def new_solver(self, tolerance: float, if_stiff: float, stop: c_int64) -> layout.Solver:
        """Allocate working memory that is large enough for any of the subjects. Solves end early once `stop` is set."""
        n = len(self._model.compartments)
        most_records = int(np.diff(self._data.starts).max(initial=0))
        most_dimensions = int(self._effects.dimensions.max(initial=0))
        most_trains = self._most_trains(most_records)
        ode_scratch = (layout.ODE_SCRATCH_VECTORS + (layout.EXTRAPOLATIONS + 1) * (n + 1)) * n
        values = lane_array(self._compiled.n_values)
        history = self._compiled.history
        return layout.Solver(
            records=self._records,
            model=self._equations,
            solve=self._solve,
            tolerance=tolerance,
            stiff_error_weight=tolerance / max(if_stiff, tolerance),
            abandoned=np.frombuffer(memoryview(stop), np.int64),
            is_ode=self.method.kernel == "ode",
            draws=lane_array(most_dimensions),
            mean=lane_array(most_records),
            sd=lane_array(most_records),
            tied=np.zeros(most_records, np.int64),
            values=values,
            history=values[WIDTH * history.start : WIDTH * history.stop],
            kept_history=lane_array(len(history)),
            results=lane_array(self._compiled.n_results),
            amounts=lane_array(n),
            inflow=lane_array(n),
            peak=lane_array(n),
            on=lane_array(n),
            growth=lane_array(n),
            doubled=lane_array(n),
            box=lane_array(layout.FIRST_AMOUNT_BOUND + 2 * n),
            clock=lane_array(layout.CLOCK_SIZE),
            broken=lane_array(1),
            area=lane_array(2),
            trains=lane_array(most_trains * layout.TRAIN_SIZE),
            most_trains=most_trains,
            scratch=lane_array(ode_scratch + _CLOSED_FORM_SCRATCH),
            steady_scratch=lane_array(layout.STEADY_SCRATCH_VECTORS * n + n * n),
            schedule=self._scheduling.new_schedule(),
            linear=self._linear_frame(self.method.pattern) if self.method.pattern else 0,
            calibration=self._calibration_frame(most_records, most_dimensions) if self._model.calibration else 0,
        )

    def _compile_linear(self, pattern: Pattern) -> dict[str, Routine]:
        return compile_pattern(pattern) | {
            "closed_form": kernel(f"{_KERNELS}.closed_form", "advance") if self.method.standard else 0,
            "integrate": kernel(f"{_KERNELS}.ode", "advance") if self.method.integrates else 0,
        }

    def _linear_frame(self, pattern: Pattern) -> layout.Linear:
        method = self.method
        n = pattern.n_states
        n_transits = len(method.transit_doses)
        histories = (*method.program.compartments, "")
        return layout.Linear(
            **self._linear_routines,
            n_entries=len(pattern.entries),
            n_inputs=len(pattern.inputs),
            inputs=np.array(pattern.inputs),
            n_transits=n_transits,
            transit_doses=np.array([histories.index(name) for name in method.transit_doses]),
            has_scales=len(set(method.routines["scales"])) > 1,  # that of the central compartment is 1
            scales=lane_array(n),
            rates=lane_array(len(method.routines["linear_rates"])),
            constants=lane_array(layout.MOST_TERMS + 2 * len(pattern.entries)),  # with the modes and their gaps
            exponentials=lane_array(2 * (1 + 2 * len(pattern.entries))),
            powers=lane_array(layout.MOST_POWERS * len(pattern.entries)),
            drive=lane_array(layout.FIRST_FEED + 2 * n),
            work=lane_array((n + 1) ** 2),
            transits=lane_array(len(method.routines["transits"])),
            times=lane_array(2 * n_transits),
            responses=lane_array(2 * n_transits * (n + 1)),
            reaches=lane_array(n_transits),
            n_terms=np.zeros(n_transits, np.int64),
            terms=lane_array(n_transits * (1 + layout.MOST_TRANSIT_TERMS) * n),
            tables=lane_array(layout.MOST_POWERS * layout.PANEL_NODES * n if n_transits else 0),
        )

    def _calibration_frame(self, most_records: int, most_dimensions: int) -> layout.Calibration:
        return layout.Calibration(
            plain_solve=self._plain_solve,
            n_endpoints=len(self._model.endpoints),
            dimensions=self._effects.dimensions,
            draws=lane_array(most_dimensions),
            typical=lane_array(most_records),
        )

    def _equation_frame(self, lognormal_endpoints: Bools, window: tuple[float, float, int]) -> layout.Equations:
        model = self._model
        method = self.method
        program = method.program
        has_ode_steady_state = program.derivatives and self._data.steady_state.any()
        flows = program.flows
        hazards = self._compiled.hazards
        kinetic_inputs = program.graph.inputs(program.kinetics)
        holds_times = program.closed_form and any(map(is_time, kinetic_inputs - {"t"}))
        start, end, endpoint = window
        has_modes = bool(program.closed_form or method.standard)

        def marked(names: Collection[str]) -> Bools:
            return np.array([name in names for name in program.compartments])

        return layout.Equations(
            **self._compiled.routines,
            advance=kernel(f"{_KERNELS}.{method.kernel}", "advance") if model.compartments else 0,
            settle=kernel(f"{_KERNELS}.shooting", "settle") if has_ode_steady_state else 0,
            note_doses=kernel(f"{_KERNELS}.history", "note") if program.reads_doses else 0,
            forget_doses=kernel(f"{_KERNELS}.history", "forget") if program.reads_doses else 0,
            hold_times=kernel(f"{_KERNELS}.history", "hold") if holds_times else 0,
            run_through=kernel(f"{_KERNELS}.repeats", "run_through") if self._repeats_by else 0,
            move_through_window=kernel(f"{_KERNELS}.areas", "move_through_window") if end > start else 0,
            n_histories=len(self._compiled.history) // layout.HISTORY_SIZE,
            n_parameters=len(model.spec.parameters),
            first_loading=len(model.parameter_values),
            n_covariates=len(model.covariate_inputs),
            n_effects=len(model.omega),
            n_compartments=len(model.compartments),
            n_moving=method.pattern.n_states if method.pattern else len(model.compartments),
            has_depot=method.standard.has_depot if method.standard else "KA" in program.closed_form,
            kinetics_use_time=any(map(is_time, kinetic_inputs)),
            kinetics_use_clock="t" in kinetic_inputs,
            kinetics_use_doses=bool(program.closed_form) and any(map(dose_input, kinetic_inputs)),
            counts_doses=counts_doses(program.graph.inputs(program.outputs)),
            carry_next=model.covariate_carry == "next",
            measured=np.array([model.spec.covariates[name].changes != "planned" for name, _ in model.covariate_inputs]),
            known_early=np.array([model.computed.is_known_a_record_early(name) for name, _ in model.covariate_inputs]),
            lognormal=lognormal_endpoints,
            dose_items=dosing_rules.dose_items(model),
            read=marked(flows.read),
            feeding=marked(flows.feeding),
            accumulating=marked(flows.accumulating),
            driving=marked(flows.driving),
            settling=marked(flows.solved - flows.accumulating),
            initially_off=marked(model.initially_off),
            conserved=self._conserved() if has_ode_steady_state else np.zeros(1),
            has_bounds=hazards.needs_bounds,
            area_panels=1 if method.standard else 1 + len(flows.solved) // _STAGES_PER_PANEL,
            is_affine=end > start and has_modes and is_affine(program, program.predictions[endpoint]),
            has_time_switches=bool(hazards.time_switches),
            has_amount_switches=bool(hazards.amount_switches),
            recurs=hazards.recurs,
            nonmem_rules=model.spec.dosing_rules == "nonmem",
            revises_doses=self._revises_doses,
            repeats_by=self._repeats_by,
            most_shares=self._rows.most_shares,
        )

    def _conserved(self) -> Floats:
        """Find the totals that the search for a steady state must leave unchanged."""
        model = self._model
        data = self._rows.data
        has_steady_input = (data.steady_state > 0) & ((data.amount > 0) | (data.rate != 0))
        parameters = {name: entry.value for name, entry in model.spec.parameters.items()}
        return conserved_projection(self.method.program, parameters, _dosed(model, data, has_steady_input))

    def _record_frame(self, window: tuple[float, float, int]) -> layout.Records:
        data = self._data
        occasion = _run_numbers(self._effects.slots)
        with np.errstate(all="ignore"):  # the logarithm is taken of every record, and kept only where it is meant
            outcome = np.where(self.lognormal, np.log(data.level), data.level)
        rows = self._rows.data
        shared = {name: getattr(rows, name) for name in layout.Records.__annotations__ if hasattr(rows, name)}
        shared["time"] = rows.solved_time
        if self.method.program.compartments != self._model.compartments:
            shared |= self._renumbered()
        start, end, endpoint = window
        return layout.Records(
            **shared,
            next_share=self._rows.next_share,
            outcome=outcome,
            slots=self._effects.slots,
            stretch=occasion + _run_numbers(data.covariates),
            occasion=occasion,
            window_start=start,
            window_end=end,
            window_endpoint=endpoint,
        )

    def _renumbered(self) -> dict[str, Ints]:
        """Return the columns that name compartments, by their places in the engine's order."""
        data = self._rows.data
        places = np.array([self.method.program.compartments.index(name) for name in self._model.compartments])
        return {
            "compartment": places[np.where(data.is_dose, data.compartment, 0)],
            "switch": np.sign(data.switch) * (places[np.abs(data.switch) - 1] + 1),
        }


def _run_numbers(table: Floats | Ints) -> Ints:
    """Number the runs of rows that are alike."""
    changes = np.zeros(len(table), np.bool_)
    changes[1:] = (table[1:] != table[:-1]).any(axis=1)
    return np.cumsum(changes)


def _dosed(model: Model, data: Dataset, chosen: Bools) -> set[str]:
    """Return the compartments that receive the doses among the chosen records."""
    positions = set(data.compartment[chosen & data.is_dose].tolist())
    return {name for position, name in enumerate(model.compartments) if position in positions}
