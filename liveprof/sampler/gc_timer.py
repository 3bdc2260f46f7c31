"""Times the long collections, by looking more often while one lasts."""

from liveprof.protocol.events.stacks import GcPauses
from liveprof.protocol.schema import Event

MILLISECOND = 1_000_000
SHORTEST_PAUSE = 20 * MILLISECOND
POLL_INTERVAL = 2 * MILLISECOND
_POLLS_PER_PAUSE = 25  # A finalizer can hold a collection up for good, so polls get rarer.


class GcTimer:
    def __init__(self) -> None:
        self.tid = 0  # Of the thread that is collecting, if one is.
        self._stack = self._first_seen = self._last_seen = self._unseen = 0
        self._pauses: list[Event] = []

    @property
    def next_poll(self) -> int | None:
        length = self._last_seen - self._first_seen
        return (
            self._last_seen + max(POLL_INTERVAL, length // _POLLS_PER_PAUSE) if self.tid else None
        )

    def begin(self, tid: int, stack: int, now: int, since_last_round: int) -> None:
        self.tid, self._stack, self._unseen = tid, stack, since_last_round
        self._first_seen = self._last_seen = now

    def note(self, is_collecting: bool, now: int) -> None:
        if not self.tid:
            return
        if is_collecting:
            self._last_seen = now
            return
        # It began at some moment since the round before, and a brief one cannot have begun early.
        seen = self._last_seen - self._first_seen
        length = seen + min(self._unseen // 2, seen)
        if length >= SHORTEST_PAUSE:
            self._pauses.append(GcPauses(self._stack, 1, length, length))
        self.tid = 0

    def take_events(self) -> list[Event]:
        pauses, self._pauses = self._pauses, []
        return pauses
