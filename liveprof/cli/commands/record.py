"""Record a running process to a file, with no screen.

It ends after --duration, when the process exits, or on Ctrl-C, and says which. SIGUSR1 sets a mark.
Each finding is logged as it begins and ends.
The exit status is 1 if liveprof could never attach to the process.

examples:
  liveprof record 4182 -o run.mcap --duration 60
  nohup liveprof record 4182 -o night.mcap --max-size 100M --keep 10 &
  liveprof record 4182 --prometheus 9400
"""

import argparse
import contextlib
import math
import signal
from typing import TYPE_CHECKING

from liveprof.cli import arguments, outcome, watching
from liveprof.cli.interruption import Interruption
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError
from liveprof.monitor.options import SLOW_TICK_SECONDS

if TYPE_CHECKING:
    from liveprof.monitor.metrics_server import MetricsServer
    from liveprof.monitor.monitor import Monitor

GPU_TIMEOUT_SECONDS = 5.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser)
    arguments.add_attaching(parser)
    arguments.add_lock_clocks(parser)
    parser.add_argument(
        "--prometheus",
        metavar="[ADDRESS:]PORT",
        type=arguments.address,
        help="serve metrics, on loopback by default; -o is then optional",
    )
    parser.add_argument(
        "--duration",
        metavar="SECONDS",
        type=arguments.seconds,
        default=math.inf,
        help="stop this long after the hooks are live",
    )


def _metrics_server(address: str, port: int) -> "MetricsServer":
    try:
        from liveprof.monitor.metrics_server import MetricsServer
    except ModuleNotFoundError:
        raise LiveprofError(
            "--prometheus needs a package. Run `pip install prometheus-client`."
        ) from None
    return MetricsServer(address, port)


def _gpus_in_use(monitor: "Monitor", interruption: Interruption) -> list[str]:
    def uuids() -> list[str]:
        return [row.state.uuid for row in monitor.snapshot().gpus if row.is_ours]

    interruption.wait(monitor, GPU_TIMEOUT_SECONDS, until=lambda: bool(uuids()))
    if not uuids():
        raise LiveprofError("The GPU clocks cannot be locked: the process seems to use no GPU.")
    return uuids()


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    if not options.output and not options.prometheus:
        raise LiveprofError("Add -o FILE, or --prometheus PORT.", status=2)
    if options.lock_clocks and any(host for host, _ in options.pids):
        raise LiveprofError(
            "--lock-clocks only works on this host. Run liveprof on the other.", status=2
        )
    # The handler only queues a mark, because it may have interrupted the holder of a lock.
    wanted_marks: list[int] = []
    signal.signal(signal.SIGUSR1, lambda number, _: wanted_marks.append(number))
    said: set[str] = set()
    with contextlib.ExitStack() as stack:
        server = _metrics_server(*options.prometheus) if options.prometheus else None
        if server:
            stack.callback(server.close)
        monitor = stack.enter_context(
            watching.start_monitor(options, tick_seconds=SLOW_TICK_SECONDS)
        )
        interruption = Interruption()
        interruption.wait(monitor, until=lambda: monitor.is_ready)
        outcome.raise_errors(monitor)
        if server:
            server.serve(monitor.snapshot)
        if options.lock_clocks:
            stack.enter_context(watching.clock_lock(options, _gpus_in_use(monitor, interruption)))
        outcome.say_caveats(monitor, said)
        pids = dict.fromkeys(str(each.origin.pid) for each in monitor.snapshot().everything)
        places = filter(None, [options.output, server and server.url])
        say(f"recording pid {', '.join(pids)} to {' and '.join(map(str, places))}")

        news = outcome.News(monitor)

        def keep_up() -> bool:
            news.say()
            while wanted_marks and wanted_marks.pop():
                with contextlib.suppress(LiveprofError):
                    say(f"set {monitor.mark()}")
            return False

        interruption.wait(monitor, options.duration, until=keep_up)
        say(f"stopping, since {_why_it_ends(monitor, interruption, options.duration)}")
    news.say()
    outcome.say_caveats(monitor, said)
    outcome.say_deaths(monitor)
    outcome.say_findings(monitor)
    outcome.finish_recordings(monitor, went_well=outcome.went_well(monitor), says_where=False)
    outcome.raise_errors(monitor)
    if outcome.was_refused_throughout(monitor):
        raise LiveprofError("liveprof could not attach, so no ops were recorded.")
    return 0


def _why_it_ends(monitor: "Monitor", interruption: Interruption, duration: float) -> str:
    if monitor.errors:
        return "the recording has failed" if monitor.recording_errors else "liveprof has a bug"
    if interruption.signal:
        return f"{interruption.signal.name} has come"
    if monitor.have_all_exited:
        return "every process that it followed has exited"
    return f"the {duration:g} seconds of --duration are over"
