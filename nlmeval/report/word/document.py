"""A report as a Word document to start a paper from. What the page folds away is its supplement."""

import io
from collections.abc import Mapping

from docx.shared import Inches, Mm
from docx.text.paragraph import Paragraph as WordParagraph

from nlmeval.report.blocks import Block, Bullets, Heading, Label, Listing, Paragraph, Phrase, Plate, Table
from nlmeval.report.contents import Contents
from nlmeval.report.formatting import printable
from nlmeval.report.sections.findings import Answer
from nlmeval.report.word.package import marked
from nlmeval.report.word.styles import TEXT_WIDTH, new_document
from nlmeval.report.word.tables import add_table
from nlmeval.report.word.text import add_field, add_phrase

_TALLEST_FIGURE = Mm(215)  # which leaves room on its page for the caption


def as_word_file(contents: Contents, pngs: Mapping[str, bytes]) -> bytes:
    """Write the file, given each figure's PNG by its name."""
    writer = _Writer(contents.title, pngs)
    writer.paragraph(contents.title, "Title")
    writer.paragraph(" · ".join(contents.byline), "Subtitle")
    for answer in contents.answers:
        writer.answer(answer)
    for number, section in enumerate(contents.sections, 1):
        writer.paragraph(f"{number}  {section.title}", "Heading 1")
        for block in section.blocks:
            if not _is_folded(block):
                writer.block(block)
    folded = [(section.title, list(filter(_is_folded, section.blocks))) for section in contents.sections]
    if any(blocks for _, blocks in folded):
        writer.paragraph("Supplement", "Heading 1").paragraph_format.page_break_before = True
    for title, blocks in folded:
        if blocks:
            writer.paragraph(title, "Heading 2")
        for block in blocks:
            writer.block(block)
    buffer = io.BytesIO()
    writer.document.save(buffer)
    return marked(buffer.getvalue())


def _is_folded(block: Block) -> bool:
    return isinstance(block, Listing | Table | Plate) and bool(block.folded)


class _Writer:
    def __init__(self, title: str, pngs: Mapping[str, bytes]) -> None:
        self.document = new_document(printable(title))
        self._pngs = pngs

    def paragraph(self, text: Phrase, style: str | None = None, lead: str = "") -> WordParagraph:
        paragraph = self.document.add_paragraph(style=style)
        if lead:
            add_phrase(paragraph, f"{lead} ", bold=True)
        add_phrase(paragraph, text)
        return paragraph

    def answer(self, answer: Answer) -> None:
        self.paragraph(f"{answer.question} {answer.verdict}.", "Heading 2")
        for finding in answer.findings:
            add_phrase(self.paragraph(finding.text), f" (Step {finding.step.number}.)")
        if answer.remark:
            self.paragraph(answer.remark)

    def block(self, block: Block) -> None:
        match block:
            case Heading():
                self.paragraph(block.text, "Heading 2")
            case Paragraph():
                self.paragraph(block.text, lead=block.lead)
            case Bullets():
                self.paragraph("", "Caption", lead=block.lead).paragraph_format.keep_with_next = True
                for item in block.items:
                    self.paragraph(item, "List Bullet")
            case Listing():
                self.paragraph(block.caption, "Caption").paragraph_format.keep_with_next = True
                self.document.add_paragraph("\n".join(map(printable, block.text.splitlines())), "Code")
            case Table():
                self._caption(block.label, "", block.caption).paragraph_format.keep_with_next = True
                add_table(self.document, block)
                self.paragraph(block.note, "Table Note")
            case Plate():
                self._figure(block)

    def _figure(self, plate: Plate) -> None:
        width, height = (Inches(float(size)) for size in plate.figure.get_size_inches())
        scale = min(1, TEXT_WIDTH / width, _TALLEST_FIGURE / height)
        run = self.paragraph("", "Figure").add_run()
        picture = run.add_picture(io.BytesIO(self._pngs[plate.name]), width=round(width * scale))
        picture._inline.docPr.set("descr", printable(plate.title))  # for screen readers
        self._caption(plate.label, f"{plate.title}. ", plate.caption).paragraph_format.keep_together = True

    def _caption(self, label: Label | None, title: str, text: str) -> WordParagraph:
        """The number is a field, so that Word renumbers when the author removes a table."""
        assert label is not None
        paragraph = self.document.add_paragraph(style="Caption")
        add_phrase(paragraph, label.prefix, bold=True)
        add_field(paragraph, f"SEQ {label.prefix.strip().replace(' ', '_')} \\* ARABIC", str(label.number), bold=True)
        add_phrase(paragraph, f". {title}", bold=True)
        add_phrase(paragraph, text)
        return paragraph
