"""What the commands that write a file for others have in common."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from liveprof.cli.messages import say
from liveprof.errors import LiveprofError
from liveprof.formats import input_file, output_file, redaction
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.redaction.events import redacted


def output(options: argparse.Namespace, path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    paths = input_file.named_by(options.files, is_alone=options.alone)
    paths += filter(None, [options.allocations])
    if path.exists() and any(map(path.samefile, input_file.files_of(paths))):
        raise LiveprofError(f"{path} is the file being read. Choose another name.")
    return output_file.whole_or_nothing(path, force=options.force)


@contextlib.contextmanager
def opened(options: argparse.Namespace, progress: Progress) -> Iterator[RecordingReader]:
    paths = input_file.named_by(options.files, is_alone=options.alone)
    with contextlib.ExitStack() as stack:
        reader = stack.enter_context(
            input_file.opened(paths, progress, options.allocations, is_alone=options.alone)
        )
        yield (stack.enter_context(redacted(reader, progress)) if options.redact else reader)


def say_what_it_reveals(options: argparse.Namespace) -> None:
    if not options.redact:
        say(f"Before you share it: it can show {redaction.REVEALED}. --redact leaves those out.")
