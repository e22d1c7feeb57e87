"""Reading a report as its reader sees it."""

from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    """`text` is everything that is shown, the figures' labels included."""

    def __init__(self, path="nlmeval-study/report.html"):
        super().__init__()
        self.html, self.text, self.elements, self._hidden = Path(path).read_text("utf-8"), "", [], False
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._hidden = tag == "style"

    def handle_endtag(self, tag):
        self.text += "" if tag in ("span", "b", "a") else "\n"
        self._hidden = False

    def handle_data(self, data):
        self.text += "" if self._hidden else data.replace("\xa0", " ")

    @property
    def ids(self):
        return [attributes["id"] for _, attributes in self.elements if "id" in attributes]

    @property
    def figures(self):
        return [name.removeprefix("figure-") for name in self.ids if name.startswith("figure-")]

    @property
    def verdicts(self):
        return [part.split("<")[0] for part in self.html.split('<p class="verdict">')[1:]]

    def between(self, start, end):
        return self.html.split(start, 1)[1].split(end, 1)[0]

    def figure(self, name):
        return self.between(f'id="figure-{name}"', "</figure>")


def report(desk, options=""):
    desk.run(f"report {options}")
    return Page()
