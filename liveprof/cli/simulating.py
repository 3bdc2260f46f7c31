"""Starts the built-in simulator as a process like any other, and watches it."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING

from liveprof.cli import arguments, outcome, watching
from liveprof.cli.interruption import Interruption
from liveprof.cli.launching import Launch
from liveprof.errors import LiveprofError
from liveprof.monitor.launch.helper_process import helper_command

if TYPE_CHECKING:
    from liveprof.monitor.launch.program import Child, LaunchedProgram
    from liveprof.simulator.config import Config
    from liveprof.simulator.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_output(parser)
    parser.add_argument(
        "--pace", metavar="REQUESTS", type=arguments.count, help="push at most this many a second"
    )
    parser.add_argument(
        "--exact",
        action="store_true",
        help="keep every push and pop, and not just the first million",
    )
    parser.add_argument("--no-ui", action="store_true", help="print a report instead")
    arguments.add_screen(parser)
    parser.set_defaults(max_size=None, keep=None, max_age=None)


def run(
    options: argparse.Namespace, title: str, model: "Model", config: "Config", pace: int | None
) -> int:
    from liveprof.formats.reports import text_report
    from liveprof.monitor.options import Options

    has_ui = watching.has_terminal() and not options.no_ui
    collecting = Options(
        exact=options.exact,
        lossless=options.exact,  # It is our own simulator, so it may as well wait.
        stack_rate=0,
        heap_budget=0,
        notices=tuple(model.notices),
        title=title,
        is_simulator=True,
        may_inject=False,
        keeps_history=has_ui,
    )
    with tempfile.TemporaryFile(buffering=0) as job:
        job.write(pickle.dumps((model, config, pace)))
        job.seek(0)
        os.set_inheritable(job.fileno(), True)
        command = helper_command("liveprof.cli.simulator_process", str(job.fileno()))
        launch = Launch(options, command, collecting)
        program = _show(options, launch) if has_ui else launch.run_without_ui()
        # A simulator that fails overwrites the job file with the reason.
        job.seek(0)
        if program.process.returncode == 1:
            raise LiveprofError(job.read().decode(errors="replace"))
    if not has_ui:
        sys.stdout.write(text_report.render(program.monitor.snapshot(), []))
    outcome.finish_recordings(program.monitor, went_well=False, says_where=True)
    outcome.raise_errors(program.monitor)
    return 0 if has_ui or not program.process.returncode else 128 - program.process.returncode


def _show(options: argparse.Namespace, launch: Launch) -> "LaunchedProgram[Child]":
    from liveprof.monitor.launch.program import direct_spawner

    interruption = Interruption()
    program = launch.start(direct_spawner(stdin=subprocess.DEVNULL, start_new_session=True))
    from liveprof.cli import screen
    from liveprof.tui.feeds.live import LiveFeed

    try:
        with program.monitor as monitor:
            screen.show(options, LiveFeed(monitor), interruption, monitor.close, is_simulation=True)
    finally:
        program.process.kill()
        program.process.wait()
    return program
