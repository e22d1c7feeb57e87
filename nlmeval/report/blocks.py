"""What a page is made of. All text is plain: only the template writes markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nlmeval.report.evidence import Look

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Phrase = str | Look | list[str | Look]


@dataclass(frozen=True)
class Heading:
    text: str
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: Phrase
    lead: str = ""  # set in bold before the text
    anchor: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Phrase]
    lead: str = ""


@dataclass(frozen=True)
class Listing:
    caption: str
    text: str
    folded: bool = False


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[Phrase]
    rows: Sequence[Sequence[Phrase]]  # a row of one cell heads the rows below it
    n_labels: int = 1  # the leading columns that hold words rather than numbers
    note: Phrase = ""
    folded: bool = False

    @property
    def groups(self) -> list[list[Sequence[Phrase]]]:
        """Rows under their heading, which print together so that none loses its evidence label."""
        groups: list[list[Sequence[Phrase]]] = []
        for row in self.rows:
            if len(row) == 1 or not groups:
                groups.append([])
            groups[-1].append(row)
        return groups


@dataclass(frozen=True)
class Plate:
    name: str  # of its files, so never user text
    title: str
    caption: str
    figure: "Figure"


Block = Heading | Paragraph | Bullets | Listing | Table | Plate


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block]
