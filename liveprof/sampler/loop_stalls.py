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
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import stacks as s

BETWEEN_CALLBACKS = -1
LEAST_STALL = SECOND // 20
LEAST_SAMPLES = 2  # One sample may stand for a long time in which the sampler itself was held up.

_LOOP = re.compile(r"/asyncio/(base_events|runners)\.py$|/(uvloop/__init__|workers/gasgi)\.py$")
# Such a thread is held up by another one, or by a collection.
_NOT_ITS_DOING = (s.GIL_WAIT, s.COLLECTING, s.STOPPED)


@functools.lru_cache(4096)
def _is_of_loop(file: str) -> bool:
    return bool(_LOOP.search(file))


def callback_of(frames: Sequence[Frame], context_version: int) -> int | None:
    """What tells this callback from the next, or BETWEEN_CALLBACKS, or None if there is no loop.

    The frames come innermost first.
    """
    if not any(_is_of_loop(each.file) for each in frames):
        return None
    is_between = _is_of_loop(frames[0].file) or (
        frames[0].file.endswith("/selectors.py") and frames[1].function == "_run_once"
    )
    return BETWEEN_CALLBACKS if is_between else context_version


@dataclass
class _Callback:
    id: int | None
    times: Counter[int] = field(default_factory=Counter)  # By stack.
    samples: int = 0
    counted: int = 0  # The part of its time that has been sent.


class LoopStallTimer:
    def __init__(self) -> None:
        self._callbacks: dict[int, _Callback] = {}  # By tid.
        self._rows: list[s.LoopStalls] = []

    def note(self, tid: int, callback_id: int | None, stack: int, state: str, time: int) -> None:
        """Takes each sample, with the result of `callback_of`."""
        callback = self._callbacks.get(tid)
        if callback and callback.id != callback_id:
            self._count(self._callbacks.pop(tid))
        if callback_id not in (None, BETWEEN_CALLBACKS) and state not in _NOT_ITS_DOING:
            callback = self._callbacks.setdefault(tid, _Callback(callback_id))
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
