"""Named stretches of the program's own code."""

import functools
import sys
from collections.abc import Callable
from time import perf_counter_ns
from types import FrameType
from typing import Any, Literal, TypeVar, cast

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
_Starts = dict[int, list[tuple[bool, int]]]  # By frame: whether each is nested, and when it began.

# These lists are the one interface between a program's liveprof and a viewer of any other version.
# Their names, their module and their calls must never change: see docs/protocol.md. Each shim in
# this process adds a function to them while it has a viewer.

# Called with a kind, a name and nanoseconds, as each span or step ends.
SINKS: list[Callable[[Literal["span", "step"], str, int], object]] = []
# Called next with the same name and nanoseconds, if the span lay inside another of that name.
NESTED_SINKS: list[Callable[[str, int], object]] = []
# Called with the name, as each span begins.
START_SINKS: list[Callable[[str], object]] = []

# For each name, the frames that are in such a span, with how many each is in.
_open_frames: dict[str, dict[int, int]] = {}


def count(kind: Literal["span", "step"], name: str, duration: int) -> None:
    for sink in SINKS:
        sink(kind, name, duration)


def _open(name: str, frame: FrameType) -> bool:
    """Returns whether this span lies inside another of its name, and not just beside one."""
    frames = _open_frames.setdefault(name, {})
    outer: FrameType | None = frame if frames else None
    while outer and id(outer) not in frames:
        outer = outer.f_back
    frames[id(frame)] = frames.get(id(frame), 0) + 1
    return outer is not None


def _close(name: str, frame: int) -> None:
    frames = _open_frames.get(name, {})
    if (left := frames.pop(frame, 1) - 1) > 0:
        frames[frame] = left
    elif not frames:
        _open_frames.pop(name, None)


class span:  # noqa: N801
    """Times a `with` block, or each call of a function that it decorates.

    A generator is timed from its first item to its last, and a coroutine across its awaits.
    """

    __slots__ = ("_name", "_starts")

    def __init__(self, name: str) -> None:
        self._name = name
        self._starts: _Starts | None = None

    def __enter__(self) -> None:
        if SINKS:
            # Starts are kept by the frame of the `with`, since threads and tasks may share a span.
            if self._starts is None:
                self._starts = {}
            frame = sys._getframe(1)
            is_nested = _open(self._name, frame)
            for sink in START_SINKS:
                sink(self._name)
            self._starts.setdefault(id(frame), []).append((is_nested, perf_counter_ns()))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._starts:
            self._end(self._starts, id(sys._getframe(1)), perf_counter_ns())

    def _end(self, starts: _Starts, frame: int, now: int) -> None:
        # `ExitStack` and the like enter in one frame and leave in another.
        key = frame if frame in starts else next(iter(starts.copy()), frame)
        if begun := starts.pop(key, None):
            is_nested, start = begun.pop()
            _close(self._name, key)
            count("span", self._name, now - start)
            if is_nested:
                for sink in NESTED_SINKS:
                    sink(self._name, now - start)
            if begun:
                starts[key] = begun

    def __call__(self, function: FunctionT) -> FunctionT:
        import inspect

        name = self._name
        if not isinstance(name, str):
            raise TypeError('a span needs a name: write @liveprof.span("name")')
        if inspect.isasyncgenfunction(function):
            raise TypeError("put the span inside an asynchronous generator, as a `with` block")

        def timed(*arguments: Any, **options: Any) -> Any:
            with span(name):
                return function(*arguments, **options)

        def timed_generator(*arguments: Any, **options: Any) -> Any:
            with span(name):
                return (yield from function(*arguments, **options))

        async def timed_coroutine(*arguments: Any, **options: Any) -> Any:
            with span(name):
                return await function(*arguments, **options)

        wrapper = timed_generator if inspect.isgeneratorfunction(function) else timed
        wrapper = timed_coroutine if inspect.iscoroutinefunction(function) else wrapper
        return cast(FunctionT, functools.wraps(function)(wrapper))
