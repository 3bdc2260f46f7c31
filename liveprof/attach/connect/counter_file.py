"""The memory that a shim shares with its viewers. `shim/src/record/counter_file.h` describes it."""

import ctypes
import fcntl
import functools
import mmap
import os
import struct
from collections.abc import Mapping
from typing import NamedTuple

from liveprof import shim

MAX_THREADS, MAX_DEPTH = 2048, 128
_HEAD = struct.Struct("QQI")  # The last tick, the clock's offset, and the number of statuses.
_FIRST_STATUS, _STATUS_SIZE = 64, 1088
_STATUS = struct.Struct("3Q")  # The sequence counter above the depth, the tid, and the span.
_PHASES = (
    ("enumerate(DataLoader)#", "data"),
    ("DistributedDataParallel.forward", "forward"),
    ("autograd::engine::evaluate_function", "backward"),
    ("Optimizer.", "optimizer"),
)
_WORD = 8
_ATTEMPTS = 16
_Delivery = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)


class OpenCall(NamedTuple):
    op: int  # The id of an `OpName`.
    start: int  # By the target's monotonic clock, to a microsecond.


class ThreadStatus(NamedTuple):
    """What one thread was in, at one moment."""

    inner_tid: int
    sequence: int  # This changes whenever a call begins or ends.
    calls: tuple[OpenCall, ...]  # Its ops, labels and probes, outermost first.
    span: OpenCall | None  # The latest span or timed function that is still open.

    def phase(self, op_names: Mapping[int, str]) -> str | None:
        """The part of a training step that PyTorch's own labels put it in, if any."""
        names = (op_names.get(call.op, "") for call in self.calls)
        phases = (phase for name in names for start, phase in _PHASES if name.startswith(start))
        return next(phases, None)


class CounterFile:
    """It takes over the descriptor. Raises OSError if that is not of such a file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        try:
            # Reading the mapping of a file that has shrunk would kill us.
            if not fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK:
                raise OSError("the counter file is not sealed")
            if os.fstat(descriptor).st_size < _FIRST_STATUS + MAX_THREADS * _STATUS_SIZE:
                raise OSError("the counter file is too short")
        except OSError:
            os.close(descriptor)
            raise
        self._memory: mmap.mmap | None = None

    def close(self) -> None:
        if self._memory:
            self._memory.close()
        os.close(self._descriptor)

    @property
    def last_tick(self) -> int:
        """The time of the shim's last tick, by its own clock, or 0 if it is not counting."""
        tick: int = _HEAD.unpack(os.pread(self._descriptor, _HEAD.size, 0))[0]
        return tick

    def salvage(self, now: int) -> bytes:
        """A frame with all that was counted after the last tick, or nothing."""
        frames: list[bytes] = []
        deliver = _Delivery(lambda start, size: frames.append(ctypes.string_at(start, size)))
        _own_shim().liveprof_salvage(self._descriptor, ctypes.c_uint64(now), deliver)
        return b"".join(frames)

    def statuses(self) -> list[ThreadStatus | None]:
        """One for each thread that has run a hook, or None if it changed during every try.

        This takes no lock and makes no system call, and the target does not notice it.
        """
        if self._memory is None:
            size = _FIRST_STATUS + MAX_THREADS * _STATUS_SIZE
            self._memory = mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ)
        _, clock_offset, count = _HEAD.unpack_from(self._memory)
        starts = range(_FIRST_STATUS, len(self._memory), _STATUS_SIZE)[:count]
        found = (_read_status(self._memory, start, clock_offset) for start in starts)
        return [each for each in found if each is None or each.inner_tid]


def _read_status(memory: mmap.mmap, start: int, clock_offset: int) -> ThreadStatus | None:
    end_of_head, end = start + _WORD, start + _STATUS.size + _WORD * MAX_DEPTH
    for _ in range(_ATTEMPTS):
        # Nothing else is done between these, since a busy thread changes within a microsecond.
        before, copy, after = (
            memory[start:end_of_head],
            memory[start:end],
            memory[start:end_of_head],
        )
        if before == after == copy[:_WORD]:
            break
    else:
        return None
    head, tid, span = _STATUS.unpack_from(copy)
    entries = memoryview(copy)[_STATUS.size :].cast("Q")[: head & 0xFFFF]

    def open_call(entry: int) -> OpenCall:
        return OpenCall(entry & 0xFFFF, ((entry >> 16 << 10) + clock_offset) % 2**64)

    calls = tuple(open_call(entry) for entry in entries if entry)
    return ThreadStatus(tid, head >> 16, calls, open_call(span) if span else None)


@functools.cache
def _own_shim() -> ctypes.CDLL:
    """Loading the library starts nothing. It is of the same build as the target's."""
    library = ctypes.CDLL(str(shim.LIBRARY))
    library.liveprof_salvage.restype = None
    return library
