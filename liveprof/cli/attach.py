"""Watch a running process, live.

examples:
  liveprof attach 4182
  liveprof attach 4182 -o run.mcap    record it too
"""

import argparse
import sys
from typing import TYPE_CHECKING

from liveprof.cli import arguments, watching

if TYPE_CHECKING:
    from liveprof.monitor.monitor import Monitor

SECONDS_WITHOUT_A_TERMINAL = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser)
    arguments.add_attaching(parser)


def run(options: argparse.Namespace) -> int:
    interruption = watching.Interruption()
    has_ui = watching.has_terminal()
    with watching.start_monitor(options, has_ui=has_ui) as monitor:
        status = (_show if has_ui else _print_once)(monitor, interruption)
    if has_ui:
        watching.say_findings(monitor)
    watching.say_recordings(monitor)
    watching.raise_failures(monitor)
    return status


def _show(monitor: "Monitor", interruption: watching.Interruption) -> int:
    # Only now, so that this slow import overlaps the injection.
    from liveprof.cli import screen
    from liveprof.tui.live import LiveFeed

    return screen.show(LiveFeed(monitor), interruption, monitor.close)


def _print_once(monitor: "Monitor", interruption: watching.Interruption) -> int:
    from liveprof.formats import text_report

    interruption.wait(monitor, until=lambda: monitor.is_ready)
    interruption.wait(monitor, SECONDS_WITHOUT_A_TERMINAL)
    monitor.close()
    sys.stdout.write(text_report.render(monitor.snapshot(), []))
    return 0
