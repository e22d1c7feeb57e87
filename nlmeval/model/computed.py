"""Covariates that a model computes from its records, such as the time of the latest dose or a baseline weight."""

import re
from collections.abc import Iterable, Mapping

from nlmeval.base.documents import Document
from nlmeval.base.errors import near_miss
from nlmeval.base.immutable import immutable
from nlmeval.model.equations import Origin
from nlmeval.model.formula import Formula
from nlmeval.model.schema import ModelFile

FIRST_RECORD = "FIRST_RECORD"  # 1 on each subject's first record
DOSE_ITEMS = ("AMT", "RATE", "II", "ADDL", "SS", "EVID")
RECORD_ITEMS = ("TIME", *DOSE_ITEMS, FIRST_RECORD)  # every record has these, so a formula need not declare them
PREVIOUS = "previous__"  # the equation language has no such function, so `previous(WT)` is read as `previous__WT`
_OUTCOMES = ("DV", "CENS")
_CALL_OF_PREVIOUS = re.compile(r"\bprevious\s*\(\s*(\w+)\s*\)")


@immutable
class ComputedCovariates:
    """The formula of each covariate that has one, in the order in which a record computes them."""

    formulas: Mapping[str, Formula]

    def __contains__(self, name: str) -> bool:
        return name in self.formulas

    def inputs(self, names: Iterable[str]) -> list[str]:
        """List all that these covariates are computed from, directly or not, on their own record or an earlier one."""
        found: list[str] = []
        waiting = list(names)
        while waiting:
            formula = self.formulas.get(waiting.pop())
            read = dict.fromkeys(name.removeprefix(PREVIOUS) for name in formula.names) if formula else {}
            new = [name for name in read if name not in found]
            found += new
            waiting += new
        return found

    def sources(self, names: Iterable[str]) -> list[str]:
        """List the covariates of the data that these are computed from."""
        return [name for name in self.inputs(names) if name not in self and name not in RECORD_ITEMS]

    def is_known_a_record_early(self, name: str) -> bool:
        """Say whether a covariate reads earlier records alone, so that a forecast knows its next value too."""
        return name in self and all(each.startswith(PREVIOUS) for each in self.formulas[name].names)

    def rests_with_its_sources(self, name: str) -> bool:
        """Say whether a covariate keeps its last known value for as long as its sources keep theirs.

        Only then is a forecast that holds it the same as one that holds its sources and computes it afresh.
        """
        inputs = self.inputs([name])
        within = inputs if self.is_known_a_record_early(name) else [name, *inputs]
        read = [each for inner in within if inner in self for each in self.formulas[inner].names]
        return not any(each in RECORD_ITEMS for each in inputs) and not any(each.startswith(PREVIOUS) for each in read)

    def is_bookkeeping(self, name: str) -> bool:
        """Say whether a covariate only serves the equations, as a dose's time does, and describes no subject."""
        return name in self and (not self.sources([name]) or self.is_known_a_record_early(name))


def read_formulas(spec: ModelFile, document: Document) -> ComputedCovariates:
    """Parse the covariates' formulas, and check the names that they read."""
    formulas = {}
    known = [*RECORD_ITEMS, *spec.covariates]
    for name, covariate in spec.covariates.items():
        if covariate.formula is None:
            continue
        key = ("covariates", name, "formula")
        if name.upper() in (*RECORD_ITEMS, "ID", "CMT", "DV", "MDV", "DUR", "DVID", "CENS", "EPISODE"):
            raise document.error(key, f"{name} has a fixed meaning, and cannot be computed.", "rename it.")
        origin = Origin(document.source, document.line(*key), ".".join(key))
        formula = Formula(_CALL_OF_PREVIOUS.sub(rf"{PREVIOUS}\1", covariate.formula), origin)
        formula.text = covariate.formula
        for read in formula.names:
            source = read.removeprefix(PREVIOUS)
            if source.upper() in _OUTCOMES:
                fault = f"reads {source}, so that a level would predict itself."
                raise document.error(key, fault, "give a baseline a column of its own, and its record MDV 1.")
            if source not in known:
                raise document.error(key, f"{source} is not a covariate.", near_miss(source, known))
            if read in spec.covariates and spec.covariates[read].formula is not None and read not in formulas:
                hint = f"declare it earlier, or write previous({read})."
                raise document.error(key, f"{read} has not been computed yet on this record.", hint)
        formulas[name] = formula
    return ComputedCovariates(formulas)


def with_implied_changes(spec: ModelFile, document: Document) -> ModelFile:
    """Give a computed covariate its `changes` where its sources decide that, so that no formula shows the future."""
    computed = read_formulas(spec, document)
    covariates = dict(spec.covariates)
    for name in computed.formulas:
        stated = covariates[name].changes
        sources = {source: covariates[source].changes for source in computed.sources([name])}
        unplanned = [source for source, changes in sources.items() if changes != "planned"]
        if unplanned and stated == "planned":
            fault = f"is planned, but {unplanned[0]}, which it is computed from, is not."
            raise document.error(("covariates", name, "changes"), fault, "remove it: it follows from the formula.")
        implied = None
        if not unplanned:
            implied = "planned"
        elif set(sources.values()) == {"measured"} and computed.rests_with_its_sources(name):
            implied = "measured"
        covariates[name] = covariates[name].model_copy(update={"changes": stated or implied})
    return spec.model_copy(update={"covariates": covariates}) if computed.formulas else spec
