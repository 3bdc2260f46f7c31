"""Finds the processes beneath others: the Python in a wrapper, and the workers of a launcher."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import psutil

from liveprof.cpython import interpreter
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.knowledge import Knowledge
from liveprof.monitor.options import Options

MAX_DEPTH = 8
MAX_DESCENDANTS = 4096


class WorkerSearch:
    """A worker is a descendant that has loaded an engine. No other is ever entered."""

    def __init__(self) -> None:
        self._candidates: dict[ProcessHandle, Knowledge | None] = {}  # None once it was given.

    def new_beneath(self, watched: Sequence[ProcessHandle]) -> list[tuple[ProcessHandle, bool]]:
        """Each with whether it is a fork that runs its parent's program."""
        parents = dict(_descendants(watched))
        self._candidates = {
            each: self._candidates[each] if each in self._candidates else Knowledge(each, Options())
            for each in parents
        }
        found = [
            each
            for each, known in self._candidates.items()
            if known and _interest(each, known) == 2
        ]
        self._candidates |= dict.fromkeys(found)
        return [(each, _is_a_fork(each, parents[each])) for each in found]


def through_wrappers(process: ProcessHandle) -> ProcessHandle:
    """The one Python beneath a shell or `uv run`. With none or several, the process itself."""
    level = [process]
    for _ in range(MAX_DEPTH):
        interests = {each: _interest(each, Knowledge(each, Options())) for each in level}
        if best := max(interests.values(), default=0):
            pythons = [each for each in level if interests[each] == best]
            return pythons[0] if len(pythons) == 1 else process
        level = [child for parent in level for child in _children(parent)]
    return process


def _descendants(roots: Sequence[ProcessHandle]) -> Iterator[tuple[ProcessHandle, ProcessHandle]]:
    """Each with its parent."""
    level, seen = list(roots), set(roots)
    for _ in range(MAX_DEPTH):
        pairs = [(c, parent) for parent in level for c in _children(parent) if c not in seen]
        level = [child for child, _ in pairs[: max(MAX_DESCENDANTS - len(seen), 0)]]
        seen.update(level)
        yield from pairs[: len(level)]


def _children(process: ProcessHandle) -> Iterator[ProcessHandle]:
    # We may well have been started from the same shell.
    for pid in sorted(set(_child_pids(process.pid)) - {os.getpid()}):
        with contextlib.suppress(*proc.GONE, PermissionError):
            if not (stat := proc.stat(pid)).has_exited and stat.parent == process.pid:
                yield ProcessHandle(pid, stat.start_ticks)


def _child_pids(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError, psutil.Error):
        if not os.path.exists(proc.path(pid, "children", pid)):
            # This reads all of /proc.
            yield from (child.pid for child in psutil.Process(pid).children())
            return
        for tid in proc.tids(pid):
            with contextlib.suppress(*proc.GONE):
                yield from map(int, proc.read(pid, "children", tid).split())


def _is_a_fork(process: ProcessHandle, parent: ProcessHandle) -> bool:
    own, its = process.stat(), parent.stat()
    return bool(own and its and own.layout == its.layout)


def _interest(process: ProcessHandle, knowledge: Knowledge) -> int:
    """2 with an engine, 1 for any other Python, and otherwise 0."""
    try:
        knowledge.look_at_libraries()
    except OSError:
        stat = process.stat()
        return int(stat is not None and interpreter.find_library([stat.name]) is not None)
    return 2 if knowledge.probes else int(knowledge.python.is_present)
