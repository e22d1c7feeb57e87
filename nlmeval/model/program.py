"""A model's equations as one graph, and which of its nodes gives each value that the engine needs."""

import keyword
import math
from functools import cached_property

from nlmeval.base.documents import Document, Key
from nlmeval.base.errors import near_miss
from nlmeval.base.immutable import immutable
from nlmeval.model.dose_history import TIME_SINCE_DOSE, DoseInput, dose_input, is_time
from nlmeval.model.equations import Graph, Origin, Scope
from nlmeval.model.flows import Flows, trace_flows
from nlmeval.model.schema import Dosing, ModelFile, Structure

# The parameters that a standard model needs, by its number of compartments.
DISPOSITION = {1: ("CL", "V"), 2: ("CL", "V1", "Q", "V2"), 3: ("CL", "V1", "Q2", "V2", "Q3", "V3")}
# NaN stands for a duration or a rate that the model does not give.
DOSING_DEFAULTS = {"lag": 0.0, "bioavailability": 1.0, "duration": math.nan, "rate": math.nan}


@immutable
class Program:
    """The graph of a model, and the index of the node that gives each of its values."""

    graph: Graph
    compartments: tuple[str, ...]
    closed_form: dict[str, int]  # CL, V and so on, for a standard model
    derivatives: tuple[int, ...]  # for each compartment, if the model has differential equations
    initial: tuple[int, ...]  # the starting amount in each compartment
    dosing: tuple[int, ...]  # DOSING_DEFAULTS' entries for each compartment
    predictions: tuple[int, ...]  # for each endpoint
    sds: tuple[int, ...]  # the residual SD of each endpoint
    variables: Scope  # each declared name, and the last value that the equations assign to each other one

    @property
    def kinetics(self) -> tuple[int, ...]:
        """The nodes that decide how the amounts move between records, as far as any observation depends on it."""
        derivatives = zip(self.compartments, self.derivatives, strict=False)
        return (*self.closed_form.values(), *(node for name, node in derivatives if name in self.flows.solved))

    @cached_property
    def flows(self) -> Flows:
        """The parts that the compartments play in the differential equations; a closed form has none."""
        derivatives = dict(zip(self.compartments, self.derivatives, strict=False))
        return trace_flows(self.graph, derivatives, self.predictions, self.sds, self.dosing)

    @property
    def structural(self) -> tuple[int, ...]:
        """The nodes that bear on the predictions."""
        return (*self.closed_form.values(), *self.derivatives, *self.initial, *self.dosing, *self.predictions)

    @property
    def outputs(self) -> tuple[int, ...]:
        """All the nodes that the engine computes for their own sake: the structural ones and the residual SDs."""
        return (*self.structural, *self.sds)

    @cached_property
    def reads_doses(self) -> bool:
        """Whether any output depends on `last_dose` or `time_since_dose`."""
        return any(map(dose_input, self.graph.inputs(self.outputs)))

    def varies(self, name: str) -> bool:
        """Say whether an input changes continuously: it is a time or an amount."""
        return is_time(name) or name in self.compartments


def build_program(spec: ModelFile, document: Document) -> Program:
    """Read all of a model's expressions into one graph, and check the names that they use."""
    # The order of these steps fixes the order of the nodes, and so that of the covariates and of the compiled code.
    reader = _ExpressionReader(spec, document)
    reader.check_compartment_names()
    closed_form = reader.closed_form()
    predictions = reader.predictions()
    derivatives = reader.derivatives()
    initial = reader.initial_amounts()
    dosing = reader.dosing()
    sds = reader.residual_sds(predictions)
    _check_text_comparisons(reader.graph, spec, document)
    return Program(
        reader.graph, reader.compartments, closed_form, derivatives, initial, dosing, predictions, sds, reader.scope
    )


class _ExpressionReader:
    """Adds the sections of a model file to a graph, starting with its declarations and `equations`."""

    def __init__(self, spec: ModelFile, document: Document) -> None:
        self.graph = Graph()
        self.compartments = self.graph.compartments = _compartments(spec.structure)
        self.graph.clinical.declare(spec.covariates)
        self._spec = spec
        self._document = document
        self._odes = spec.structure.odes if spec.structure else {}
        self._initial = spec.structure.initial if spec.structure else {}
        declared = _declared(spec, self.compartments, self.graph, document)
        origin = Origin(document.source, document.line("equations", "text"))
        self.scope = self.graph.statements(spec.equations, declared, origin)

    def check_compartment_names(self) -> None:
        spec = self._spec
        for section, names in ((("dosing",), spec.dosing), (("structure", "initial"), self._initial)):
            for name in names:
                if name not in self.compartments:
                    hint = near_miss(name, self.compartments)
                    raise self._document.error((*section, name), "is not a compartment.", hint)
        values = {
            ("structure", "initially_off"): spec.structure.initially_off if spec.structure else [],
            ("default_dose",): [] if spec.default_dose is None else [spec.default_dose],
        }
        for key, listed in values.items():
            for name in listed:
                if name not in self.compartments:
                    raise self._document.error(key, f"{name} is not a compartment.", near_miss(name, self.compartments))

    def closed_form(self) -> dict[str, int]:
        names = _closed_form_names(self._spec.structure)
        for name in names:
            if name not in self.scope:
                fault = f"needs {', '.join(names)}, but {name} is not defined."
                hint = f"assign {name} in the equations, or make it a parameter."
                raise self._document.error(("structure",), fault, hint)
            self._refuse_amounts(self.scope[name], ("structure",), name)
        return {name: self.scope[name] for name in names}

    def predictions(self) -> tuple[int, ...]:
        return tuple(
            self._read(observation.prediction, ("observations", name, "prediction"))
            for name, observation in self._spec.observations.items()
        )

    def derivatives(self) -> tuple[int, ...]:
        return tuple(self._read(text, ("structure", "odes", name)) for name, text in self._odes.items())

    def initial_amounts(self) -> tuple[int, ...]:
        nodes = []
        for name in self.compartments:
            text = self._initial.get(name)
            node = self.graph.number(0.0) if text is None else self._read(text, ("structure", "initial", name))
            self._refuse_amounts(node, ("structure", "initial"), name)
            nodes.append(node)
        return tuple(nodes)

    def dosing(self) -> tuple[int, ...]:
        nodes = []
        for name in self.compartments:
            stated = self._spec.dosing.get(name, Dosing())
            for key, default in DOSING_DEFAULTS.items():
                text = getattr(stated, key)
                nodes.append(self.graph.number(default) if text is None else self._read(text, ("dosing", name, key)))
                if key == "lag":
                    self._refuse_circular_lag(nodes[-1], name)
        return tuple(nodes)

    def residual_sds(self, predictions: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(
            self._read(observation.sd, ("observations", name, "sd"), prediction=prediction)
            for (name, observation), prediction in zip(self._spec.observations.items(), predictions, strict=True)
        )

    def _read(self, text: str, key: tuple[str, ...], **extra_names: int) -> int:
        origin = Origin(self._document.source, self._document.line(*key), ".".join(key))
        return self.graph.expression(text, self.scope | extra_names, origin)

    def _refuse_circular_lag(self, lag: int, compartment: str) -> None:
        own_times = {DoseInput(TIME_SINCE_DOSE, name).name for name in (compartment, "")}
        circular = self.graph.inputs([lag]) & own_times
        if circular:
            fault = f"depends on {min(circular)}, which is circular: that time starts when the lag ends."
            hint = "for the time between doses, give the data a column and read it as a covariate."
            raise self._document.error(("dosing", compartment, "lag"), fault, hint)

    def _refuse_amounts(self, node: int, key: Key, name: str) -> None:
        amounts = self.graph.inputs([node]) & set(self.compartments)
        if amounts:
            hint = "only odes, dosing and observations may depend on amounts."
            raise self._document.error(key, f"{name} depends on the amount in {min(amounts)}.", hint)


def _compartments(structure: Structure | None) -> tuple[str, ...]:
    if structure is None:
        return ()
    if structure.odes:
        return tuple(structure.odes)
    depot = ("depot",) if structure.absorption else ()
    return depot + ("central", "peripheral", "peripheral2")[: structure.compartments]


def _closed_form_names(structure: Structure | None) -> tuple[str, ...]:
    if structure is None or structure.compartments is None:
        return ()
    return DISPOSITION[structure.compartments] + (("KA",) if structure.absorption else ())


def _declared(spec: ModelFile, compartments: tuple[str, ...], graph: Graph, document: Document) -> Scope:
    """Check the declared names, and add an input to the graph for each of them and for time."""
    roles = {"t": "time", "prediction": "the prediction"}
    sections = {
        "structure": compartments,
        "covariates": spec.covariates,
        "parameters": spec.parameters,
        "random_effects": spec.random_effects,
    }
    for section, names in sections.items():
        for name in names:
            if name in roles:
                raise document.error((section, name), f"this name already stands for {roles[name]}.", "rename it.")
            if not name.isidentifier() or keyword.iskeyword(name):
                hint = "use letters, digits and _, and none of Python's keywords."
                raise document.error((section, name), "cannot be used as a name in equations.", hint)
            roles[name] = f"an entry of {section}"
    for name in spec.covariates:
        if name.upper() in ("DV", "CENS"):
            raise document.error(("covariates", name), "an outcome cannot be a covariate: it would predict itself.")
    return {name: graph.input(name) for name in roles if name != "prediction"}


def _check_text_comparisons(graph: Graph, spec: ModelFile, document: Document) -> None:
    for node in graph.nodes:
        if node.operation != "is":
            continue
        if node.name not in spec.covariates:
            raise document.error(("equations",), f"{node.name} is compared with text, but is not a covariate.")
        categories = spec.covariates[node.name].categories
        if categories is not None and node.text not in categories:
            fault = f"the equations compare it with {node.text!r}, which is not among its levels."
            raise document.error(("covariates", node.name), fault, near_miss(node.text, categories))
