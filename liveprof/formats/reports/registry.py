"""The reports, by the name of their format."""

from collections.abc import Callable, Sequence

from liveprof.analysis.model.snapshot import Snapshot
from liveprof.formats.reports import (
    csv_report,
    ct2_report,
    json_report,
    markdown_report,
    text_report,
)
from liveprof.formats.reports.html import html_report

# Each takes a snapshot, and what its recording lacks.
REPORTS: dict[str, Callable[[Snapshot, Sequence[str]], str]] = {
    "text": text_report.render,
    "json": json_report.render,
    "csv": csv_report.render,
    "ct2": ct2_report.render,
    "markdown": markdown_report.render,
    "html": html_report.render,
}
