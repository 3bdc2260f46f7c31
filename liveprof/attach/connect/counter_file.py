"""The memory that a shim shares with its viewers. `shim/src/record/counter_file.h` describes it."""

import ctypes
import functools
import mmap
import os
import struct
import threading
from typing import NamedTuple

from liveprof import shim
from liveprof.linux import syscalls

MAX_THREADS, MAX_DEPTH = 2048, 128
_HEAD = struct.Struct("QQI")  # The last tick, the clock's offset, and the number of statuses.
_FIRST_STATUS, _STATUS_SIZE = 64, 1088
_STATUS = struct.Struct("3Q")  # The sequence counter above the depth, the tid, and the span.
_ENDED_SPANS = 2048
_ENDED_SPAN = struct.Struct("4Q")  # Its number, its entry, its duration and its tid.
_ENDED_COUNT = _FIRST_STATUS + MAX_THREADS * _STATUS_SIZE
_MAPPED_SIZE = _ENDED_COUNT + 8 + _ENDED_SPANS * _ENDED_SPAN.size
_OP_MASK = _DEPTH_MASK = 0xFFFF
_WORD = 8
_ATTEMPTS = 16
_Delivery = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)


class ThreadStatus(NamedTuple):
    """What one thread was in, at one moment. Ops and spans are the ids of an `OpName`."""

    inner_tid: int
    sequence: int  # This changes whenever a call begins or ends.
    ops: tuple[int, ...]  # With its labels and probes, outermost first.
    span: int  # The latest span or timed function that is still open, or 0.


class EndedSpan(NamedTuple):
    """With no op, it is a gap in the work of the GPU whose number is in `inner_tid`."""

    op: int
    inner_tid: int
    start: int  # By the target's monotonic clock, to a microsecond.
    duration: int


class Salvaged(NamedTuple):
    frame: bytes  # What was counted after a tick. It is empty if the shim was not counting.
    is_whole: bool


class CounterFile:
    """It takes over the descriptor. Raises OSError if that is not of such a file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        try:
            # Reading the mapping of a file that has shrunk would kill us.
            if not syscalls.is_sealed_against_shrinking(descriptor):
                raise OSError("the counter file is not sealed")
            if os.fstat(descriptor).st_size < _MAPPED_SIZE:
                raise OSError("the counter file is too short")
        except OSError:
            os.close(descriptor)
            raise
        self._memory: mmap.mmap | None = None
        self._spans_read = 0
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._memory:
            self._memory.close()
        with self._lock:
            os.close(self._descriptor)
            self._descriptor = -1

    def duplicate(self) -> int:
        """Another descriptor for it. Raises OSError if another thread has closed it."""
        with self._lock:
            return os.dup(self._descriptor)

    def salvage(self, received: int, now: int) -> Salvaged:
        """`received` is the time of the last tick that came, or 0. Both are by the shim's clock."""
        frames: list[bytes] = []
        deliver = _Delivery(lambda start, size: frames.append(ctypes.string_at(start, size)))
        is_whole = _own_shim().liveprof_salvage(
            self._descriptor, ctypes.c_uint64(received), ctypes.c_uint64(now), deliver
        )
        return Salvaged(b"".join(frames), is_whole)

    # The rest takes no lock and makes no system call, and the target does not notice it.

    def slots(self) -> dict[int, int]:
        """Where the status of each thread that has run a hook is, by its inner tid."""
        memory = self._mapped()
        slots = range(_FIRST_STATUS, _ENDED_COUNT, _STATUS_SIZE)[: _HEAD.unpack_from(memory)[2]]
        return {tid: slot for slot in slots if (tid := _STATUS.unpack_from(memory, slot)[1])}

    def sequence(self, slot: int) -> int:
        head: int = _STATUS.unpack_from(self._mapped(), slot)[0]
        return head >> 16

    def status(self, slot: int) -> ThreadStatus | None:
        """Returns None if it changed during every try."""
        memory = self._mapped()
        end_of_head, end = slot + _WORD, slot + _STATUS.size + _WORD * MAX_DEPTH
        for _ in range(_ATTEMPTS):
            # Nothing else is done between these, since a busy thread changes within a microsecond.
            before, copy, after = (
                memory[slot:end_of_head],
                memory[slot:end],
                memory[slot:end_of_head],
            )
            if before == after == copy[:_WORD]:
                head, tid, span = _STATUS.unpack_from(copy)
                entries = memoryview(copy)[_STATUS.size :].cast("Q")[: head & _DEPTH_MASK]
                ops = tuple([entry & _OP_MASK for entry in entries if entry])
                return ThreadStatus(tid, head >> 16, ops, span & _OP_MASK)
        return None

    def ended_spans(self) -> list[EndedSpan]:
        """Those of a millisecond or more since the last call, as far as the ring still has them."""
        memory, first = self._mapped(), _ENDED_COUNT + _WORD
        count, clock_offset = (
            int.from_bytes(memory[_ENDED_COUNT:first], "little"),
            _HEAD.unpack_from(memory)[1],
        )
        # A new epoch counts from 0 again.
        read = self._spans_read if self._spans_read <= count else 0
        spans, self._spans_read = [], count
        for index in range(max(read, count - _ENDED_SPANS), count):
            offset = first + index % _ENDED_SPANS * _ENDED_SPAN.size
            number, entry, duration, tid = _ENDED_SPAN.unpack_from(memory, offset)
            if number == index + 1:
                start = ((entry >> 16 << 10) + clock_offset) % 2**64
                spans.append(EndedSpan(entry & _OP_MASK, tid, start, duration))
        return spans

    def _mapped(self) -> mmap.mmap:
        if self._memory is None:
            self._memory = mmap.mmap(self._descriptor, _MAPPED_SIZE, access=mmap.ACCESS_READ)
        return self._memory


@functools.cache
def _own_shim() -> ctypes.CDLL:
    """Loading the library starts nothing. It is of the same build as the target's."""
    library = ctypes.CDLL(str(shim.LIBRARY))
    library.liveprof_salvage.restype = ctypes.c_bool
    return library
