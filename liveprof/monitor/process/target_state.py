"""What is known about one process's libraries and engines, and the hook plan that follows."""

import contextlib
import functools
import operator
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from liveprof.attach.connect import launch
from liveprof.cpython.heap import UnreadableError
from liveprof.engines import ADAPTERS, nvtx, services
from liveprof.engines.adapter import EngineAdapter
from liveprof.engines.cuda import CudaAdapter
from liveprof.engines.exports import ExportsAdapter
from liveprof.engines.library import Library, LibraryReader
from liveprof.linux import proc
from liveprof.linux.elf import ElfError
from liveprof.linux.maps import MemoryMap
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.options import SLOW_TICK_SECONDS, Options, SharedOptions
from liveprof.monitor.process.others_ops import OthersOps
from liveprof.monitor.process.target_python import TargetPython
from liveprof.monitor.process.unknown_code import UnknownCode
from liveprof.pollers.threads import ticks_to_time
from liveprof.protocol import merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.compiles import Compiles
from liveprof.protocol.events.core import Engine, Notice, OpName, Tick
from liveprof.protocol.events.memory import GgmlBuffer
from liveprof.protocol.events.services import RequestTiming, Service
from liveprof.protocol.plan import HookPlan, TimedFunction
from liveprof.protocol.schema import Event

STABLE_AFTER_SECONDS = 10.0
_ENGINE_NAMES = {adapter.name for adapter in ADAPTERS}
_KNOWN_ENGINES = ", ".join(adapter.title() for adapter in ADAPTERS)
_NOT_PYTHON = (
    f"This is not a Python process, and it has no engine that liveprof knows ({_KNOWN_ENGINES}). "
    "Showing its threads and memory. For another engine, try --probe."
)
_NO_ENGINE = (
    "The process has not loaded an engine that liveprof knows, such as PyTorch or JAX. Ops and "
    "tensors will appear if it imports one."
)
_NO_FUNCTIONS = "--function matches nothing, since this is not a Python process."
_UNTIMED_SERVICE = "This is a {} service. To time its requests by route, add --requests or press W."
_NO_SERVICE = "--requests has found no FastAPI, Starlette or Flask here. Try --function."
_PYTHON_IS_UNREAD = "Python's stacks, thread names, lines and modules are not shown"


class TargetState:
    """Without `options`, it serves only to find out which engines a process has loaded."""

    def __init__(self, process: ProcessHandle, options: SharedOptions | None = None) -> None:
        self._process = process
        self._options = shared = options or SharedOptions(Options())
        self._libraries: dict[str, int] = {}  # The address of each library, by its path.
        self._scanned_libraries: dict[str, int] = {}
        self._libraries_changed_at = time.monotonic()
        self._virtual_size: int | None = None
        self._engines: dict[type[EngineAdapter], EngineAdapter] = {}
        self._exports = [ExportsAdapter(spec) for spec in dict.fromkeys(shared.current.probes)]
        self._others_ops = OthersOps(self._is_asked_for)
        self._has_shim_reported_engine = False  # A simulator or native NVTX has no adapter.
        self.cuda = CudaAdapter(
            proc.path(process.pid, "root"),
            shared.current.cupti,
            lambda: shared.current.kernels,
            shared.current.how_to_time_kernels,
        )
        self.python = TargetPython(process.pid)
        self.jax_compiles: Sequence[Compiles] = ()  # From the sampler.
        self.ggml_buffers: Sequence[GgmlBuffer] = ()  # From the shim, for the sampler.
        self._unknown_code = UnknownCode(process.pid)
        self.hooked_since: dict[str, int] = {}  # For each engine, in nanoseconds since the boot.
        # A forked child has its parent's, and they stand until its own libraries are read.
        self.inherited_engines: list[Engine] | None = None

    def note_hooked(self, engines: Collection[str]) -> None:
        now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        self.hooked_since = dict.fromkeys(engines, now) | self.hooked_since

    @property
    def engine_names(self) -> set[str]:
        return {adapter.name for adapter in list(self._engines)}

    @property
    def adapters(self) -> list[EngineAdapter]:
        """Those whose library is loaded."""
        return [*self._engines.values(), *(each for each in self._exports if each.is_loaded)]

    @property
    def has_ops(self) -> bool:
        return bool(self.adapters) or self._has_shim_reported_engine or self.cuda.is_timing_possible

    @property
    def is_stable(self) -> bool:
        """Whether the process has an engine, and has loaded no library for a while."""
        has_changed = time.monotonic() < self._libraries_changed_at + STABLE_AFTER_SECONDS
        return bool(self._engines) and not has_changed

    @property
    def needs_shim(self) -> bool:
        """Whether the process has anything to show that cannot be read from outside."""
        has_more = self._options.current.functions or self.cuda.is_loaded or self.python.has_spans
        return self.has_ops or bool((has_more or self.times_requests) and self.python.is_present)

    @property
    def times_requests(self) -> bool:
        return self._options.current.requests and bool(self.python.web_stack.modules)

    @property
    def wanted_hooks(self) -> set[str]:
        """A forked child that lacks any of these must be entered like another process."""
        return self.engine_names | ({services.REQUESTS} if self.times_requests else set())

    @property
    def may_have_served_unseen(self) -> bool:
        """Under `run`, a program waits for its hooks when it imports its framework."""
        is_new = ticks_to_time(self._process.start_ticks) > self._options.changed_at
        return is_new and self._options.current.may_inject

    @property
    def timed_functions(self) -> tuple[TimedFunction, ...]:
        options = self._options.current
        is_late = self._lacks_nvtx_ranges and options.wants_nvtx_package
        asked = map(TimedFunction, dict.fromkeys(options.functions))
        return (*asked, *nvtx.ANNOTATIONS * is_late, *services.FUNCTIONS * self.times_requests)

    @property
    def _lacks_nvtx_ranges(self) -> bool:
        return nvtx.NvtxAdapter in self._engines and not self._is_nvtx_package_on

    @functools.cached_property
    def _is_nvtx_package_on(self) -> bool:
        return launch.has_turned_on_nvtx_package(self._process.pid)

    def refresh_libraries(self) -> None:
        """Reads which libraries are loaded, and makes an adapter for each new engine."""
        stat = self._process.stat()
        # The maps are slow to read, and no library can load without changing the virtual size.
        if stat is None or stat.virtual_size == self._virtual_size:
            return
        loaded = MemoryMap.of(self._process.pid).libraries()
        # A process that is exiting has lost its maps, and would pass for a native program.
        if not ((after := self._process.stat()) and after.virtual_size):
            return
        self._virtual_size = stat.virtual_size
        for adapter in ADAPTERS:
            if adapter not in self._engines and any(map(adapter.library.search, loaded)):
                self._engines[adapter] = adapter()
        self.cuda.set_libraries(loaded.keys())
        for exports in self._exports:
            exports.set_libraries(loaded)
        starts = {path: mapping.start for path, mapping in loaded.items()}
        if starts != self._libraries:
            self._libraries, self._libraries_changed_at = starts, time.monotonic()
            self.python.set_libraries(starts)
        self.inherited_engines = None

    def scan_libraries(self, read: LibraryReader) -> None:
        """Has the adapters search the libraries for functions to hook, if those have changed."""
        if (loaded := self._libraries) != self._scanned_libraries:
            root = proc.path(self._process.pid, "root")
            libraries = [Library(path, start, read, root) for path, start in loaded.items()]
            for adapter in self.adapters:
                # These errors mean that a library was unloaded, which brings about another scan.
                with contextlib.suppress(OSError, ElfError):
                    adapter.scan_libraries(libraries)
            self._scanned_libraries = loaded

    def query_python(self, called_models: Collection[int]) -> None:
        """Has the adapters read the target's Python, if that can be read just now."""
        if not (python := self.python.interpreter()):
            return
        with contextlib.suppress(UnreadableError):
            self.cuda.query_python(python)
        for adapter in self.adapters:
            with contextlib.suppress(UnreadableError):
                adapter.query_python(python, called_models)

    def look_for_unknown_code(self) -> None:
        """Call this often. It samples the threads now and then, and never waits."""
        options = self._options.current
        if options.is_in_target or options.counts_work_only or self._has_shim_reported_engine:
            return
        if options.is_collecting and self._libraries:
            self._unknown_code.refresh(self._libraries)

    def close(self) -> None:
        self.python.close()
        self._unknown_code.close()

    def process_batch(self, batch: Batch) -> Batch:
        """Notes what a batch from the shim says of the process. Returns the batch to publish."""
        self._has_shim_reported_engine |= Engine in batch
        if merging.is_tick(batch):
            self.ggml_buffers = tuple(sorted(set(batch[GgmlBuffer])))
        if self._options.current.requests and merging.is_tick(batch):
            timing = [RequestTiming(each.duration) for each in batch[Tick]]
            batch = replace(batch, tables={**batch.tables, RequestTiming: timing})
        return self._others_ops.remove_from(self.cuda.process_batch(batch))

    def _is_asked_for(self, name: OpName) -> bool:
        """Only the viewer that has asked for a timed function or a probe is to see it."""
        if name.kind == "function":
            return name.name in self._options.current.functions
        if name.kind == "route":
            return self._options.current.requests
        if name.engine is None or name.engine in _ENGINE_NAMES:
            return True
        return any(each.may_match(name.engine, name.name) for each in self._exports)

    def plan(self, tick_seconds: float) -> HookPlan:
        options = self._options.current
        plans = (adapter.plan() for adapter in self.adapters if options.is_collecting)
        if options.counts_work_only:
            plans = (each.for_counting_work(has_labels=not options.exact) for each in plans)
        shared = HookPlan(
            options.exact,
            options.is_collecting,
            round(options.budget * 10_000),
            tick_seconds >= SLOW_TICK_SECONDS,
            options.lossless,
            cuda=self.cuda.plan(),  # CUPTI is slow to start, so it stays on while not collecting.
            python=self.python.plan(),
        )
        return functools.reduce(operator.or_, plans, shared)

    def notices(self, *, is_refused: bool = False) -> list[Notice]:
        """What the process lacks. If liveprof cannot attach to it, most of that is moot."""
        options, notices = self._options.current, []
        if not is_refused and self.inherited_engines is None:
            framework = self.python.web_stack.framework
            if framework and not (options.requests or options.is_in_target):
                notices.append(Notice("requests", _UNTIMED_SERVICE.format(framework)))
            if options.requests and not self.times_requests:
                notices.append(Notice("service", _NO_SERVICE))
            if not (self.has_ops or options.is_simulator or framework or self.times_requests):
                text = _NO_ENGINE if self.python.is_present else _NOT_PYTHON
                notices.append(Notice("engine", text))
            if options.functions and not self.python.is_present:
                # The analysis drops "engine" notices about a wrapper whose child has an engine.
                notices.append(Notice("function" if self.has_ops else "engine", _NO_FUNCTIONS))
        if not is_refused and (
            about := self._unknown_code.notice(self._exports, self.engine_names)
        ):
            notices.append(Notice("library", about))
        if self.python.problem:
            notices.append(Notice("python", f"{_PYTHON_IS_UNREAD}: {self.python.problem}."))
        if self._lacks_nvtx_ranges:
            text = nvtx.IS_LATE if options.wants_nvtx_package else nvtx.IS_OFF
            notices.append(Notice("nvtx", text))
        return notices

    def adapter_events(self) -> list[Event]:
        if self.inherited_engines is not None:
            return list(self.inherited_engines)
        adapters = (*self._engines.values(), *self._exports)
        events = [event for adapter in adapters for event in adapter.events()] + self.cuda.events()
        events += self.jax_compiles
        framework = self.python.web_stack.framework
        return [*events, Service(framework)] if framework else events
