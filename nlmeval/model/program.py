"""A model's equations, wired to what the engine asks of them."""

import keyword
import math
from dataclasses import dataclass

from nlmeval.base.documents import Document, Key
from nlmeval.base.errors import near_miss
from nlmeval.model.equations import COMPARISONS, Graph, Origin, Scope
from nlmeval.model.schema import Dosing, ModelFile, Structure

DISPOSITION = {1: ("CL", "V"), 2: ("CL", "V1", "Q", "V2"), 3: ("CL", "V1", "Q2", "V2", "Q3", "V3")}
DOSING_DEFAULTS = {"lag": 0.0, "bioavailability": 1.0, "duration": math.nan, "rate": math.nan}


@dataclass(frozen=True)
class Program:
    """Nodes of `graph`, by role."""

    graph: Graph
    compartments: tuple[str, ...]
    closed_form: dict[str, int]
    derivatives: tuple[int, ...]
    initial: tuple[int, ...]
    dosing: tuple[int, ...]  # DOSING_DEFAULTS' entries for each compartment
    predictions: tuple[int, ...]
    sds: tuple[int, ...]
    switches: tuple[int, ...]  # if the derivatives have corners in time: one value that changes at each

    @property
    def kinetics(self) -> tuple[int, ...]:
        """What moves the amounts between records."""
        return (*self.closed_form.values(), *self.derivatives)

    @property
    def feeding(self) -> list[bool]:
        """For each compartment, whether it only leads to what is observed, as a depot does."""
        reached = self.graph.inputs(self.predictions) & set(self.compartments)
        reads = dict(zip(self.compartments, (self.graph.inputs([node]) for node in self.derivatives), strict=False))
        for _ in reads:
            reached |= {name for name, inputs in reads.items() if inputs & reached}
        return [name not in reached for name in self.compartments]

    @property
    def structural(self) -> tuple[int, ...]:
        return (*self.kinetics, *self.initial, *self.dosing, *self.predictions)

    @property
    def outputs(self) -> tuple[int, ...]:
        return (*self.structural, *self.sds)


def build_program(spec: ModelFile, document: Document) -> Program:
    graph, compartments = Graph(), _compartments(spec.structure)
    scope = _declared(spec, compartments, graph, document)
    scope = graph.statements(spec.equations, scope, Origin(document.source, document.line("equations", "text")))

    def read(text: str | None, *key: str, default: float = 0.0, **extra: int) -> int:
        origin = Origin(document.source, document.line(*key), ".".join(key))
        return graph.number(default) if text is None else graph.expression(text, scope | extra, origin)

    def without_amounts(node: int, key: Key, name: str) -> int:
        if used := graph.inputs([node]) & set(compartments):
            hint = "only odes, dosing and observations may depend on amounts."
            raise document.error(key, f"{name} depends on the amount in {min(used)}.", hint)
        return node

    structure = spec.structure
    odes, initial = (structure.odes, structure.initial) if structure else ({}, {})
    for key, names in ((("dosing",), spec.dosing), (("structure", "initial"), initial)):
        for name in names:
            if name not in compartments:
                raise document.error((*key, name), "is not a compartment.", near_miss(name, compartments))
    closed_form = {}
    for name in _closed_form_names(structure):
        if name not in scope:
            fault = f"needs {', '.join(_closed_form_names(structure))}, but {name} is not defined."
            raise document.error(("structure",), fault, f"assign {name} in the equations, or make it a parameter.")
        closed_form[name] = without_amounts(scope[name], ("structure",), name)
    predictions = {
        name: read(entry.prediction, "observations", name, "prediction") for name, entry in spec.observations.items()
    }
    derivatives = tuple(read(text, "structure", "odes", name) for name, text in odes.items())
    program = Program(
        graph,
        compartments,
        closed_form,
        derivatives=derivatives,
        switches=_switches(graph, derivatives, compartments),
        initial=tuple(
            without_amounts(read(initial.get(name), "structure", "initial", name), ("structure", "initial"), name)
            for name in compartments
        ),
        dosing=tuple(
            read(getattr(spec.dosing.get(name, Dosing()), key), "dosing", name, key, default=default)
            for name in compartments
            for key, default in DOSING_DEFAULTS.items()
        ),
        predictions=tuple(predictions.values()),
        sds=tuple(
            read(entry.sd, "observations", name, "sd", prediction=predictions[name])
            for name, entry in spec.observations.items()
        ),
    )
    _check_text_comparisons(program, spec, document)
    return program


def _switches(graph: Graph, derivatives: tuple[int, ...], compartments: tuple[str, ...]) -> tuple[int, ...]:
    total, zero = None, graph.number(0.0)
    for position, index in enumerate(graph.needed(derivatives)):
        operation, operands = graph.nodes[index][:2]
        if operation not in (*COMPARISONS, "floor", "ceil", "%", "abs"):
            continue
        if "t" not in (inputs := graph.inputs([index])) or inputs & set(compartments):
            continue
        if operation == "%":
            index = graph.apply("floor", graph.apply("/", *operands))
        elif operation == "abs":
            index = graph.apply("<", operands[0], zero)
        # Unrelated weights, so that two changes cannot cancel.
        term = graph.apply("*", index, graph.number(2 + math.sin(position)))
        total = term if total is None else graph.apply("+", total, term)
    return () if total is None else (total,)


def _compartments(structure: Structure | None) -> tuple[str, ...]:
    if structure is None or structure.odes:
        return tuple(structure.odes) if structure else ()
    depot = ("depot",) if structure.absorption else ()
    return depot + ("central", "peripheral", "peripheral2")[: structure.compartments]


def _closed_form_names(structure: Structure | None) -> tuple[str, ...]:
    if structure is None or structure.compartments is None:
        return ()
    return DISPOSITION[structure.compartments] + (("KA",) if structure.absorption else ())


def _declared(spec: ModelFile, compartments: tuple[str, ...], graph: Graph, document: Document) -> Scope:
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


def _check_text_comparisons(program: Program, spec: ModelFile, document: Document) -> None:
    for node in program.graph.nodes:
        if node.operation != "is":
            continue
        if node.name not in spec.covariates:
            raise document.error(("equations",), f"{node.name} is compared with text, but is not a covariate.")
        levels = spec.covariates[node.name].levels
        if levels is not None and node.text not in levels:
            fault = f"the equations compare it with {node.text!r}, which is not among its levels."
            raise document.error(("covariates", node.name), fault, near_miss(node.text, levels))
