"""Turns the findings of one snapshot after another into episodes, with a start and an end."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from liveprof.analysis.findings import findings_in
from liveprof.analysis.findings.finding import LEAST_DURATION, Finding, FindingKey
from liveprof.analysis.model.basics import Origin, Period
from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.snapshot import EpisodeRow, ProcessSnapshot, Snapshot
from liveprof.analysis.stacks.hot_places import hot_places
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.episodes import Episode, HotPlaces, SlowCalls

LOOK_INTERVAL = 2 * SECOND
LEAST_HOLD = 3 * SECOND  # A finding that holds for less was a passing moment.
LONGEST_PAUSE = 10 * SECOND  # One that comes back within this time is the same episode.
RESTATE_INTERVAL = 60 * SECOND
PROFILE_INTERVAL, PROFILES_KEPT = 4 * SECOND, 12
ROWS_KEPT = 3

# A rule sees its cause only after this long, and goes on seeing it for a moment.
_LEADS = {"hang": 10 * SECOND, "leak": 15 * SECOND, "host-leak": 15 * SECOND, "recompile": 0}
_LAG = 3 * SECOND


class _Profile(NamedTuple):
    """What a process did in the 10 seconds up to a time."""

    time: int = 0
    places: HotPlaces = ()
    calls: SlowCalls = ()


@dataclass
class _Course:
    origin: Origin
    episode: Episode
    first_held: int
    last_held: int
    told_at: int | None = None


class EpisodeTracker:
    def __init__(self) -> None:
        self._courses: dict[FindingKey, _Course] = {}
        self._profiles: dict[Origin, deque[_Profile]] = defaultdict(
            lambda: deque(maxlen=PROFILES_KEPT)
        )

    def look(self, snapshot: Snapshot) -> list[EpisodeRow]:
        """Returns the episodes that have begun or ended, and now and then those that go on."""
        snapshot = snapshot.in_real_time
        now, findings = snapshot.end, findings_in(snapshot, only_current=True)
        self._note_profiles(snapshot)
        for finding in findings:
            self._note(finding, snapshot.process(finding.origin), now)
        return list(self._news({each.key for each in findings}, now))

    def _note_profiles(self, snapshot: Snapshot) -> None:
        living = {each.origin: each for each in snapshot.processes if not each.ending}
        for origin in self._profiles.keys() - living.keys():
            del self._profiles[origin]
        for origin, process in living.items():
            kept = self._profiles[origin]
            if not kept or process.time >= kept[-1].time + PROFILE_INTERVAL:
                kept.append(_profile_of(process))

    def _note(self, finding: Finding, process: ProcessSnapshot, now: int) -> None:
        course = self._courses.get(finding.key)
        if course and finding.stake < course.episode.stake:
            course.last_held = now
            return
        if course:
            start = course.episode.start
            before = _Profile(0, course.episode.places_before, course.episode.calls_before)
        else:
            start = _start_of(finding, process)
            earlier = (each for each in self._profiles[finding.origin] if each.time <= start)
            before = max(earlier, default=_Profile(), key=lambda each: each.time)
        during = _profile_of(process)
        episode = Episode(
            finding.kind,
            finding.subject,
            start,
            None,
            process.time,
            finding.evidence,
            finding.advice,
            max(finding.stake, 0.0),
            finding.place[1:] if finding.place else None,
            finding.ranks,
            before.places,
            during.places,
            before.calls,
            during.calls,
        )
        course = self._courses.setdefault(finding.key, _Course(finding.origin, episode, now, now))
        course.episode, course.last_held = episode, now

    def _news(self, holding: set[FindingKey], now: int) -> Iterator[EpisodeRow]:
        for key, course in list(self._courses.items()):
            if key in holding:
                is_due = course.told_at is None or now >= course.told_at + RESTATE_INTERVAL
                if is_due and now >= course.first_held + LEAST_HOLD:
                    course.told_at = now
                    yield EpisodeRow(course.origin, course.episode)
            elif course.told_at is None:
                del self._courses[key]
            elif now > course.last_held + LONGEST_PAUSE:
                del self._courses[key]
                yield _ended(course)

    def finish(self, now: int) -> list[EpisodeRow]:
        """The last word on each episode that has not ended yet, or has only just ended."""
        return [
            _ended(each) if each.last_held < now else EpisodeRow(each.origin, each.episode)
            for each in self._courses.values()
            if each.told_at is not None
        ]


def _ended(course: _Course) -> EpisodeRow:
    end = max(course.last_held - _LAG, course.first_held)
    return EpisodeRow(course.origin, course.episode._replace(end=end))


def _start_of(finding: Finding, process: ProcessSnapshot) -> int:
    total = process.metrics[Period.TOTAL]
    start = finding.start or process.time - _LEADS.get(finding.kind, LEAST_DURATION)
    return max(start, process.time - max(total.watched, total.hooked), 0)


def _profile_of(process: ProcessSnapshot) -> _Profile:
    """Waits count if they are on a line of the user's, since a slow step often waits there."""
    metrics = process.metrics[Period.RECENT]
    resting = {row.tid for row in metrics.time_account if row.shares[Activity.IDLE] >= 1}
    resting -= {process.origin.pid}
    times = (
        (stack, time)
        for tid, stack, activity, time in metrics.samples
        if activity is not Activity.IDLE
        or (tid not in resting and stack.frames and is_users_file(stack.frames[-1].file))
    )
    slowest = sorted(metrics.slow_calls, key=lambda each: -each.duration)[:ROWS_KEPT]
    return _Profile(
        process.time,
        tuple((place[1:], time / metrics.sampled) for place, time in hot_places(times)[:ROWS_KEPT]),
        tuple(
            (
                each.name,
                each.duration,
                each.end or 0,
                place[1:] if (place := each.stack.place) else None,
            )
            for each in slowest
        ),
    )
