"""Print the totals of a recording.

examples:
  liveprof report run.mcap
  liveprof report run.mcap --format json | jq '.ops[0]'
"""

import argparse
import sys
from pathlib import Path

from liveprof.errors import LiveprofError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a recording")
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(options: argparse.Namespace) -> int:
    from liveprof.analysis.analysis import Analysis
    from liveprof.formats.recording.reader import RecordingReader
    from liveprof.formats.reports import REPORTS

    analysis = Analysis()
    try:
        with options.file.open("rb") as file:
            reader = RecordingReader(file, options.file)
            for batch in reader.batches():
                analysis.add(batch)
    except OSError as error:
        raise LiveprofError(f"Cannot read {options.file}: {error.strerror or error}.") from None
    sys.stdout.write(REPORTS[options.format](analysis.snapshot(), reader.problems))
    return 0
