"""Watch a running process, live.

examples:
  liveprof attach 4182
  liveprof attach 4182 -o run.mcap    record it too
"""

import argparse
import sys

from liveprof.cli import arguments, watching

SECONDS_WITHOUT_A_TERMINAL = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_watching(parser, needs_output=False)


def run(options: argparse.Namespace) -> int:
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    interruption = watching.Interruption()
    with watching.start_monitor(options) as monitor:
        if has_terminal:
            # Only now, so that this slow import overlaps the injection.
            from liveprof.tui.app import LiveprofApp
            from liveprof.tui.feed import LiveFeed

            app = LiveprofApp(LiveFeed(monitor), should_exit=lambda: interruption.has_come)
            app.run()
        else:
            interruption.wait(monitor, until=lambda: monitor.is_ready)
            interruption.wait(monitor, SECONDS_WITHOUT_A_TERMINAL)
    if not has_terminal:
        from liveprof.formats import text_report

        sys.stdout.write(text_report.render(monitor.snapshot(), []))
    watching.raise_failures(monitor)
    return app.return_code or 0 if has_terminal else 0
