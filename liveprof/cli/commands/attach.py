"""Watch a running process, live.

examples:
  liveprof attach                     pick one from a list
  liveprof attach 4182
  liveprof attach gpu-7:4182 gpu-8:977
  liveprof attach 4182 -o run.mcap    record it too
  liveprof attach 4182 --once         print a report instead
"""

import argparse
import sys
from typing import TYPE_CHECKING

from liveprof.cli import arguments, outcome, watching
from liveprof.cli.interruption import Interruption
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.monitor import Monitor

SECONDS_WITHOUT_A_TERMINAL = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser)
    arguments.add_attaching(parser, needs_pid=False)
    arguments.add_screen(parser)
    parser.add_argument(
        "--once", action="store_true", help="watch for 3 seconds, and print a report"
    )


def run(options: argparse.Namespace) -> int:
    has_ui = watching.has_terminal() and not options.once
    options.pids = options.pids or [(None, pid) for pid in _pick(options, has_ui)]
    if not options.pids:
        return 0
    with watching.start_monitor(options, has_ui=has_ui) as monitor:
        interruption = Interruption()  # Until now, Ctrl-C had to abort ssh's prompts.
        status = (
            _show(options, monitor, interruption) if has_ui else _print_once(monitor, interruption)
        )
    if has_ui:
        outcome.say_findings(monitor)
    outcome.finish_recordings(monitor, went_well=outcome.went_well(monitor), says_where=True)
    outcome.raise_errors(monitor)
    return status


def _pick(options: argparse.Namespace, has_ui: bool) -> list[int]:
    watching.require_linux()
    from liveprof.monitor.discovery.candidates import CandidateSearch

    search = CandidateSearch()
    if has_ui:
        from liveprof.cli import screen
        from liveprof.tui.picker import PickerApp

        interruption = Interruption()
        picker = PickerApp(search.look, lambda: interruption.is_set, screen.settings_for(options))
        screen.run(picker, interruption)
        interruption.restore_handlers()
        search.close()
        return picker.return_value or []
    found = [f"{each.pid} ({each.engines or each.command[:40]})" for each in search.look()[:10]]
    running = f" These are running: {', '.join(found)}." if found else ""
    raise LiveprofError(
        f"Name a process: with no screen, there is no list to pick from.{running}", status=2
    )


def _show(options: argparse.Namespace, monitor: "Monitor", interruption: Interruption) -> int:
    # These imports are slow, so they come late and overlap the injection.
    from liveprof.cli import screen
    from liveprof.tui.feeds.live import LiveFeed

    return screen.show(options, LiveFeed(monitor), interruption, monitor.close)


def _print_once(monitor: "Monitor", interruption: Interruption) -> int:
    from liveprof.formats.reports import text_report

    interruption.wait(monitor, until=lambda: monitor.is_ready)
    interruption.wait(monitor, SECONDS_WITHOUT_A_TERMINAL)
    monitor.close()
    if (snapshot := monitor.snapshot()).processes:
        sys.stdout.write(text_report.render(snapshot, monitor.refusals))
    return 0
