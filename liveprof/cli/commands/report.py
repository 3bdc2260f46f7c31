"""Print the totals of a recording or a trace.

A TIME counts from the start, as 90, 1:30 or 250ms; from the end, as --from=-5m; or is a mark.
A clock time has an @, a zone or a date: @13:21, 13:21:30Z. In a simulation, a TIME is a cycle.

examples:
  liveprof report run.mcap --from 1:00 --to 2:00
  liveprof report night.mcap --from @02:10 --to @02:15
  liveprof report run.mcap --format json | jq '.ops[0]'
  liveprof report trace.json.gz --format csv --table memory
  liveprof report traces/ --format html --redact -o report.html
"""

import argparse
import sys
from typing import TYPE_CHECKING

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.cli import arguments, clocks
from liveprof.cli.messages import say
from liveprof.cli.progress_bar import ProgressBar
from liveprof.errors import LiveprofError
from liveprof.text import formatting, times

if TYPE_CHECKING:
    from liveprof.analysis.model.snapshot import Snapshot
    from liveprof.formats.recording.reader import RecordingReader

FORMATS = ("text", "json", "csv", "ct2", "markdown", "html")
TABLES = (
    "ops",
    "spans",
    "routes",
    "slowest_calls",
    "modules",
    "threads",
    "functions",
    "model",
    "memory",
    "memory_account",
    "owners",
    "peak",
    "op_memory",
    "holdings",
    "tensors",
    "channels",
    "findings",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_input(parser)
    arguments.add_clock(parser)
    arguments.add_ascii(parser)
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=arguments.output_path,
        help="write to this file instead of stdout",
    )
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    arguments.add_redact(parser)
    parser.add_argument("--table", choices=TABLES, help="the table for --format csv (default: ops)")
    parser.add_argument(
        "--from", dest="start", metavar="TIME", help="leave out all before this time"
    )
    parser.add_argument("--to", dest="end", metavar="TIME", help="leave out all after this time")


def run(options: argparse.Namespace) -> int:
    from liveprof.cli import sharing

    if options.table and options.format != "csv":
        raise LiveprofError("--table goes with --format csv. The others have all tables.", status=2)
    if options.format == "html" and not options.output and sys.stdout.isatty():
        raise LiveprofError("A page is too long for a terminal. Add -o report.html.", status=2)
    if options.output:
        with sharing.output(options, options.output) as file:
            file.write(_report(options).encode())
    elif options.format == "html":  # The page says that it is UTF-8, whatever the locale is.
        sys.stdout.buffer.write(_report(options).encode())
    else:
        sys.stdout.write(_report(options))
    if options.output or options.format in ("markdown", "html"):
        sharing.say_what_it_reveals(options)
    return 0


def _report(options: argparse.Namespace) -> str:
    from liveprof.cli import sharing
    from liveprof.formats.recording import cursor, episodes
    from liveprof.formats.reports import csv_report
    from liveprof.formats.reports.registry import REPORTS
    from liveprof.formats.reports.sections import service_report

    with ProgressBar() as progress, sharing.opened(options, progress) as reader:
        reader.verify(progress)
        whole = episodes.with_episodes(reader, cursor.totals_of(reader), progress)
        snapshot, losses = clocks.part_on(options.clock, whole), whole.losses
        if options.start is not None or options.end is not None:
            snapshot = _totals_in_stretch(options, reader, snapshot, progress)
        problems = [*(loss for loss in losses if loss not in snapshot.losses), *reader.problems]
    if options.format in ("csv", "ct2"):  # These have no place for it.
        for line in service_report.headline(snapshot):
            say(line)
        for problem in (*snapshot.losses, *problems):
            say(f"Incomplete: {problem}")
        for caveat in dict.fromkeys(
            c for each in snapshot.everything for c in phrases.caveats(each)
        ):
            say(f"Note: {caveat}")
        for metrics in [p.metrics[Period.TOTAL] for p in snapshot.everything if p.is_sampled][:1]:
            say(f"Note: {phrases.sampling(metrics)}")
    if options.format == "csv":
        return csv_report.render(snapshot, problems, options.table or "ops")
    return REPORTS[options.format](snapshot, problems)


def _totals_in_stretch(
    options: argparse.Namespace, reader: "RecordingReader", whole: "Snapshot", progress: ProgressBar
) -> "Snapshot":
    from liveprof.formats.recording.cursor import time_of_spec, totals_between

    start = whole.start if options.start is None else time_of_spec(reader, whole, options.start)
    end = whole.end if options.end is None else time_of_spec(reader, whole, options.end)
    if start >= whole.end or (end <= whole.start and not whole.clock.is_virtual):
        length = formatting.time_on(whole.clock.unit, whole.duration)
        ends = " to ".join(filter(None, map(times.dated, (whole.start, whole.end))))
        hint = f", from {ends}. A clock time is written as @13:21" if ends else ""
        raise LiveprofError(f"That is outside {reader.name}, which lasts {length}{hint}.", status=2)
    if start > end:
        raise LiveprofError("--from must come before --to.", status=2)
    part = totals_between(reader, start, min(end, whole.end), progress)
    if part.beside and not whole.beside:
        part = clocks.part_on(whole.clock.unit, part)
    if part.clock.unit != whole.clock.unit or (_has_ticks(whole) and not _has_ticks(part)):
        raise LiveprofError(
            "Counts come in ticks of about a second of real time, and none ends in that stretch.",
            status=2,
        )
    if part.clock.is_virtual:
        say(f"The nearest ticks run from {part.clock.now - part.duration:,} to {part.clock.now:,}.")
    return part.with_episodes(
        row.as_of(end)
        for row in whole.in_real_time.episodes
        if row.episode.start <= end and (row.episode.end or end) >= start
    )


def _has_ticks(snapshot: "Snapshot") -> bool:
    return any(each.hooked for process in snapshot.processes for each in process.metrics.values())
