"""`--log FILE`: what liveprof and its shim did, for a bug report."""

import contextlib
import io
import logging
import logging.handlers
import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats import output_file
from liveprof.log import LOG
from liveprof.pollers import command_line
from liveprof.text.formatting import printable
from liveprof.version import __version__

MAX_BYTES = 16 << 20  # At this size, the log is renamed to FILE.1 and a new one begins.
_FORMAT = "%(asctime)s liveprof[%(process)d] %(levelname)s %(threadName)s: %(message)s"
_OUR_LINE = re.compile(rb"[\d-]{10} [\d:,]{12} liveprof\[")


class _Handler(logging.handlers.RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=output_file.open_privately)

    def format(self, record: logging.LogRecord) -> str:
        """Lines after the first are indented, so that no text of a target's passes for a record."""
        return "\n  ".join(map(printable, super().format(record).split("\n")))

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk must not put tracebacks on the screen."""


@contextlib.contextmanager
def logging_to(path: Path, command: str, arguments: Sequence[str]) -> Iterator[None]:
    try:
        for each in (path, path.with_name(f"{path.name}.1")):
            _refuse_other_files(each)
        handler = _Handler(path, maxBytes=MAX_BYTES, backupCount=1)
    except OSError as error:
        raise LiveprofError(f"Cannot write {path}: {error.strerror}.") from None
    handler.setFormatter(logging.Formatter(_FORMAT))
    level = LOG.level
    LOG.setLevel(logging.DEBUG)
    LOG.addHandler(handler)
    python, system = platform.python_version(), platform.uname()
    LOG.info("%s on Python %s, %s %s", __version__, python, system.system, system.release)
    LOG.info("%s", command_line.masked([command, *arguments]))
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)
        with contextlib.suppress(OSError):
            handler.close()


def _refuse_other_files(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(64)) and not _OUR_LINE.match(start):
                raise LiveprofError(f"{path} exists, and is no log of liveprof's. Name another.")
