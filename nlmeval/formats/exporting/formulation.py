"""All that an export must state of a model, as terms."""

from collections.abc import Mapping
from dataclasses import field, replace
from functools import cache

from nlmeval.base.errors import InputError
from nlmeval.base.immutable import immutable
from nlmeval.formats.exporting.effects import EffectBlock, effect_blocks
from nlmeval.formats.exporting.error_forms import ErrorForm, error_form
from nlmeval.formats.exporting.graph_terms import graph_terms
from nlmeval.formats.kinetics import Kinetics
from nlmeval.formats.model_file import Endpoint
from nlmeval.formats.terms import TIME, ZERO, Term, constant, item, leaf, leaves, named, substitute, within
from nlmeval.model.computed import PREVIOUS
from nlmeval.model.definition import Model
from nlmeval.model.dose_history import dose_input
from nlmeval.model.program import DOSING_DEFAULTS
from nlmeval.model.schema import Parameter

RECORD_TIME = item("TIME")


@immutable
class Formulation:
    """Parameters are THETA leaves and random effects ETA leaves, under the model's own names."""

    model: Model
    parameters: dict[str, Parameter]
    effects: list[EffectBlock]
    kinetics: Kinetics
    endpoints: dict[str, Endpoint]
    error_forms: dict[str, ErrorForm | None]
    kept: dict[str, Term]  # what each `retained` leaf holds on the next record; on the first it is 0
    new_columns: dict[str, str] = field(default_factory=dict)  # those that the data must gain, with their formulas
    occasions: int | None = None  # how many have their own effects, where those are written out

    @property
    def observed(self) -> list[Term]:
        """Each endpoint's prediction and SD."""
        return [term for endpoint in self.endpoints.values() for term in endpoint.terms]

    @property
    def terms(self) -> list[Term]:
        """All of its terms."""
        return [*self.kinetics.terms, *self.observed, *self.kept.values()]

    @property
    def columns(self) -> list[str]:
        """The columns of the data that it reads, in the order of the model file."""
        read = {term.text for term in leaves("item", *self.terms)}
        declared = [name for name in (*self.model.spec.covariates, *self.new_columns) if name in read]
        return list(dict.fromkeys([*declared, *sorted(read)]))

    @property
    def carry(self) -> str | None:
        """Which record's values move the amounts and decide additional doses, or None if that cannot matter."""
        terms = within(*self.kinetics.between_records)
        rules = self.model.spec.dosing_rules
        decides_doses = rules not in (None, "nonmem") and leaves("item", *self.kinetics.dosing.values())
        if decides_doses or any(item(column) in terms for column in self.model.occasion_columns):
            return self.model.covariate_carry or "previous"
        return self.model.covariate_carry if any(term.kind in ("item", "retained") for term in terms) else None

    def substituted(self, replacements: Mapping[Term, Term]) -> "Formulation":
        """Return the same with some terms replaced."""
        return replace(
            self,
            kinetics=self.kinetics.substituted(replacements),
            endpoints={name: endpoint.substituted(replacements) for name, endpoint in self.endpoints.items()},
            kept={name: substitute(term, replacements) for name, term in self.kept.items()},
        )

    def refusal(self, fault: str, hint: str) -> InputError:
        """Make the error for something that cannot be written exactly."""
        return InputError(f"{self.model.document.source}: cannot be written exactly: {fault}.", hint)


def formulate(model: Model) -> Formulation:
    """Convert a model, without its calibration. TIME is left only where time flows: in derivatives."""
    program = model.program
    inputs = _Inputs(model)
    terms = graph_terms(program.graph, program.outputs, inputs.term, program.variables)

    def at_record(node: int) -> Term:
        return substitute(terms[node], {TIME: RECORD_TIME})

    slots = [(i, key) for i in range(1, len(model.compartments) + 1) for key in DOSING_DEFAULTS]
    stated = {slot: at_record(node) for slot, node in zip(slots, program.dosing, strict=True)}
    kinetics = Kinetics(
        closed_form={name: at_record(node) for name, node in program.closed_form.items()},
        derivatives={i: terms[node] for i, node in enumerate(program.derivatives, 1)},
        initial={i: at_record(node) for i, node in enumerate(program.initial, 1) if terms[node] is not ZERO},
        dosing={
            (i, key): term
            for (i, key), term in stated.items()
            if term.kind != "unset" and constant(term) != DOSING_DEFAULTS[key]
        },
    )
    endpoints = {
        name: Endpoint(at_record(prediction), at_record(sd), entry.distribution == "lognormal")
        for (name, entry), prediction, sd in zip(
            model.spec.observations.items(), program.predictions, program.sds, strict=True
        )
    }
    return Formulation(
        model=model,
        parameters=dict(model.spec.parameters),
        effects=effect_blocks(model),
        kinetics=kinetics,
        endpoints=endpoints,
        error_forms={name: error_form(endpoint, model.spec.parameters) for name, endpoint in endpoints.items()},
        kept=inputs.kept(),
    )


class _Inputs:
    """Gives the term of each name that the equations or a covariate's formula read."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._read_later: list[str] = []  # the names within previous()
        self.term = cache(self._term)

    def kept(self) -> dict[str, Term]:
        return {name: self.term(name) for name in self._read_later}  # the list may grow meanwhile

    def _term(self, name: str) -> Term:
        model = self._model
        if name == "t":
            return TIME
        if name in model.compartments:
            return leaf("A", model.compartments.index(name) + 1)
        if dose := dose_input(name):
            return leaf(dose.function, dose.compartment and model.compartments.index(dose.compartment) + 1)
        if name in model.spec.parameters:
            return leaf("THETA", name)
        if name in model.spec.random_effects:
            return leaf("ETA", name)
        if name.startswith(PREVIOUS):
            self._read_later.append(name.removeprefix(PREVIOUS))
            return leaf("retained", name.removeprefix(PREVIOUS))
        if name in model.computed:
            formula = model.computed.formulas[name]
            return named(name, graph_terms(formula.graph, [formula.root], self.term, {})[formula.root], -1)
        return item(name)
