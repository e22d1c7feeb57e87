"""What a file of R or C++ was found to mean, and the model that this makes."""

import re
import textwrap
from dataclasses import dataclass, field
from itertools import combinations

from nlmeval.base.documents import Document, Key
from nlmeval.base.immutable import immutable
from nlmeval.formats.development import development_record
from nlmeval.formats.kinetics import Kinetics
from nlmeval.formats.legend import read_legend, with_legend
from nlmeval.formats.model_file import Endpoint, Entries, ModelTerms, stated
from nlmeval.formats.occasions import Occasions, find_occasions, selected_effects
from nlmeval.formats.printing import free_name, usable_name
from nlmeval.formats.source import Source
from nlmeval.formats.terms import TIME, ZERO, Term, constant, item, leaf, leaves, substitute, within
from nlmeval.model.definition import Model

# Columns that are known beforehand by their nature: the clock, ages, days since an event, and what was prescribed.
# Calling any other one measured can cost a forecast some accuracy, but never lets it see a later measurement.
_PLANNED = re.compile(r"TIME|AMT|T_.+|P?AGE|PNA|PMA|GA|POD|DAY|OCC\w*|CYCLE|DOSE(_\w+)?|FORM(_\w+)?|ROUTE(_\w+)?", re.I)
_NOTES_WIDTH = 116  # characters
_STANDARD_COMPARTMENTS = ("depot", "central", "peripheral", "peripheral2")  # those of a closed form


@dataclass
class Declarations:
    """What a file declares, under its own names. In terms these are THETA and ETA leaves, and data items."""

    parameters: dict[str, Entries] = field(default_factory=dict)
    effects: dict[str, Entries] = field(default_factory=dict)
    covariances: dict[frozenset[str], float] = field(default_factory=dict)
    covariates: dict[str, Entries] = field(default_factory=dict)  # those that the file describes
    labels: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # of each declaration, or of a covariate's first use

    def covariance(self, first: str, second: str) -> float:
        """Return an entry of the random effects' covariance matrix."""
        if first == second:
            return float(self.effects[first]["variance"])
        return self.covariances.get(frozenset((first, second)), 0.0)


@immutable
class Heading:
    """What a file says about its model."""

    name: str
    reference: str
    paragraphs: list[str]
    units: Entries


@immutable
class Translation:
    """A model as terms, with the names and lines of its source."""

    source: Source
    heading: Heading
    declarations: Declarations
    compartments: list[str]
    kinetics: Kinetics
    endpoints: dict[str, Endpoint]
    covariate_carry: str
    dosing_rules: str
    default_dose: int = 1

    @property
    def terms(self) -> list[Term]:
        """The terms that the model file must state."""
        return [*self.kinetics.terms, *(term for endpoint in self.endpoints.values() for term in endpoint.terms)]

    def model(self) -> Model:
        """Build the model, or raise InputError with every fault. Its messages give lines of the source."""
        self.source.raise_faults(self.terms)
        return _ModelBuilder(self).model()


class _ModelBuilder:
    """Merges occasions, leaves out what no output depends on, and gives everything a name that can be used."""

    def __init__(self, translation: Translation) -> None:
        self._translation = translation
        self._source = translation.source
        self._declared = translation.declarations
        self._occasions = self._find_occasions()
        replacements = dict(self._occasions.first_of)
        # Between records t moves on and TIME does not, so differential equations need TIME as a covariate.
        if item("TIME") not in within(*translation.kinetics.derivatives.values()):
            replacements[item("TIME")] = TIME
        self._kinetics = translation.kinetics.substituted(replacements)
        self._endpoints = {name: each.substituted(replacements) for name, each in translation.endpoints.items()}
        roots = [*self._kinetics.terms, *(term for each in self._endpoints.values() for term in each.terms)]
        self._terms = within(*roots)
        self._covariates = leaves("item", *roots)
        self._parameters = self._used("THETA", list(self._declared.parameters))
        self._effects = self._used("ETA", list(self._declared.effects))
        self._amounts = [leaf("A", i) for i in range(1, len(translation.compartments) + 1)]
        self._names = self._usable_names()

    def model(self) -> Model:
        names = self._names
        terms = ModelTerms(
            names=names,
            covariates={names[term]: self._covariate(term.text) for term in self._covariates},
            parameters={term: self._parameter(term) for term in self._parameters},
            effects={term: self._effect(term) for term in self._effects},
            covariances={(a, b): self._declared.covariance(a.text, b.text) for a, b in combinations(self._effects, 2)},
            compartments=[names[amount] for amount in self._amounts],
            kinetics=self._kinetics,
            endpoints=self._endpoints,
            covariate_carry=self._translation.covariate_carry,
            dosing_rules=self._translation.dosing_rules if self._amounts else None,
            default_dose=self._translation.default_dose,
        )
        self._note_what_data_need()
        self._note_zero_divisors()
        legend = read_legend(self._source.text, str(self._source.path))
        for text in legend.notes() if legend else ():
            self._source.note(text)
        heading = self._translation.heading
        content = stated(name=heading.name, source=heading.reference, notes=self._notes(), units=heading.units)
        content |= terms.content()
        content["development"] = development_record([self._source.path], None, None)
        if legend:
            content = with_legend(content, legend, str(self._source.path))
        return Model.from_document(Document(str(self._source.path), content, self._lines()))

    def _used(self, kind: str, declared: list[str]) -> list[Term]:
        used = set(self._terms)
        return [leaf(kind, name) for name in declared if leaf(kind, name) in used]

    def _find_occasions(self) -> Occasions:
        """Group the effects that a column selects by their variances and their names, and merge those that can be."""
        declared = self._declared
        selected = {term.text for term in selected_effects(self._translation.terms)}
        groups: dict[object, list[list[Term]]] = {}
        for name in declared.effects:
            block = [other for other in declared.effects if other == name or declared.covariance(name, other)]
            is_closed = all(pair <= set(block) or pair.isdisjoint(block) for pair in _correlated(declared))
            is_per_subject = "per" not in declared.effects[name]
            if block[0] == name and selected.issuperset(block) and is_closed and is_per_subject:
                matrix = tuple(declared.covariance(a, b) for a in block for b in block)
                groups.setdefault((re.sub(r"\d+", "", name), matrix), []).append([leaf("ETA", each) for each in block])
        occasions = find_occasions(list(groups.values()), self._translation.terms)
        for text in occasions.notes:
            self._source.note(text)
        return occasions

    def _usable_names(self) -> dict[Term, str]:
        """Keep each name that the equation language allows, and that a closed form does not need for another value."""
        wanted = {term: term.text for term in self._covariates}
        wanted |= dict(zip(self._amounts, self._translation.compartments, strict=True))
        wanted |= {term: term.text for term in (*self._parameters, *self._effects)}
        closed_form = self._kinetics.closed_form
        standard = _STANDARD_COMPARTMENTS if "KA" in closed_form else _STANDARD_COMPARTMENTS[1:]
        names = dict(zip(self._amounts, standard, strict=False)) if closed_form else {}
        for term, name in wanted.items():
            if term in names:
                continue
            new = usable_name(name)
            is_taken = new in names.values() or closed_form.get(new, term) is not term
            if is_taken or (new != name and new in wanted.values()):
                new = free_name(new, [*wanted.values(), *names.values(), *closed_form])
            names[term] = new
        if renamed := [f"{wanted[term]} is {name}" for term, name in names.items() if name != wanted[term]]:
            self._source.note(f"In the model file and its data, {', '.join(renamed)}.")
        return names

    def _covariate(self, name: str) -> Entries:
        changes = "planned" if _PLANNED.fullmatch(name) else "measured"
        return {"changes": changes} | self._declared.covariates.get(name, {})

    def _parameter(self, term: Term) -> Entries:
        return self._declared.parameters[term.text] | stated(description=self._declared.labels.get(term.text))

    def _effect(self, term: Term) -> Entries:
        column = self._occasions.per.get(term)
        per = column and self._names.get(item(column), column)
        return self._declared.effects[term.text] | stated(per=per, description=self._declared.labels.get(term.text))

    def _note_what_data_need(self) -> None:
        for compartment, key in self._kinetics.dosing:
            if code := {"duration": -2, "rate": -1}.get(key):
                name = self._names[leaf("A", compartment)]
                self._source.note(f"The modelled {key} of {name} acts only on doses whose RATE is {code}.")
        if "\ufffd" in str([self._translation.heading, self._declared.covariates, self._declared.labels]):
            self._source.note("Some letters of its labels or units were lost, since the file is not saved as UTF-8.")
        if unset := dict.fromkeys(term.text for term in self._terms if term.kind == "unset" and term.text):
            self._source.note(
                f"No `else` assigns {', '.join(unset)}. Where no branch applies a prediction fails, and does not use a "
                "value that an earlier record or subject left behind."
            )

    def _note_zero_divisors(self) -> None:
        """Name a variable that a slip such as `V * ETA(1)` makes zero for the typical subject."""
        at_zero = dict.fromkeys(self._effects, ZERO)
        divisors = dict.fromkeys(term.parts[1] for term in self._terms if term.kind == "/")
        for term in divisors if at_zero else ():
            if term.kind == "named" and constant(substitute(term, at_zero)) == 0:
                self._source.note(
                    f"The code divides by {term.text}, which is 0 when the random effects are, so the model has no "
                    "typical prediction. Is an exp() missing?"
                )

    def _notes(self) -> str:
        """Join the file's own account of the model and the notes of the import, in lines of a readable length."""
        of_the_import = [f"- {text}" for text in self._source.notes]
        paragraphs = [*self._translation.heading.paragraphs, "\n".join(of_the_import and ["Import:", *of_the_import])]
        return "\n".join(map(_wrapped, "\n\n".join(filter(None, paragraphs)).split("\n")))

    def _lines(self) -> dict[Key, int]:
        sections = {"covariates": self._covariates, "parameters": self._parameters, "random_effects": self._effects}
        lines: dict[Key, int] = {}
        for section, terms in sections.items():
            lines |= {(section, self._names[term]): self._declared.lines.get(term.text, 1) for term in terms}
        correlated = [name for pair in _correlated(self._declared) for name in pair]
        lines["covariances",] = min((self._declared.lines[name] for name in correlated), default=1)
        return lines


def _wrapped(line: str) -> str:
    indent = "  " if line.startswith("- ") else ""
    return textwrap.fill(line, _NOTES_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _correlated(declared: Declarations) -> list[frozenset[str]]:
    return [pair for pair, value in declared.covariances.items() if value]
