"""Lays the report out as a page. All text goes through ElementTree, which escapes it."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from xml.etree.ElementTree import Element, SubElement, tostring

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views import description
from liveprof.formats.reports import text_report
from liveprof.formats.reports.html.charts import Chart, charts_of
from liveprof.formats.reports.sections import findings_report
from liveprof.text import formatting
from liveprof.text.text_table import Heading, Line, Table, cut
from liveprof.version import __version__

ROWS_SHOWN = 200
MAX_CELL, MAX_TITLE = 300, 120
PROCESSES_OPEN = 1

_FIGURE = re.compile(r"[~<]?(?P<falling>▼)?[▲ ]*(?P<number>\d[\d,]*\.?\d*) ?(?P<unit>[A-Za-zµ]*)")
_UNITS = {
    "µs": 1e3,
    "ms": 1e6,
    "s": 1e9,
    "min": 60e9,
    "h": 3600e9,
    "days": 86_400e9,
    **{f"{prefix}iB": 1024.0**power for power, prefix in enumerate("KMGTP", 1)},
    **{f"{p}{of}": 1000.0**power for power, p in enumerate("MGTP", 2) for of in ("", "FLOP")},
}


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    title = description.main_process(snapshot).definition.command if snapshot.processes else ""
    title = cut(title or "Nothing was recorded", MAX_TITLE)
    facts, charts = text_report.facts_of(snapshot), list(charts_of(snapshot))
    main = Element("main")
    header = _add(main, "header")
    _add(header, "p", f"liveprof {__version__}", "brand")
    _add(header, "h1", title)
    _add(
        header,
        "p",
        " · ".join(facts[key] for key in ("start", "length", "host", "engines") if key in facts),
    )
    for line in filter(None, text_report.opening(snapshot, problems)):
        _add(main, "p", line, "alert")
    _add_findings(_add(main, "section"), snapshot)
    if answer := list(filter(None, text_report.answer(snapshot))):
        _add(section := _add(main, "section"), "h2", "The run as a whole")
        _add_lines(section, answer)
    for chart in charts:
        _add_chart(_add(main, "section"), chart)
    _add_details(main, text_report.details(snapshot))
    _add(section := _add(main, "section"), "h2", "Run")
    terms = _add(section, "dl")
    for label, value in facts.items():
        _add(terms, "dt", label)
        _add(terms, "dd", value)
    return _page(title, main, has_charts=bool(charts))


def _page(title: str, main: Element, *, has_charts: bool) -> str:
    """Its policy lets only our own scripts run, and nothing be fetched."""
    from plotly.offline import get_plotlyjs

    files = resources.files(__package__)
    scripts = [get_plotlyjs()] * has_charts + [(files / "page.js").read_text("utf-8")]
    digests = (
        base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts
    )
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    policy = f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:"
    head = Element("head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": policy})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"liveprof: {title}")
    SubElement(head, "style").text = (files / "page.css").read_text("utf-8")
    SubElement(page := Element("html", lang="en"), "body").append(main)
    page.insert(0, head)
    for script in scripts:
        SubElement(page[1], "script").text = script
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = formatting.printable(text)
    return element


def _add_findings(section: Element, snapshot: Snapshot) -> None:
    shown, rest = findings_report.shown_in(snapshot)
    _add(section, "h2", "Findings")
    for title, evidence, details, advice in shown:
        article = _add(section, "article", style="finding")
        _add(article, "h3", title)
        _add(article, "p", evidence)
        for detail in details:
            _add(article, "p", detail, "note")
        _add(article, "p", advice, "advice")
    for line in rest if shown else ["None."]:
        _add(section, "p", line, "note")


def _add_chart(section: Element, chart: Chart) -> None:
    _add(section, "h2", chart.title)
    _add(section, "div", style="chart").attrib |= {
        "data-kind": chart.kind,
        "data-figures": json.dumps(chart.data),
    }


def _add_details(main: Element, lines: Iterable[Line]) -> None:
    """Each process has a section, which a large job needs folded."""
    section, count = None, 0
    for line in filter(None, lines):
        if isinstance(line, Heading):
            section, count = _add(main, "details"), count + 1
            section.attrib |= {"open": ""} if count <= PROCESSES_OPEN else {}
            _add(section, "summary", cut(line, MAX_CELL))
        else:
            _add_lines(section := _add(main, "section") if section is None else section, [line])


def _add_lines(parent: Element, lines: Iterable[Line]) -> None:
    for line in lines:
        if isinstance(line, Table):
            _add_table(parent, line)
        else:
            _add(parent, "p", line.strip(), "note" * line.strip().startswith("Note"))


def _add_table(parent: Element, table: Table) -> None:
    _add(parent, "h3", table.title)
    grid = _add(_add(parent, "div", style="scroller"), "table")
    header, body = _add(_add(grid, "thead"), "tr"), _add(grid, "tbody")
    styles = ["figure" * is_figure for is_figure in table.are_figures]
    for heading, style in zip(table.headings, styles, strict=True):
        _add(_add(header, "th", style=style), "button", heading.replace("-", " "))
    for cells in table.rows[:ROWS_SHOWN]:
        row = _add(body, "tr")
        for cell, style in zip(cells, styles, strict=True):
            element = _add(row, "td", cut(cell, MAX_CELL), style)
            if style and (value := _value_of(cell)) is not None:
                element.set("data-value", f"{value:.15g}")
    if (more := len(table.rows) - ROWS_SHOWN) > 0:
        _add(parent, "p", f"… and {more:,} more, in --format json", "note")


def _value_of(figure: str) -> float | None:
    """Sorting must put 900 µs before 1.2 ms."""
    if not (found := _FIGURE.match(figure)):
        return None
    value = float(found["number"].replace(",", "")) * _UNITS.get(found["unit"], 1)
    return -value if found["falling"] else value
