"""Holds a program's output while the screen has the terminal.

It is a file and not a pipe, so the program can go on writing whatever becomes of liveprof.
"""

import contextlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from typing import BinaryIO

from liveprof.formats.traces import following

TAIL_BYTES = 128 << 10
MAX_LINE = 1000
_COLOURS_AND_MOVES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class OutputLog:
    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="liveprof-", suffix=".log")
        os.close(descriptor)
        self.descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND)
        self._size = 0
        self._lines: list[str] = []

    def last_lines(self) -> list[str]:
        size = os.fstat(self.descriptor).st_size
        if size != self._size:
            start = max(size - TAIL_BYTES, 0)
            text = os.pread(self.descriptor, TAIL_BYTES, start).decode(errors="replace")
            lines = _COLOURS_AND_MOVES.sub("", text).removesuffix("\n").split("\n")
            # A progress bar draws over itself, so only its last state counts.
            shown = (line.rstrip("\r").rpartition("\r")[2] for line in lines)
            self._size, self._lines = size, [line.expandtabs()[:MAX_LINE] for line in shown]
        return self._lines

    @contextlib.contextmanager
    def echoed_to(self, stream: BinaryIO) -> Iterator[None]:
        """The file goes afterwards."""

        def echo() -> None:
            with open(self.path, "rb") as file, contextlib.suppress(OSError):
                for block in following.growing(file.read, has_ended):
                    stream.write(block)
                    stream.flush()

        has_ended = threading.Event()
        thread = threading.Thread(target=echo, daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
            os.unlink(self.path)

    def move_to(self, stream: BinaryIO) -> None:
        """The file stays if that fails."""
        with open(self.path, "rb") as file:
            shutil.copyfileobj(file, stream)
        stream.flush()
        os.unlink(self.path)
