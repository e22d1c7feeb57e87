"""A model whose expressions are terms, as the content of a model file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nlmeval.base import spelling
from nlmeval.base.errors import InputError
from nlmeval.base.files import replacing
from nlmeval.base.immutable import immutable
from nlmeval.formats.kinetics import Kinetics
from nlmeval.formats.printing import Equations
from nlmeval.formats.terms import TIME, Term, item, leaf, substitute

Entries = dict[str, Any]  # keys of a model file, with their values
CODE_KEYS = ("equations", "structure", "dosing", "observations")  # those that hold expressions


def stated(**entries: Any) -> Entries:
    """Keep the entries that say something. Zero does; None, False and anything empty do not."""
    return {key: value for key, value in entries.items() if value is not False and value not in (None, "", [], {})}


@immutable
class Endpoint:
    """An entry of `observations`."""

    prediction: Term
    sd: Term | None
    is_lognormal: bool = False
    dvid: float | None = None
    cmt: int | str | None = None
    unit: str | None = None

    @property
    def terms(self) -> list[Term]:
        """The prediction, and the SD if there is one."""
        return [self.prediction, self.sd] if self.sd else [self.prediction]

    def substituted(self, replacements: Mapping[Term, Term]) -> "Endpoint":
        """Return the endpoint with some terms replaced."""
        sd = substitute(self.sd, replacements) if self.sd else None
        return replace(self, prediction=substitute(self.prediction, replacements), sd=sd)


@immutable
class ModelTerms:
    """Everything in a model file but its heading. `names` names each parameter and random effect."""

    names: Mapping[Term, str]
    covariates: Mapping[str, Entries]  # each is `item(name)` in the terms, unless `names` renames an item to it
    parameters: Mapping[Term, Entries]
    effects: Mapping[Term, Entries]
    covariances: Mapping[tuple[Term, Term], float]
    compartments: Sequence[str]
    kinetics: Kinetics
    endpoints: Mapping[str, Endpoint]
    covariate_carry: str
    dosing_rules: str | None = None
    default_dose: int = 1
    initially_off: Sequence[int] = ()

    def content(self) -> Entries:
        """Return the keys and values of the model file."""
        names = {item(name): name for name in self.covariates} | dict(self.names) | {TIME: "t"}
        names |= {leaf("A", i): name for i, name in enumerate(self.compartments, 1)}
        observed = [term for endpoint in self.endpoints.values() for term in endpoint.terms]
        equations = Equations([*self.kinetics.terms, *observed], self.kinetics.closed_form, names)
        dosing: dict[str, dict[str, str]] = {}
        for (compartment, key), term in self.kinetics.dosing.items():
            dosing.setdefault(self.compartments[compartment - 1], {})[key] = equations.expression(term)
        return stated(
            covariates=dict(self.covariates),
            covariate_carry=self.covariate_carry,
            parameters={names[term]: entry for term, entry in self.parameters.items()},
            random_effects={names[term]: entry for term, entry in self.effects.items()},
            covariances=[[names[a], names[b], value] for (a, b), value in self.covariances.items() if value],
            equations=equations.text(),
            structure=self._structure(equations),
            dosing=dosing,
            dosing_rules=self.dosing_rules,
            default_dose=self.compartments[self.default_dose - 1] if self.default_dose != 1 else None,
            observations={name: _observation(endpoint, equations) for name, endpoint in self.endpoints.items()},
        )

    def _structure(self, equations: Equations) -> Entries:
        kinetics = self.kinetics
        names = self.compartments
        if "KA" in kinetics.closed_form:
            return {"compartments": len(names) - 1, "absorption": "first_order"}
        if kinetics.closed_form:
            return {"compartments": len(names)}
        return stated(
            odes={names[i - 1]: equations.expression(kinetics.derivatives[i]) for i in sorted(kinetics.derivatives)},
            initial={names[i - 1]: equations.expression(term) for i, term in kinetics.initial.items()},
            initially_off=[names[i - 1] for i in self.initially_off],
        )


def _observation(endpoint: Endpoint, equations: Equations) -> Entries:
    dvid = endpoint.dvid
    return stated(
        prediction=equations.expression(endpoint.prediction),
        distribution="lognormal" if endpoint.is_lognormal else None,
        sd=equations.expression(endpoint.sd) if endpoint.sd else None,
        dvid=int(dvid) if dvid is not None and dvid == int(dvid) else dvid,
        cmt=endpoint.cmt,
        unit=endpoint.unit,
    )


def write_all(texts: Mapping[Path, str]) -> None:
    """Write each file, whole or not at all, in the order given."""
    for path, text in texts.items():
        try:
            with replacing(path) as draft:
                draft.write_text(text, "utf-8")
        except OSError as error:
            hint = f"choose another {spelling.option('out')}."
            raise InputError(f"{path}: cannot be written: {error.strerror}.", hint) from None
