"""Findings in plain text: for the text report, and for when a live command ends."""

import textwrap
from collections.abc import Iterator

from liveprof.analysis.findings import findings_in
from liveprof.analysis.findings.finding import title_of
from liveprof.analysis.model.snapshot import Snapshot

WIDTH = 78


def lines(snapshot: Snapshot) -> Iterator[str]:
    findings = findings_in(snapshot)
    if findings:
        yield "Findings"
    for finding in findings:
        for text in (
            f"  {title_of(finding, snapshot)}: {finding.evidence}",
            f"    → {finding.advice}",
        ):
            yield from textwrap.wrap(text, WIDTH, subsequent_indent=" " * 6, break_on_hyphens=False)
