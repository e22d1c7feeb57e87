"""THETA, OMEGA and SIGMA: their values, bounds, labels and blocks."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pharmpy.model import ModelSyntaxError

from nlmeval.base.errors import InputError, counted
from nlmeval.base.immutable import immutable
from nlmeval.formats.nonmem.control import ControlStream, Record, line_breaks
from nlmeval.formats.nonmem.outputs import Estimates

_LABEL = re.compile(r"\b(?!NUM)([A-Za-z]\w*)[ \t]*=")  # as in CL=(0, 2), but not the option NUMBERPOINTS=
_NAMES = re.compile(r"\bNAMES\s*\(([^)]*)\)", re.IGNORECASE)
_BLOCK_VALUES = re.compile(  # BLOCK(3) VALUES(0.1, 0.01), once its comma is a blank
    r"BLO\w*\s*\(\s*(?P<size>\d+)[\s\S]*?(?P<option>VALUES\s*\(\s*(?P<diagonal>\S+)\s+(?P<other>[^\s)]+)\s*\))"
)
# The options of $THETA, which steer the search for initial values.
_SEARCH_OPTIONS = re.compile(r"\bNUM\w*\s*=?\s*\d+|\b(?:NO)?ABORT(?:FIRST)?\b")
_SIZE = re.compile(r"\b(?:BLO|DIA)\w*\s*\(\s*(\d+)\s*\)", re.IGNORECASE)
_LEFT_OPEN = re.compile(r"\([^(),]+,[^()]*(\d)\s*\Z")  # as in (0, 2
_NO_BOUND = 1_000_000  # NONMEM's own stand-in for infinity
_UNCONSTRAINED = 1e6  # as every fixed variance, this drops the ETAs' density from NONMEM's likelihood
# A fixed value in the .ext file must match the stream's, but is printed to only a few digits.
_PRINTED_RELATIVE_ERROR = 1e-3
_PRINTED_ABSOLUTE_ERROR = 1e-12
VARIABLES = {"THETA": "THETA", "OMEGA": "ETA", "SIGMA": "EPS"}  # what the code calls the things that a record describes


def subscripts(key: str) -> list[int]:
    """Return the 2 and 1 of OMEGA(2,1)."""
    return [int(digits) for digits in re.findall(r"\d+", key)]


@immutable
class Value:
    """One THETA, or one entry of OMEGA or SIGMA."""

    value: float
    fixed: bool = False
    lower: float | None = None
    upper: float | None = None
    se: float | None = None
    label: str = ""  # what the code may call it
    comment: str = ""

    @property
    def is_missing(self) -> bool:
        """Whether no value is stated, as in (0,,10), where NONMEM searches for one."""
        return math.isnan(self.value)


@dataclass
class Parameters:
    """All the THETAs and the stated entries of OMEGA and SIGMA."""

    values: dict[str, Value] = field(default_factory=dict)  # keyed as in `Estimates`
    repeated: list[list[range]] = field(default_factory=list)  # each OMEGA block that has SAME copies, with them

    def covariance(self, matrix: str, i: int, j: int) -> Value:
        """Return an entry of OMEGA or SIGMA. One outside the blocks is fixed at zero."""
        return self.values.get(f"{matrix}({max(i, j)},{min(i, j)})", Value(0.0, fixed=True))

    @property
    def copies(self) -> dict[str, str]:
        """Each entry of OMEGA in a SAME block, and the entry that it repeats."""
        return {
            f"OMEGA({span[i]},{span[j]})": f"OMEGA({first[i]},{first[j]})"
            for first, *others in self.repeated
            for span in others
            for i in range(len(span))
            for j in range(i + 1)
        }

    @property
    def labels(self) -> dict[str, str]:
        """The replacements that labels stand for, such as ETA(CL) -> ETA(1)."""
        labels = {}
        for key, entry in self.values.items():
            if entry.label:
                record_name, subscript, *_ = re.findall(r"\w+", key)
                variable = VARIABLES[record_name]
                labels[f"{variable}({entry.label.upper()})"] = f"{variable}({subscript})"
        return labels


def read_parameters(stream: ControlStream) -> Parameters:
    """Read the initial values of $THETA, $OMEGA and $SIGMA."""
    thetas = [theta for record in stream.all("THETA") for theta in _thetas(_closed(record, stream))]
    values = {f"THETA({i})": theta for i, theta in enumerate(thetas, 1)}
    omegas, groups = _matrix(stream, "OMEGA")
    sigmas, _ = _matrix(stream, "SIGMA")
    variances = [entry for key, entry in omegas.items() if len(set(subscripts(key))) == 1]
    if variances and all(entry.fixed and entry.value == _UNCONSTRAINED for entry in variances):
        raise stream.all("OMEGA")[0].refusal("$OMEGA fixed at 1E6 makes NONMEM leave the ETAs unconstrained")
    return Parameters(values | omegas | sigmas, repeated=[group for group in groups if len(group) > 1])


def _matrix(stream: ControlStream, matrix: str) -> tuple[dict[str, Value], list[list[range]]]:
    """Read a matrix's entries, and the subscripts of each of its blocks together with those of its SAME copies."""
    values: dict[str, Value] = {}
    groups: list[list[range]] = []
    original: list[Value] = []
    first = 1
    for record in stream.all(matrix):
        for block in _blocks(record):
            if block:
                original = entries = block
                groups.append([])
            elif original:
                entries = [replace(entry, label="", comment="") for entry in original]
            else:
                raise record.error("SAME has no block before it.")
            stated = _SIZE.search(record.code)
            if not block and stated and int(stated[1]) != _size_of_triangle(entries):
                raise record.error(f"{stated[0]} SAME follows a block of another size.")
            span = range(first, first + _size_of_triangle(entries))
            groups[-1].append(span)
            keys = [f"{matrix}({i},{j})" for i in span for j in range(first, i + 1)]
            values.update(zip(keys, entries, strict=True))
            first = span.stop
    return values, groups


def _size_of_triangle(entries: list[Value]) -> int:
    """Return the n of a lower triangle with n (n + 1) / 2 entries."""
    return math.isqrt(2 * len(entries))


def with_estimates(parameters: Parameters, estimates: Estimates, stream: ControlStream, hint: str) -> Parameters:
    """Replace initial values by final estimates, and refuse estimates that cannot be this control stream's."""
    values = dict(parameters.values)
    extra = [key for key, value in estimates.values.items() if key.startswith("THETA") and key not in values and value]
    # With $PRIOR, some of the stream's values describe the prior, and are not estimated.
    missing = [] if stream.all("PRIOR") else [key for key in values if key not in estimates.values]
    if missing or (extra and stream.all("THETA")):
        raise InputError(f"{estimates.path} and {stream.path} do not both have {[*missing, *extra][0]}.", hint)
    for key, value in estimates.values.items():
        old = values.get(key, Value(value, key in estimates.fixed))
        rounding = estimates.rounding.get(key, 0.0) + _PRINTED_RELATIVE_ERROR * abs(value) + _PRINTED_ABSOLUTE_ERROR
        matches = abs(value - old.value) <= rounding
        if old.fixed and not matches:
            raise InputError(
                f"{estimates.path}: {key} is {value:g}, but {stream.path} fixes it at {old.value:g}.", hint
            )
        record_name = key.partition("(")[0]
        if key in values or not stream.all(record_name):  # after $MSFI, the stream has no values of its own
            values[key] = old if old.fixed else replace(old, value=value, se=estimates.standard_errors.get(key))
    return Parameters(values, parameters.repeated)


def _adapted(record: Record) -> str:
    """Return the record's code, line for line, without the labels and spellings that pharmpy's grammars lack."""
    code = _LABEL.sub(" ", record.code.upper())
    code = _NAMES.sub(line_breaks, code)
    code = re.sub(r"(?<=[\d.])D(?=[-+]?\d)", "E", code)  # Fortran's exponent, as in 1D-3
    code = re.sub(r"\)\s*X(?=\s*\d)", ")x", code)  # a repeat, as in (0.1)X3
    return code.replace("UNINT", "")


def _repeats(node: Any) -> int:
    """Return how often a value stands: 3 for (0.1)x3."""
    return int(str(node.find("n") or "x1").strip("x \t"))


def _described(
    record: Record, root: Any, rules: tuple[str, ...], values: list[Value], nameable: list[int]
) -> list[Value]:
    """Add labels and comments to the values at the `nameable` positions. `rules` are the grammar's names for values.

    A line's comment is used only if the line has a single such value.
    """
    line_of_value = []
    line = 0
    for node in root.children:
        line += str(node).count("\n")
        if node.rule in rules:
            line_of_value += [line] * _repeats(node)
    listed = _NAMES.search(record.code)
    listed_labels = re.findall(r"\w+", listed[1]) if listed else []

    result = list(values)
    for rank, position in enumerate(nameable):
        label = comment = ""
        if line_of_value:
            line = line_of_value[position]
            code, _, line_comment = record.text.split("\n")[line].partition(";")
            on_this_line = [other for other in nameable if line_of_value[other] == line]
            label = dict(zip(on_this_line, _LABEL.findall(code), strict=False)).get(position, "")
            if len(on_this_line) == 1:
                comment = line_comment
        if rank < len(listed_labels):
            label = listed_labels[rank]
        result[position] = replace(values[position], label=label, comment=comment)
    return result


def _closed(record: Record, stream: ControlStream) -> Record:
    """Close a bracket that is open where a $THETA record ends, after the value. That can be read in one way only."""
    found = _LEFT_OPEN.search(record.code)
    if not found or record is stream.records[-1]:  # a file that is cut short may have lost digits too
        return record
    offset = record.code.count("\n", 0, found.end(1))
    stream.note(f"$THETA on line {record.line + offset} lacks its closing bracket, and was read as if it had one.")
    lines = record.text.split("\n")
    code, semicolon, comment = lines[offset].partition(";")
    lines[offset] = f"{code}){semicolon}{comment}"
    return replace(record, text="\n".join(lines))


def _thetas(record: Record) -> list[Value]:
    root = record.tree(_SEARCH_OPTIONS.sub(line_breaks, _adapted(record)))
    for option in root.subtrees("option"):
        offset = record.code.upper().partition(str(option).strip())[0].count("\n")
        raise record.error(f"cannot read `{option}`.", "write each value as (lower, initial, upper).", offset)
    thetas = []
    for node in root.subtrees("theta"):
        lower, value, upper = (float(str(node.find(rule) or "nan")) for rule in ("low", "init", "up"))
        fixed = bool(node.find("FIX")) or lower == upper
        thetas += [Value(value, fixed, _bound(lower), _bound(upper))] * _repeats(node)
    return _described(record, root, ("theta",), thetas, list(range(len(thetas))))


def _bound(stated: float) -> float | None:
    return stated if abs(stated) < _NO_BOUND else None


def _blocks(record: Record) -> list[list[Value]]:
    """Read a record's blocks as lower triangles of covariances, by rows. An empty one repeats the block before it."""
    code = _adapted(record).replace(",", " ")
    if short := _BLOCK_VALUES.search(code):
        size = int(short["size"])
        cells = [short["diagonal" if i == j else "other"] for i in range(size) for j in range(i + 1)]
        code = code.replace(short["option"], " ".join(cells))
    parsed = record.parsed(code)
    root = parsed.root
    if same := root.find("same"):
        return [[]] * int(str(same.find("size") or 1))
    try:
        blocks = parsed.parse()
    except (ModelSyntaxError, ValueError) as error:
        raise record.error(f"{str(error).splitlines()[0]}.") from None
    # Fifteen digits drop the rounding error of converting SDs and correlations.
    values = [Value(float(f"{value:.15g}"), fixed) for _, triangle, fixed, _ in blocks for value in triangle]
    stated = _SIZE.search(code)
    if stated and root.find("diagonal") and len(values) != int(stated[1]):
        raise record.error(f"{stated[0]} has {counted(len(values), 'value')}.", "state every value.")
    rules = ("omega", "diag_item")
    if root.find("block"):
        diagonal = [i * (i + 3) // 2 for i in range(_size_of_triangle(values))]  # the last place of row i
        return [_described(record, root, rules, values, diagonal)]
    return [[value] for value in _described(record, root, rules, values, list(range(len(values))))]
