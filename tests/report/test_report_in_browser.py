import xml.etree.ElementTree as ET

import polars as pl
import pytest
from chromium import browser_tab
from desk import log_cohort
from support import LOG, ROOT

PROBLEMS = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Network.loadingFailed")
NAME = r"<script>console.log(1)</script> $\x$"
COLUMN, UNIT, SUBJECT = "<i>S</i>", "<u>$g$</u>", "=<b>$_$&"
CLIPPED_LABELS = """[...document.querySelectorAll("svg text")].filter(label => {
    const [own, frame] = [label, label.closest("svg")].map(each => each.getBoundingClientRect());
    return own.left < frame.left - 1 || own.right > frame.right + 1 || own.top < frame.top - 1
        || own.bottom > frame.bottom + 1;
}).map(label => label.textContent)"""
OVERLAPPING_LABELS = """[...document.querySelectorAll("svg")].flatMap(figure => {
    const boxes = [...figure.querySelectorAll("text")].map(label => [label.textContent, label.getBoundingClientRect()]);
    return boxes.flatMap(([text, a], i) => boxes.slice(0, i).filter(([, b]) =>
        a.left < b.right && b.left < a.right && a.top < b.bottom - 4 && b.top < a.bottom - 4
    ).map(([other]) => [text, other]));
})"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def open_quietly(tab, path):
    tab.open(path)
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [path.resolve().as_uri()]
    assert tab.seen(*PROBLEMS) == []


def test_the_browser_would_notice_a_missing_file(tab, tmp_path):
    (tmp_path / "page.html").write_text('<img src="absent.png">')
    with pytest.raises(AssertionError):
        open_quietly(tab, tmp_path / "page.html")


def test_the_demo_on_a_laptop_and_on_paper(tab, desk):
    desk.run(f"run '{ROOT}/configs/phenobarbital/plan.yaml'", code=None)
    open_quietly(tab, desk.folder / "nlmeval-study/report.html")
    assert tab.evaluate("document.getElementById('answers').getBoundingClientRect().bottom") < 650
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert tab.evaluate(CLIPPED_LABELS) == []
    assert tab.evaluate(OVERLAPPING_LABELS) == []
    folded = "[...document.querySelectorAll('details table')].map(table => table.checkVisibility())"
    assert set(tab.evaluate(folded)) == {False}
    tab.call("Emulation.setEmulatedMedia", media="print")
    assert set(tab.evaluate(folded)) == {True}
    tab.call("Emulation.setEmulatedMedia", media="")


def test_markup_in_names_shows_as_text(tab, desk):
    model = LOG | {"name": NAME, "source": "<img src=a.png>", "equations": "x = 1  # </pre><em>\n"}
    model["observations"] = {"c": LOG["observations"]["c"] | {"unit": UNIT}}
    desk.write(
        model=model, data=log_cohort(15).rename({"SITE": COLUMN}).with_columns(ID=pl.format(SUBJECT + "{}", "ID"))
    )
    desk.run(f"score-frozen model.yaml data.csv --by '{COLUMN}'")
    desk.run("recalibrate model.yaml data.csv")
    desk.run("report --figures figures")
    open_quietly(tab, desk.folder / "nlmeval-study/report.html")
    assert tab.evaluate("document.querySelectorAll('script, img, i, u, em, svg b, td b').length") == 0
    assert NAME in tab.evaluate("document.title") and NAME in tab.evaluate("document.querySelector('h1').innerText")
    prose = tab.evaluate("[...document.querySelectorAll('p, td, pre')].map(each => each.textContent).join()")
    drawn = tab.evaluate("[...document.querySelectorAll('svg text')].map(each => each.textContent).join()")
    saved = "".join("".join(ET.parse(path).getroot().itertext()) for path in (desk.folder / "figures").glob("*.svg"))
    for text in (NAME, f"{COLUMN}=A", UNIT, SUBJECT):
        assert text in prose and text in drawn and text in saved
    assert "</pre><em>" in prose and f"'{SUBJECT}" not in drawn
