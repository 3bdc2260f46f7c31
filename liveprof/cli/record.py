"""Record a running process to a file, with no screen.

It ends after --duration, when the process exits, or on Ctrl-C.

examples:
  liveprof record 4182 -o run.mcap --duration 60
  nohup liveprof record 4182 -o night.mcap &
"""

import argparse
import math

from liveprof.cli import arguments, watching
from liveprof.cli.messages import say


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
    interruption = watching.Interruption()
    said: set[str] = set()
    with watching.start_monitor(options) as monitor:
        interruption.wait(monitor, until=lambda: monitor.is_ready)
        watching.say_caveats(monitor, said)
        pids = dict.fromkeys(str(each.origin.pid) for each in monitor.snapshot().processes)
        say(f"recording pid {', '.join(pids)} to {options.output}")
        interruption.wait(monitor, options.duration)
    watching.say_caveats(monitor, said)
    watching.raise_failures(monitor)
    return 0
