"""Findings for the reports, for `record`'s log, and for when a live command ends."""

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from liveprof.analysis.findings import findings_in
from liveprof.analysis.findings.finding import Finding, comparison, line_at, title_of, when
from liveprof.analysis.model.snapshot import EpisodeRow, Snapshot
from liveprof.formats.reports.sections.stack_report import place_record
from liveprof.protocol.events.episodes import HotPlaces, SlowCalls
from liveprof.text import formatting, times

WIDTH = 78
EARLIER_SHOWN = 12

Record = dict[str, Any]


class Shown(NamedTuple):
    """A finding in words."""

    title: str
    evidence: str
    details: list[str]
    advice: str


def shown_in(snapshot: Snapshot) -> tuple[list[Shown], list[str]]:
    """The current findings and the costliest earlier ones, and a line about any others."""
    findings = findings_in(snapshot)
    earlier = [each for each in findings if not each.is_current]
    costliest = sorted(earlier, key=lambda each: -_cost(each, snapshot))[:EARLIER_SHOWN]
    current = (each for each in findings if each.is_current)
    shown = []
    for finding in (*current, *sorted(costliest, key=lambda each: each.start or 0)):
        pairs = [("when", when(finding, snapshot)), *comparison(finding)]
        details = [f"{label.capitalize()}: {value}" for label, value in pairs if value]
        shown.append(Shown(title_of(finding, snapshot), finding.evidence, details, finding.advice))
    more = len(earlier) - len(costliest)
    return shown, [f"… and {more:,} smaller, which --format csv --table findings lists"] * bool(
        more
    )


def lines(snapshot: Snapshot) -> Iterator[str]:
    shown, rest = shown_in(snapshot)
    if shown:
        yield "Findings"
    for title, evidence, details, advice in shown:
        for text in (
            f"  {title}: {evidence}",
            *(f"    {each}" for each in details),
            f"    → {advice}",
        ):
            yield from textwrap.wrap(text, WIDTH, subsequent_indent=" " * 6, break_on_hyphens=False)
    yield from (f"  {each}" for each in rest)


def _cost(finding: Finding, snapshot: Snapshot) -> float:
    return finding.stake * ((finding.end or snapshot.end) - (finding.start or snapshot.start))


def log_line(row: EpisodeRow, snapshot: Snapshot) -> str:
    origin, episode = row
    title = title_of(Finding.of_episode(origin, episode, 0)._replace(is_current=True), snapshot)
    if episode.end is None:
        return f"{times.dated(episode.start)} {title} began: {episode.evidence}"
    length = formatting.duration(episode.end - episode.start)
    return f"{times.dated(episode.end)} {title} ended, after {length}."


def records(snapshot: Snapshot) -> Iterator[Record]:
    def offset(time: int | None) -> int | None:
        return None if time is None else time - snapshot.start

    def profile(places: HotPlaces, calls: SlowCalls) -> Record:
        return {
            "places": [{**place_record(line_at(place)), "share": share} for place, share in places],
            "slowest_calls": [
                {
                    "name": name,
                    "duration": duration,
                    "time": offset(end - duration if end else None),
                }
                | place_record(line_at(place))
                for name, duration, end, place in calls
            ],
        }

    for finding in findings_in(snapshot):
        episode = finding.episode
        yield {
            **finding.origin._asdict(),
            **{field: getattr(finding, field) for field in ("kind", "evidence", "advice", "stake")},
            "current": finding.is_current,
            "ranks": list(finding.ranks),
            **place_record(finding.place),
            "start": offset(finding.start),
            "end": offset(finding.end),
            "start_utc": times.iso(finding.start),
            "end_utc": times.iso(finding.end),
            "before": episode and profile(episode.places_before, episode.calls_before),
            "during": episode and profile(episode.places_during, episode.calls_during),
        }
