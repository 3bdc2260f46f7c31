"""Finds the program's `nn.Module`s, and lists their parameters."""

from __future__ import annotations

import collections
import ctypes
import gc
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, ModuleType
from typing import Any

pause: Callable[[], bool]

SLICE_SECONDS = 0.001
LARGE_CONTAINER = 5000
SEEN_SHARDS = 251  # One large set would hold the GIL for long whenever it grew.
MAX_LISTED = 65536

CO_OPTIMIZED = 1
FRAME_DATA_OFFSET = 24  # Of `f_frame` in a frame object, on Python 3.11 and 3.12.
FIRST_LOCAL_WORD = 9

_found: dict[int, weakref.ref[Any]] = {}


class _Pacer:
    """Keeps each hold on the GIL short."""

    def __init__(self) -> None:
        self._slice_start = time.perf_counter()

    def step(self) -> None:
        if time.perf_counter() - self._slice_start > SLICE_SECONDS:
            if not pause():  # noqa: F821
                raise InterruptedError("asked to stop")
            self._slice_start = time.perf_counter()


def search(
    is_thorough: bool, offsets: tuple[int, int, int], known_digest: int
) -> tuple[float, int, tuple[Any, ...] | None]:
    """Returns the CPU time that it took, a digest, and the listing unless that is known.

    Only a thorough search looks inside libraries.
    """
    started = time.thread_time()
    pacer = _Pacer()
    _Walk(pacer, is_thorough).run()
    listing = _list_models(pacer, offsets)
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
        self._skipped_types: tuple[type, ...] = (torch.Tensor, FrameType, ModuleType)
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
        # Locals first and to the end, so that we do not keep short-lived objects waiting.
        self._visit(_locals_of_other_threads())
        self._drain()
        self._queue.extend(self._namespaces)
        self._drain()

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
            elif self._is_new(thing) and not _is_large(thing):
                self._queue.append(thing)

    def _drain(self) -> None:
        while self._queue:
            self._visit(gc.get_referents(self._queue.popleft()))
            self._pacer.step()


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
    members = _fields(module).get(kind)
    # A TorchScript module keeps these in C++.
    items = list(dict.items(members)) if isinstance(members, dict) else []
    return [(str(name), member) for name, member in items if member is not None]


def _tree(root: object, pacer: _Pacer) -> list[tuple[str, Any]]:
    """Each module under the root once, with its path."""
    tree, seen, unvisited = [], set(), [("", root)]
    while unvisited:
        path, module = unvisited.pop()
        if id(module) not in seen:
            seen.add(id(module))
            tree.append((path, module))
            children = reversed(_members(module, "_modules"))
            unvisited += [(f"{path}.{name}".lstrip("."), child) for name, child in children]
            pacer.step()
    return tree


def _models(pacer: _Pacer) -> list[list[tuple[str, Any]]]:
    """The trees that are not part of another, the largest first."""
    living = {key: module for key, ref in list(_found.items()) if (module := ref()) is not None}
    trees = sorted((_tree(module, pacer) for module in living.values()), key=len, reverse=True)
    models = []
    covered: set[int] = set()
    for tree in trees:
        if id(tree[0][1]) not in covered:
            covered.update(id(module) for _, module in tree)
            models.append(tree)
    for key in _found.keys() - {id(tree[0][1]) for tree in models}:
        del _found[key]
    return models


def _list_models(pacer: _Pacer, offsets: tuple[int, int, int]) -> tuple[Any, ...]:
    """The modules, and then their parameters and buffers."""
    modules, parameters = [], []
    kinds_seen: collections.Counter[str] = collections.Counter()
    for position, tree in enumerate(_models(pacer)):
        kind = type(tree[0][1]).__name__
        kinds_seen[kind] += 1
        label = kind if kinds_seen[kind] == 1 else f"{kind}#{kinds_seen[kind]}"
        # The largest model's paths are those of `named_modules()`.
        prefix = f"{label}." if position else ""
        for path, module in tree:
            module_name = prefix + path if path else label
            modules.append((id(module), id(type(module)), module_name))
            for name, tensor in _members(module, "_parameters") + _members(module, "_buffers"):
                if details := _describe(tensor, offsets):
                    full_name = prefix + f"{path}.{name}".lstrip(".")
                    parameters.append((module_name, full_name, *details))
                pacer.step()
    return tuple(modules[:MAX_LISTED]), tuple(parameters[:MAX_LISTED])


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
