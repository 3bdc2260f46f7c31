"""Measures the intervals in which a process's hooks were wanted, but off."""

from liveprof.protocol import clock
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import HookGap, Tick

ENTRY_ALLOWANCE = 2 * clock.SECOND  # Connecting and hooking may each take this long with no gap.


class HookGaps:
    """Give it each batch from the shim, and tell it when the hooks come and go."""

    def __init__(self) -> None:
        self._epoch: int | None = None
        self._last_tick: int | None = None
        self._since: int | None = None
        self._epoch_before: int | None = None
        self._unwanted_at = clock.now()

    def note_unwanted(self) -> None:
        """The process has just been seen to have nothing to hook."""
        self._unwanted_at = clock.now()

    def note_inherited(self) -> None:
        """The process was forked with our hooks on, so entering it takes no time."""
        self._epoch = 0

    def add(self, batch: Batch) -> None:
        if Tick in batch:
            if self._epoch is None:  # We have just connected, and not asked for hooks yet.
                was_slow = batch.time - self._unwanted_at > ENTRY_ALLOWANCE
                self._since = self._since or (self._unwanted_at if was_slow else batch.time)
            self._last_tick = batch.time
            self._epoch = batch.keyframe.epoch if batch.keyframe else self._epoch

    def begin(self) -> None:
        """The hooks are wanted from now on, or have just been lost."""
        if self._since is None:
            self._since, self._epoch_before = self._last_tick or clock.now(), self._epoch

    def end(self) -> list[HookGap]:
        """The hooks are on. Returns the gap that this ends, if there was one."""
        if self._since is None or self._epoch_before is not None:
            return self.end_after_loss()
        span, self._since = clock.now() - self._since, None
        return [HookGap(span)] if span > ENTRY_ALLOWANCE else []

    def end_after_loss(self) -> list[HookGap]:
        """Like `end`, but only hooks that were lost make a gap. A slow first attach does not."""
        since, self._since = self._since, None
        # If the epoch is the same, another viewer kept the hooks on, and no counts were lost.
        if since is None or self._epoch_before in (None, self._epoch):
            return []
        return [HookGap(clock.now() - since)]

    def end_without_hooks(self, last_seen: int) -> list[HookGap]:
        """The hooks never came back. The program was still running at `last_seen`."""
        since, self._since = self._since, None
        if since is None or self._epoch_before is None or last_seen - since <= ENTRY_ALLOWANCE:
            return []
        return [HookGap(last_seen - since)]
