"""The data items of $INPUT, under the names that nlmeval's tables use."""

import re
from collections.abc import Iterator

from nlmeval.base.immutable import immutable
from nlmeval.data.description import DATE_ORDERS, STANDARD_COLUMNS
from nlmeval.data.reserved import NONMEM_COLUMNS
from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.printing import free_name

DOSING_ITEMS = ("AMT", "RATE", "SS", "II", "ADDL", "EVID", "CMT")
RECORD_KINDS = (*DOSING_ITEMS, "MDV")  # these tell what kind of record it is
_EXTRA_EVENTS = ("XVID1", "XVID2", "XVID3", "XVID4", "XVID5")
# The labels that NM-TRAN reserves, with and without PREDPP. L1 is another for ID.
_ALWAYS_RESERVED = ("ID", "TIME", "DV", "MDV", *DATE_ORDERS, "L2", "RAW_", "MRG_", "RPT_", "REPL_")
_RESERVED_BY_PREDPP = (*DOSING_ITEMS, "PCMT", "CALL", "CONT", *_EXTRA_EVENTS)
_DROP = {"DROP", "SKIP"}
# Items that change the model itself. The other reserved ones are judged by their values, when the data is read.
_UNTRANSLATABLE = {
    "L2": "makes the residuals of several records depend on each other",
    "RPT_": "has records evaluated more than once",
    **dict.fromkeys(_EXTRA_EVENTS, "has the code run several times on a record, with other values of EVID"),
}


@immutable
class Items:
    """The columns of a run's data, and the labels by which its code refers to them."""

    columns: tuple[str, ...]  # one for each position in the file
    by_label: dict[str, str]  # each label and synonym -> its column
    dropped: frozenset[str]
    copies: dict[str, str]  # a reserved item that shares another's position, as in EVID=MDV -> that column

    def has(self, column: str) -> bool:
        """Say whether the data has a column of this name."""
        return column in self.columns or column in self.copies


def read_items(stream: ControlStream) -> Items:
    """Read $INPUT. A column to which NONMEM gave no special meaning is renamed if nlmeval would give it one."""
    reserved = _ALWAYS_RESERVED if stream.all("PRED") else (*_ALWAYS_RESERVED, *_RESERVED_BY_PREDPP)
    entries = list(_entries(stream, reserved))
    kept = {label for entry in entries if not _DROP.intersection(entry) for label in entry}
    columns: list[str] = []
    by_label: dict[str, str] = {}
    dropped = set()
    copies = {}
    for entry in entries:
        labels = [label for label in entry if label not in _DROP]
        is_dropped = len(labels) < len(entry)
        meanings = [] if is_dropped else _meanings(labels, reserved, has_l1="L1" in kept)
        name = meanings[0] if meanings else _plain_name(labels, is_dropped, kept)
        column = free_name(name.replace("-", "_"), columns)
        columns.append(column)
        by_label |= {label: column for label in labels if not (is_dropped and label in kept)}
        for further in meanings[1:]:
            copies[further] = column
            by_label[further] = further
        if is_dropped:
            dropped.add(column)
    return Items(tuple(columns), by_label, frozenset(dropped), copies)


def _entries(stream: ControlStream, reserved: tuple[str, ...]) -> Iterator[list[str]]:
    """Yield each item of $INPUT as its one or two labels, and refuse those that no model file could follow."""
    for record in stream.all("INPUT"):
        code = record.code.upper().replace(",", " ").replace("&", " ")
        for found in re.finditer(r"[^\s=]+(?:\s*=\s*[^\s=]*)*|=", code):
            labels = [label.strip() for label in found[0].split("=")]
            offset = code.count("\n", 0, found.start())
            if len(labels) > 2 or not all(labels):
                fault = f"`{found[0].strip():.60}` is neither a label nor two labels joined by =."
                raise record.error(fault, "correct it.", offset)
            for label in labels:
                if label in _UNTRANSLATABLE and label in reserved and not _DROP.intersection(labels):
                    hint = f"if the run does not depend on it, write {label}=DROP in a copy of the control stream."
                    raise record.refusal(f"the {label} data item {_UNTRANSLATABLE[label]}", hint, offset)
            yield labels


def _meanings(labels: list[str], reserved: tuple[str, ...], has_l1: bool) -> list[str]:
    """Return the reserved items that these labels stand for. Where there is an L1, it and not ID marks the subjects."""
    meanings = ["ID" if label == "L1" else label for label in labels if not (has_l1 and label == "ID")]
    return [meaning for meaning in dict.fromkeys(meanings) if meaning in reserved]


def _plain_name(labels: list[str], is_dropped: bool, kept: set[str]) -> str:
    """Name a column that is no reserved item to the run. A date sets the time even when it is dropped."""
    name = labels[0] if labels else "DROPPED"
    if name in DATE_ORDERS:
        return name
    is_special = name in (*STANDARD_COLUMNS, *NONMEM_COLUMNS)
    if is_dropped and (is_special or name in kept):
        return f"{name}_DROPPED"
    return f"{name}_ITEM" if is_special else name
