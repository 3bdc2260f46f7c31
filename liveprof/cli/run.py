"""Start a program under liveprof. Needs no ptrace, and sees it from its first op.

liveprof exits as the program does. With --no-ui and no -o, it then prints a report to stderr.

examples:
  liveprof run -- python train.py
  liveprof run --no-ui -o run.mcap -- torchrun --nproc-per-node 2 train.py
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from liveprof.cli import arguments, watching
from liveprof.cli.launching import Launch
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.program import LaunchedProgram


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser)
    arguments.add_lock_clocks(parser)
    arguments.add_screen(parser)
    parser.add_argument("--no-ui", action="store_true", help="leave the terminal to the program")
    parser.add_argument(
        "--read-output",
        action="store_true",
        help="with no screen, pass its stdout through liveprof, to follow ONNXim's log",
    )
    parser.add_argument(
        "--no-nvtx",
        action="store_true",
        help="do not turn on its NVTX ranges, as any NVTX tool does",
    )
    parser.add_argument("command", metavar="-- COMMAND", nargs=argparse.REMAINDER)


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    from liveprof.monitor.output_log import OutputLog

    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        raise LiveprofError("Name a program, as in: liveprof run -- python train.py", status=2)
    # Before --force has replaced anything.
    if not shutil.which(command[0]) and not os.path.exists(command[0]):
        raise LiveprofError(f"Cannot run {command[0]}: No such file or program.", status=127)

    has_ui = watching.has_terminal() and not options.no_ui
    collecting = replace(
        watching.options_of(options, has_ui), may_inject=False, wants_nvtx=not options.no_nvtx
    )

    launch = Launch(options, command, collecting)
    with watching.clock_lock(options):
        if has_ui:
            program = _run_with_ui(options, launch)
        else:
            program = launch.run_plainly(OutputLog() if options.read_output else None)
    _say_outcome(program, has_ui=has_ui)
    return _exit_as(program.process.returncode or 0)


def _run_with_ui(options: argparse.Namespace, launch: Launch) -> "LaunchedProgram":
    from liveprof.monitor.output_log import OutputLog

    interruption, log = watching.Interruption(), OutputLog()
    streams = {"stdin": subprocess.DEVNULL, "stdout": log.descriptor, "stderr": log.descriptor}
    try:
        # In a session of its own, which a hang-up of our terminal does not reach.
        program = launch.start({"PYTHONUNBUFFERED": "1"}, start_new_session=True, **streams)
    except LiveprofError:
        os.unlink(log.path)
        raise
    program.read_output_from(log.path)
    from liveprof.cli import screen
    from liveprof.tui.live import LiveFeed, LiveProgram

    try:
        with program.monitor as monitor:
            screen.show(
                options, LiveFeed(monitor), interruption, monitor.close, LiveProgram(program, log)
            )
    finally:
        if program.process.poll() is None:
            say(f"pid {program.process.pid} is still running. Its output goes to {log.path}")
        else:
            with contextlib.suppress(OSError):
                log.move_to(sys.stdout.buffer)
    return program


def _say_outcome(program: "LaunchedProgram", *, has_ui: bool) -> None:
    from liveprof.formats import text_report

    monitor = program.monitor
    if has_ui or monitor.recorder:
        watching.say_findings(monitor)
    if has_ui:
        watching.say_recordings(monitor)
    elif not monitor.recorder:
        for line in text_report.render(monitor.snapshot(), []).splitlines():
            say(line)
    for failure in monitor.failures:
        say(f"liveprof: {failure}")
    if monitor.local.unwatched:
        say(f"liveprof: {monitor.local.unwatched} processes past its limit were not watched.")


def _exit_as(status: int) -> int:
    """Dies of the same signal, since shells and supervisors tell that from an exit code."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's.
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status
