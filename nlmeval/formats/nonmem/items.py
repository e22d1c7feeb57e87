"""The data items of $INPUT, under the names that nlmeval's tables use."""

from dataclasses import dataclass

from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.printing import free_name

DOSING_ITEMS = ("AMT", "RATE", "SS", "II", "ADDL", "EVID", "CMT")
_ALWAYS_RESERVED = ("ID", "TIME", "DV", "MDV")
_DROP = {"DROP", "SKIP"}
_OUR_OWN = ("DUR", "DVID", "CENS", "LLOQ", "AVAILABLE")  # these mean nothing to NONMEM


@dataclass(frozen=True)
class Items:
    columns: tuple[str, ...]  # one for each position in the file
    by_label: dict[str, str]  # each label and synonym -> its column
    dropped: frozenset[str]

    def has(self, column: str) -> bool:
        return column in self.columns


def read_items(stream: ControlStream) -> Items:
    """A column that NONMEM gave no special meaning is renamed if nlmeval would give it one."""
    meaningful = _ALWAYS_RESERVED + (() if stream.all("PRED") else DOSING_ITEMS)
    options = [
        option
        for record in stream.all("INPUT")
        for option in record.parsed(record.code.upper().replace(",", " ").replace("&", " ")).all_options
    ]
    kept = {word for option in options if not _DROP.intersection(option) for word in option}
    if "L2" in kept:
        raise stream.refusal("the L2 data item makes the residuals of several records depend on each other")
    columns: list[str] = []
    by_label: dict[str, str] = {}
    dropped = set()
    for option in options:
        labels = [word for word in option if word and word not in _DROP]
        is_dropped = bool(_DROP.intersection(option))
        name = next((label for label in labels if label in meaningful), labels[0] if labels else "DROPPED")
        is_special = name in (*_ALWAYS_RESERVED, *DOSING_ITEMS, *_OUR_OWN)
        if is_dropped and (is_special or name in kept):
            name += "_DROPPED"
        elif is_special and name not in meaningful:
            name += "_ITEM"
        column = "ID" if "L1" in labels and not is_dropped else free_name(name.replace("-", "_"), columns)
        columns.append(column)
        by_label |= {label: column for label in labels if not (is_dropped and label in kept)}
        if is_dropped:
            dropped.add(column)
    return Items(tuple(columns), by_label, frozenset(dropped))
