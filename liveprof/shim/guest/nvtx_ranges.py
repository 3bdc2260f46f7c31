"""Passes on the ranges of the `nvtx` package, which only looks for a tool when it is first used."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

mark_range: Callable[..., bool]

_viewers: set[str] = set()
_replaced: list[tuple[Any, str, Any, Any]] = []  # An owner, a name, its own function, and ours.


def connect(viewer: str) -> bool | None:
    """Returns whether that was needed, or None until the package has been imported in full."""
    nvtx: Any = sys.modules.get("nvtx")
    if nvtx is None or getattr(nvtx.__spec__, "_initializing", False):
        return None
    if os.environ.get("NVTX_INJECTION64_PATH", "").endswith("/libliveprof.so"):
        return False
    if not _replaced:
        # Ends go on first and come off last, so that no range begins whose end we would miss.
        _wrap(nvtx.annotate, "__exit__", mark_range)
        _wrap(nvtx.annotate, "__enter__", lambda each: mark_range(each, _message_of(each)))
    _viewers.add(viewer)
    return True


def disconnect(viewer: str) -> None:
    _viewers.discard(viewer)
    while _replaced and not _viewers:
        owner, name, own, ours = _replaced.pop()
        if vars(owner).get(name) is ours:
            setattr(owner, name, own)


def _message_of(annotation: Any) -> Any:
    fields = vars(annotation)
    if "init_args" in fields:
        return fields["init_args"][0]
    message = getattr(fields.get("attributes"), "message", None)  # Before 0.2.11.
    return getattr(message, "string", message)


def _wrap(owner: Any, name: str, mark: Callable[[Any], bool]) -> None:
    own = vars(owner)[name]

    @functools.wraps(own)
    def ours(self: Any, *given: Any, **named: Any) -> Any:
        result = own(self, *given, **named)
        mark(self)
        return result

    _replaced.append((owner, name, own, ours))
    setattr(owner, name, ours)
