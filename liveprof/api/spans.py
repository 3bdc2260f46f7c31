"""Named stretches of the program's own code."""

import functools
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, TypeVar, cast

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Each shim in this process puts its `count_span` here while it has a viewer. Viewers of other
# versions do so too, so this name and module must stay.
SINKS: list[Callable[[str, str, int], object]] = []


def count(kind: str, name: str, duration: int) -> None:
    for sink in SINKS:
        sink(kind, name, duration)


class span:  # noqa: N801
    """Times a `with` block, or each call of a function that it decorates.

    A generator is timed from its first item to its last, and a coroutine across its awaits.
    """

    __slots__ = ("_name", "_start")

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        self._start = perf_counter_ns() if SINKS else 0

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._start:
            count("span", self._name, perf_counter_ns() - self._start)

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
