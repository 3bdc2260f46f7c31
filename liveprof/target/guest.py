"""Calls the functions of `shim/guest/` inside the target's own Python."""

import ast
import functools
import zlib
from typing import Any

from liveprof import shim
from liveprof.protocol.guest import GuestError, NoPythonError
from liveprof.target.subscription import RequestError, Subscription

_BUSY = "busy"
_BUSY_PAUSE_SECONDS = 0.02

_source = functools.cache(shim.guest_source)


def _expression(module: str, function: str, arguments: tuple[object, ...]) -> str:
    source = _source(module)
    # Another version of liveprof may have left its own module of this name.
    key = f"{module}_{zlib.crc32(source.encode()):x}"
    return f"exec({_source('runtime')!a}) or run{(key, source, function, arguments)!a}"


class TargetPython:
    def __init__(
        self, subscription: Subscription, library: str, *, is_urgent: bool = False
    ) -> None:
        self._subscription = subscription
        self._library = library
        self._is_urgent = is_urgent

    def undo_with(self, module: str, function: str, *arguments: object) -> None:
        self._subscription.undoings[_expression(module, function, arguments)] = None

    def call(self, module: str, function: str, *arguments: object) -> Any:
        """Waits for the target's GIL, however long that takes, or until the subscription closes."""
        expression = _expression(module, function, arguments)
        try:
            has_succeeded, value = ast.literal_eval(self._evaluate(expression))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            raise GuestError("its answer is malformed") from None
        if not has_succeeded:
            raise GuestError(str(value))
        return value

    def _evaluate(self, expression: str) -> str:
        undoings = ", ".join(self._subscription.undoings.copy())
        fields = {"library": self._library, "expression": expression, "undo": None}
        if undoings:
            fields["undo"] = f"str([{undoings}])"
        while True:
            try:
                urgency = {"urgent": True} if self._is_urgent else {}
                return str(self._subscription.request("evaluate", None, **fields, **urgency))
            except RequestError as error:
                if str(error) != _BUSY:
                    raise NoPythonError(str(error)) from None
            self._subscription.closed.wait(_BUSY_PAUSE_SECONDS)
