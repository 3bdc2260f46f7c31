"""Watch a running process, live.

examples:
  liveprof attach                     pick one from a list
  liveprof attach 4182
  liveprof attach gpu-7:4182 gpu-8:977
  liveprof attach 4182 -o run.mcap    record it too
  liveprof attach 4182 --once         print the answer instead
"""

import argparse
import sys
from typing import TYPE_CHECKING

from liveprof.cli import arguments, outcome, watching
from liveprof.cli.interruption import Interruption
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.monitor import Monitor

# Most findings take 5 seconds, and a hang 10. The samples that show them come once a second.
LEAST_SECONDS, MOST_SECONDS = 7.0, 13.0
CHECK_SECONDS = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_attaching(parser, needs_pid=False)
    add_viewing(parser)


def add_viewing(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser)
    arguments.add_screen(parser)
    parser.add_argument(
        "--once", action="store_true", help="watch briefly with no screen, and print a report"
    )
    parser.add_argument(
        "--duration",
        metavar="SECONDS",
        type=arguments.seconds,
        help="like --once, for this long (default: 7, or up to 13 if a thread may be hung)",
    )
    parser.add_argument(
        "--format",
        choices=("text", "json", "markdown"),
        help="print the report in this format, as with --once",
    )


def run(options: argparse.Namespace) -> int:
    has_ui = watching.has_terminal() and not (options.once or options.duration or options.format)
    options.pids = options.pids or [(None, pid) for pid in _pick(options, has_ui)]
    if not options.pids:
        return 0
    with watching.start_monitor(options, has_ui=has_ui) as monitor:
        interruption = Interruption()  # Until now, Ctrl-C had to abort ssh's prompts.
        status = (
            _show(options, monitor, interruption)
            if has_ui
            else _print_once(options, monitor, interruption)
        )
    if has_ui:
        outcome.say_deaths(monitor)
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
    found = [
        f"{each.pid} ({each.notebook or each.engines or each.command[:40]})"
        for each in search.look()[:10]
    ]
    running = f" These are running: {', '.join(found)}." if found else ""
    raise LiveprofError(
        f"Name a process: with no screen, there is no list to pick from.{running}", status=2
    )


def _show(options: argparse.Namespace, monitor: "Monitor", interruption: Interruption) -> int:
    # These imports are slow, so they come late and overlap the injection.
    from liveprof.cli import screen
    from liveprof.tui.feeds.live import LiveFeed

    return screen.show(options, LiveFeed(monitor), interruption, monitor.close)


def _print_once(options: argparse.Namespace, monitor: "Monitor", interruption: Interruption) -> int:
    from liveprof.formats.reports.registry import REPORTS

    interruption.wait(monitor, until=lambda: monitor.is_ready)
    interruption.wait(monitor, options.duration or LEAST_SECONDS)
    for _ in range(
        0 if options.duration else round((MOST_SECONDS - LEAST_SECONDS) / CHECK_SECONDS)
    ):
        if _may_turn_out_to_hang(monitor):
            interruption.wait(monitor, CHECK_SECONDS)
    monitor.close()
    if (snapshot := monitor.snapshot()).processes:
        sys.stdout.write(REPORTS[options.format or "text"](snapshot, monitor.refusals))
    return 0


def _may_turn_out_to_hang(monitor: "Monitor") -> bool:
    from liveprof.analysis.stacks import stalls

    return any(map(stalls.may_be_hanging, monitor.snapshot().processes))
