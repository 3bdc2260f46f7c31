"""Reads the statistics of PyTorch's CUDA allocators from its memory, as `memory_stats()` has them.

Their places differ between versions, so they are found by their shape, and checked at each read.
"""

import contextlib
from collections.abc import Iterator, Sequence

from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.linux import abi
from liveprof.protocol.events.gpu import MemoryPool

MAX_DEVICES = 64

_CUDA_ALLOCATOR = "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
_GET_HOST_ALLOCATOR = "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE"
_IS_IN_BAD_FORK = "_ZN5torch5utils21is_device_in_bad_forkEN3c1010DeviceTypeE"
_NATIVE = "NativeCachingAllocator"
_SEARCHED_WORDS = 4096
_BLOCK_WORDS = 64

# A `Stat` is 4 counts. A `StatArray` has one for all the blocks, the small ones and the large ones.
_STAT, _STAT_ARRAY = 4, 12
_FIRST_ARRAY = abi.MUTEX_SIZE // WORD  # It follows a mutex.
_ALLOCATED, _RESERVED = (_FIRST_ARRAY + index * _STAT_ARRAY for index in (4, 5))
_SIZES_OF_POOL_MAP = (0, 4)  # In recent versions, a hash map follows the reserved bytes.

_CUDA = 1  # As a c10::DeviceType.
_BUCKET_VECTORS, _BUCKET_BYTES = 4, 64 * _STAT * WORD


class TorchAllocators:
    """Its methods raise UnreadableError if the process has gone."""

    def __init__(self, python: Interpreter) -> None:
        self._python = python
        self._pointer = self._host_pointer = 0
        self._devices = self._pinned = 0  # The addresses of a vector, and of a `Stat`.

    def _allocator(self, heap: Heap) -> int:
        self._pointer = self._pointer or self._python.native_symbol(
            "libc10_cuda.so", _CUDA_ALLOCATOR
        )
        return self._pointer and heap.number(self._pointer)

    def other_backend(self) -> str | None:
        """The C++ class of the allocator, unless that is the usual one."""
        heap = self._python.heap()
        if not (allocator := self._allocator(heap)):
            return None
        type_info = heap.number(heap.number(allocator) - WORD)
        name = heap.c_string(heap.number(type_info + WORD), 128)
        return None if _NATIVE in name else name

    def pools(self) -> list[MemoryPool]:
        """Of each device on which it has ever reserved memory."""
        heap = self._python.heap()
        if not (allocator := self._allocator(heap)) or self.other_backend():
            return []
        self._devices = self._devices or _find_devices(heap, allocator)
        devices = _pointers_in(heap, *heap.words(self._devices, 2)) if self._devices else ()
        pools = (_pool_of(heap, each, f"cuda:{index}") for index, each in enumerate(devices))
        return list(filter(None, pools))

    def pinned(self) -> int | None:
        """None before PyTorch 2.8, and until CUDA has been started."""
        heap = self._python.heap()
        self._host_pointer = self._host_pointer or self._find_host_pointer(heap)
        if not self._pinned and self._host_pointer:
            allocator = heap.number(self._host_pointer)
            self._pinned = allocator and _find_pinned(heap, heap.number(allocator + WORD))
        return heap.number(self._pinned) if self._pinned else None

    def is_inherited(self) -> bool | None:
        """Whether this is a fork of a process that had started CUDA. None in older versions."""
        heap = self._python.heap()
        flags = self._array_behind(heap, "libtorch_python.so", _IS_IN_BAD_FORK)
        return any(heap.read(flags + _CUDA, 1)) if flags else None

    def _find_host_pointer(self, heap: Heap) -> int:
        pointers = self._array_behind(heap, "libtorch_cpu.so", _GET_HOST_ALLOCATOR)
        return pointers and pointers + _CUDA * WORD

    def _array_behind(self, heap: Heap, library: str, symbol: str) -> int:
        """For a function that only indexes a global array by the type of device."""
        function = self._python.native_symbol(library, symbol)
        return next(abi.addresses_taken(heap.read(function, 32) if function else b"", function), 0)


def _words_from(heap: Heap, address: int) -> list[int]:
    """The object's size is not known, so this stops where the memory does."""
    words: list[int] = []
    with contextlib.suppress(UnreadableError):
        while len(words) < _SEARCHED_WORDS:
            words += heap.words(address + len(words) * WORD, _BLOCK_WORDS)
    return words


def _vectors_in(words: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The index, the start and the end of whatever looks like a std::vector."""
    for index, (start, end, limit) in enumerate(zip(words, words[1:], words[2:], strict=False)):
        if 1 << 16 < start < end <= limit < start + (1 << 16) and not (end - start) % WORD:
            yield index, start, end


def _pointers_in(heap: Heap, start: int, end: int) -> Sequence[int]:
    count = (end - start) // WORD
    return heap.words(start, count) if 0 < count <= MAX_DEVICES else ()


def _find_devices(heap: Heap, allocator: int) -> int:
    for index, start, end in _vectors_in(_words_from(heap, allocator)):
        with contextlib.suppress(UnreadableError):
            if any(_pool_of(heap, each, "") for each in _pointers_in(heap, start, end)):
                return allocator + index * WORD
    return 0


def _adds_up(words: Sequence[int], array: int) -> bool:
    """Whether a `StatArray` is here. A call that is under way can make this false for a moment."""
    current, peak, added, removed = words[array : array + _STAT]
    in_both_pools = words[array + _STAT] + words[array + 2 * _STAT]
    return current == in_both_pools <= peak < 1 << 56 and added | removed < 1 << 63


def _pool_of(heap: Heap, statistics: int, device: str) -> MemoryPool | None:
    words = heap.words(statistics, _RESERVED + 5 * _STAT_ARRAY)
    allocated, (reserved, most_reserved) = words[_ALLOCATED], words[_RESERVED : _RESERVED + 2]
    if not (most_reserved and _adds_up(words, _RESERVED) and allocated <= reserved):
        return None
    for size_of_map in _SIZES_OF_POOL_MAP:
        active, split, _, retries = range(
            _RESERVED + _STAT_ARRAY + size_of_map, len(words), _STAT_ARRAY
        )
        if _adds_up(words, active) and words[active] <= reserved >= words[split]:
            private_pools = (
                words[active - 1] if size_of_map else None
            )  # The map ends with its size.
            return MemoryPool(
                device, allocated, reserved, words[split], words[retries], private_pools
            )
    return MemoryPool(device, allocated, reserved)


def _find_pinned(heap: Heap, allocator: int) -> int:
    """Its total comes just before 4 vectors, which have a `Stat` for each size of block."""
    vectors = _vectors_in(_words_from(heap, allocator))
    places = {index for index, start, end in vectors if end - start == _BUCKET_BYTES}
    firsts = (each for each in places if {each + 3 * n for n in range(_BUCKET_VECTORS)} <= places)
    return next((allocator + (first - _STAT) * WORD for first in sorted(firsts)), 0)
