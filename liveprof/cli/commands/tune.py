"""Find the best inter-op and intra-op thread counts.

A command with {inter} or {intra} in its arguments or environment gets each pair
of counts there. One with neither is run as CTranslate2's translate binary.
A command is ranked by --pattern, or by the tokens, steps or runs that liveprof
counts in it, and is refused if there are none or they differ in size.
The results go to stdout as CSV. Ctrl-C keeps those so far.

examples:
  liveprof tune --ct2 ende_ct2/
  liveprof tune --onnx model.onnx --max-memory 2GiB --python ~/envs/serve/bin/python
  liveprof tune -- ct2-translator --model ende_ct2/ < sample.txt > tuning.csv
  liveprof tune --duration 5 -- env OMP_NUM_THREADS={intra} python train.py
  liveprof tune --pattern '([0-9.]+) it/s' -- ./bench -j {inter} -t {intra}
"""

import argparse
import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from liveprof.cli import arguments, watching
from liveprof.cli.interruption import Interruption
from liveprof.cli.messages import say
from liveprof.errors import LiveprofError
from liveprof.text import formatting

if TYPE_CHECKING:
    from liveprof.tuning.grid import Grid
    from liveprof.tuning.sweep import Sweep
    from liveprof.tuning.trial.workloads import Workload

MAX_THREADS = 1024
CROWDING_CPUS = 0.2
MEASURES = ("tokens", "steps", "optimizer-steps", "runs", "command")


def _threads(text: str) -> int:
    if arguments.count(text) > MAX_THREADS:
        raise argparse.ArgumentTypeError(f"{text} is over the maximum of {MAX_THREADS}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--ct2", metavar="MODEL_DIR", type=Path, help="tune this CTranslate2 model")
    add("--onnx", metavar="MODEL", type=Path, help="tune this model in ONNX Runtime")
    add("--python", metavar="PATH", help="run --ct2 or --onnx in this Python, not liveprof's own")
    add("--pattern", metavar="REGEX", help="its first group is the throughput in COMMAND's output")
    add(
        "--measure",
        metavar="UNIT",
        choices=MEASURES,
        help=f"a unit of work that no setting changes: one of {', '.join(MEASURES)}",
    )
    add(
        "--max-threads",
        metavar="N",
        type=_threads,
        help="the limit on inter × intra; by default the usable physical cores",
    )
    add(
        "--max-memory",
        metavar="SIZE",
        type=arguments.size,
        help="also name the best pair that fits in this",
    )
    add("--all-pairs", action="store_true", help="try every pair, even above 8 threads")
    add(
        "--duration",
        metavar="SECONDS",
        type=arguments.seconds,
        help="how long to time each trial; by default 3 for a model, and a command to its end",
    )
    add(
        "--timeout",
        metavar="SECONDS",
        type=arguments.seconds,
        help="kill a trial as hung after this; by default scaled from the warm-up",
    )
    arguments.add_lock_clocks(parser)
    arguments.add_command(parser)


def run(options: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise LiveprofError("Tuning needs Linux.")
    from liveprof.tuning.sweep import Sweep
    from liveprof.tuning.trial.replayed_input import replayed_stdin

    workload = _workload(options)
    sweep = Sweep(workload, _grid(options, workload), options.max_memory, options.timeout)
    stdin: contextlib.AbstractContextManager[str] = contextlib.nullcontext(os.devnull)
    if workload.takes_stdin and sys.stdin:
        stdin = replayed_stdin(workload.is_translator, say)
    with stdin as stdin_path, watching.clock_lock(options):
        was_interrupted = _run_and_report(sweep, stdin_path)
    if sweep.results.ranked():
        return 0
    if was_interrupted:
        return 128 + signal.SIGINT
    if workload.is_translator:
        say("With no {inter} or {intra}, it was run as CTranslate2's translate binary.")
    # Quote the line again, since the first quote may have scrolled away.
    quote = f" The last one said: {sweep.last_line}" if sweep.last_line else ""
    raise LiveprofError(f"No trial succeeded.{quote}")


def _workload(options: argparse.Namespace) -> "Workload":
    from liveprof.tuning.trial import workloads

    command = arguments.command_in(options)
    if sum(map(bool, (command, options.ct2, options.onnx))) != 1:
        raise LiveprofError(
            "Name one thing to tune: --ct2 MODEL_DIR, --onnx MODEL or -- COMMAND.", status=2
        )
    if options.pattern is not None and (options.duration or not command):
        raise LiveprofError(
            "--pattern reads a command that runs to its end, so it does not go with "
            "--ct2, --onnx or --duration.",
            status=2,
        )
    if options.measure and (options.pattern is not None or not command):
        raise LiveprofError("--measure does not go with --ct2, --onnx or --pattern.", status=2)
    if options.measure == "command" and options.duration:
        raise LiveprofError("--measure command runs it to its end. Drop --duration.", status=2)
    if options.duration and options.timeout and options.timeout <= options.duration:
        raise LiveprofError("--timeout must be longer than --duration.", status=2)
    if options.python and command:
        raise LiveprofError("--python only goes with --ct2 or --onnx.", status=2)
    if options.ct2:
        return workloads.of_ct2_model(options.ct2, options.duration, options.python)
    if options.onnx:
        return workloads.of_onnx_model(options.onnx, options.duration, options.python)
    return workloads.of_command(command, options.pattern, options.duration, options.measure)


def _grid(options: argparse.Namespace, workload: "Workload") -> "Grid":
    from liveprof.tuning import cores
    from liveprof.tuning.grid import Grid
    from liveprof.tuning.trial.workloads import INTER, INTRA

    machine = cores.available()
    grid = Grid(
        options.max_threads or machine.usable,
        workload.uses(INTER),
        workload.uses(INTRA),
        is_exhaustive=options.all_pairs or workload.is_translator,
    )
    planned, possible = len(grid.first_pass()), len(grid.every_pair())
    pairs = f"{planned} of " * (planned < possible) + formatting.counted(possible, "pair")
    say(f"Trying {pairs} of up to {formatting.counted(grid.threads, 'thread')}, on {machine}.")
    if workload.env:
        say(f"Setting {', '.join(workload.env)} for each trial.")
    return grid


def _run_and_report(sweep: "Sweep", stdin_path: str) -> bool:
    """Returns whether it was interrupted."""
    from liveprof.tuning import cores, report
    from liveprof.tuning.display import Display
    from liveprof.tuning.errors import UnrankableError

    interruption, display, load = Interruption(), Display(sweep, say), cores.OtherLoad()
    has_verdict = False
    try:
        sweep.run(stdin_path, display, lambda: interruption.is_set)
        has_verdict = True
    except UnrankableError:
        sweep.results.rows.clear()  # Side by side in a file, they would still read as a ranking.
        raise
    finally:
        display.stop()
        try:
            if sweep.results.rows:
                report.write_csv(sys.stdout, sweep)
                sys.stdout.flush()
        finally:  # Give the verdict even if stdout is broken.
            if has_verdict:
                display.leave_map()
                _say_verdict(sweep, load.cpus(), was_interrupted=interruption.is_set)
    return interruption.is_set


def _say_verdict(sweep: "Sweep", others: float, *, was_interrupted: bool) -> None:
    from liveprof.tuning import cores, report

    if was_interrupted:
        say(f"Stopped early, after {formatting.counted(len(sweep.results.rows), 'pair')}.")
    cpus = cores.available().logical
    was_crowded = others > max(cpus - sweep.grid.threads, 0) + CROWDING_CPUS
    if was_crowded and len(sweep.results.ranked()) > 1:
        say(
            f"Other programs kept {others:.1f} of {formatting.counted(cpus, 'CPU')} busy, "
            "so this is the ranking beside them."
        )
    for line in report.verdict(sweep, is_finished=not was_interrupted):
        say(line)
