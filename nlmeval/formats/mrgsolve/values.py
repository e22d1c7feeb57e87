"""The blocks that hold values: parameters, compartments, and the variances of ETAs and EPSs."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from nlmeval.base.arrays import Floats
from nlmeval.base.immutable import immutable
from nlmeval.formats.matrices import from_correlations, from_triangle
from nlmeval.formats.mrgsolve.blocks import Block, Line, r_arguments, words
from nlmeval.formats.r_constants import NotConstant, r_constant
from nlmeval.formats.r_syntax import parse_r
from nlmeval.formats.source import Source
from nlmeval.formats.syntax import Call, Name, Node

_MOST_COMPARTMENTS = 100  # as in a model file


@immutable
class Entry:
    """A named value, with the text of its annotation or comment."""

    name: str
    value: float
    line: int
    annotation: str = ""

    @property
    def unit(self) -> str:
        """What the annotation has in its last round brackets, if that looks like a unit."""
        brackets = re.findall(r"\(([^()]*)\)", self.annotation)
        return brackets[-1].strip() if brackets and re.fullmatch(r"\s*[^\s,=;]+\s*", brackets[-1]) else ""

    def is_tagged(self, tag: str) -> bool:
        """Say whether the annotation has a word in square brackets, as mapbayr's [ADM] and [OBS]."""
        return any(tag in words(tags.upper()) for tags in re.findall(r"\[([^\]]*)\]", self.annotation))


@dataclass
class Variances:
    """All the blocks of $OMEGA or of $SIGMA. An entry without a label has no name."""

    diagonal: list[Entry] = field(default_factory=list)
    covariances: dict[tuple[int, int], float] = field(default_factory=dict)  # by row and lower column, from 1


class Values:
    """Reads the blocks, and records in `source` whatever cannot be read."""

    def __init__(self, source: Source, blocks: list[Block]) -> None:
        self._source = source
        self._environment: dict[str, float] = {}
        self.parameters: list[Entry] = []
        self.covariates: set[str] | None = None  # None unless some block says which parameters they are
        self.fixed: set[str] = set()
        self.compartments: list[Entry] = []
        self.omega = Variances()
        self.sigma = Variances()
        for block in sorted(blocks, key=lambda block: block.name != "ENV"):
            self._read(block)
        seen: set[str] = set()
        for entry in (*self.parameters, *self.compartments, *self.omega.diagonal, *self.sigma.diagonal):
            if entry.name and entry.name in seen:
                source.refuse(entry.line, f"{entry.name} is declared twice", "keep one declaration.")
            seen.add(entry.name)

    def _read(self, block: Block) -> None:
        match block.name:
            case "ENV":
                self._read_environment(block)
            case "PARAM" | "INPUT" | "FIXED":
                entries = self._named_values(block)
                self.parameters += entries
                names = {entry.name for entry in entries}
                if block.name == "FIXED":
                    self.fixed |= names
                if block.name == "INPUT" or block.has("covariates") or block.has("input"):
                    self.covariates = names | (self.covariates or set())
            case "THETA":
                self.parameters += self._thetas(block)
            case "INIT":
                self.compartments += self._named_values(block)
            case "CMT":
                self.compartments += self._compartments(block)
            case "PKMODEL":
                self.compartments += [Entry(name, 0.0, block.line) for name in words(block.options.get("cmt", ""))]
            case "OMEGA":
                self._read_variances(block, self.omega)
            case "SIGMA":
                self._read_variances(block, self.sigma)

    def _read_environment(self, block: Block) -> None:
        """Keep the constants of $ENV. Any other statement might change them, so none that came before it is kept."""
        for statement in parse_r(self._source, block.text, block.line).arguments:
            with suppress(NotConstant):
                match statement:
                    case Call("=", (Name(name), value)):
                        self._environment[name] = r_constant(value, self._environment)
                        continue
            self._environment.clear()

    def _number(self, name: str, node: Node) -> float:
        try:
            value = r_constant(node, self._environment)
        except NotConstant as reason:
            self._source.refuse(node.line, f"the value of {name}, since {reason}")
            return 0.0
        if not math.isfinite(value):
            self._source.refuse(node.line, f"the value of {name}, since it is infinite")
            return 0.0
        return value

    def _number_in(self, name: str, line: Line, text: str) -> float:
        arguments = r_arguments(self._source, [line._replace(text=text)])
        if len(arguments) != 1:
            raise self._source.error(line.number, f"{name} needs one value, but has `{text.strip():.40}`.")
        return self._number(name, arguments[0][1])

    def _fields(self, line: Line, form: str) -> list[str]:
        """Split an annotated line, whose last field may hold colons."""
        count = form.count(":") + 1
        fields = [text.strip() for text in line.text.split(":", count - 1)]
        if len(fields) < count:
            raise self._source.error(line.number, f"cannot read `{line.text.strip():.80}`.", f"write `{form}`.")
        return fields

    def _annotated_value(self, line: Line) -> Entry:
        name, value, annotation = self._fields(line, "name : value : description")
        return Entry(name, self._number_in(name, line, value), line.number, annotation)

    def _named_values(self, block: Block) -> list[Entry]:
        if block.has("annotated"):
            return [self._annotated_value(line) for line in block.filled_lines]
        comments = {line.number: line.comment for line in block.lines}
        entries = []
        for name, node in r_arguments(self._source, block.filled_lines):
            if not name:
                raise self._source.error(node.line, f"a value of ${block.name} has no name.", "write `name = value`.")
            has_no_default = block.has("covariates") and isinstance(node, Name) and node.text in ("NA", "NA_real_")
            value = math.nan if has_no_default else self._number(name, node)
            entries.append(Entry(name, value, node.line, comments[node.line]))
        return entries

    def _thetas(self, block: Block) -> list[Entry]:
        entries: list[Entry] = []
        for line in block.filled_lines:
            if block.has("annotated"):
                *values, annotation = self._fields(line, "value : description")
            else:
                values = words(line.text)
                annotation = line.comment
            for value in values:
                name = f"{block.options.get('name', 'THETA')}{len(entries) + 1}"
                entries.append(Entry(name, self._number_in(name, line, value), line.number, annotation))
        return entries

    def _compartments(self, block: Block) -> list[Entry]:
        if count := block.options.get("number"):
            if not count.isdecimal() or float(count) > _MOST_COMPARTMENTS:
                raise self._source.error(block.line, f"@number must be a whole number up to {_MOST_COMPARTMENTS}.")
            return numbered_compartments(int(count), block.line, block.options.get("prefix", "A"))
        if not block.has("annotated"):
            return [Entry(name, 0.0, line.number) for line in block.lines for name in words(line.text)]
        fields = {line.number: self._fields(line, "name : description") for line in block.filled_lines}
        return [Entry(name, 0.0, number, annotation) for number, (name, annotation) in fields.items()]

    def _read_variances(self, block: Block, variances: Variances) -> None:
        """Read numbers, and labels from `@labels` or from lines such as `ECL : 0.1 : text` and `ECL : text`."""
        cells: list[Entry] = []
        labels = [Entry(name, 0.0, block.line) for name in words(block.options.get("labels", ""))]
        annotated: list[Entry] = []
        for line in block.filled_lines:
            name, *rest = (text.strip() for text in line.text.split(":"))
            if rest and not block.has("annotated"):
                continue  # as mrgsolve does
            if rest:
                annotated.append(Entry(name, 0.0, line.number, rest[-1]))
            numbers = words(rest[0] if len(rest) > 1 else "" if rest else name)
            cells += [Entry("", self._number_in(block.name, line, text), line.number, line.comment) for text in numbers]
        labels = annotated or labels
        matrix = self._matrix(block, [cell.value for cell in cells])
        if labels and len(labels) != len(matrix):
            raise self._source.error(block.line, f"${block.name} has {len(labels)} labels for {len(matrix)} variances.")
        before = len(variances.diagonal)
        for i, row in enumerate(matrix.tolist()):
            cell = cells[i if len(cells) == len(matrix) else i * (i + 3) // 2]  # the one on the diagonal
            name = block.options.get("prefix", "") + labels[i].name if labels else ""
            annotation = labels[i].annotation if annotated else cell.annotation
            variances.diagonal.append(Entry(name, row[i], cell.line, annotation))
            variances.covariances |= {(before + i + 1, before + j + 1): row[j] for j in range(i) if row[j]}

    def _matrix(self, block: Block, numbers: list[float]) -> Floats:
        is_triangle = block.has("block") or block.has("correlation")
        matrix = from_triangle(numbers) if is_triangle else np.diag(numbers)
        if matrix is None:
            fault = f"the {len(numbers)} numbers of ${block.name} are not the lower triangle of a matrix."
            raise self._source.error(block.line, fault, "give 1, 3, 6, 10 or more numbers, row by row.")
        if not block.has("use", default=True):
            return np.zeros_like(matrix)
        return from_correlations(matrix) if block.has("correlation") else matrix


def numbered_compartments(count: int, line: int, prefix: str = "A") -> list[Entry]:
    """Return compartments with the names that mrgsolve makes up, A1, A2 and so on."""
    return [Entry(f"{prefix}{i}", 0.0, line) for i in range(1, count + 1)]
