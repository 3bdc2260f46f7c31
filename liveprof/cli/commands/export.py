"""Convert a recording or a trace for another tool.

formats:
  perfetto      captured calls, stacks, counters and tensor lifetimes, for ui.perfetto.dev
  folded        Python's stacks with milliseconds, for flamegraph.pl and speedscope
  folded-all    the same with idle time, and by thread
  session-csv   the run's description, as TensorRT-LLM's session_properties.csv
  session-yaml  the same, as its session_data.yml
  tensor-csv    when each listed or sampled tensor came and went, or a simulation's traffic
  request-csv   each push and pop of a simulation, with its tensor
  gpu-csv       each reading of each GPU, as TensorRT-LLM's gpu_monitoring.csv
  recording     liveprof's own format, which opens faster than a trace

examples:
  liveprof export run.mcap --format perfetto -o run.json
  liveprof export trace.json.gz --format recording -o trace.mcap
"""

import argparse

from liveprof.cli import arguments, clocks
from liveprof.cli.messages import say
from liveprof.cli.progress_bar import ProgressBar

# Each with the name that it gets in a folder.
FORMATS = {
    "perfetto": "perfetto.json",
    "folded": "stacks.folded",
    "folded-all": "stacks.folded",
    "session-csv": "session_properties.csv",
    "session-yaml": "session_data.yml",
    "tensor-csv": "tensors.csv",
    "request-csv": "requests.csv",
    "gpu-csv": "gpu_monitoring.csv",
    "recording": "recording.mcap",
}
WITHOUT_NAMES = ("request-csv",)  # Of hosts, users or folders.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_input(parser)
    arguments.add_clock(parser)
    arguments.add_redact(parser)
    parser.add_argument("--format", choices=FORMATS, required=True, metavar="FORMAT")
    parser.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        type=arguments.output_path,
        required=True,
        help="a file, or a folder for it",
    )
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def run(options: argparse.Namespace) -> int:
    from liveprof.cli import sharing
    from liveprof.formats.exports import EXPORTS, request_csv
    from liveprof.formats.recording.cursor import totals_of_each_process

    path = options.output / FORMATS[options.format] if options.output.is_dir() else options.output
    with (
        sharing.output(options, path) as file,
        ProgressBar() as progress,
        sharing.opened(options, progress) as reader,
    ):
        whole = totals_of_each_process(reader, progress)
        part = clocks.part_on(options.clock, whole)
        EXPORTS[options.format](reader, part, file, progress)
    if options.format in ("perfetto", "tensor-csv"):
        clocks.say_what_is_left_out(part)
    shortfall = request_csv.shortfall_of(part) if options.format == "request-csv" else ()
    for problem in (*whole.losses, *reader.problems, *shortfall):
        say(f"Incomplete: {problem}")
    if options.format == "perfetto" and not part.captures and not part.clock.is_virtual:
        say("It has counters but no single calls. For those, record with --capture SECONDS.")
    if options.format not in WITHOUT_NAMES:
        sharing.say_what_it_reveals(options)
    return 0
