"""Writing a study's report, and its figures."""

from pathlib import Path

from nlmeval.api.copies import Copies
from nlmeval.base import destinations, spelling
from nlmeval.base.errors import InputError, counted, listing
from nlmeval.base.files import replacing
from nlmeval.base.progress import note
from nlmeval.report.contents import contents_of
from nlmeval.report.figures.files import drawings, has_a_figures_name, is_as_drawn
from nlmeval.report.page import as_page
from nlmeval.report.word.package import is_as_written
from nlmeval.results.study import Report
from nlmeval.specs.commands import ReportSpec
from nlmeval.study.history import History
from nlmeval.study.inputs_read import inputs_of


def write_report(root: Path, spec: ReportSpec) -> Report:
    """Write the page into the study, and the page or a Word file to `out`. Without individuals, `out` alone."""
    history = History.read(root, verify_files=True)
    copies = Copies.checked(spec, [], root)
    word_file = copies.out if copies.out and copies.out.suffix.lower() == ".docx" else None
    if word_file and word_file.exists() and not is_as_written(word_file):
        fault = f"{spelling.option('out', str(word_file))}: has been edited, or is not a report, and would be lost."
        raise InputError(fault, "choose another name, or delete it.")
    contents = contents_of(history, individuals=not spec.no_individuals)
    drawn = drawings(contents.plates, png=bool(copies.figures), small_png=bool(word_file))
    html = as_page(contents, {name: each.svg for name, each in drawn.items()})

    main = copies.out if copies.out and spec.no_individuals else root / destinations.REPORT_FILE
    reports = dict.fromkeys(filter(None, [copies.out, main]), html.encode())
    if word_file:
        from nlmeval.report.word.document import as_word_file

        reports[word_file] = as_word_file(contents, {name: each.small_png for name, each in drawn.items()})
    images = {f"{name}.{suffix}": getattr(each, suffix) for suffix in ("svg", "png") for name, each in drawn.items()}
    figures = {copies.figures / name: content for name, content in images.items() if copies.figures}
    inputs = inputs_of(history)
    for path in (*figures, main):
        destinations.require_safe(path, str(path), inputs, root)
    if copies.out and any(destinations.same_place(copies.out, path) for path in figures):
        raise InputError(f"{spelling.option('out', str(copies.out))}: is one of the figures.", "choose another name.")
    if copies.figures and spec.no_individuals:
        _remove_earlier_figures(copies.figures, set(images))
    for path, content in (figures | reports).items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    files = {"report": str(main)} | ({"word": str(word_file)} if word_file else {})
    return Report(files=files, answers=[each.in_plain_text() for each in contents.answers], html=html)


def _remove_earlier_figures(folder: Path, replaced: set[str]) -> None:
    """Remove the figures that an earlier report drew and this one does not, since they may show individuals."""
    others = [path for path in sorted(folder.glob("*")) if path.name not in replaced and path.is_file()]
    named_alike = [path for path in others if has_a_figures_name(path.name)]
    removed = [path for path in named_alike if is_as_drawn(path.read_bytes())]
    for path in removed:
        path.unlink()
    if removed:
        note(f"removed {counted(len(removed), 'earlier figure file')} from {folder}, which may show individuals.")
    kept = [path.name for path in others if path not in removed and path.suffix.lower() in (".svg", ".png")]
    if kept:
        note(f"{folder} also holds {listing(kept)}, which this report did not write or check.", "warning")
