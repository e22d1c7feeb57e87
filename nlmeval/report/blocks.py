"""What a page or a printed result is made of. All text is plain: only the renderers write markup."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from nlmeval.base.immutable import immutable
from nlmeval.report.evidence import Look

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Phrase = str | Look | list[str | Look]
Cells = Sequence[Phrase]


class Label(NamedTuple):
    """The number of a table or a figure in a report."""

    kind: str
    is_supplementary: bool
    number: int

    @property
    def prefix(self) -> str:
        """What stands before the number, as in `Table S`."""
        return f"{self.kind} {'S' if self.is_supplementary else ''}"

    def __str__(self) -> str:
        return f"{self.prefix}{self.number}"


@immutable
class Heading:
    """The title of a part of a section, or of a result."""

    text: str
    anchor: str = ""


@immutable
class Paragraph:
    """Running text, which a terminal wraps."""

    text: Phrase
    lead: str = ""  # set in bold before the text
    anchor: str = ""


@immutable
class Line:
    """Text that a terminal must not wrap, such as a path or a command to copy."""

    text: str


@immutable
class Message:
    """A note, warning or error that goes with a result."""

    kind: Literal["note", "warning", "error"]
    text: str


@immutable
class Bullets:
    """A list under a bold lead."""

    items: Sequence[Phrase]
    lead: str = ""


@immutable
class Listing:
    """Preformatted text, such as equations."""

    caption: str
    text: str
    folded: bool = False


@immutable
class Table:
    """Rows of text under a header. The page shows only the caption of a folded table until it is opened."""

    caption: str
    header: Cells
    rows: Sequence[Cells]  # a row of one cell heads the rows below it
    n_labels: int = 1  # the leading columns that hold words rather than numbers
    note: Phrase = ""
    folded: bool = False
    label: Label | None = None  # given by the report

    @property
    def groups(self) -> list[list[Cells]]:
        """Group the rows under their headings. A group prints together, so that none loses its evidence label."""
        groups: list[list[Cells]] = []
        for row in self.rows:
            if len(row) == 1 or not groups:
                groups.append([])
            groups[-1].append(row)
        return groups


@immutable
class Plate:
    """A figure with its title and caption."""

    name: str  # of its files, so never user text
    title: str
    caption: str
    figure: "Figure"
    folded: str = ""  # if given, the page shows only the title and this reason until the figure is opened
    label: Label | None = None  # given by the report


Block = Heading | Paragraph | Bullets | Listing | Table | Plate  # on the page
ResultBlock = Heading | Paragraph | Line | Listing | Message | Table  # in a terminal or a notebook
Passage = list[ResultBlock]  # blocks with no blank line between them


@immutable
class Section:
    """A numbered part of the page."""

    anchor: str
    title: str
    blocks: list[Block]


def parts_of(phrase: Phrase) -> list[str | Look]:
    """List the pieces of text and the evidence labels that a phrase is made of."""
    return phrase if isinstance(phrase, list) else [phrase]


def plain_text(phrase: Phrase) -> str:
    """Write a phrase with each evidence label as its words, in brackets."""
    return "".join(part if isinstance(part, str) else f"[{part.words}]" for part in parts_of(phrase))
