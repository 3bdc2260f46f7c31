"""Record a running process to a file, with no screen.

It ends after --duration, when the process exits, or on Ctrl-C. SIGUSR1 sets a mark.

examples:
  liveprof record 4182 -o run.mcap --duration 60
  nohup liveprof record 4182 -o night.mcap --max-size 100M --keep 10 &
"""

import argparse
import contextlib
import math
import signal

from liveprof.cli import arguments, watching
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser, needs_output=True)
    arguments.add_attaching(parser)
    parser.add_argument(
        "--duration",
        metavar="SECONDS",
        type=arguments.seconds,
        default=math.inf,
        help="stop this long after the hooks are live",
    )


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    interruption = watching.Interruption()
    # Not set by the handler itself, which may have interrupted the holder of a lock.
    wanted_marks: list[int] = []
    signal.signal(signal.SIGUSR1, lambda number, _: wanted_marks.append(number))
    said: set[str] = set()
    with watching.start_monitor(options) as monitor:
        interruption.wait(monitor, until=lambda: monitor.is_ready)
        watching.say_caveats(monitor, said)
        pids = dict.fromkeys(str(each.origin.pid) for each in monitor.snapshot().processes)
        say(f"recording pid {', '.join(pids)} to {options.output}")

        def set_marks() -> bool:
            while wanted_marks and wanted_marks.pop():
                with contextlib.suppress(LiveprofError):
                    say(f"set {monitor.mark()}")
            return False

        interruption.wait(monitor, options.duration, until=set_marks)
    watching.say_caveats(monitor, said)
    watching.raise_failures(monitor)
    return 0
