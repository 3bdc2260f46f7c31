"""Looks for findings while processes are watched, and publishes when each begins and ends."""

import threading
import time
from collections import deque

from liveprof import faults
from liveprof.analysis.episodes import LOOK_INTERVAL, EpisodeTracker
from liveprof.analysis.model.snapshot import EpisodeRow
from liveprof.monitor.pipeline import Pipeline
from liveprof.protocol.clock import SECOND

MAX_SHARE = 0.01  # Of a core. With many workers, the looks get rarer.
LONGEST_INTERVAL_SECONDS = 20.0
NEWS_KEPT = 256


class EpisodeWatch:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._tracker = EpisodeTracker()
        self._open: set[tuple[object, ...]] = set()
        self.news: deque[EpisodeRow] = deque(maxlen=NEWS_KEPT)  # Each start and each end.
        self._stop = threading.Event()
        self._thread = faults.start_thread("findings", self._run)

    def close(self) -> None:
        """Call this while the sources are still there to take the last word."""
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        pause, now = LOOK_INTERVAL / SECOND, 0
        while not self._stop.wait(pause):
            began, snapshot = time.thread_time(), self._pipeline.snapshot()
            self._publish(self._tracker.look(snapshot))
            affordable = (time.thread_time() - began) / MAX_SHARE
            pause = min(max(affordable, LOOK_INTERVAL / SECOND), LONGEST_INTERVAL_SECONDS)
            now = snapshot.end
        self._publish(self._tracker.finish(now))

    def _publish(self, rows: list[EpisodeRow]) -> None:
        for row in rows:
            self._pipeline.add_to_source(row.origin.source, row.episode)
            key = (row.origin, *row.episode[:3])
            if row.episode.end is not None:
                self._open.discard(key)
                self.news.append(row)
            elif key not in self._open:
                self._open.add(key)
                self.news.append(row)
