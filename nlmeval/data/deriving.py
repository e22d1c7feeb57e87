"""The description's derived columns and exclusions."""

from dataclasses import replace

import numpy as np

from nlmeval.base.arrays import Bools, Ints
from nlmeval.base.documents import Document
from nlmeval.base.errors import InputError
from nlmeval.data.cells import choose, flags, to_numbers, to_text, without_limit_sign
from nlmeval.data.columns import column_formula, evaluate_on
from nlmeval.data.covariates import refuse_sentinels
from nlmeval.data.description import DOSING_COLUMNS, STANDARD_COLUMNS, Description, date_order, name_key
from nlmeval.data.findings import Findings
from nlmeval.data.naming import standard_name
from nlmeval.data.table import Table
from nlmeval.model.equations import Origin
from nlmeval.model.formula import Formula


def _shareable(condition: Formula) -> str:
    """The condition as a report without individuals may quote it."""
    if "id" in map(name_key, condition.names) or condition.tests_for_a_value:
        return "a rule that may identify them"
    return f"`{condition.text}`"


class Recipe:
    """`covariates` holds the `name_key` of each column that the model reads."""

    def __init__(self, description: Description, document: Document, covariates: set[str]) -> None:
        def parse(text: str, *key: str | int) -> Formula:
            label = ".".join(part for part in key if isinstance(part, str))
            return column_formula(text, Origin(document.source, document.line(*key), label))

        self._order = date_order(description.date_format)
        self._derived = {name: parse(text, "derive", name) for name, text in description.derive.items()}
        self._exclusions = [
            (parse(text, key, position), key == "exclude_subjects")
            for key in ("exclude", "exclude_subjects")
            for position, text in enumerate(getattr(description, key))
        ]
        self._covariate_sources = self._sources(covariates)
        conditions = {name_key(name) for formula, _ in self._exclusions for name in formula.names}
        self._excluding_sources = self._sources(conditions)
        self.used = self._sources({*map(name_key, STANDARD_COLUMNS), *covariates, *conditions})
        level = name_key(description.columns.get("DV", "DV"))
        copies = {name_key(name) for name, own in description.columns.items() if name_key(own) == level}
        if self._covariate_sources & {"dv", *copies}:
            raise document.error((), "a covariate is taken from DV: the outcome would predict itself.")

    def _sources(self, keys: set[str]) -> set[str]:
        """These columns, and all that they are derived from."""
        keys = set(keys)
        for name, formula in reversed(self._derived.items()):
            if name_key(name) in keys:
                keys.update(map(name_key, formula.names))
        return keys

    def apply(self, table: Table) -> Table:
        """Exclusions come first, so that no excluded value is carried to another record."""
        if self._exclusions:
            table = self._exclude(table)
        for name, formula in self._derived.items():
            if name_key(name) in self.used:
                self._derive(table, name, formula, self._covariate_sources)
            else:
                self._derive(replace(table, findings=Findings(), _refused={}), name, formula, set())
        return table

    def _exclude(self, table: Table) -> Table:
        # Faults in derived columns matter only on the rows that stay, where they are found again.
        draft = Table(table.source, dict(table.columns), table.line, Findings())
        for name, formula in self._derived.items():
            if name_key(name) in self._excluding_sources:
                self._derive(draft, name, formula, set())
        draft.findings, whole = table.findings, draft
        for formula, whole_subjects in self._exclusions:
            truth = evaluate_on(draft, formula, self._order)
            excluded = np.nan_to_num(truth) != 0
            rule, shareable = f"`{formula.text}`", _shareable(formula)
            findings = table.findings
            if whole_subjects:
                ids = draft.text("ID").filter(excluded).unique()
                findings.count(f"subjects excluded by {rule}", len(ids), f"subjects excluded by {shareable}")
                excluded = flags(draft.text("ID").is_in(ids.to_list()))
            else:
                kept_because = "records kept because {} needs a missing value"
                findings.count(kept_because.format(rule), int(np.isnan(truth).sum()), kept_because.format(shareable))
            findings.add_to_count(
                f"records excluded by {rule}", int(excluded.sum()), f"records excluded by {shareable}"
            )
            draft = draft.keep(~excluded)
            if not len(draft):
                raise formula.origin.error(1, f"`{formula.text:.80}` leaves no records.", "check the condition.")
        kept = np.isin(table.line, draft.line)
        stays = flags(whole.text("ID").is_in(draft.text("ID").unique().to_list()))
        dosed = to_numbers(whole.text("AMT")) > 0
        table.warn(~kept & stays & dosed, "a dose is excluded while its subject stays; see `exclude_subjects`.")
        return table.keep(kept)

    def _derive(self, table: Table, name: str, formula: Formula, carried: set[str]) -> None:
        complete: list[Bools] = []

        def rows_of(source: str) -> Ints | None:
            rows, recorded = None, table.given(source)
            if name_key(source) in carried and source not in DOSING_COLUMNS:
                refuse_sentinels(table, source, to_numbers(table.text(source)))
                rows = table.carry(source, recorded)
            complete.append(recorded if rows is None else recorded[rows])
            return rows

        own = table.find(name) or standard_name(name)
        if own == "ID":
            raise InputError(f"{formula.origin.source}: ID cannot be derived.", "map it under `columns:`.")
        values = evaluate_on(table, formula, self._order, rows_of)
        cells = to_text(values)
        if own == "DV" and "dv" in map(name_key, formula.names):
            cells = choose(without_limit_sign(table.text("DV"))[1], "<" + cells, cells)
        failed = np.flatnonzero(~np.isfinite(values) & np.all(complete, axis=0))
        if not table.findings.errors:
            faults = [f"`{formula.text:.80}` gives no finite {own}."] * min(len(failed), 1)
            table.refuse_each(
                failed, faults, "look for a zero divisor, or the logarithm of a value that is not positive."
            )
        if own in DOSING_COLUMNS and len(complete) > 1:
            partly = np.isnan(values) & complete[0]
            table.warn(partly, f"{own} is missing, as only some of the columns in `{formula.text}` have a value.")
        table.columns[own] = cells
