"""Whether all of a job's draws take the same steps, so that `kernels.schedule` can list them once."""

import numpy as np

from nlmeval.base.immutable import immutable
from nlmeval.data.dataset import Dataset
from nlmeval.engine import dosing_rules, layout
from nlmeval.model.definition import Model
from nlmeval.model.program import DOSING_DEFAULTS

_STEPS_PER_DOSE = 4  # the spans before its start and its end, its bolus, and new inputs
_STEPS_PER_RECORD = 12  # the most are those of a steady state
_MOST_STEPS = 100_000  # a few megabytes


@immutable
class Scheduling:
    """What the schedules of one model on one dataset depend on. By default, there are none."""

    most_steps: int = 0
    has_random_sizes: bool = False
    parameter_places: tuple[int, ...] = ()

    def new_schedule(self) -> layout.Schedule:
        """Allocate one thread's schedule."""
        return layout.Schedule(
            most_steps=self.most_steps,
            has_random_sizes=self.has_random_sizes,
            n_parameters=len(self.parameter_places),
            parameter_places=np.array(self.parameter_places),
            parameters=np.empty(len(self.parameter_places)),
            kind=np.empty(self.most_steps, np.int64),
            target=np.empty(self.most_steps, np.int64),
            size=np.empty(self.most_steps),
            rate=np.empty(self.most_steps),
            start=np.empty(self.most_steps),
        )


def plan_schedules(model: Model, data: Dataset, dosed: set[str], infused: set[str]) -> Scheduling:
    """Find out what doses depend on. Only the bioavailability of a bolus may differ between draws."""
    program = model.program
    reads_time = "t" in program.graph.inputs((*program.kinetics, *program.initial))
    if reads_time or program.reads_doses or model.initially_off or (data.switch < 0).any():
        return Scheduling()
    timing: set[str] = set()
    sizing: set[str] = set()
    for position, node in enumerate(program.dosing):
        place, item = divmod(position, len(DOSING_DEFAULTS))
        compartment = program.compartments[place]
        is_size = list(DOSING_DEFAULTS)[item] == "bioavailability" and compartment not in infused
        if compartment in dosed:
            (sizing if is_size else timing).update(program.graph.inputs([node]))
    random = {*model.spec.random_effects, *model.compartments}
    has_random_sizes = bool(sizing & random)
    # The steps keep neither the moment at which a size was computed, nor the amounts at that moment.
    is_momentary = bool(sizing & {"t", *model.compartments}) or bool(dosing_rules.repeats_by(model, data))
    if timing & random or (has_random_sizes and is_momentary):
        return Scheduling()
    steps = np.bincount(data.subject, _STEPS_PER_RECORD + _STEPS_PER_DOSE * data.additional)
    return Scheduling(
        most_steps=int(min(steps.max(initial=0), _MOST_STEPS)),
        has_random_sizes=has_random_sizes,
        parameter_places=tuple(place for place, name in enumerate(model.spec.parameters) if name in timing | sizing),
    )
