"""Decimal commas and thousands separators. Only the rest of the file can say what 1,250 or 1.250 means."""

import polars as pl

from nlmeval.data.cells import choose, flags
from nlmeval.data.description import name_key
from nlmeval.data.table import Table

_LEAD = r"^[<≤]?=?\s*[-+−]?"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # decimal, thousands


def _could_group(cells: pl.Series, mark: str) -> pl.Series:
    return cells.str.contains(rf"{_LEAD}[1-9]\d{{0,2}}{_MARKS[mark][0]}\d{{3}}$")


def _surely_uses(cells: pl.Series, mark: str) -> pl.Series:
    decimal, thousands = _MARKS[mark]
    plain = rf"(\d*|\d{{1,3}}([\s'’]\d{{3}})+){decimal}\d+([eE][-+]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(({thousands}\d{{3}})+{decimal}\d+|({thousands}\d{{3}}){{2,}})"
    return cells.str.contains(f"{_LEAD}({plain}|{grouped})$") & ~_could_group(cells, mark)


def use_decimal_points(table: Table, declared: str | None, typed: bool, used: set[str]) -> None:
    columns = {name: cells for name, cells in table.columns.items() if name not in ("ID", "DATE")}
    if declared != "comma" and not any(cells.str.contains(",", literal=True).any() for cells in columns.values()):
        return
    sure = {mark: {name: flags(_surely_uses(cells, mark)) for name, cells in columns.items()} for mark in _MARKS}
    # Columns that are not read may hold free text, so they settle the matter only when the others cannot.
    marks = {declared} if declared else set()
    for voters in ([name for name in columns if name_key(name) in used], list(columns)):
        seen = {mark for mark in _MARKS if any(sure[mark][name].any() for name in voters)}
        marks = marks or (seen - {"point"} if typed else seen)
    for name, cells in columns.items():
        by_comma, by_point = flags(_could_group(cells, "comma")), flags(_could_group(cells, "point"))
        comma, point = sure["comma"][name], sure["point"][name]
        if marks == {"comma"}:
            comma, grouping = comma | by_comma | by_point, by_point
        else:
            grouping = by_comma & (marks == {"point"})
            point = point | grouping
        if name_key(name) in used:
            hint = "state `decimal: point` or `decimal: comma` in a data description."
            unclear = (by_comma & (len(marks) != 1)) | (by_point & (len(marks) == 2))
            table.refuse(unclear, name, "its mark could be a decimal mark or a thousands separator", hint)
            if not declared:
                table.warn(grouping, f"the mark in {name} is read as a thousands separator; to be sure, {hint}")
        converted = cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        table.columns[name] = choose(comma, converted, choose(point, cells.str.replace_all(",", ""), cells))
