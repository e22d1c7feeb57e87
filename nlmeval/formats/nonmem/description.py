"""$INPUT and $DATA as a data description."""

import os
import re
from pathlib import Path
from typing import Any

from nlmeval.formats.nonmem.control import ControlStream, Record, line_breaks, read_text
from nlmeval.formats.nonmem.items import Items
from nlmeval.formats.nonmem.printing import expression
from nlmeval.formats.nonmem.terms import ZERO, Term, apply, bare, constant, item, number
from nlmeval.formats.nonmem.translation import Translation

_NUMERIC_TESTS = {"OP_EQ": "==", "OP_NE": "!=", "OP_LT": "<", "OP_LT_EQ": "<=", "OP_GT": ">", "OP_GT_EQ": ">="}
_DATE_FORMATS = {"DATE": "MM/DD/YYYY", "DAT1": "DD/MM/YYYY", "DAT2": "YYYY/MM/DD", "DAT3": "YYYY/DD/MM"}
_FILE_NAME = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^\s,]+))""")
_KEYWORD = re.compile(r"\.\w+\.(?<![\d.]\.)|\b(IGN\w*|ACC\w*|NUL\w*)", re.IGNORECASE)  # operators such as .EQ. too
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")
_CHANGES_THE_RECORDS = re.compile(r"N?RECORDS|N?RECS?\b|TRANS|REPL|MISDAT")


def data_file(stream: ControlStream) -> Path | None:
    """Return the file that $DATA names, if it names one."""
    records = stream.all("DATA")
    found = _FILE_NAME.match(records[0].code) if records else None
    if not found:
        return None
    name = found[found.lastindex or 0]
    return stream.path.parent / name.replace("\\", "/")


def describe_data(run: Translation, file: Path, folder: Path) -> dict[str, Any]:
    """Return the content of a description that will stand in `folder`. Raises InputError for what it cannot state."""
    stream = run.stream
    items = run.items
    date = next((label for label in _DATE_FORMATS if label in items.by_label), None)
    # NM-TRAN also adds dates to decimal hours, which a description cannot say.
    if date and not (file.is_file() and re.search(r"\d:\d\d", read_text(file))):
        raise stream.refusal(f"NM-TRAN computes TIME from the {date} item, and there are no clock times to go with it")
    comment = "#"  # NM-TRAN's default
    exclusions = []
    for position, record in enumerate(stream.all("DATA")):
        parsed = _parse_options(record, names_the_file=position == 0)
        for option in parsed.root.subtrees("ignchar"):
            comment = str(option.find("char")).strip("\"'")
        exclusions += [_condition(record, items, each) for each in parsed.ignore]
        if parsed.accept:
            accepted = " or ".join(_condition(record, items, each) for each in parsed.accept)
            exclusions.append(f"not ({accepted})")
    content = {
        "file": Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix(),
        "names": ["DATE" if date and name == items.by_label[date] else name for name in items.columns],
        "date_format": _DATE_FORMATS.get(date or ""),
        "comment": comment,
        "dv_scale": "log" if run.is_logarithmic else None,
        "derive": {name: expression(term, {}) for name, term in _derived(run).items()},
        "exclude": exclusions,
    }
    return {key: value for key, value in content.items() if value}


def _parse_options(record: Record, names_the_file: bool) -> Any:
    """Parse a $DATA record, and refuse the options that a description cannot state."""
    code = _FILE_NAME.sub(line_breaks, record.code, count=1) if names_the_file else record.code
    # Keywords may be in lower case, and pharmpy's grammar knows neither that nor commas between options.
    code = _KEYWORD.sub(lambda word: word[0].upper(), code)
    parsed = record.parsed("data " + _COMMA_OUTSIDE_BRACKETS.sub(" ", code))
    options = [str(option).upper() for option in parsed.root.subtrees("option")]
    changing = [option for option in options if _CHANGES_THE_RECORDS.match(option)]
    if changing:
        raise record.error(f"{changing[0]} changes how records are read.")
    if parsed.root.find("format") or parsed.null_value:
        raise record.error("a format or NULL value changes how records are read.")
    return parsed


def _condition(record: Record, items: Items, node: Any) -> str:
    """Translate one test of IGNORE or ACCEPT. .EQ. and .NE. compare text; the other operators compare numbers."""
    label = str(node.find("COLUMN")).upper()
    value = str(node.find("EXPR") or str(node.find("QEXPR"))[1:-1])  # the second is in quotes
    if label not in items.by_label:
        raise record.error(f"{label} is not in $INPUT.")
    column = items.by_label[label]
    for rule, operator in _NUMERIC_TESTS.items():
        if node.find(rule):
            try:
                threshold = number(float(value.upper().replace("D", "E")))
            except ValueError:
                raise record.error(f"{label} is compared with {value}, which is not a number.") from None
            return expression(apply(operator, item(column), threshold), {})
    operator = "!=" if node.find("OP_STR_NE") else "=="
    return f"{column} {operator} {value!r}"


def _derived(run: Translation) -> dict[str, Term]:
    """Return the columns that nlmeval needs and the run's data lacks, as terms of the columns that it has."""
    endpoints = run.endpoints
    derived = {}
    if not run.items.has("TIME"):
        derived["TIME"] = ZERO
    if run.items.has("CMT") and run.compartments.default_dose != 1:
        run.stream.note(
            f"NONMEM gives a dose without CMT to compartment {run.compartments.default_dose}, and nlmeval to the "
            "first: state CMT on every dose."
        )
    if endpoints.selector and endpoints.selector is not item("CMT"):
        if endpoints.otherwise:
            derived["DVID"] = endpoints.choice(map(number, endpoints.by_code))
        else:
            derived["DVID"] = endpoints.selector
    residuals = endpoints.by_code.values()
    censoring = [residual for residual in residuals if constant(residual.censored) != 0]
    if censoring:
        # An endpoint that is never censored borrows a limit, which keeps the expression short.
        limits = [residual.limit if residual in censoring else censoring[0].limit for residual in residuals]
        derived["LLOQ"] = endpoints.choice(limits)
        derived["CENS"] = endpoints.choice(bare(residual.censored) for residual in residuals)
    return derived
