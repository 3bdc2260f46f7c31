"""Finds the Python beneath a wrapper, such as a shell or `uv run`."""

import contextlib

import psutil

from liveprof.errors import LiveprofError
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.knowledge import Knowledge
from liveprof.monitor.options import Options
from liveprof.probes import cpython

MAX_DEPTH = 8


def pythons_beneath(process: ProcessHandle) -> list[ProcessHandle]:
    """The nearest, or those of them with an engine. Empty if it is no wrapper."""
    if _interest(process):
        return []
    level = [process]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in _children(parent)]
        interests = {child: _interest(child) for child in level}
        if best := max(interests.values(), default=0):
            return [child for child in level if interests[child] == best]
    return []


def _children(process: ProcessHandle) -> list[ProcessHandle]:
    children = []
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(process.pid).children():
            # We may well have been started from the same shell.
            if child.pid != psutil.Process().pid:
                with contextlib.suppress(LiveprofError):
                    children.append(ProcessHandle.find(child.pid))
    return children


def _interest(process: ProcessHandle) -> int:
    """2 with an engine, 1 for any other Python, and otherwise 0."""
    knowledge = Knowledge(process, Options())
    try:
        knowledge.look_at_libraries()
    except OSError:
        stat = process.stat()
        return int(stat is not None and cpython.find_library([stat.name]) is not None)
    return 2 if knowledge.probes else int(knowledge.is_worth_entering)
