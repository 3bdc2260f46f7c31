"""What rules are given, what they give, and what several of them ask."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin, Period
from liveprof.analysis.model.snapshot import Metrics, ProcessSnapshot, Snapshot
from liveprof.analysis.views.workers import WorkerRow
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import SourceLine
from liveprof.protocol.events.episodes import Episode, Place
from liveprof.text import formatting, times

LEAST_DURATION = 5 * SECOND  # Anything shorter may be a passing moment.
LEAST_OVERLAP = 0.6  # Of the time from the first one's start to the last one's end.

# What builds, fills and moves a model's weights.
LOADING_OP = re.compile(
    r"aten::_?(empty\w*|to|to_copy|copy_|set_|uniform_|normal_|fill_|zero_|detach_?|view|as_strided"
    r"|t|transpose|contiguous|resize_|lift_fresh|erfinv_|mul_|add_|clamp_)|detach_?"
)


FindingKey = tuple[str, Origin, str]


class Finding(NamedTuple):
    kind: str
    origin: Origin
    subject: str  # Tells those of one kind and process apart.
    evidence: str
    advice: str
    is_current: bool
    place: SourceLine | None = None
    ranks: tuple[int, ...] = ()  # Those to blame.
    stake: float = 1.0  # The share of the time that it costs. A hang or a leak costs the whole job.
    start: int | None = None  # A rule only gives this if it knows better than `episodes.py`.
    end: int | None = None
    episode: Episode | None = None

    @property
    def key(self) -> FindingKey:
        return self.kind, self.origin, self.subject

    @classmethod
    def of_episode(cls, origin: Origin, episode: Episode, last_seen: int) -> "Finding":
        return cls(
            episode.kind,
            origin,
            episode.subject,
            episode.evidence,
            episode.advice,
            is_current=False,
            place=line_at(episode.place),
            ranks=episode.ranks,
            stake=episode.stake,
            start=episode.start,
            end=episode.end or max(last_seen, episode.start),
            episode=episode,
        )


def line_at(place: Place | None) -> SourceLine | None:
    return SourceLine(0, *place) if place else None


def title_of(finding: Finding, snapshot: Snapshot) -> str:
    label = snapshot.in_real_time.labels.get(finding.origin.source, f"pid {finding.origin.pid}")
    label = formatting.ranks(finding.ranks) if finding.ranks else label
    whose = f" in {label}" * (len(snapshot.everything) > 1)
    return f"{finding.kind}{whose}{'' if finding.is_current else ', earlier'}"


def when(finding: Finding, snapshot: Snapshot) -> str | None:
    if finding.start is None:
        return None
    if finding.end is None:
        return f"since {times.moment(finding.start, snapshot.start)}"
    length = formatting.duration(finding.end - finding.start)
    return f"{times.stretch(finding.start, finding.end, snapshot.start)}, for {length}"


def comparison(finding: Finding) -> Iterator[tuple[str, str]]:
    """Where the time went just before an earlier finding and during it, each with a label."""
    if finding.is_current or not (episode := finding.episode):
        return
    for label, places, calls in (
        ("before", episode.places_before, episode.calls_before),
        ("during", episode.places_during, episode.calls_during),
    ):
        parts = [
            f"{formatting.percent(share)} in {formatting.place(line_at(place), with_library=False)}"
            for place, share in places[:2]
        ]
        parts += (
            f"the slowest {name} took {formatting.duration(duration)}"
            for name, duration, _, _ in calls[:1]
        )
        if parts:
            yield label, ", ".join(parts)


def _length(process: ProcessSnapshot, period: Period) -> int:
    metrics = process.metrics[period]
    return max(metrics.watched, metrics.hooked)


@dataclass(frozen=True)
class Case:
    snapshot: Snapshot
    process: ProcessSnapshot
    period: Period
    workers: Sequence[WorkerRow]

    @property
    def metrics(self) -> Metrics:
        return self.process.metrics[self.period]

    def ran_along_with(self, other: ProcessSnapshot) -> bool:
        """Whether both processes' figures cover the same time, and so can be added."""
        ends = [each.time for each in (self.process, other)]
        starts = [each.time - _length(each, self.period) for each in (self.process, other)]
        return min(ends) - max(starts) >= LEAST_OVERLAP * (max(ends) - min(starts))

    @property
    def companions(self) -> list[ProcessSnapshot]:
        """The watched processes on its host that ran along with it, and itself."""
        return [
            each
            for each in self.snapshot.processes
            if each.definition.host == self.process.definition.host and self.ran_along_with(each)
        ]

    @property
    def time_in_ops(self) -> float | None:
        """The mean number of threads that are inside an op."""
        time = sum(op.self_time for op in self.metrics.ops if op.device == "cpu")
        return time / self.metrics.hooked if self.metrics.hooked else None

    @property
    def is_loading(self) -> bool:
        ops = [op for op in self.metrics.ops if op.device == "cpu"]
        return sum(op.share for op in ops if not LOADING_OP.fullmatch(op.name)) < 0.1

    def has_engine(self, name: str) -> bool:
        return any(engine.name == name for engine in self.process.engines)

    @property
    def is_running(self) -> bool:
        return self.process.time >= self.snapshot.end - LEAST_DURATION

    def finding(self, kind: str, subject: str, evidence: str, advice: str) -> Finding:
        is_current = self.period is Period.RECENT and self.is_running
        return Finding(kind, self.process.origin, subject, evidence, advice, is_current)
