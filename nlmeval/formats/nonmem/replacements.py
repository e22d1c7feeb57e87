"""Names that stand for numbered things: $ABBREVIATED REPLACE, labels of parameters, and compartments."""

import re

from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.items import Items

_SIDE = r"""("[^"]*"|'[^']*'|[^\s=(]+(?:\([^)]*\))?)"""  # quoted text, or a word with or without subscripts
_REPLACE = re.compile(rf"\bREPL?A?C?E?\s+{_SIDE}\s*=\s*{_SIDE}")
_SUBSCRIPTED = re.compile(r"(\w+)\((.*)\)")


class Replacements:
    """The texts to replace in a stream's code before it is parsed, and the subscripts that a column selects."""

    def __init__(self, stream: ControlStream, items: Items, labels: dict[str, str]) -> None:
        self.texts = dict(labels)
        # Such as ETA(OCC) -> the column whose value picks a subscript, and the subscripts.
        self.selections: dict[str, tuple[str, list[int]]] = {}
        code = "\n".join(record.code.upper() for record in stream.all("ABBREVIATED"))
        self.protect = bool(re.search(r"\bPROT", code))  # whether LOG, EXP and SQRT stand for their protected forms
        for old, new in _REPLACE.findall(code):
            self._add(stream, items, old.strip("\"'"), new.strip("\"'"))

    def _add(self, stream: ControlStream, items: Items, old: str, new: str) -> None:
        left = _SUBSCRIPTED.fullmatch(old)
        right = _SUBSCRIPTED.fullmatch(new)
        subscripts = _subscripts(right[2]) if left and right else []
        if not left or not right or len(subscripts) < 2:
            self.texts[old] = new
            return
        names = re.findall(r"\w+", left[2])
        # In ETA(OCC) and in ETA(OCC_CL), the column is OCC.
        columns = [items.by_label[part] for part in (*names, *names[0].split("_")) if part in items.by_label]
        if len(names) == len(subscripts):  # as in THETA(CL,V)=THETA(1,2)
            for name, subscript in zip(names, subscripts, strict=True):
                self.texts[f"{left[1]}({name})"] = f"{right[1]}({subscript})"
        elif len(names) == 1 and columns:
            self.selections[old] = (columns[0], subscripts)
        else:
            raise stream.refusal(f"$ABBREVIATED REPLACE {old}={new}", "write the subscripts out in the code.")

    def applied_to(self, code: str) -> str:
        """Return the code with each replacement made, on whole words only."""
        for old, new in self.texts.items():
            code = re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", new.replace("\\", ""), code)
        return code


def _subscripts(text: str) -> list[int]:
    """Write out a list of subscripts and ranges.

    >>> _subscripts("1, 3 TO 7 BY 2, 9:10")
    [1, 3, 5, 7, 9, 10]
    """
    spans = re.findall(r"(\d+)(?:\s*(?:TO|:)\s*(\d+)(?:\s*BY\s*([1-9]\d*))?)?", text)
    subscripts: list[int] = []
    for first, last, step in spans:
        subscripts += range(int(first), int(last or first) + 1, int(step or 1))
    return subscripts
