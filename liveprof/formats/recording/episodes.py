"""Finds the episodes of a recording whose recorder did not note them, by playing it."""

from liveprof.analysis.episodes import LOOK_INTERVAL, EpisodeTracker
from liveprof.analysis.findings.finding import LEAST_DURATION
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import EpisodeRow, Snapshot
from liveprof.formats.progress import Progress
from liveprof.formats.recording.cursor import Cursor
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.clock import SECOND

LEAST_LENGTH = 20 * SECOND  # Nothing shorter has a past that its last 10 seconds leave out.
LONG_RECORDING = 600 * SECOND  # It is looked at half as often.


def with_episodes(reader: RecordingReader, whole: Snapshot, progress: Progress) -> Snapshot:
    """The Python API and the first release note none. Imported traces have no use for them."""
    real, length = whole.in_real_time, whole.end - whole.start
    was_live = any(each.metrics[Period.TOTAL].watched for each in real.processes)
    if reader.label.episodes or real.episodes or not was_live or length < LEAST_LENGTH:
        return whole
    cursor, tracker, time = Cursor(reader), EpisodeTracker(), whole.start + LEAST_DURATION
    found: list[EpisodeRow] = []
    looked_at = 0
    while batch := cursor.upcoming():
        time = max(time + LOOK_INTERVAL * (1 + (length > LONG_RECORDING)), batch.time)
        cursor.play_to(time)
        snapshot = cursor.analysis.snapshot()
        found += tracker.look(snapshot)
        looked_at = snapshot.end
        progress("Looking for findings", (time - whole.start) / length)
    rows = (*found, *tracker.finish(looked_at))
    return whole.with_episodes({(row.origin, *row.episode[:3]): row for row in rows}.values())
