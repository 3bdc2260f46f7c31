"""Finds the program's `nn.Module`s, and lists their parameters.

Whatever we refer to during a pause outlives the program's last use of it, and is then finalized on
our thread. So models are only held weakly, and short-lived objects are dealt with before any pause.
"""

from __future__ import annotations

import collections
import ctypes
import gc
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType, ModuleType
from typing import Any

pause: Callable[[], bool]

SLICE_SECONDS = 0.001
LARGE_CONTAINER = 5000
SEEN_SHARDS = 251  # One large set would hold the GIL for long whenever it grew.
MAX_LISTED = 65536
MAX_LISTING_BYTES = 5 << 20
ROW_BYTES = 120  # Besides its names.
MAX_OBJECTS, MAX_OBJECTS_IF_THOROUGH = 200_000, 1_000_000
UNPACED_OBJECTS = 1000
WALK_INTERVAL_SECONDS = 30.0  # While every model that we know is alive.

CO_OPTIMIZED = 1
FRAME_DATA_OFFSET = 24  # Of `f_frame` in a frame object, on Python 3.11 and 3.12.
FIRST_LOCAL_WORD = 9

_found: dict[int, weakref.ref[Any]] = {}
_next_walk = 0.0


class _Pacer:
    """Keeps each hold on the GIL short."""

    def __init__(self) -> None:
        self._slice_start = time.perf_counter()

    def step(self) -> None:
        if time.perf_counter() - self._slice_start > SLICE_SECONDS:
            if not pause():
                raise InterruptedError("asked to stop")
            self._slice_start = time.perf_counter()


def search(
    effort: str, offsets: tuple[int, int, int], known_digest: int
) -> tuple[float, int, tuple[Any, ...] | None]:
    """Returns the CPU time that it took, a digest, and the listing unless that is known.

    `effort` is "routine", "fresh" to look for new models now, or "thorough" to look in libraries.
    """
    global _next_walk
    started = time.thread_time()
    pacer = _Pacer()
    is_settled = _found and all(reference() is not None for reference in _found.values())
    try:
        if effort != "routine" or not is_settled or time.monotonic() > _next_walk:
            _Walk(pacer, is_thorough=effort == "thorough").run()
            _next_walk = time.monotonic() + WALK_INTERVAL_SECONDS
        listing = _list_models(pacer, offsets)
    except InterruptedError:
        return time.thread_time() - started, known_digest, None
    digest = hash(listing) & 0xFFFFFFFFFFFF
    return time.thread_time() - started, digest, None if digest == known_digest else listing


def _fields(thing: object) -> dict[str, Any]:
    """Not `vars()`, which would wake a lazy module or run the program's `__getattribute__`."""
    fields: dict[str, Any] = object.__getattribute__(thing, "__dict__")
    return fields


class _Walk:
    """Follows references from the program's frames and modules.

    `gc.get_objects()` would be quicker, but sees nothing after `gc.freeze()`, which vLLM calls.
    """

    def __init__(self, pacer: _Pacer, is_thorough: bool) -> None:
        torch = sys.modules["torch"]
        self._pacer = pacer
        self._model_type = torch.nn.Module
        self._skipped_types: tuple[type, ...] = (torch.Tensor, FrameType, ModuleType, memoryview)
        self._allowance = MAX_OBJECTS_IF_THOROUGH if is_thorough else MAX_OBJECTS
        self._seen: list[set[int]] = [set() for _ in range(SEEN_SHARDS)]
        self._queue: collections.deque[Any] = collections.deque()
        self._namespaces: list[dict[str, Any]] = []
        self._is_new(globals())
        self._is_new(sys.modules)
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType):
                self._pacer.step()
                namespace = _fields(module)
                self._is_new(namespace)
                if is_thorough or _is_the_programs(name, namespace):
                    self._namespaces.append(namespace)
        if not is_thorough:
            self._skipped_types += (type,)

    def run(self) -> None:
        self._visit(_locals_of_other_threads())
        for _ in range(UNPACED_OBJECTS):
            if self._queue:
                self._visit(gc.get_referents(self._queue.popleft()))
        self._queue.extend(self._namespaces)
        while self._queue:
            self._pacer.step()
            self._visit(gc.get_referents(self._queue.popleft()))

    def _is_new(self, thing: object) -> bool:
        shard = self._seen[id(thing) % SEEN_SHARDS]
        if id(thing) in shard:
            return False
        shard.add(id(thing))
        return True

    def _visit(self, things: Iterable[Any]) -> None:
        for thing in things:
            # By type, since `isinstance` would run a proxy's `__class__`.
            kind = type(thing)
            if not gc.is_tracked(thing) or issubclass(kind, self._skipped_types):
                continue
            if issubclass(kind, self._model_type):
                _found[id(thing)] = weakref.ref(thing)
                self._allowance = min(self._allowance, MAX_OBJECTS)
            elif self._allowance and self._is_new(thing) and not _is_large(thing):
                self._allowance -= 1
                # A generator's end runs `finally` blocks, which must not be left to our thread.
                if kind in (GeneratorType, CoroutineType, AsyncGeneratorType):
                    self._visit(gc.get_referents(thing))
                else:
                    self._queue.append(thing)


def _is_large(thing: Any) -> bool:
    for kind in (dict, list, tuple, set, collections.deque):
        if issubclass(type(thing), kind):
            return kind.__len__(thing) > LARGE_CONTAINER
    return False


def _is_the_programs(name: str, namespace: dict[str, Any]) -> bool:
    file = namespace.get("__file__")
    return name == "__main__" or (
        type(file) is str and file.startswith("/") and "/lib/python3" not in file.replace("64", "")
    )


def _locals_of_other_threads() -> Iterator[Any]:
    # Some releases of Python 3.11 deadlock if a collection starts inside `_current_frames`.
    must_hold_gc = sys.version_info[:2] == (3, 11) and gc.isenabled()
    if must_hold_gc:
        gc.disable()
    try:
        innermost: list[FrameType | None] = list(sys._current_frames().values())
    finally:
        if must_hold_gc:
            gc.enable()
    while innermost:
        frame = innermost.pop()
        while frame is not None and frame.f_globals is not globals():
            if frame.f_code.co_flags & CO_OPTIMIZED:
                yield from _locals_of(frame)
            frame = frame.f_back


def _locals_of(frame: FrameType) -> list[Any]:
    """Before Python 3.13, `f_locals` would leave a copy in the frame that keeps tensors alive."""
    version: tuple[int, ...] = sys.version_info[:3]
    if version >= (3, 13):
        return list(frame.f_locals.values())
    if version < (3, 11):
        return gc.get_referents(frame)
    if version == (3, 11, 0):  # It leaves a frame reachable while freeing its locals.
        return []
    # A view of the frame's pointer, not a copy: each index follows it and takes a reference in
    # one step, so the frame may finish and move at any time.
    slots = ctypes.POINTER(ctypes.py_object).from_address(id(frame) + FRAME_DATA_OFFSET)
    code = frame.f_code
    values = []
    for index in range(len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)):
        try:
            values.append(slots[FIRST_LOCAL_WORD + index])
        except ValueError:  # Unbound.
            continue
    return values


def _members(module: object, kind: str) -> list[tuple[str, Any]]:
    members = None if module is None else _fields(module).get(kind)
    # A TorchScript module keeps these in C++.
    items = list(dict.items(members)) if isinstance(members, dict) else []
    return [(str(name), member) for name, member in items if member is not None]


def _tree(root: weakref.ref[Any], pacer: _Pacer) -> dict[int, tuple[str, weakref.ref[Any]]]:
    """Each module under the root once, by its id, with its path."""
    tree, unvisited = {}, [("", root)]
    while unvisited:
        pacer.step()
        path, reference = unvisited.pop()
        if reference() is not None and id(reference()) not in tree:
            tree[id(reference())] = (path, reference)
            unvisited += [
                (f"{path}.{name}".lstrip("."), weakref.ref(child))
                for name, child in reversed(_members(reference(), "_modules"))
            ]
    return tree


def _models(pacer: _Pacer) -> list[dict[int, tuple[str, weakref.ref[Any]]]]:
    """The trees that are not part of another, the largest first."""
    trees = {key: _tree(reference, pacer) for key, reference in _found.items()}
    models = []
    covered: set[int] = set()
    for key, tree in sorted(trees.items(), key=lambda item: -len(item[1])):
        if tree and key not in covered:
            covered.update(tree)
            models.append(tree)
        else:
            del _found[key]
    return models


def _list_models(pacer: _Pacer, offsets: tuple[int, int, int]) -> tuple[Any, ...]:
    """The modules, their parameters and buffers, and whether that is all of them."""
    modules: list[Any] = []
    parameters: list[Any] = []
    size = 0
    kinds_seen: collections.Counter[str] = collections.Counter()
    for position, tree in enumerate(_models(pacer)):
        kind = type(next(iter(tree.values()))[1]()).__name__
        kinds_seen[kind] += 1
        label = kind if kinds_seen[kind] == 1 else f"{kind}#{kinds_seen[kind]}"
        # The largest model's paths are those of `named_modules()`.
        prefix = f"{label}." if position else ""
        for key, (path, reference) in tree.items():
            pacer.step()
            name = prefix + path if path else label
            rows = _tensors_of(reference(), prefix + path + "." * bool(path), offsets)
            size += (2 * len(name) + ROW_BYTES) * (1 + len(rows))
            if size > MAX_LISTING_BYTES or len(modules) + len(parameters) + len(rows) >= MAX_LISTED:
                return tuple(modules), tuple(parameters), False
            modules.append((key, id(type(reference())), name))
            parameters += [(name, *row) for row in rows]
    return tuple(modules), tuple(parameters), True


def _tensors_of(module: object, prefix: str, offsets: tuple[int, int, int]) -> list[Any]:
    members = _members(module, "_parameters") + _members(module, "_buffers")
    described = [(prefix + name, _describe(tensor, offsets)) for name, tensor in members]
    return [(name, *details) for name, details in described if details]


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _describe(tensor: Any, offsets: tuple[int, int, int]) -> tuple[Any, ...] | None:
    torch = sys.modules["torch"]
    plain = torch.Tensor
    storage_field, offset_field, data_field = offsets
    if not issubclass(type(tensor), plain):
        return None
    # Any question to a subclass could run the program's code. Ask a DTensor's local part instead.
    tensor = _fields(tensor).get("_local_tensor", tensor)
    if type(tensor).__torch_dispatch__ is not plain.__torch_dispatch__:
        return None
    with torch._C.DisableTorchFunction():
        # From memory, because `data_ptr()` would copy a copy-on-write tensor.
        address = plain._cdata.__get__(tensor)
        storage = _word(address + storage_field)
        data = _word(storage + data_field) if storage else 0
        if not data or plain.is_nested.__get__(tensor):
            return None
        return (
            storage,
            data,
            _word(address + offset_field),
            str(plain.device.__get__(tensor)),
            plain.numel(tensor) * plain.element_size(tensor),
            str(plain.dtype.__get__(tensor)).rpartition(".")[2],
            tuple(plain.size(tensor)),
        )
