"""Makes recordings from batches, and reads files with the commands, inside the test's process."""

import contextlib
import csv
import io
import json
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from liveprof.cli import main
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.writer import RecordingWriter

DATA = Path(__file__).parents[1] / "data"
SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared/data")


class _KeptFile(io.BytesIO):
    def close(self):
        self.content = self.getvalue()


def written(batches):
    """One chunk a batch."""
    file = _KeptFile()
    writer = RecordingWriter(file)
    for batch in batches:
        writer.write(batch)
        writer.flush()
    writer.finish()
    return file.content


def saved(path, batches):
    path.write_bytes(written(batches))
    return path


def reader_of(content):
    return RecordingReader(io.BytesIO(content), "run.mcap")


def command(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as error:
            status = error.code
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def output_of(*arguments):
    finished = command(*arguments)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def refusal_of(*arguments):
    finished = command(*arguments)
    assert (finished.returncode != 0, finished.stdout) == (True, "")
    return finished.stderr


def report_of(path, *arguments):
    return json.loads(output_of("report", path, *arguments, "--format", "json"))


def exported(path, format_name, folder):
    output_of("export", path, "--format", format_name, "-o", folder / "exported")
    return folder / "exported"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def report_so_far(path):
    """Of a file that is being written. Until it can be read, all its tables are empty."""
    text = command("report", path, "--format", "json").stdout
    return json.loads(text) if text else defaultdict(list)


def report_or_refusal(path):
    """Anything else, such as a traceback, fails the test."""
    finished = command("report", path, "--format", "json")
    assert finished.returncode in (0, 1), finished.stderr
    assert finished.returncode == 0 or path.name in finished.stderr, finished.stderr
    return json.loads(finished.stdout) if finished.stdout else None
