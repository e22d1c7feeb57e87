"""The kinds of observation that $ERROR tells apart, by CMT or by a flag."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from nlmeval.base.immutable import immutable
from nlmeval.data.compartments import OUTPUT_NUMBERS
from nlmeval.formats.assignments import Variables
from nlmeval.formats.kinetics import Kinetics
from nlmeval.formats.nonmem.code import PREDICTION
from nlmeval.formats.nonmem.compartments import Compartments
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.items import RECORD_KINDS, Items
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.residuals import Residual, read_residual
from nlmeval.formats.terms import (
    ONE,
    ZERO,
    Term,
    apply,
    bare,
    compared_values,
    comparisons,
    constant,
    item,
    leaf,
    leaves,
    number,
    substitute,
    within,
)

_CMT = item("CMT")
_LIKELIHOODS = (1, 2)  # the values of F_FLAG that make Y a likelihood, or −2 times its logarithm
_ON_AN_OBSERVATION = {item(name): ZERO for name in RECORD_KINDS if name != "CMT"}


class _Case(NamedTuple):
    """Y and F_FLAG, for all observations or for one kind."""

    y: Term
    flag: Term

    def given(self, known: dict[Term, Term]) -> "_Case":
        return _Case(substitute(self.y, known), substitute(self.flag, known))


@immutable
class Endpoints:
    """Each kind of observation's residual model, by the code that selects it."""

    selector: Term | None  # the data item that tells them apart
    by_code: dict[float, Residual]
    otherwise: float | None = None  # the code that stands for every value that the code does not name

    @property
    def terms(self) -> list[Term]:
        """Each endpoint's mean and SD."""
        return [term for residual in self.by_code.values() for term in (residual.mean, residual.sd)]

    def rewritten(self, rewrite: Callable[[Term], Term]) -> "Endpoints":
        """Return the endpoints with a function applied to each mean and SD."""
        residuals = self.by_code.items()
        by_code = {code: replace(each, mean=rewrite(each.mean), sd=rewrite(each.sd)) for code, each in residuals}
        return replace(self, by_code=by_code)

    def choice(self, terms: Iterable[Term]) -> Term:
        """Combine one term for each endpoint into a single term that chooses among them by the selector."""
        by_code = dict(zip(self.by_code, terms, strict=True))
        default = list(by_code)[-1] if self.otherwise is None else self.otherwise
        chosen = by_code.pop(default)
        for code, term in by_code.items():
            chosen = apply("if", apply("==", self.selector or ZERO, number(code)), term, chosen)
        return chosen


@immutable
class ErrorCode:
    """The variables after $PK and $ERROR, with all that is needed to read endpoints from them."""

    stream: ControlStream
    items: Items
    compartments: Compartments
    parameters: Parameters
    kinetics: Kinetics
    pk: Variables
    error: Variables

    def endpoints(self, observed: set[float]) -> Endpoints:
        """Find the endpoints. `observed` holds the CMT of the run's observations, if its data is at hand."""
        if "Y" not in self.error:
            raise self.stream.refusal("the code does not assign Y", "assign it in $ERROR or $PRED.")
        general = _Case(self.error["Y"], self.error["F_FLAG"]).given(_ON_AN_OBSERVATION)
        cases = {}
        for code in self._compartment_codes(general.y, observed):
            scaled_amount = leaf("A", int(code)) / (self._scale(int(code)) or ONE)
            cases[code] = self._of_compartment(general, code, observed).given({PREDICTION: scaled_amount})
        cases = _defined(cases, general)
        if len(set(cases.values())) > 1:
            return Endpoints(_CMT, {code: self._residual(case) for code, case in cases.items()})

        code, case = next(iter(cases.items()))
        for column in leaves("item", case.y):
            if endpoints := self._by_flag(column, case):
                return endpoints
        # Where Y follows CMT, the file says which compartment this one is.
        selector = _CMT if self._follows_cmt(self.error["Y"]) and len(cases) == 1 else None
        return Endpoints(selector, {code: self._residual(case)})

    def _residual(self, case: _Case) -> Residual:
        return read_residual(self.stream, self.parameters, case.y, case.flag)

    def _follows_cmt(self, y: Term) -> bool:
        inputs = within(y)
        return self.items.has("CMT") and (PREDICTION in inputs or _CMT in inputs)

    def _scale(self, compartment: int) -> Term | None:
        """Return what a compartment's amount is divided by to give F, if $PK assigns it."""
        names = [f"S{compartment}"]
        if self.compartments.is_fixed and compartment == self.compartments.default_observation:
            names.append("SC")
        if compartment == self.compartments.output:
            names.append("S0")
        return next((self.pk[name] for name in names if name in self.pk), None)

    def _compartment_of(self, code: float) -> float:
        """Return the compartment that an observation's CMT names. A negative one also switches it off afterwards."""
        is_output = f"{abs(code):g}" in OUTPUT_NUMBERS
        return float(self.compartments.output if is_output else abs(code) or self.compartments.default_observation)

    def _of_compartment(self, general: _Case, compartment: float, observed: set[float]) -> _Case:
        """Return the case of a compartment's observations, whose CMT may be −3 or 100 as well as 3.

        The model has one endpoint for all of these, so the code must treat alike those that the run uses.
        """

        def naming_it(codes: Iterable[float]) -> list[float]:
            return sorted(code for code in codes if code and self._compartment_of(code) == compartment)

        codes = naming_it(observed) or naming_it(compared_values(_CMT, *general)) or [compartment]
        first, *others = (general.given({_CMT: number(code)}) for code in codes)
        for code, case in zip(codes[1:], others, strict=True):
            if case != first:
                fault = f"$ERROR treats observations with CMT {codes[0]:g} otherwise than those with CMT {code:g}"
                raise self.stream.refusal(fault, "make it treat both alike, in a copy of the file.", about="Y")
        return first

    def _compartment_codes(self, y: Term, observed: set[float]) -> list[float]:
        """List the values of CMT that observations may have, with the default one first."""
        default = float(self.compartments.default_observation)
        if not self._follows_cmt(y):
            return [default]
        # The data says which are observed; failing that, those that have a scale; failing that, those that Y reads.
        codes = {self._compartment_of(code) for code in observed}
        if not codes:
            codes = {float(i) for i in range(1, self.compartments.output + 1) if self._scale(i)}
        if not codes and PREDICTION not in within(y):
            codes = {float(amount.text) for amount in leaves("A", y)}
        codes = (codes or {default}) | {self._compartment_of(code) for code in compared_values(_CMT, y) if code}
        return sorted(codes, key=lambda code: (code != default, code))

    def _by_flag(self, column: Term, general: _Case) -> Endpoints | None:
        """Return the endpoints that a data item picks among, or None if it is a covariate and not such a flag."""
        tests = comparisons(column, general.y)
        values = compared_values(column, general.y)
        tests_only_codes = all(
            test.kind in ("==", "!=") and constant(other) is not None for test, other in tests.items()
        )
        if not values or not tests_only_codes:
            return None
        # TIME stands in for the tests, as something that cannot be simplified away.
        without_tests = substitute(general.y, dict.fromkeys(tests, item("TIME")))
        if column in within(*self.kinetics.terms, without_tests):
            return None
        otherwise = float(next(code for code in count(1) if code not in values))
        cases = {code: general.given({column: number(code)}) for code in sorted([*values, otherwise])}
        cases = _defined(cases, general)
        if len(cases) < 2 or not _differ_in_kind([case.y for case in cases.values()], column):
            return None
        residuals = {code: self._residual(case) for code, case in cases.items()}
        return Endpoints(column, residuals, otherwise if otherwise in cases else None)


def _defined(cases: dict[float, _Case], general: _Case) -> dict[float, _Case]:
    """Drop the cases for which the code has no observation in mind, unless that leaves none."""
    from_other_records = {bare(term) for term in within(general.y) if _is_unset(term) and bare(term).kind == "retained"}
    kept = {}
    for code, case in cases.items():
        has_likelihood = leaves("EPS", case.y) or constant(case.flag) in _LIKELIHOODS
        unset = {bare(term) for term in within(case.y) if _is_unset(term)}
        if has_likelihood and unset <= from_other_records:
            kept[code] = case
    return kept or cases


def _is_unset(term: Term) -> bool:
    return term.kind == "named" and bare(term).kind in ("unset", "retained")


def _differ_in_kind(cases: list[Term], column: Term) -> bool:
    """Say whether the cases predict from different amounts or effects, rather than, say, by different assays."""
    if column.text == "DVID_ITEM":
        return True
    means = [substitute(y, dict.fromkeys(leaves("EPS", y), ZERO)) for y in cases]
    sources = {frozenset(leaves("A", mean) + leaves("ETA", mean)) for mean in means}
    return len(sources) > 1 and any(leaves("A", mean) for mean in means)
