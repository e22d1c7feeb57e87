"""A study as one self-contained page."""

import re
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nlmeval.base.errors import counted, listing
from nlmeval.report.blocks import Plate, Section
from nlmeval.report.evidence import LOOKS
from nlmeval.report.figures.canvas import as_png, as_svg, house_style, inline
from nlmeval.report.records import Study
from nlmeval.report.sections import frozen, inputs, methods, timeline, updates
from nlmeval.report.sections.answers import answers
from nlmeval.study.manifest import Entry

_SECTIONS = (
    ("cohort", "Cohort", inputs.cohort),
    ("model", "Model", inputs.models),
    ("comparison", "Models compared", frozen.comparisons),
    ("frozen", "The frozen model", frozen.frozen_scores),
    ("updates", "Updates", updates.changes),
    ("evaluation", "Updated against frozen", updates.evaluations),
    ("methods", "Methods", methods.methods),
    ("record", "The study's record", timeline.timeline),
)


@dataclass(frozen=True)
class Report:
    html: str
    figures: dict[str, bytes]  # by file name


def build_report(root: Path, entries: list[Entry], individuals: bool, figure_files: bool) -> Report:
    study = Study(root, entries, individuals)
    files: dict[str, bytes] = {}
    with house_style():
        sections = [Section(anchor, title, blocks) for anchor, title, write in _SECTIONS if (blocks := [*write(study)])]
        plates = [block for section in sections for block in section.blocks if isinstance(block, Plate)]
        drawings = {plate.name: as_svg(plate) for plate in plates}
        for plate in plates if figure_files else ():
            files |= {f"{plate.name}.svg": drawings[plate.name], f"{plate.name}.png": as_png(plate)}
    templates = Environment(
        loader=PackageLoader("nlmeval.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True,
        lstrip_blocks=True,
    )  # fmt: skip
    templates.filters |= {"kind": lambda value: type(value).__name__, "typeset": _typeset}
    html = templates.get_template("page.html").render(
        title=_title(study),
        byline=_byline(study),
        answers=answers(study),
        sections=sections,
        looks=LOOKS.values(),
        drawings={name: Markup(inline(svg)) for name, svg in drawings.items()},  # matplotlib escapes their text
    )
    return Report(html, files)


def _typeset(text: str) -> str:
    """
    >>> _typeset("voller-2017: -0.5 (-1e-05 to 2)")
    'voller-2017: −0.5 (−1e-05 to 2)'
    """
    return re.sub(r"(?<![^\s(])-(?=\d)", "−", text)


def _title(study: Study) -> str:
    names = list(dict.fromkeys(each.summary["model_name"] for each in study.of("score-frozen")))
    names = names or [each.summary["frozen_name"] for each in study.of("evaluate")[-1:]]
    names = names or [counted(len(each.models), "model") for each in study.of("compare")[-1:]]
    return f"External evaluation of {listing(names, 3)}" if names else "External evaluation"


def _byline(study: Study) -> list[str]:
    """Dated by the last step rather than by the clock, so that the same study gives the same page."""
    if not study.everything:
        return ["No steps yet"]
    parts = [listing(list(dict.fromkeys(map(inputs.data_name, study.everything))), 3)]
    parts.append(f"{counted(len(study.everything), 'step')}, the last on {timeline.when(study.everything[-1])} UTC")
    if study.of("plan"):
        n = len(study.history.deviations())
        parts.append(f"{counted(n, 'deviation')} from the plan" if n else "no deviation from the plan")
    return parts + ["IDs and single-patient values left out"] * (not study.individuals)
