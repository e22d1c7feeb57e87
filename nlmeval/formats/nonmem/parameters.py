"""THETA, OMEGA and SIGMA: their values, bounds, labels and blocks."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pharmpy.model import ModelSyntaxError

from nlmeval.base.errors import InputError
from nlmeval.formats.nonmem.control import ControlStream, Record
from nlmeval.formats.nonmem.outputs import Estimates

_LABEL = re.compile(r"\b(?!NUM)([A-Za-z]\w*)[ \t]*=")
_NAMES = re.compile(r"\bNAMES\s*\(([^)]*)\)", re.IGNORECASE)
_NO_BOUND = 1_000_000
VARIABLES = {"THETA": "THETA", "OMEGA": "ETA", "SIGMA": "EPS"}


@dataclass(frozen=True)
class Value:
    value: float
    fixed: bool = False
    lower: float | None = None
    upper: float | None = None
    se: float | None = None
    label: str = ""  # what the code may call it
    comment: str = ""

    @property
    def is_missing(self) -> bool:
        """As in (0,,10), where NONMEM searches for an initial value."""
        return math.isnan(self.value)


@dataclass
class Parameters:
    values: dict[str, Value] = field(default_factory=dict)  # keyed as in `Estimates`
    repeated: list[list[range]] = field(default_factory=list)  # each OMEGA block that has SAME copies, with them

    def covariance(self, matrix: str, i: int, j: int) -> Value:
        return self.values.get(f"{matrix}({max(i, j)},{min(i, j)})", Value(0.0, fixed=True))

    @property
    def labels(self) -> dict[str, str]:
        """Such as ETA(CL) -> ETA(1)."""
        found = ((re.findall(r"\w+", key), entry.label.upper()) for key, entry in self.values.items() if entry.label)
        return {f"{VARIABLES[kind]}({label})": f"{VARIABLES[kind]}({i})" for (kind, i, *_), label in found}


def read_parameters(stream: ControlStream) -> Parameters:
    parameters = Parameters()
    thetas = [theta for record in stream.all("THETA") for theta in _thetas(record)]
    parameters.values |= {f"THETA({i})": theta for i, theta in enumerate(thetas, 1)}
    for matrix in ("OMEGA", "SIGMA"):
        groups: list[list[range]] = []
        previous: list[Value] = []
        for record in stream.all(matrix):
            for block in _blocks(record):
                if not (block or previous):
                    raise record.error("SAME has no block before it.")
                previous = block or previous
                first = groups[-1][-1].stop if groups else 1
                span = range(first, first + math.isqrt(2 * len(previous)))
                groups += [[]] if block else []
                groups[-1].append(span)
                keys = [f"{matrix}({i},{j})" for i in span for j in range(first, i + 1)]
                copies = block or [replace(entry, label="", comment="") for entry in previous]
                parameters.values |= dict(zip(keys, copies, strict=True))
        parameters.repeated += [group for group in groups if matrix == "OMEGA" and len(group) > 1]
    return parameters


def with_estimates(parameters: Parameters, estimates: Estimates, stream: ControlStream) -> Parameters:
    """Refuses estimates that cannot be this control stream's."""
    values = dict(parameters.values)
    hint = "give this run's own .ext file with --ext, or move this one away to import the initial values."
    strangers = [
        key for key, value in estimates.values.items() if key.startswith("THETA") and key not in values and value
    ]
    missing = [key for key in values if key not in estimates.values and not stream.all("PRIOR")]
    if missing or (strangers and stream.all("THETA")):
        raise InputError(f"{estimates.path} and {stream.path} do not both have {[*missing, *strangers][0]}.", hint)
    for key, value in estimates.values.items():
        old = values.get(key, Value(value, key in estimates.fixed))
        if old.fixed and not math.isclose(value, old.value, rel_tol=1e-3, abs_tol=1e-12):
            raise InputError(
                f"{estimates.path}: {key} is {value:g}, but {stream.path} fixes it at {old.value:g}.", hint
            )
        if key in values or not stream.all(key.partition("(")[0]):  # as after $MSFI
            values[key] = old if old.fixed else replace(old, value=value, se=estimates.standard_errors.get(key))
    return Parameters(values, parameters.repeated)


def _adapted(record: Record) -> str:
    """pharmpy's grammars know neither labels nor Fortran's D exponents, and want the x of a repeat in lower case."""
    code = _NAMES.sub(lambda found: "\n" * found[0].count("\n"), _LABEL.sub(" ", record.code.upper()))
    return re.sub(r"\)\s*X(?=\s*\d)", ")x", re.sub(r"(?<=[\d.])D(?=[-+]?\d)", "E", code)).replace("UNINT", "")


def _repeats(node: Any) -> int:
    return int(str(node.find("n") or "x1").strip("x \t"))


def _described(record: Record, root: Any, rules: tuple[str, ...], values: list[Value], own: list[int]) -> list[Value]:
    """`own` are the positions that can bear a name: a line's comment describes its only such value."""
    lines, line = [], 0
    for node in root.children:
        line += str(node).count("\n")
        lines += [line] * _repeats(node) if node.rule in rules else []
    listed = _NAMES.search(record.code)
    labels = re.findall(r"\w+", listed[1]) if listed else []
    result = list(values)
    for rank, position in enumerate(own):
        text = record.text.split("\n")[lines[position]] if lines else ""
        alike = [other for other in own if lines and lines[other] == lines[position]]
        on_line = _LABEL.findall(text.partition(";")[0])
        label = labels[rank] if rank < len(labels) else dict(zip(alike, on_line, strict=False)).get(position, "")
        comment = text.partition(";")[2] if len(alike) == 1 else ""
        result[position] = replace(values[position], label=label, comment=comment)
    return result


def _thetas(record: Record) -> list[Value]:
    root, thetas = record.tree(_adapted(record)), []
    for option in root.subtrees("option"):
        if not re.match("NUM|ABORT|NOABORT", str(option)):
            raise record.error(f"cannot read `{option}`.", "write each value as (lower, initial, upper).")
    for node in root.subtrees("theta"):
        lower, value, upper = (float(str(node.find(rule) or "nan")) for rule in ("low", "init", "up"))
        low, high = [bound if abs(bound) < _NO_BOUND else None for bound in (lower, upper)]
        thetas += [Value(value, bool(node.find("FIX")) or lower == upper, low, high)] * _repeats(node)
    return _described(record, root, ("theta",), thetas, list(range(len(thetas))))


def _blocks(record: Record) -> list[list[Value]]:
    """Lower triangles by rows, as variances and covariances. An empty one repeats the block before it."""
    code = _adapted(record).replace(",", " ")
    if short := re.search(r"BLO\w*\s*\(\s*(\d+)[\s\S]*?(VALUES\s*\(\s*(\S+)\s+([^\s)]+)\s*\))", code):
        cells = [short[3 if i == j else 4] for i in range(int(short[1])) for j in range(i + 1)]
        code = code.replace(short[2], " ".join(cells))
    parsed = record.parsed(code)
    root = parsed.root
    if same := root.find("same"):
        return [[]] * int(str(same.find("size") or 1))
    try:
        blocks = parsed.parse()
    except (ModelSyntaxError, ValueError) as error:
        raise record.error(f"{str(error).splitlines()[0]}.") from None
    values = [Value(float(f"{value:.15g}"), fixed) for _, triangle, fixed, _ in blocks for value in triangle]
    is_block = bool(root.find("block"))
    diagonal = [i * (i + 3) // 2 for i in range(math.isqrt(2 * len(values)))] if is_block else range(len(values))
    values = _described(record, root, ("omega", "diag_item"), values, list(diagonal))
    return [values] if is_block else [[value] for value in values]
