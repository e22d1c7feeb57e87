"""The kinds of observation that $ERROR tells apart, by CMT or by a flag."""

from collections.abc import Iterable
from dataclasses import dataclass

from nlmeval.formats.nonmem.code import PREDICTION, Variables
from nlmeval.formats.nonmem.compartments import CLOSED_FORMS, MICHAELIS_MENTEN, Compartments
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.items import DOSING_ITEMS, Items
from nlmeval.formats.nonmem.kinetics import Kinetics
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.residuals import Residual, read_residual
from nlmeval.formats.nonmem.terms import (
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
_ON_AN_OBSERVATION = {item(name): ZERO for name in (*DOSING_ITEMS, "MDV") if name != "CMT"}


@dataclass(frozen=True)
class Endpoints:
    selector: Term | None  # the data item that tells them apart
    by_code: dict[float, Residual]
    otherwise: float | None = None  # the code that stands for every value that the code does not name

    def choice(self, terms: Iterable[Term]) -> Term:
        """One term for each endpoint, as one for all records."""
        by_code = dict(zip(self.by_code, terms, strict=True))
        chosen = by_code.pop(list(by_code)[-1] if self.otherwise is None else self.otherwise)
        for code, term in by_code.items():
            chosen = apply("if", apply("==", self.selector or ZERO, number(code)), term, chosen)
        return chosen


@dataclass(frozen=True)
class ErrorCode:
    stream: ControlStream
    items: Items
    compartments: Compartments
    parameters: Parameters
    kinetics: Kinetics
    pk: Variables
    error: Variables

    def endpoints(self, observed: set[float]) -> Endpoints:
        """`observed` holds the CMT of the run's observations, if its data is at hand."""
        if "Y" not in self.error:
            raise self.stream.refusal("the code does not assign Y")
        y, flag = (substitute(self.error[name], _ON_AN_OBSERVATION) for name in ("Y", "F_FLAG"))
        cases = {}
        for code in self._compartment_codes(y, observed):
            known = {_CMT: number(code), PREDICTION: leaf("A", int(code)) / (self._scale(int(code)) or ONE)}
            cases[code] = (substitute(y, known), substitute(flag, known))
        cases = _defined(cases)
        if len(set(cases.values())) > 1:
            return Endpoints(_CMT, {code: self._residual(*case) for code, case in cases.items()})
        code, (y, flag) = next(iter(cases.items()))
        for column in leaves("item", y):
            if endpoints := self._by_flag(column, y, flag):
                return endpoints
        # Where Y follows CMT, the file says which compartment this one is.
        depends_on_compartment = self.items.has("CMT") and bool({PREDICTION, _CMT} & set(within(self.error["Y"])))
        return Endpoints(_CMT if depends_on_compartment and len(cases) == 1 else None, {code: self._residual(y, flag)})

    def _residual(self, y: Term, flag: Term) -> Residual:
        return read_residual(self.stream, self.parameters, y, flag)

    def _scale(self, compartment: int) -> Term | None:
        has_central = self.compartments.advan in (*CLOSED_FORMS, MICHAELIS_MENTEN)
        is_central = has_central and compartment == self.compartments.default_observation
        return self.pk.get(f"S{compartment}") or (self.pk.get("SC") if is_central else None)

    def _compartment_codes(self, y: Term, observed: set[float]) -> list[float]:
        """The default one first."""
        default, inputs = float(self.compartments.default_observation), within(y)
        if not self.items.has("CMT") or not (PREDICTION in inputs or _CMT in inputs):
            return [default]
        codes = {code or default for code in observed}
        if not codes:
            codes = {float(i) for i in range(1, len(self.compartments.names) + 1) if self._scale(i)}
        if not codes and PREDICTION not in inputs:
            codes = {float(amount.text) for amount in leaves("A", y)}
        codes = (codes or {default}) | {code for code in compared_values(_CMT, y) if code > 0}
        if min(codes) < 0:
            raise self.stream.refusal(f"observations with CMT {min(codes):g} empty their compartment")
        return sorted(codes, key=lambda code: (code != default, code))

    def _by_flag(self, column: Term, y: Term, flag: Term) -> Endpoints | None:
        """A data item is a flag if it only ever picks among different quantities; else it is a covariate."""
        tests, values = comparisons(column, y), compared_values(column, y)
        if not values or any(test.kind not in ("==", "!=") or constant(other) is None for test, other in tests.items()):
            return None
        if column in within(*self.kinetics.terms, substitute(y, dict.fromkeys(tests, item("TIME")))):
            return None
        otherwise = float(min(set(range(1, len(values) + 2)) - set(values)))
        cases = _defined({
            code: (substitute(y, {column: number(code)}), substitute(flag, {column: number(code)}))
            for code in sorted([*values, otherwise])
        })  # fmt: skip
        if len(cases) < 2 or not _differ_in_kind([case for case, _ in cases.values()], column):
            return None
        residuals = {code: self._residual(*case) for code, case in cases.items()}
        return Endpoints(column, residuals, otherwise if otherwise in cases else None)


def _defined(cases: dict[float, tuple[Term, Term]]) -> dict[float, tuple[Term, Term]]:
    """Without the cases for which the code has no observation in mind, unless that leaves none."""
    kept = {
        code: (y, flag)
        for code, (y, flag) in cases.items()
        if (leaves("EPS", y) or constant(flag) == 1) and not any(_is_unset(term) for term in within(y))
    }
    return kept or cases


def _is_unset(term: Term) -> bool:
    return term.kind == "named" and bare(term).kind in ("unset", "retained")


def _differ_in_kind(cases: list[Term], column: Term) -> bool:
    """Whether the cases predict from different amounts or effects, rather than, say, by different assays."""
    if column.text == "DVID_ITEM":
        return True
    means = [substitute(y, dict.fromkeys(leaves("EPS", y), ZERO)) for y in cases]
    sources = {frozenset(leaves("A", mean) + leaves("ETA", mean)) for mean in means}
    return len(sources) > 1 and not all(len(leaves("A", mean)) == 0 for mean in means)
