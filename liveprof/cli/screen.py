"""Runs the app so that no state of the terminal can keep liveprof from ending in good order."""

import argparse
import gc
import os
import threading
from collections.abc import Callable
from typing import Any, Protocol

from liveprof import faults
from liveprof.cli.ending import BUG_STATUS
from liveprof.cli.watching import POLL_SECONDS
from liveprof.tui.app import LiveprofApp
from liveprof.tui.base_app import BaseApp
from liveprof.tui.config import settings, themes
from liveprof.tui.feeds.feed import Feed, Program
from liveprof.tui.repainter import TerminalOutput
from liveprof.tui.textual_internals import drawing_on

GRACE_SECONDS = 3.0
LOW_BANDWIDTH_REFRESH = 1 / 3
GC_THRESHOLD = 20_000  # A frame makes thousands of tuples, and next to no cycles.


class Interruption(Protocol):
    @property
    def has_come(self) -> bool: ...


def settings_for(options: argparse.Namespace) -> settings.Settings:
    """A theme that does not exist is only a notice: by now, a program may have been started."""
    chosen = settings.load()
    if options.low_bandwidth:
        chosen.theme, chosen.refresh = themes.PLAINEST, min(chosen.refresh, LOW_BANDWIDTH_REFRESH)
    if options.theme in chosen.themes:
        chosen.theme = options.theme
    elif options.theme:
        chosen.problems.append(
            f"There is no theme {options.theme}: try {', '.join(chosen.themes)}."
        )
    return chosen


def show(
    options: argparse.Namespace,
    feed: Feed,
    interruption: Interruption,
    clean_up: Callable[[], None],
    program: Program | None = None,
    *,
    is_simulation: bool = False,
) -> int:
    chosen = settings_for(options)
    app = LiveprofApp(feed, lambda: interruption.has_come, program, is_simulation, chosen)
    return run(app, interruption, clean_up)


def run(
    app: BaseApp[Any], interruption: Interruption, clean_up: Callable[[], object] = bool
) -> int:
    """`clean_up` is only called if the app is stuck, and then this process ends."""
    has_ended = threading.Event()

    def end_if_stuck() -> None:
        while not (interruption.has_come or has_ended.wait(25 * POLL_SECONDS)):
            pass
        if not has_ended.wait(GRACE_SECONDS):
            clean_up()
            os._exit(0)

    faults.start_thread("watchdog", end_if_stuck)
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    try:
        # Textual would draw on stderr, which the user may have sent to a log.
        with drawing_on(TerminalOutput()):
            app.run()
    finally:
        has_ended.set()
    if app.crash:
        faults.report(faults.describe(app.crash))
        return BUG_STATUS
    return 0 if interruption.has_come else app.return_code or 0
