"""A report as one self-contained page."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nlmeval.report.contents import Contents
from nlmeval.report.evidence import LOOKS
from nlmeval.report.figures.svg import inline
from nlmeval.report.formatting import typeset


def as_page(contents: Contents, svgs: Mapping[str, bytes]) -> str:
    """Write the HTML, given each figure's SVG by its name."""
    templates = Environment(
        loader=PackageLoader("nlmeval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda value: type(value).__name__
    templates.filters["typeset"] = typeset
    return templates.get_template("page.html").render(
        title=contents.title,
        byline=contents.byline,
        answers=contents.answers,
        sections=contents.sections,
        looks=LOOKS.values(),
        drawings={name: Markup(inline(svg)) for name, svg in svgs.items()},  # matplotlib has escaped its text
    )
