"""Names that stand for numbered things: $ABBREVIATED REPLACE, labels of parameters, and compartments."""

import re

from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.items import Items

_SIDE = r"""("[^"]*"|'[^']*'|[^\s=(]+(?:\([^)]*\))?)"""
_SUBSCRIPTED = re.compile(r"(\w+)\((.*)\)")


class Replacements:
    def __init__(self, stream: ControlStream, items: Items, labels: dict[str, str]) -> None:
        self.texts = dict(labels)
        # Such as ETA(OCC) -> the column whose value picks a subscript, and the subscripts.
        self.selections: dict[str, tuple[str, list[int]]] = {}
        code = "\n".join(record.code.upper() for record in stream.all("ABBREVIATED"))
        self.protect = bool(re.search(r"\bPROT", code))
        for pair in re.findall(rf"\bREPL?A?C?E?\s+{_SIDE}\s*=\s*{_SIDE}", code):
            old, new = (side.strip("\"'") for side in pair)
            left, right = _SUBSCRIPTED.fullmatch(old), _SUBSCRIPTED.fullmatch(new)
            subscripts = _subscripts(right[2]) if left and right else []
            if not left or not right or len(subscripts) < 2:
                self.texts[old] = new
                continue
            names = re.findall(r"\w+", left[2])
            column = next(
                (items.by_label[part] for part in (*names, *names[0].split("_")) if part in items.by_label), ""
            )
            if len(names) == len(subscripts):
                self.texts |= {f"{left[1]}({a})": f"{right[1]}({b})" for a, b in zip(names, subscripts, strict=True)}
            elif len(names) == 1 and column:
                self.selections[old] = (column, subscripts)
            else:
                raise stream.refusal(f"$ABBREVIATED REPLACE {old}={new}", "write the subscripts out in the code.")

    def applied_to(self, code: str) -> str:
        for old, new in self.texts.items():
            code = re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", new.replace("\\", ""), code)
        return code


def _subscripts(text: str) -> list[int]:
    """
    >>> _subscripts("1, 3 TO 7 BY 2, 9:10")
    [1, 3, 5, 7, 9, 10]
    """
    spans = re.findall(r"(\d+)(?:\s*(?:TO|:)\s*(\d+)(?:\s*BY\s*([1-9]\d*))?)?", text)
    return [i for first, last, step in spans for i in range(int(first), int(last or first) + 1, int(step or 1))]
