"""Notes which function JAX is compiling, and for which shapes, from the frame that asks for it.

JAX keeps no log. It only tells its listeners, and to add one would change the target's objects.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.activities import Activity, purpose_of
from liveprof.cpython import variables
from liveprof.cpython.heap import MAX_ITEMS, Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.cpython.stacks import Frame
from liveprof.protocol.events.compiles import JAX_JIT, Compiles

MAX_FUNCTIONS = 256
MAX_ARGUMENTS = 4096
CHANGES_SHOWN = 2

_ENTRY = "cache_miss"  # A jitted function calls this whenever it has no executable for its inputs.
_COMPILER = "/jax/_src/compiler.py"
_SOURCE = re.compile(r"(.*?) at (.*):(\d{1,9})")

Shapes = dict[str, tuple[int | None, ...]]  # By the name of the argument.


@dataclass
class _Function:
    compiles: Compiles
    shapes: Shapes
    time: int = 0


class JaxCompiles:
    """Times are on the monotonic clock."""

    def __init__(self, python: Interpreter) -> None:
        self._python = python
        self._functions: dict[tuple[str, str, int], _Function] = {}
        # By thread: the address of what it compiles, and the time that is not yet counted.
        self._current: dict[int, tuple[int, _Function]] = {}
        self._tracing: dict[int, int] = {}
        self._has_news = False

    def note(self, thread: int, frames: Sequence[Frame], duration: int, now: int) -> None:
        """Call this with each sample of a thread, given by the address of its state."""
        if not _is_compiling(frames):
            self._current.pop(thread, None)
            self._tracing.pop(thread, None)
            return
        time = self._tracing.pop(thread, 0) + duration
        function = None
        # A function with side effects comes as far as this at every call, and then finds a cache.
        if any(each.file.endswith(_COMPILER) for each in frames):
            with contextlib.suppress(UnreadableError):
                function = self._follow(thread, frames, now)
        if not function:
            self._current.pop(thread, None)
            self._tracing[thread] = time
            return
        function.time += time
        mean = function.time // function.compiles.compiles
        function.compiles = function.compiles._replace(latest=now, duration=mean)
        self._has_news = True

    def take_news(self) -> list[Compiles] | None:
        """All the functions, if any has changed."""
        has_news, self._has_news = self._has_news, False
        return [each.compiles for each in self._functions.values()] if has_news else None

    def _follow(self, thread: int, frames: Sequence[Frame], now: int) -> _Function | None:
        heap = self._python.heap()
        found = self._variables_of_entry(heap, thread)
        if not {"p", "jit_info"} <= found.keys():
            return None
        earlier, function = self._current.get(thread, (0, None))
        if found["p"] != earlier:
            info = _fields(heap, heap.field(found["jit_info"], 0))
            place = _place_of(heap.string(info.get("fun_sourceinfo", 0)) or "?", frames)
            function = self._count(place, _shapes_in(heap, _fields(heap, found["p"])), now)
            self._current[thread] = found["p"], function
        return function

    def _variables_of_entry(self, heap: Heap, thread: int) -> dict[str, int]:
        """Of the outermost one. Any others are of functions that are being traced into it."""
        frames = list(self._python.frames(heap, thread))[::-1]
        for depth, (_, code) in enumerate(frames):
            if variables.function_name(heap, code) == _ENTRY:
                # Up to JAX 0.7, the function that it calls has `p`.
                own, *callees = (_variables_in(heap, *each) for each in frames[depth : depth + 2])
                return {**next(iter(callees), {}), **own}
        return {}

    def _count(self, place: tuple[str, str, int], shapes: Shapes, now: int) -> _Function:
        first = Compiles(*place, 0, now, 0, "", False, JAX_JIT, now)
        function = self._functions.pop(place, None) or _Function(first, shapes)
        changes = [
            f"{name} {list(function.shapes[name])} → {list(shape)}"
            for name, shape in shapes.items()
            if function.shapes.get(name, shape) != shape
        ]
        guard = ", ".join(changes[:CHANGES_SHOWN]) + ", and more" * (len(changes) > CHANGES_SHOWN)
        count = function.compiles.compiles + 1
        function.compiles = function.compiles._replace(compiles=count, guard=guard)
        function.shapes, self._functions[place] = shapes, function
        if len(self._functions) > MAX_FUNCTIONS:
            del self._functions[next(iter(self._functions))]
        return function


def _variables_in(heap: Heap, frame: int, code: int) -> dict[str, int]:
    pairs = zip(
        variables.names_in(heap, code), variables.values_in(heap, frame, code), strict=False
    )
    return {name: value for name, value in pairs if value}


def _is_compiling(frames: Sequence[Frame]) -> bool:
    return any(each.function == _ENTRY for each in frames) and any(
        "/jax/" in each.file and purpose_of(each.file, each.function) is Activity.COMPILE
        for each in frames
    )


def _fields(heap: Heap, record: int) -> dict[str, int]:
    """Of a NamedTuple, or of a class with `__slots__`."""
    if names := heap.follow(heap.type_of(record), "_fields"):
        keys = (heap.string(each) or "" for each in heap.parts(names, MAX_ITEMS))
        return dict(zip(keys, heap.parts(record, MAX_ITEMS), strict=False))
    slots = {name: heap.number(record + offset) for name, offset in heap.slots(record).items()}
    return slots | heap.attributes(record)


def _shapes_in(heap: Heap, traced: dict[str, int]) -> Shapes:
    names, values = (
        list(heap.parts(traced[key], MAX_ARGUMENTS)) if key in traced else []
        for key in ("arg_names", "in_avals")
    )
    # All are of one class as a rule, and to look a slot up takes long.
    offset = heap.slots(values[0]).get("shape") if values else None
    shapes: Shapes = {}
    for index, value in enumerate(values):
        name = (heap.string(names[index]) or "")[:40] if index < len(names) else ""
        if offset and heap.type_of(value) == heap.type_of(values[0]):
            sizes = heap.parts(heap.number(value + offset), MAX_ARGUMENTS)
            shapes[name or f"argument {index}"] = tuple(map(heap.count, sizes))
    return shapes


def _place_of(source: str, frames: Sequence[Frame]) -> tuple[str, str, int]:
    """One of JAX's own functions, such as `add`, is placed at the user's line that calls it."""
    found = _SOURCE.fullmatch(source)
    name, file, line = (found[1], found[2], int(found[3])) if found else (source, "", 0)
    caller = next((each for each in frames if is_users_file(each.file)), None)
    if caller and (not file or "/jax/_src/" in file):
        return name[:80], caller.file, caller.line
    return name[:80], file, line
