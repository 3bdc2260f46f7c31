"""What is known about one process's libraries and engines: the probes scope."""

import contextlib
import functools
import operator
import time
from collections.abc import Collection

from liveprof.attach.connect import launch
from liveprof.cpython.heap import UnreadableError
from liveprof.engines import PROBES, nvtx
from liveprof.engines.adapter import Probe
from liveprof.engines.cuda import CudaProbe
from liveprof.engines.exports import ExportsProbe
from liveprof.engines.library import Library, LibraryReader
from liveprof.linux import proc
from liveprof.linux.elf import ElfError
from liveprof.linux.maps import MemoryMap
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.options import Options
from liveprof.monitor.process.target_python import TargetPython
from liveprof.protocol.events import Notice
from liveprof.protocol.plan import HookPlan, TimedFunction
from liveprof.protocol.schema import Event

SETTLING_SECONDS = 10.0
_KNOWN_ENGINES = ", ".join(probe.title for probe in PROBES)
_NOT_PYTHON = (
    f"This is not a Python process, and it has no engine that liveprof knows ({_KNOWN_ENGINES}). "
    "Showing its threads and memory. For another engine, try --probe."
)
_NO_ENGINE = (
    f"It has not loaded an engine that liveprof knows ({_KNOWN_ENGINES}). Showing its threads and "
    "memory; ops will appear if it imports one."
)
_NO_FUNCTIONS = "--function matches nothing, since this is not a Python process."
_PYTHON_IS_UNREAD = "Python's thread names, lines and modules are not shown"
_PARTS = {
    "callbacks": "Ops are not shown",
    "allocator": "Tensor memory is not shown",
    "tensors": "Shapes and modules are not shown",
    "functions": "Some functions are not timed",
    "lines": "Tensors are shown without Python lines",
}


class TargetState:
    def __init__(self, process: ProcessHandle, options: Options) -> None:
        self._process = process
        self._options = options
        self._libraries: dict[str, int] = {}  # Where each starts, by its path.
        self._changed_at = time.monotonic()
        self._studied: dict[str, int] = {}
        self._wishes = [ExportsProbe(wish) for wish in dict.fromkeys(options.probes)]
        root = proc.path(process.pid, "root")
        self.cuda = CudaProbe(root, options.cupti, is_timing_wanted=options.kernels)
        self.has_announced_engine = False
        self._virtual_size: int | None = None
        self._probes: dict[type[Probe], Probe] = {}
        self.python = TargetPython(process.pid)
        self.obstacle: str | None = None  # Why we are not inside.
        self.plan_problems: dict[str, str] = {}
        self.function_problems: dict[str, str] = {}
        self.is_unhurried = options.is_unhurried
        self.is_collecting = options.is_collecting
        self.gaps: dict[str, str] = {}  # What may be missing from the totals, by topic.

    @property
    def probes(self) -> list[Probe]:
        return [*self._probes.values(), *(each for each in self._wishes if each.is_loaded)]

    @property
    def has_ops(self) -> bool:
        return bool(self.probes) or self.has_announced_engine or self.cuda.is_timing_possible

    @property
    def is_at_rest(self) -> bool:
        """Whether it has an engine, and nothing is being waited for."""
        is_new = time.monotonic() < self._changed_at + SETTLING_SECONDS
        return bool(self._probes) and not (is_new or self.function_problems)

    @property
    def is_worth_entering(self) -> bool:
        """All else is read from outside."""
        has_more = self._options.functions or self.cuda.is_loaded or self.python.has_spans
        return self.has_ops or bool(has_more and self.python.is_present)

    @property
    def timed_functions(self) -> tuple[TimedFunction, ...]:
        is_late = self._lacks_nvtx_ranges and self._options.wants_nvtx_package
        asked = map(TimedFunction, dict.fromkeys(self._options.functions))
        return (*asked, *(nvtx.ANNOTATIONS if is_late else ()))

    @property
    def _lacks_nvtx_ranges(self) -> bool:
        return nvtx.NvtxProbe in self._probes and not self._is_nvtx_package_on

    @functools.cached_property
    def _is_nvtx_package_on(self) -> bool:
        return launch.has_turned_on_nvtx_package(self._process.pid)

    def look_at_libraries(self) -> None:
        stat = self._process.stat()
        # The maps are long, and no library can load without changing this.
        if stat is None or stat.virtual_size == self._virtual_size:
            return
        loaded = MemoryMap.of(self._process.pid).libraries()
        # One that is exiting has lost its maps, and would pass for a native program.
        if not ((after := self._process.stat()) and after.virtual_size):
            return
        self._virtual_size = stat.virtual_size
        for probe in PROBES:
            if probe not in self._probes and any(map(probe.library.search, loaded)):
                self._probes[probe] = probe()
        self.cuda.look_at(loaded.keys())
        for wish in self._wishes:
            wish.look_at(loaded)
        starts = {path: mapping.start for path, mapping in loaded.items()}
        if starts != self._libraries:
            self._libraries, self._changed_at = starts, time.monotonic()
            self.python.look_at(starts)

    def learn(self, called_models: Collection[int]) -> None:
        """From the target's Python, if that can be read just now."""
        if not (python := self.python.interpreter()):
            return
        with contextlib.suppress(UnreadableError):
            self.cuda.learn(python)
        for probe in self.probes:
            with contextlib.suppress(UnreadableError):
                probe.learn(python, called_models)

    def study_libraries(self, read: LibraryReader) -> None:
        if (loaded := self._libraries) != self._studied:
            libraries = [Library(path, start, read) for path, start in loaded.items()]
            for probe in self.probes:
                # One has been unloaded meanwhile, so we will be back.
                with contextlib.suppress(OSError, ElfError):
                    probe.study(libraries)
            self._studied = loaded

    def plan(self) -> HookPlan:
        plans = (probe.plan() for probe in self.probes if self.is_collecting)
        if self._options.counts_work_only:
            plans = (each.for_counting_work(has_labels=not self._options.exact) for each in plans)
        cuda = self.cuda.plan()  # CUPTI stays on between stretches: it is slow to go and to come.
        budget = round(self._options.budget * 10_000)
        shared = HookPlan(
            self._options.exact,
            self.is_collecting,
            budget,
            self.is_unhurried,
            cuda=cuda,
            python=self.python.plan(),
        )
        return functools.reduce(operator.or_, plans, shared)

    def events(self) -> list[Event]:
        events: list[Event] = []
        if self.obstacle:
            events.append(Notice("entry", self.obstacle))
        elif not self.has_ops:
            events.append(Notice("engine", _NO_ENGINE if self.python.is_present else _NOT_PYTHON))
        if self._options.functions and not (self.python.is_present or self.obstacle):
            # Under that topic, it is left out for a wrapper around a program with an engine.
            events.append(Notice("function" if self.has_ops else "engine", _NO_FUNCTIONS))
        if self.python.problem and not self.obstacle:
            events.append(Notice("python", f"{_PYTHON_IS_UNREAD}: {self.python.problem}."))
        if self._lacks_nvtx_ranges:
            wanted = self._options.wants_nvtx_package
            events.append(Notice("nvtx", nvtx.IS_LATE if wanted else nvtx.IS_OFF))
        for part, problem in self.plan_problems.items():
            events.append(Notice(part, f"{_PARTS.get(part, 'Something is off')}: {problem}."))
        for name, problem in self.function_problems.items():
            events.append(Notice(f"function {name}", f"{name} is not being timed: {problem}."))
        events += [Notice(topic, text) for topic, text in list(self.gaps.items())]
        for probe in (*self._probes.values(), *self._wishes):
            events += probe.events()
        events += self.cuda.events()
        return events
