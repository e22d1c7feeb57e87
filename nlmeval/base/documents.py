"""Strict YAML: values keep the meaning they were typed with, and every key knows its line."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nlmeval.base.errors import InputError, near_miss
from nlmeval.base.immutable import immutable

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeDumper
else:
    from yaml import CSafeDumper as SafeDumper  # several times quicker

MAX_BYTES = 64 * 2**20  # an updated model carries a fingerprint for each subject
MAX_DEPTH = 50  # far deeper than any real file, and well within Python's limit on recursion
MAX_VALUES = 200_000  # counted after aliases are expanded, since a few lines of them can fill the memory

Key = tuple[str | int, ...]  # the keys and list positions that lead to a value

# Narrower than YAML 1.1, which reads 010 as 8, 12:30 as 750 and `no` as false. Up to 18 digits fit in 64 bits.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def _as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def unquoted(value: object) -> object:
    """Read a quoted number, such as "4.5", as a number. Any other value is returned as it is."""
    return _plain_value(value) if isinstance(value, str) and _DECIMAL.fullmatch(value) else value


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(unquoted)]
Text = Annotated[str, BeforeValidator(_as_text)]


class Section(BaseModel):
    """A mapping in a user's file: unknown keys and wrong types are refused."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


S = TypeVar("S", bound=Section)


@immutable
class Document:
    """The content of a YAML file, with the line of every key so that an error can point to it."""

    source: str  # what messages call it
    content: dict[str, Any]
    lines: dict[Key, int]  # empty for a document made in memory

    def line(self, *key: str | int) -> int:
        """Return the line of a key or, if it is absent, of the nearest key that would contain it."""
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)

    def place(self, *key: str | int) -> str:
        """Say where a key is, as in `model.yaml:12: parameters.TVCL`. List positions count from 1."""
        path = ".".join(str(part + 1) if isinstance(part, int) else part for part in key)
        return f"{self.source}:{self.line(*key)}" + (f": {path}" if path else "")

    def error(self, key: Key, fault: str, hint: str = "") -> InputError:
        """Make an error that starts with the place of the key."""
        return InputError(f"{self.place(*key)}: {fault}", hint)

    def validate(self, schema: type[S]) -> S:
        """Check the content against a schema, and raise an InputError about the most telling fault."""
        try:
            return schema.model_validate(self.content)
        except ValidationError as failure:
            # A misspelt key also makes the right one go missing; the misspelling says more.
            fault = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        key = fault["loc"]
        if fault["type"] == "extra_forbidden":
            raise self.error(key, "unknown key.", near_miss(str(key[-1]), _keys_at(schema, key[:-1])))
        if fault["type"] == "missing":
            raise self.error(key, "this key is required.", f"add `{key[-1]}:`.")
        if fault["type"] == "value_error":
            raise self.error(key, str(fault["ctx"]["error"]))
        wants_mapping = fault["type"] in ("model_type", "dict_type")
        wanted = "should be `key: value` pairs" if wants_mapping else fault["msg"].removeprefix("Input ")
        found = "nothing" if fault["input"] is None else f"{fault['input']!r:.60}"
        raise self.error(key, f"{wanted}, but is {found}.")


def _keys_at(annotation: Any, key: Key) -> list[str]:
    """The keys that a schema allows at a place."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [name for part in get_args(annotation) for name in _keys_at(part, key)]
    fields = annotation.model_fields
    for depth, part in enumerate(key):
        if part in fields:
            names = _keys_at(fields[str(part)].annotation, key[depth + 1 :])
            if names:
                return names
    return list(fields)


def read_document(path: Path) -> Document:
    """Read a YAML file of `key: value` pairs."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a YAML file may hold at most {MAX_BYTES // 2**20} MiB.")
        return parse_document(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.", "check the path.") from None


def parse_document(text: str | bytes, source: str) -> Document:
    """Parse YAML text of `key: value` pairs. `source` is what messages call it.

    >>> parse_document("a: 1e-3\\nno: 010\\nt: 12:30", "x").content
    {'a': 0.001, 'no': '010', 't': '12:30'}
    """
    try:
        root = _compose(text)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: is not UTF-8 text at byte {error.position}.", "save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "use plain spaces, not tabs or no-break ones; quote text that holds `: `, `#` or, in braces, a comma."
        raise InputError(f"{source}:{line}: invalid YAML: {error.problem}.", hint) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{source}: is not a YAML file of `key: value` pairs.", "check the order of the arguments.")
    document = Document(source, {}, {})
    document.content.update(_convert(root, (), document))
    return document


def _compose(text: str | bytes) -> yaml.Node | None:
    """libyaml parses several times quicker, where PyYAML has it. PyYAML's own parser says better what is wrong."""
    if yaml.__with_libyaml__:
        with suppress(yaml.YAMLError, UnicodeError):
            return _Composer(yaml.CSafeLoader(text)).get_single_node()
    return _Composer(yaml.SafeLoader(text)).get_single_node()


class _Composer(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """Builds the tree of nodes from a parser's events, and stops at one that is too deep or too large."""

    depth = 0
    values = 0

    def __init__(self, parser: Any) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        self.check_event = parser.check_event
        self.peek_event = parser.peek_event
        self.get_event = parser.get_event

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.values += 1
        if self.depth > MAX_DEPTH or self.values > 2 * MAX_VALUES:  # a key is a node too
            problem = f"more than {MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _convert(node: yaml.Node, key: Key, document: Document) -> Any:
    """Turn a node into plain values, and note each one's line in the document."""
    lines = document.lines
    if len(key) > MAX_DEPTH or len(lines) > MAX_VALUES:
        raise document.error(key[:1], f"aliases expand past {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
    lines.setdefault(key, node.start_mark.line + 1)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, (*key, position), document) for position, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        if node.style in ("|", ">"):  # a block of text starts on the line below its key
            lines[(*key, "text")] = node.start_mark.line + 2
        return node.value if node.style else _plain_value(node.value)
    mapping: dict[str, Any] = {}
    for name_node, value in node.value:
        name = name_node.value
        line = name_node.start_mark.line + 1
        if not isinstance(name, str):
            raise InputError(f"{document.source}:{line}: a key must be plain text.")
        if name in mapping:
            fault = f"is given twice, on lines {lines[(*key, name)]} and {line}."
            raise document.error((*key, name), fault, "keep one.")
        lines[(*key, name)] = line
        mapping[name] = _convert(value, (*key, name), document)
    return mapping


def _plain_value(text: str) -> Any:
    """Give unquoted text its meaning: a number, true, false, null or else the text itself."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)


_LONGEST_IN_BRACES = 100  # characters


class _Writer(SafeDumper):
    """Writes no aliases, and quotes any text that would be read back as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None
        if "\n" in text:
            style = "|"
        elif _plain_value(text) != text:  # without quotes it would be read back as a number, a boolean or null
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_keys(self, content: dict[Any, Any]) -> yaml.MappingNode:
        """Give each key a line of its own, if together they would not fit on one."""
        node = self.represent_dict(content)
        if node.flow_style and sum(len(f"{key}: {value}, ") for key, value in content.items()) > _LONGEST_IN_BRACES:
            node.flow_style = False
        return node


_Writer.add_representer(str, _Writer.represent_text)
_Writer.add_representer(dict, _Writer.represent_keys)


def to_yaml(content: dict[str, Any]) -> str:
    """Write readable YAML that `parse_document` reads back unchanged."""
    sections = []
    for key, value in content.items():
        # With None, the innermost lists and mappings go on one line; a plain value would get braces around its key.
        flow_style = None if isinstance(value, dict | list) else False
        text = yaml.dump(
            {key: value}, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=120, default_flow_style=flow_style
        )
        has_several_lines = text.count("\n") > 1
        sections.append(f"\n{text}" if has_several_lines else text)
    return "".join(sections).lstrip("\n")


def in_ascii(text: str) -> str:
    """Rewrite YAML in ASCII, with the same content and layout. A value that needs it is quoted, with escapes.

    >>> print(in_ascii("a: Völler  # kept\\nb: 1"))
    a: "V\\xF6ller"  # kept
    b: 1
    """
    for token in reversed(list(yaml.scan(text, yaml.SafeLoader))):
        if isinstance(token, yaml.ScalarToken) and not token.value.isascii():
            assert token.start_mark and token.end_mark
            start = token.start_mark.index
            end = start + len(text[start : token.end_mark.index].rstrip())
            text = text[:start] + _escaped(token.value) + text[end:]
    return text.encode("ascii", "backslashreplace").decode()  # only comments are left


def _escaped(value: str) -> str:
    """Write text in double quotes, keeping its lines: a backslash at the end of one joins it to the next."""
    quoted = (yaml.dump(line, default_style='"', width=math.inf).strip() for line in value.splitlines(keepends=True))
    lines = [re.sub("^ ", r"\\ ", line[1:-1]) for line in quoted]  # a leading blank would be taken for indentation
    return '"' + "\\\n  ".join(lines) + '"'
