"""Compare two recordings or traces by step, phase, function, op, memory and thread use.

The exit status is 1 if --fail-over finds a regression, and 2 if they cannot be compared.

examples:
  liveprof diff before.mcap after.mcap
  liveprof diff main.mcap branch.mcap --fail-over 10    as a gate in CI
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from liveprof.cli import arguments, clocks
from liveprof.cli.messages import say
from liveprof.cli.progress_bar import ProgressBar
from liveprof.errors import LiveprofError

if TYPE_CHECKING:
    from liveprof.analysis.diff.comparison import Comparison
    from liveprof.analysis.diff.measures import Measures

STRETCHES = 12
REGRESSION_STATUS, TROUBLE_STATUS = 1, 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_inputs(parser, "before", "after")
    arguments.add_clock(parser)
    arguments.add_ascii(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--per",
        choices=("step", "call", "run"),
        help="what a figure is for (default: the first of these that both runs have)",
    )
    parser.add_argument(
        "--fail-over",
        metavar="PERCENT",
        type=arguments.percentage,
        help="fail if time or peak memory has really grown by more than this",
    )


def run(options: argparse.Namespace) -> int:
    from liveprof.formats.reports import diff_report

    try:
        comparison, sides = _compare(options)
    except LiveprofError as error:
        raise LiveprofError(str(error), status=TROUBLE_STATUS) from None
    limit = options.fail_over
    failures = None if limit is None else comparison.regressions(limit / 100)
    if options.format == "json":
        sys.stdout.write(diff_report.as_json(comparison, sides, failures))
    else:
        sys.stdout.write(diff_report.as_plain_text(comparison, sides))
    sys.stdout.flush()

    for change in failures or ():
        growth = "from nothing" if change.fraction is None else f"by {change.fraction:.1%}"
        say(f"over {limit:g}%: {change.name} ({change.subject}) has grown {growth}")
    if failures == [] and not comparison.can_judge:
        raise LiveprofError(
            "They have too few calls in common for --fail-over to judge. Record for longer.",
            status=TROUBLE_STATUS,
        )
    if failures == [] and comparison.unmatched:
        raise LiveprofError(
            f"Only one of them has {comparison.unmatched[0].name}, so --fail-over cannot judge by "
            "the call. Mark steps with liveprof.step(), or use --per run.",
            status=TROUBLE_STATUS,
        )
    return REGRESSION_STATUS if failures else 0


def _compare(options: argparse.Namespace) -> tuple["Comparison", list[tuple[str, list[str]]]]:
    from liveprof.analysis.diff.comparison import compare
    from liveprof.analysis.diff.measures import DIVISORS

    paths = (options.before, options.after)
    runs, problems = zip(*(_measure(path, options) for path in paths), strict=True)
    units = [run.snapshot.clock.unit for run in runs]
    if units[0] != units[1]:
        raise LiveprofError(
            f"{paths[0]} counts in {units[0]} and {paths[1]} in {units[1]}. Times on different "
            "clocks cannot be compared."
        )
    lacking = {
        per: [path for path, run in zip(paths, runs, strict=True) if not run.totals[DIVISORS[per]]]
        for per in ("step", "call")
    }
    if lacking.get(options.per):
        raise LiveprofError(
            f"{lacking[options.per][0]} has no {options.per}s counted. Choose another --per."
        )
    known = (per for per in lacking if not lacking[per] and units[0] == "ns")
    per = options.per or next(known, "run")
    comparison = compare(runs[0], runs[1], per)
    return comparison, list(zip(map(str, paths), problems, strict=True))


def _measure(path: Path, options: argparse.Namespace) -> tuple["Measures", list[str]]:
    from liveprof.analysis.diff.measures import Measures
    from liveprof.formats import input_file
    from liveprof.formats.recording import parts
    from liveprof.formats.recording.cursor import Cursor, totals_of

    is_alone = options.after in parts.series_of(options.before)  # Two parts of one recording.
    with (
        ProgressBar() as progress,
        input_file.opened(path, progress, options.allocations, is_alone=is_alone) as reader,
    ):
        reader.verify(progress)
        everything, cursor, snapshots = totals_of(reader), Cursor(reader), []
        whole = clocks.part_on(options.clock, everything)
        clocks.say_what_is_left_out(whole)
        if not whole.processes:
            raise LiveprofError(f"{path} ends before anything was recorded.")
        for index in range(1, 1 if whole.clock.is_virtual else STRETCHES):
            cursor.seek(whole.start + (whole.end - whole.start) * index // STRETCHES)
            snapshots.append(cursor.analysis.snapshot().in_real_time)
            progress("Comparing", index / STRETCHES)
        return Measures([*snapshots, whole]), [*everything.losses, *reader.problems]
