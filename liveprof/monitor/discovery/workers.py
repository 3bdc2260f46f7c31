"""Finds the processes beneath others: the Python in a wrapper, and the workers of a launcher."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum

import psutil

from liveprof.cpython import interpreter
from liveprof.engines import services
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.process.target_state import TargetState

MAX_DEPTH = 8
MAX_DESCENDANTS = 4096

_SERVER = re.compile(rf"(^|/)({'|'.join(services.SERVERS)})(:|$)")


class _Interest(IntEnum):
    NONE = 0
    PYTHON = 1
    ENGINE = 2


class WorkerSearch:
    """Follows the processes that the user has named, for as long as they live.

    A worker is a descendant that has loaded an engine, or a Python that a web server has started.
    A stage is the one Python that a wrapper,
    such as a shell script, runs just now. liveprof attaches to no other descendant.
    A descendant that `can_wait` is passed over for now.
    """

    def __init__(
        self,
        named: Sequence[ProcessHandle],
        can_wait: Callable[[ProcessHandle], bool] = lambda _: False,
        is_for_requests: Callable[[], bool] = bool,
    ) -> None:
        self._can_wait, self._is_for_requests = can_wait, is_for_requests
        self._stages: dict[ProcessHandle, ProcessHandle | None] = dict.fromkeys(named)
        self._states: dict[ProcessHandle, TargetState] = {}
        self._reported: set[ProcessHandle] = set()

    @property
    def living_roots(self) -> list[ProcessHandle]:
        return [each for each in self._stages if each.is_alive()]

    def first_stages(self) -> list[ProcessHandle]:
        """The stage of each named process, or that process itself if it has no single stage."""
        self._stages = {root: self._nearest_python(root) for root in self._stages}
        return [stage or root for root, stage in self._stages.items()]

    def new_beneath(self, watched: Sequence[ProcessHandle]) -> list[tuple[ProcessHandle, bool]]:
        """Returns each new process, and whether it is minor: a stage, or a fork with no exec."""
        roots = self.living_roots
        parents = dict(_descendants(list(dict.fromkeys([*roots, *watched]))))
        present = {*roots, *parents}
        self._states = {p: known for p, known in self._states.items() if p in present}
        self._reported = self._reported & present | {*watched}
        found = {
            each: _is_a_fork(each, parent)
            for each, parent in parents.items()
            if each not in self._reported
            and not self._can_wait(each)
            and self._is_a_worker(each, parent)
        }
        for root in roots:
            if not ((stage := self._stages[root]) and stage.is_alive()):
                stage = self._stages[root] = self._nearest_python(root)
                if stage and stage not in self._reported:
                    found.setdefault(stage, True)
        self._reported |= found.keys()
        return list(found.items())

    def _is_a_worker(self, process: ProcessHandle, parent: ProcessHandle) -> bool:
        if (interest := self._interest(process)) is not _Interest.PYTHON:
            return interest is _Interest.ENGINE
        is_started_to_work = _is_a_fork(process, parent) or "--multiprocessing-fork" in _command_of(
            process
        )
        is_of_a_server = any(_SERVER.search(word) for word in _command_of(parent)[:3])
        return is_started_to_work and (is_of_a_server or self._is_for_requests())

    def _nearest_python(self, process: ProcessHandle) -> ProcessHandle | None:
        level = [process]
        for _ in range(MAX_DEPTH):
            interests = {each: self._interest(each) for each in level}
            if best := max(interests.values(), default=_Interest.NONE):
                pythons = [each for each in level if interests[each] == best]
                return pythons[0] if len(pythons) == 1 else None
            level = [child for parent in level for child in _children(parent)][:MAX_DESCENDANTS]
        return None

    def _interest(self, process: ProcessHandle) -> _Interest:
        if process not in self._states:
            self._states[process] = TargetState(process)
        state = self._states[process]
        try:
            state.refresh_libraries()
        except OSError:
            stat = process.stat()
            return _Interest(stat is not None and is_named_python(stat))
        return _Interest.ENGINE if state.adapters else _Interest(state.python.is_present)


def _command_of(process: ProcessHandle) -> list[str]:
    try:
        return proc.command_line(process.pid)
    except OSError:
        return []


def is_named_python(stat: proc.Stat) -> bool:
    """Goes by the process's name, for when its maps may not be read."""
    return interpreter.find_library([stat.name]) is not None


def through_wrappers(process: ProcessHandle) -> ProcessHandle:
    """The one Python beneath a shell or `uv run`. With none or several, the process itself."""
    return WorkerSearch([process]).first_stages()[0]


def _descendants(roots: Sequence[ProcessHandle]) -> Iterator[tuple[ProcessHandle, ProcessHandle]]:
    """Yields each descendant with its parent."""
    level, seen = list(roots), set(roots)
    for _ in range(MAX_DEPTH):
        pairs = [(c, parent) for parent in level for c in _children(parent) if c not in seen]
        level = [child for child, _ in pairs[: max(MAX_DESCENDANTS - len(seen), 0)]]
        seen.update(level)
        yield from pairs[: len(level)]


def _children(process: ProcessHandle) -> Iterator[ProcessHandle]:
    # liveprof itself is left out, since the same shell may have started it.
    for pid in sorted(set(_child_pids(process.pid)) - {os.getpid()}):
        with contextlib.suppress(*proc.GONE, PermissionError):
            if not (stat := proc.stat(pid)).has_exited and stat.parent == process.pid:
                yield ProcessHandle(pid, stat.start_ticks)


def _child_pids(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError, psutil.Error):
        if not os.path.exists(proc.path(pid, "children", pid)):
            # This kernel does not list children, so psutil has to read all of /proc.
            yield from (child.pid for child in psutil.Process(pid).children())
            return
        for tid in proc.tids(pid):
            with contextlib.suppress(*proc.GONE):
                yield from map(int, proc.read(pid, "children", tid).split())


def _is_a_fork(process: ProcessHandle, parent: ProcessHandle) -> bool:
    own, its = process.stat(), parent.stat()
    return bool(own and its and own.layout == its.layout)
