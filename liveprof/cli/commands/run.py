"""Start a program under liveprof. Needs no ptrace, and sees it from its first op.

liveprof exits as the program does. With --no-ui and no -o, it then prints a report to stderr.

examples:
  liveprof run -- python train.py
  liveprof run --idle -- python train.py      in a job script; attach later, with no sudo
  liveprof run --no-ui -o run.mcap -- torchrun --nproc-per-node 2 train.py
"""

import argparse
import contextlib
import functools
import os
import shutil
import signal
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from liveprof.cli import arguments, outcome, watching
from liveprof.cli.ending import exit_as
from liveprof.cli.launching import Launch
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.monitor.launch.program import Child, LaunchedProgram
    from liveprof.monitor.launch.program_terminal import ProgramTerminal
    from liveprof.monitor.launch.signal_relay import ScreenRelay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_collecting(parser)
    arguments.add_lock_clocks(parser)
    arguments.add_screen(parser)
    parser.add_argument(
        "--idle",
        action="store_true",
        help="watch nothing yet, but let the program's owner attach later with no special right",
    )
    parser.add_argument("--no-ui", action="store_true", help="leave the terminal to the program")
    parser.add_argument(
        "--read-output",
        action="store_true",
        help="with no screen, pass its stdout through liveprof, to follow ONNXim's log",
    )
    parser.add_argument(
        "--no-nvtx",
        action="store_true",
        help="leave the NVTX ranges of the program's native code turned off",
    )
    arguments.add_command(parser)


def run(options: argparse.Namespace) -> int:
    watching.require_linux()
    command = arguments.command_in(options)
    if not command:
        raise LiveprofError("Name a program, as in: liveprof run -- python train.py", status=2)
    if not shutil.which(command[0]) and not os.path.exists(command[0]):
        raise LiveprofError(f"Cannot run {command[0]}: No such file or program.", status=127)

    if options.idle:
        _run_idle(options, command)
    if options.nvtx and options.no_nvtx:
        raise LiveprofError("--nvtx and --no-nvtx contradict each other.", status=2)

    has_ui = watching.has_terminal() and not options.no_ui
    collecting = replace(
        watching.options_of(options, has_ui), may_inject=False, wants_nvtx=not options.no_nvtx
    )

    launch = Launch(options, command, collecting)
    with watching.clock_lock(options):
        return _run_with_ui(options, launch) if has_ui else _run_without_ui(options, launch)


def _run_idle(options: argparse.Namespace, command: list[str]) -> NoReturn:
    from liveprof.attach.connect import launch

    plain = options.parser.parse_args(["run", "--idle", *options.command])
    if vars(options) | {"log": None} != vars(plain):
        raise LiveprofError(
            "With --idle nothing is watched yet. Give the other options to `attach` or `record`.",
            status=2,
        )
    launch.exec_idle(command)


def _run_without_ui(options: argparse.Namespace, launch: Launch) -> int:
    program = launch.run_without_ui(reads_output=options.read_output)
    _say_outcome(program, has_ui=False)
    return int(program.process.returncode)


def _run_with_ui(options: argparse.Namespace, launch: Launch) -> int:
    from liveprof.monitor.launch.kept_program import KeptProgram, OutputQueue
    from liveprof.monitor.launch.program_terminal import ProgramTerminal
    from liveprof.monitor.launch.signal_relay import ScreenRelay

    terminal, output = ProgramTerminal(), OutputQueue()

    def take_output(block: bytes) -> None:
        terminal.add_output(block)
        output.add(block)

    spawn = functools.partial(
        KeptProgram,
        source=terminal.source,
        end=terminal.end,
        streams=terminal.streams,
        on_output=take_output,
        log=terminal.log,
    )
    try:
        program = launch.start(spawn)
    except LiveprofError:
        terminal.remove_log()
        raise
    relay = ScreenRelay(program.process)
    program.read_output_from(output)
    from liveprof.cli import screen
    from liveprof.tui.feeds.live import LiveFeed, LiveProgram

    def end_now() -> NoReturn:
        program.monitor.close()
        os._exit(exit_as(_status_of(program, relay)))

    try:
        with program.monitor as monitor:
            screen.show(options, LiveFeed(monitor), relay, end_now, LiveProgram(program, terminal))
    finally:
        _show_output(terminal, program.process)
    _say_outcome(program, has_ui=True)
    return _status_of(program, relay)


def _status_of(program: "LaunchedProgram[Child]", relay: "ScreenRelay") -> int:
    """If the program still runs, the status is 0 when the user quit, and SIGHUP after a hang-up."""
    status = program.process.poll()
    return -signal.SIGHUP * relay.has_hung_up if status is None else status


def _show_output(terminal: "ProgramTerminal", process: "Child") -> None:
    if process.poll() is None:
        place = terminal.log or "nowhere, since no temporary file could be made"
        say(f"pid {process.pid} is still running. Its output goes to {place}")
        return
    with contextlib.suppress(OSError):
        if dropped := terminal.write_to(sys.stdout.buffer):
            say(f"liveprof: the first {dropped:,} bytes of its output were not kept.")
        terminal.remove_log()


def _say_outcome(program: "LaunchedProgram[Child]", *, has_ui: bool) -> None:
    from liveprof.formats.reports import text_report

    monitor = program.monitor
    if has_ui or monitor.pipeline.recorder:
        # Any other end shows in our own exit status.
        outcome.say_deaths(monitor, only_out_of_memory=True)
        outcome.say_findings(monitor)
    outcome.finish_recordings(monitor, went_well=not program.process.poll(), says_where=has_ui)
    if not (has_ui or monitor.pipeline.recorder):
        for line in text_report.render(monitor.snapshot(), []).splitlines():
            say(line)
    for error in monitor.recording_errors:
        say(f"liveprof: {error}")
    if monitor.local.unwatched:
        say(f"liveprof: {monitor.local.unwatched} processes past its limit were not watched.")
