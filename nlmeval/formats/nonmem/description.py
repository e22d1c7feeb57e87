"""$INPUT and $DATA as a data description."""

import os
import re
from pathlib import Path
from typing import Any

from nlmeval.formats.nonmem.control import ControlStream, Record, read_text
from nlmeval.formats.nonmem.items import Items
from nlmeval.formats.nonmem.printing import expression
from nlmeval.formats.nonmem.terms import ZERO, Term, apply, bare, constant, item, number
from nlmeval.formats.nonmem.translation import Translation

_NUMERIC_TESTS = {"OP_EQ": "==", "OP_NE": "!=", "OP_LT": "<", "OP_LT_EQ": "<=", "OP_GT": ">", "OP_GT_EQ": ">="}
_DATE_FORMATS = {"DATE": "MM/DD/YYYY", "DAT1": "DD/MM/YYYY", "DAT2": "YYYY/MM/DD", "DAT3": "YYYY/DD/MM"}
_FILE_NAME = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^\s,]+))""")
_CHANGES_THE_RECORDS = re.compile(r"N?RECORDS|N?RECS?\b|TRANS|REPL|MISDAT")


def _data_record(stream: ControlStream) -> Record | None:
    records = stream.all("DATA")
    return records[0] if records else None


def data_file(stream: ControlStream) -> Path | None:
    record = _data_record(stream)
    found = _FILE_NAME.match(record.code) if record else None
    return stream.path.parent / found[found.lastindex or 0].replace("\\", "/") if found else None


def describe_data(run: Translation, file: Path, folder: Path) -> dict[str, Any]:
    """InputError for whatever a description cannot state."""
    stream, items = run.stream, run.items
    date = next((label for label in _DATE_FORMATS if label in items.by_label), None)
    # NM-TRAN also adds dates to decimal hours, which a description cannot say.
    if date and not (file.is_file() and re.search(r"\d:\d\d", read_text(file))):
        raise stream.refusal(f"NM-TRAN computes TIME from the {date} item, and there are no clock times to go with it")
    comment, exclusions = "#", []
    for position, record in enumerate(stream.all("DATA")):
        code = record.code if position else _FILE_NAME.sub(lambda found: "\n" * found[0].count("\n"), record.code, 1)
        # Keywords may be in lower case, and pharmpy's grammar knows neither that nor commas between options.
        code = re.sub(r"\.\w+\.(?<![\d.]\.)|\b(IGN\w*|ACC\w*|NUL\w*)", lambda word: word[0].upper(), code, flags=re.I)
        parsed = record.parsed("data " + re.sub(r",(?![^(]*\))", " ", code))
        options = [str(option).upper() for option in parsed.root.subtrees("option")]
        changing = [option for option in options if _CHANGES_THE_RECORDS.match(option)]
        if changing or parsed.root.find("format") or parsed.null_value:
            raise record.error(f"{changing[0] if changing else 'a format or NULL value'} changes how records are read.")
        for option in parsed.root.subtrees("ignchar"):
            comment = str(option.find("char")).strip("\"'")
        exclusions += [_condition(record, items, each) for each in parsed.ignore]
        if parsed.accept:
            exclusions.append(f"not ({' or '.join(_condition(record, items, each) for each in parsed.accept)})")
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


def _condition(record: Record, items: Items, node: Any) -> str:
    """.EQ. and .NE. compare text; the other operators compare numbers."""
    label, value = str(node.find("COLUMN")).upper(), str(node.find("EXPR") or str(node.find("QEXPR"))[1:-1])
    if label not in items.by_label:
        raise record.error(f"{label} is not in $INPUT.")
    column = items.by_label[label]
    for rule, operator in _NUMERIC_TESTS.items():
        if node.find(rule):
            try:
                return expression(apply(operator, item(column), number(float(value.upper().replace("D", "E")))), {})
            except ValueError:
                raise record.error(f"{label} is compared with {value}, which is not a number.") from None
    return f"{column} {'!=' if node.find('OP_STR_NE') else '=='} {value!r}"


def _derived(run: Translation) -> dict[str, Term]:
    endpoints, derived = run.endpoints, {}
    residuals = endpoints.by_code.values()
    if not run.items.has("TIME"):
        derived["TIME"] = ZERO
    if run.items.has("CMT") and run.compartments.default_dose != 1:
        run.stream.note(
            f"NONMEM gives a dose without CMT to compartment {run.compartments.default_dose}, and nlmeval to the "
            "first: state CMT on every dose."
        )
    if endpoints.selector and endpoints.selector is not item("CMT"):
        derived["DVID"] = (
            endpoints.choice(map(number, endpoints.by_code)) if endpoints.otherwise else endpoints.selector
        )
    if censoring := [residual for residual in residuals if constant(residual.censored) != 0]:
        derived["LLOQ"] = endpoints.choice((each if each in censoring else censoring[0]).limit for each in residuals)
        derived["CENS"] = endpoints.choice(bare(residual.censored) for residual in residuals)
    return derived
