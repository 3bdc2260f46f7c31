"""Fetches the text of source lines in the background, since another host may be slow to answer."""

import threading

from liveprof import faults
from liveprof.tui.feeds.feed import Feed

LINES_KEPT = 1024
QUICK_ANSWER_SECONDS = 0.03

_Place = tuple[int, str, int]  # A source, a file and a line.


class SourceLines:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._known: dict[_Place, str | None] = {}
        self._fetching: threading.Thread | None = None

    def get(self, source: int, file: str, number: int) -> str | None:
        """Returns None if it cannot be read, and "" while that is not known."""
        place = (source, file, number)
        if place not in self._known and not (self._fetching and self._fetching.is_alive()):
            self._fetching = faults.start_thread("source line", self._fetch, place)
            self._fetching.join(QUICK_ANSWER_SECONDS)
        return self._known.get(place, "")

    def _fetch(self, place: _Place) -> None:
        kept = self._known if len(self._known) < LINES_KEPT else {}
        self._known = kept | {place: self._feed.source_line(*place)}
