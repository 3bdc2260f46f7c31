"""Finds the callbacks that hold up an event loop.

A loop enters a context for each callback, and Python counts that in the thread's state. So samples
with one count are of one callback, even if a busy loop runs the same line again and again.
"""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from liveprof.cpython.stacks import Frame
from liveprof.protocol import merging
from liveprof.protocol import stacks as s
from liveprof.protocol.clock import SECOND

LEAST_STALL = SECOND // 20
LEAST_SAMPLES = 2  # One sample may stand for a long time in which the sampler itself was held up.

_LOOP = re.compile(r"/asyncio/(base_events|runners)\.py$|/uvloop/__init__\.py$")
# A loop that is written in C has no frames for these.
_BETWEEN_CALLBACKS = re.compile(r"/(asyncio/selector_events|selectors)\.py$")
# Such a thread is held up by another one, or by a collection.
_NOT_ITS_DOING = (s.GIL_WAIT, s.COLLECTING, s.STOPPED)


@functools.lru_cache(4096)
def _is_of_loop(file: str) -> bool:
    return bool(_LOOP.search(file))


def is_in_loop(frames: Sequence[Frame]) -> bool:
    return any(_is_of_loop(each.file) for each in frames)


def is_in_callback(frames: Sequence[Frame]) -> bool:
    """The frames come innermost first."""
    if not is_in_loop(frames) or _is_of_loop(frames[0].file):
        return False
    return not (_BETWEEN_CALLBACKS.search(frames[0].file) and _is_of_loop(frames[1].file))


@dataclass
class _Callback:
    context_version: int
    times: Counter[int] = field(default_factory=Counter)  # By stack.
    samples: int = 0
    counted: int = 0  # The part of its time that has been sent.


class LoopStallTimer:
    def __init__(self) -> None:
        self._callbacks: dict[int, _Callback] = {}  # By tid.
        self._rows: list[s.LoopStalls] = []

    def note(
        self, tid: int, context_version: int | None, stack: int, state: str, time: int
    ) -> None:
        """Takes each sample. `context_version` is None unless the thread is in a callback."""
        callback = self._callbacks.get(tid)
        if callback and callback.context_version != context_version:
            self._count(self._callbacks.pop(tid))
        if context_version is not None and state not in _NOT_ITS_DOING:
            callback = self._callbacks.setdefault(tid, _Callback(context_version))
            callback.times[stack] += time
            callback.samples += 1

    def take_events(self) -> list[s.LoopStalls]:
        for callback in self._callbacks.values():
            if callback.times.total() >= SECOND:  # It may never end.
                self._count(callback)
        rows, self._rows = self._rows, []
        return merging.combined(s.LoopStalls, rows)

    def _count(self, callback: _Callback) -> None:
        length, counted = callback.times.total(), callback.counted
        if length >= max(LEAST_STALL, counted + 1) and callback.samples >= LEAST_SAMPLES:
            ((stack, _),) = callback.times.most_common(1)
            self._rows.append(s.LoopStalls(stack, int(not counted), length - counted, length))
            callback.counted = length
