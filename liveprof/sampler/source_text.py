"""Reads a program's source. It is only ever shown, and never recorded."""

import contextlib
import itertools
import os
import tokenize
from pathlib import Path

from liveprof.cpython.heap import UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.cpython.notebooks import CellReader
from liveprof.linux import proc
from liveprof.text import formatting

MAX_FILE_SIZE = 8 << 20
MAX_LINE = 400


def in_file(path: str, number: int) -> str | None:
    """The path may come from a recording, so it could name a device or a pipe."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, LookupError):
        if number > 0 and os.path.isfile(path) and 0 < os.path.getsize(path) <= MAX_FILE_SIZE:
            with tokenize.open(path) as file:
                line = next(itertools.islice(file, number - 1, None), None)
                return line and line.strip()[:MAX_LINE]
    return None


def whole_file(pid: int, file: str, max_size: int) -> bytes:
    """`file` is a path as that process sees it. One that cannot be read is empty."""
    path = _as_we_see(pid, file)
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path) and 0 < os.path.getsize(path) <= max_size:
            return Path(path).read_bytes()
    return b""


def in_process(pid: int, python: Interpreter | None, file: str, number: int) -> str | None:
    """`file` is a path as that process sees it, or a cell's title or file name."""
    if (line := in_file(_as_we_see(pid, file), number)) is not None or not python:
        return line
    with contextlib.suppress(UnreadableError):
        cells = CellReader(python)
        files = {formatting.cell(count): name for name, count in (cells.numbers() or {}).items()}
        line = cells.line(files.get(file, file), number)
    return line and line.strip()[:MAX_LINE]


def _as_we_see(pid: int, file: str) -> str:
    return proc.path(pid, "root" if os.path.isabs(file) else "cwd/") + file
