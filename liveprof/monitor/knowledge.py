"""What is known about one process's libraries and engines: the probes scope."""

import functools
import operator

from liveprof.linux.maps import MemoryMap
from liveprof.linux.process import ProcessHandle
from liveprof.probes import PROBES, cpython
from liveprof.probes.probe import Probe
from liveprof.protocol.events import Event, Notice
from liveprof.protocol.plan import HookPlan

_KNOWN_ENGINES = ", ".join(probe.title for probe in PROBES)
_NOT_PYTHON = (
    f"This is not a Python process, and it has no engine that liveprof knows ({_KNOWN_ENGINES}). "
    "Showing its threads and memory."
)
_NO_ENGINE = (
    f"It has not loaded an engine that liveprof knows ({_KNOWN_ENGINES}). Showing its threads and "
    "memory; ops will appear if it imports one."
)
_PARTS = {
    "callbacks": "Ops are not shown",
    "allocator": "Tensor memory is not shown",
    "tensors": "Shapes and modules are not shown",
    "frames": "Tensors are shown without Python lines",
}


class Knowledge:
    def __init__(self, process: ProcessHandle, *, is_collecting: bool = True) -> None:
        self._process = process
        self._libraries: frozenset[str] = frozenset()
        self._virtual_size: int | None = None
        self._probes: dict[type[Probe], Probe] = {}
        self.python_library: str | None = None
        self.obstacle: str | None = None  # Why we are not inside.
        self.plan_problems: dict[str, str] = {}
        self.function_problems: dict[str, str] = {}
        self.thread_names: dict[int, str] = {}  # By the id in their own PID namespace.
        self.is_collecting = is_collecting
        self.gaps: dict[str, str] = {}  # What may be missing from the totals, by topic.

    @property
    def probes(self) -> list[Probe]:
        return list(self._probes.values())

    @property
    def is_worth_entering(self) -> bool:
        return bool(self._probes) or self.python_library is not None

    def look_at_libraries(self) -> None:
        stat = self._process.stat()
        # The maps are long, and no library can load without changing this.
        if stat is None or stat.virtual_size == self._virtual_size:
            return
        loaded = MemoryMap.of(self._process.pid).libraries().values()
        self._virtual_size = stat.virtual_size
        self._libraries = frozenset(mapping.file_name for mapping in loaded)
        self.python_library = cpython.find_library(self._libraries)
        for probe in PROBES:
            if probe not in self._probes and probe.is_loaded(self._libraries):
                self._probes[probe] = probe()

    def plan(self, *, exact: bool) -> HookPlan:
        plans = (probe.plan() for probe in self.probes if self.is_collecting)
        return functools.reduce(operator.or_, plans, HookPlan(exact=exact))

    def events(self) -> list[Event]:
        events: list[Event] = []
        if self.obstacle:
            events.append(Notice("entry", self.obstacle))
        elif not self._probes:
            events.append(Notice("engine", _NO_ENGINE if self.is_worth_entering else _NOT_PYTHON))
        for part, problem in self.plan_problems.items():
            events.append(Notice(part, f"{_PARTS.get(part, 'Something is off')}: {problem}."))
        for name, problem in self.function_problems.items():
            events.append(Notice(f"function {name}", f"{name} is not being timed: {problem}."))
        events += [Notice(topic, text) for topic, text in list(self.gaps.items())]
        for probe in self.probes:
            events += probe.events(self._libraries)
        return events
