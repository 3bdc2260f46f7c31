"""Reads PyTorch's flight recorder, its log of collectives, from outside.

PyTorch's own dump takes a mutex, and for NCCL calls CUDA, so it can hang a process or be hung by
it. The layout is that of `FlightRecorder.hpp` with libstdc++. Whatever does not fit is not read.
"""

import contextlib
import re
import struct
import time
from collections.abc import Iterator

from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.linux import abi
from liveprof.protocol.events import collectives
from liveprof.protocol.events.collectives import Entry, PendingCollective, ProcessGroup
from liveprof.protocol.schema import Event

MAX_ENTRIES = 4096  # Only the newest are read.

# Each of these functions loads the pointer to one recorder: Gloo's, and NCCL's.
_DUMPS = {
    "libtorch_cpu.so": "_ZN4c10d18dump_fr_trace_jsonB5cxx11Ebb",
    "libtorch_cuda.so": "_ZN4c10d20dump_nccl_trace_jsonB5cxx11Ebb",
}
_SEARCHED_CODE = 1024

# Whether it is on, and its ring's start, end, capacity, next index and count of entries ever made.
_RECORDER = struct.Struct(f"?7x{abi.MUTEX_SIZE}xQQ8xQQQ")
_ENTRY_SIZES = range(320, 1024, WORD)
_STRING_SIZE, _MAX_NAME = 32, 256
# From an entry's group: its description and name, 3 sequence numbers, the op's name, and so on.
_SEQUENCE, _NAME, _CREATED, _IS_POINT_TO_POINT, _INPUT_RANKS = 64, 88, 152, 168, 216
_INPUT_DTYPES, _SIZES = _INPUT_RANKS + 48, _INPUT_RANKS + 144
_MAX_INPUTS, _MAX_SIZES = 16, 64
_OP_NAME = re.compile(r"\w+:[ -~]+")


class FlightRecorderReader:
    """Its methods may raise UnreadableError."""

    def __init__(self, python: Interpreter) -> None:
        self._python = python
        self._pointers: list[int] | None = None

    def count(self) -> int:
        """How many collectives the rank has begun. This is quick, unlike `events`."""
        return sum(_Ring(self._python.heap(), each).count for each in self._recorders())

    def events(self) -> list[Event]:
        heap = self._python.heap()
        entries = [entry for each in self._recorders() for entry in _Ring(heap, each).entries()]
        return list(collectives.summary_of(self._groups(heap), entries)) if entries else []

    def _recorders(self) -> Iterator[int]:
        heap = self._python.heap()
        if self._pointers is None:
            self._pointers = list(self._globals_loaded_by_dumps(heap))
        for pointer in self._pointers:
            with contextlib.suppress(UnreadableError):
                if _Ring(heap, recorder := heap.number(pointer)).entry_size:
                    yield recorder

    def _globals_loaded_by_dumps(self, heap: Heap) -> set[int]:
        functions = (self._python.native_symbol(*each) for each in _DUMPS.items())
        return {
            address
            for function in filter(None, functions)
            for address in abi.addresses_loaded(heap.read(function, _SEARCHED_CODE), function)
        }

    def _groups(self, heap: Heap) -> Iterator[ProcessGroup]:
        """The recorder's own list lacks Gloo's groups, so these come from Python."""
        module = self._python.modules(heap).get("torch.distributed.distributed_c10d", 0)
        names, members = (heap.follow(module, each) for each in ("_pg_names", "_pg_group_ranks"))
        ranks_by_group = dict(heap.items(members)) if members else {}
        for group, name in heap.items(names) if names else ():
            if ranks := ranks_by_group.get(group):
                numbers = (heap.count(rank) or 0 for rank, _ in heap.items(ranks))
                yield ProcessGroup(heap.string(name) or "", "", tuple(numbers))


class _Ring:
    """`entry_size` is 0 if there is no recorder at this address, or if it has no entry yet."""

    def __init__(self, heap: Heap, address: int) -> None:
        self._heap = heap
        fields = _RECORDER.unpack(heap.read(address, _RECORDER.size))
        is_on, self._start, end, capacity, self._next, self.count = fields
        self._length = min(self.count, capacity)
        size, rest = divmod(end - self._start, self._length or 1)
        fits = is_on and self._length and not rest and self._next == self.count % capacity
        self.entry_size: int = size if fits and size in _ENTRY_SIZES else 0

    def entries(self) -> Iterator[Entry]:
        """Oldest first."""
        # The group follows 2 words, or since PyTorch 2.10, 3.
        group = next((each for each in (2 * WORD, 3 * WORD) if self._has_group_at(each)), None)
        if group is None:
            return
        for back in range(min(self._length, MAX_ENTRIES), 0, -1):
            entry = self._start + (self._next - back) % self._length * self.entry_size
            is_retired = bool(self._heap.number(entry + self.entry_size - WORD, 1))
            yield Entry(self._collective(entry + group, is_retired), is_retired)

    def _has_group_at(self, offset: int) -> bool:
        with contextlib.suppress(UnreadableError):
            self._string(self._start + offset)
            return bool(_OP_NAME.fullmatch(self._string(self._start + offset + _NAME)))
        return False

    def _collective(self, group: int, is_retired: bool) -> PendingCollective:
        heap = self._heap
        return PendingCollective(
            group=self._string(group + _STRING_SIZE),
            sequence=max(heap.number(group + _SEQUENCE), 0),
            name=self._string(group + _NAME),
            is_point_to_point=bool(heap.number(group + _IS_POINT_TO_POINT, 1)),
            inputs="" if is_retired else self._inputs(group),
            age=max(time.time_ns() - heap.number(group + _CREATED), 0),
        )

    def _inputs(self, group: int) -> str:
        heap = self._heap
        ranks = self._small_vector(group + _INPUT_RANKS, _MAX_INPUTS)
        sizes = self._small_vector(group + _SIZES, min(max(sum(ranks), 0), _MAX_SIZES))
        dtypes = heap.read(heap.number(group + _INPUT_DTYPES), len(ranks)) if ranks else b""
        return f"{list(sizes)} of dtype {','.join(map(str, dtypes))}" if ranks else ""

    def _small_vector(self, address: int, limit: int) -> tuple[int, ...]:
        length = min(self._heap.number(address + WORD, 4), limit)
        return self._heap.words(self._heap.number(address), length) if length > 0 else ()

    def _string(self, address: int) -> str:
        start, length = self._heap.words(address, 2)
        if not 0 <= length <= _MAX_NAME:
            raise UnreadableError("the flight recorder has an unknown layout")
        return self._heap.read(start, length).decode(errors="replace")
