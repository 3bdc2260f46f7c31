"""Runs the app so that no state of the terminal can keep liveprof from ending in good order."""

import argparse
import os
import threading
from collections.abc import Callable
from typing import Any, Protocol

from liveprof import faults
from liveprof.cli import garbage
from liveprof.cli.ending import BUG_STATUS
from liveprof.tui.app import LiveprofApp
from liveprof.tui.base_app import BaseApp
from liveprof.tui.config import settings, themes
from liveprof.tui.feeds.feed import Feed, Program
from liveprof.tui.repainter import TerminalOutput
from liveprof.tui.textual_internals import drawing_on

WATCHDOG_SECONDS = 0.5
GRACE_SECONDS = 3.0
LOW_BANDWIDTH_REFRESH = 1 / 3


class StopFlag(Protocol):
    @property
    def is_set(self) -> bool: ...


def settings_for(options: argparse.Namespace) -> settings.Settings:
    """An unknown theme is a notice and not an error, since a program may be running already."""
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
    interruption: StopFlag,
    clean_up: Callable[[], None],
    program: Program | None = None,
    *,
    is_simulation: bool = False,
) -> int:
    chosen = settings_for(options)
    app = LiveprofApp(feed, lambda: interruption.is_set, program, is_simulation, chosen)
    return run(app, interruption, clean_up)


def run(app: BaseApp[Any], interruption: StopFlag, clean_up: Callable[[], object] = bool) -> int:
    """If the app does not end when asked to, `clean_up` is called and this process exits."""
    has_ended = threading.Event()

    def end_if_stuck() -> None:
        while not (interruption.is_set or has_ended.wait(WATCHDOG_SECONDS)):
            pass
        if not has_ended.wait(GRACE_SECONDS):
            clean_up()
            os._exit(0)

    faults.start_thread("watchdog", end_if_stuck)
    try:
        # Textual would draw on stderr, which the user may have sent to a log.
        with drawing_on(TerminalOutput()), garbage.collecting_by_cost():
            app.run()
    finally:
        has_ended.set()
    if app.crash:
        faults.report(faults.describe(app.crash))
        return BUG_STATUS
    return 0 if interruption.is_set else app.return_code or 0
