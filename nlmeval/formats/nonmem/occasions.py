"""ETAs of SAME blocks that an occasion column picks among, as one effect drawn afresh for each occasion."""

from dataclasses import dataclass, field

from nlmeval.formats.nonmem.control import ControlStream
from nlmeval.formats.nonmem.parameters import Parameters
from nlmeval.formats.nonmem.terms import Term, compared_values, leaf, leaves, number, substitute


@dataclass
class Occasions:
    first_of: dict[Term, Term] = field(default_factory=dict)  # each occasion's ETA -> the first occasion's
    per: dict[Term, str] = field(default_factory=dict)  # the first occasion's ETA -> its column
    columns: set[str] = field(default_factory=set)  # all that pick among ETAs, also where those stay separate


def find_occasions(stream: ControlStream, parameters: Parameters, roots: list[Term]) -> Occasions:
    occasions, used = Occasions(), set(leaves("ETA", *roots))
    acting = {column: _acting_etas(column, roots) for column in leaves("item", *roots) if parameters.repeated}
    for group in parameters.repeated:
        blocks = [block for span in group if used.intersection(block := [leaf("ETA", i) for i in span])]
        if len(blocks) < 2:
            continue
        for column, by_value in acting.items():
            picks = [[value for value, etas in by_value.items() if etas.intersection(block)] for block in blocks]
            values = sorted({pick[0] for pick in picks if len(pick) == 1 and pick[0].is_integer()})
            occasions.columns |= {column.text} if values else set()
            if len(values) == len(blocks):
                occasions.first_of |= {eta: blocks[0][i] for block in blocks for i, eta in enumerate(block)}
                occasions.per |= dict.fromkeys(blocks[0], column.text)
                stream.note(
                    f"Variability between occasions is drawn per {column.text}. As in the control stream, it acts only "
                    f"where {column.text} is {', '.join(f'{value:g}' for value in values)}: for data with other "
                    "occasions, remove those conditions from the equations."
                )
                break
        else:
            stream.note(
                f"ETA({group[0].start}) to ETA({group[-1][-1]}) are SAME blocks, but are not each tied to one value of "
                "one column. They stay separate effects, whose variances a refit would estimate separately."
            )
    return occasions


def _acting_etas(column: Term, roots: list[Term]) -> dict[float, set[Term]]:
    """At each value that the code compares the column with, and just beside it."""
    probes = {value + step for value in compared_values(column, *roots) for step in (-0.25, 0, 0.25)}
    return {
        probe: set(leaves("ETA", *(substitute(root, {column: number(probe)}) for root in roots))) for probe in probes
    }
