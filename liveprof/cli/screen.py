"""Runs the app so that no state of the terminal can keep liveprof from ending in good order."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from textual.app import App

from liveprof.cli.watching import POLL_SECONDS, Interruption
from liveprof.tui.app import LiveprofApp
from liveprof.tui.feed import Feed, Program

GRACE_SECONDS = 3.0


class _ForgivingFile(io.FileIO):
    """If a write to a terminal that has hung up raised, Textual would wait on it for ever."""

    def write(self, data: Any, /) -> int:
        with contextlib.suppress(OSError):
            return super().write(data)
        return len(data)


def show(
    feed: Feed,
    interruption: Interruption,
    clean_up: Callable[[], None],
    program: Program | None = None,
    *,
    is_simulation: bool = False,
) -> int:
    app = LiveprofApp(feed, lambda: interruption.has_come, program, is_simulation)
    return run(app, interruption, clean_up)


def run(app: App[Any], interruption: Interruption, clean_up: Callable[[], object] = bool) -> int:
    """`clean_up` is only called if the app is stuck, and then this process ends."""
    has_ended = threading.Event()

    def end_if_stuck() -> None:
        while not (interruption.has_come or has_ended.wait(10 * POLL_SECONDS)):
            pass
        if not has_ended.wait(GRACE_SECONDS):
            clean_up()
            os._exit(0)

    threading.Thread(target=end_if_stuck, daemon=True).start()
    terminal = _ForgivingFile(sys.stdout.fileno(), "w", closefd=False)
    # Textual draws on this, though the user may well have sent stderr to a log.
    standard_error = sys.__stderr__
    sys.__stderr__ = io.TextIOWrapper(io.BufferedWriter(terminal), "utf-8")  # type: ignore[misc]
    try:
        app.run()
    finally:
        sys.__stderr__ = standard_error  # type: ignore[misc]
        has_ended.set()
    return 0 if interruption.has_come else app.return_code or 0
