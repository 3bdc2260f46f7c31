"""Turns one process's calls of Python functions into times by stack, as a sampler reports them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from liveprof.protocol.events import core as e
from liveprof.protocol.events import stacks as s
from liveprof.protocol.schema import Event

MAX_STACKS = 200_000
MAX_DEPTH = 1000

_SLEEPING = re.compile(r"<built-in \w+ (sleep|poll|select|recv\w*|read|accept|waitpid)\b")
_LOCKING = re.compile(r"<built-in method acquire\b")


class StackTree:
    """Numbers stacks, and keeps the definitions that have not been sent yet."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, int, int], int] = {}
        self._frames: set[int] = set()
        self._new: list[Event] = []
        self.shortened = 0

    def child(self, parent: int, frame: s.StackFrame | None, op: int = 0) -> int:
        """Past the limit, a new stack counts as its parent."""
        key = (parent, frame.id if frame else 0, op)
        if key not in self._ids:
            if len(self._ids) == MAX_STACKS:
                self.shortened += 1
                return parent
            self._ids[key] = s.NO_FRAMES + len(self._ids) + 1
            self._new.append(s.StackNode(self._ids[key], *key))
            if frame and frame.id not in self._frames:
                self._frames.add(frame.id)
                self._new.append(frame)
        return self._ids[key]

    def take_tick(self, duration: int) -> list[Event]:
        """No rounds are counted, since the times do not come from liveprof's sampler."""
        events = [s.SampleRounds(duration, 0, 0, 0, self.shortened, 0), *self._new]
        self._new, self.shortened = [], 0
        return events


@dataclass(slots=True, eq=False)
class Entry:
    """A frame or an op in progress."""

    thread: int
    frame: s.StackFrame | None
    op: int
    stack: int = s.NO_FRAMES


class StackCounter:
    def __init__(self, frames: Sequence[s.StackFrame], threads: Mapping[int, e.Thread]) -> None:
        self._frames, self._threads = frames, threads
        self._states = [_state_in(frame) for frame in frames]
        self._tree = StackTree()
        self._entries: dict[int, list[Entry]] = defaultdict(list)
        self._switched: dict[int, int] = {}
        self._times: Counter[tuple[int, int, str]] = Counter()

    def begin(self, thread: int, time: int, frame: int = 0, op: int = 0) -> Entry | None:
        entries = self._entries[thread]
        if len(entries) == MAX_DEPTH:
            return None
        self._account(thread, time)
        entries.append(Entry(thread, self._frames[frame - 1] if frame else None, op))
        self._number_from(len(entries) - 1, entries)
        return entries[-1]

    def end(self, entry: Entry, time: int) -> None:
        """A label's call begins inside one frame and ends in another, so entries need not nest."""
        self._account(entry.thread, time)
        entries = self._entries[entry.thread]
        depth = len(entries) - 1 if entries[-1] is entry else entries.index(entry)
        del entries[depth]
        self._number_from(depth, entries)

    def _number_from(self, depth: int, entries: list[Entry]) -> None:
        stack = entries[depth - 1].stack if depth else s.NO_FRAMES
        for entry in entries[depth:]:
            stack = entry.stack = self._tree.child(stack, entry.frame, entry.op)

    def _account(self, thread: int, now: int) -> None:
        if (entries := self._entries[thread]) and now > self._switched[thread]:
            frame, stack = entries[-1].frame, entries[-1].stack
            state = self._states[frame.id - 1] if frame else s.NATIVE
            self._times[self._threads[thread].tid, stack, state] += now - self._switched[thread]
        self._switched[thread] = now

    def take_tick(self, now: int, duration: int) -> list[Event]:
        for thread in self._entries:
            self._account(thread, now)
        times = [s.StackTime(*key, time) for key, time in self._times.items()]
        self._times.clear()
        return [*self._tree.take_tick(duration), *times]


def _state_in(frame: s.StackFrame) -> str:
    if _SLEEPING.match(frame.function):
        return s.ASLEEP
    return s.LOCK_WAIT if _LOCKING.match(frame.function) else s.PYTHON
