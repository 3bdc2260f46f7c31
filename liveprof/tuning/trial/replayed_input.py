"""Keeps our stdin, so that every trial can read the same."""

import contextlib
import os
import select
import stat
import tempfile
from collections.abc import Callable, Iterator

from liveprof.errors import LiveprofError
from liveprof.text import formatting

MAX_BYTES = 1 << 30
TIMEOUT_SECONDS = 2.0
_STDIN, _CHUNK = 0, 1 << 20


@contextlib.contextmanager
def replayed_stdin(is_needed: bool, say: Callable[[str], None]) -> Iterator[str]:
    """Yields a path. Unless it `is_needed`, a terminal or a silent pipe counts as no input."""
    if not is_needed and os.isatty(_STDIN):
        yield os.devnull
        return
    if os.isatty(_STDIN) or not select.select([_STDIN], [], [], TIMEOUT_SECONDS)[0]:
        if not is_needed:  # As under ssh or CI, which leave a pipe open.
            say("Nothing has come on stdin, so the trials get no input.")
            yield os.devnull
            return
        say("Reading the text to translate from stdin, until its end. Or pass --src FILE.")
    status = os.fstat(_STDIN)
    _check_size(status.st_size if stat.S_ISREG(status.st_mode) else 0)
    with tempfile.TemporaryFile() as copy:
        while chunk := os.read(_STDIN, _CHUNK):
            _check_size(copy.tell() + len(chunk))
            copy.write(chunk)
        copy.flush()
        yield f"/proc/self/fd/{copy.fileno()}"


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise LiveprofError(
            f"stdin holds more than {formatting.size(MAX_BYTES)}, the most that is replayed. "
            "Pass a sample, or have the program open the file."
        )
