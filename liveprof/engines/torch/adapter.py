"""PyTorch: ops through their entries and callbacks, and memory through c10's allocators."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from liveprof.analysis.model.places import LIBRARY_MARKS
from liveprof.analysis.model.rows.kernels import GPU_WAITS, GRAPH_LAUNCH
from liveprof.cpython.heap import Heap, UnreadableError
from liveprof.cpython.interpreter import INTERPRETERS_OWN_FILE, Interpreter
from liveprof.engines.adapter import EngineAdapter
from liveprof.engines.library import Library, grouped_by_hook
from liveprof.engines.torch import compiles, state
from liveprof.engines.torch.models import FoundParameter, Listing, ModelReader, element_size
from liveprof.protocol.events.compiles import Compiles, GraphBreak
from liveprof.protocol.events.core import Engine, Notice, Parameter, Role, Settings
from liveprof.protocol.plan import (
    Allocator,
    Callbacks,
    FunctionHook,
    HookPlan,
    LineFilter,
    ModulePlace,
)
from liveprof.protocol.schema import Event

CALLBACKS = Callbacks(
    library="libtorch_cpu.so",
    # This exists from 1.12 on. In earlier versions, adding a callback while ops run is a data race.
    get_active="_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE",
    add="_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
    remove="_ZN2at14removeCallbackEm",
    name="_ZNK2at14RecordFunction4nameEv",
    is_async="_ZNK2at14RecordFunction7isAsyncEv",
    count_inputs="_ZNK2at14RecordFunction10num_inputsEv",
    count_outputs="_ZNK2at14RecordFunction11num_outputsEv",
    get_callbacks="_ZN2at16getStepCallbacksENS_11RecordScopeE",
    construct="_ZN2at14RecordFunctionC1ENS_11RecordScopeE",
    bindings="libtorch_python.so",
    entry_prefix="_ZN2at4_ops",
    evaluate_node="_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0"
    "_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE",
    run_nodes="_ZN5torch8autograd6Engine11thread_mainERKSt10shared_ptrINS0_9GraphTaskEE",
    factories=(
        "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySet"
        "ENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE",
        "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14"
        "DispatchKeySetENS1_10ScalarTypeE",
    ),
)
ALLOCATOR = Allocator(
    library="libc10.so", allocate="_ZN3c109alloc_cpuEm", free="_ZN3c108free_cpuEPv"
)

CUDA_REPORTS = {
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE": FunctionHook(reading="memory report"),
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE": FunctionHook(reading="failure report"),
}
_CUDA_LIBRARIES = ("libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so")
_CUDA_HOOKS = CUDA_REPORTS | {
    name: FunctionHook(name, engine="pytorch") for name in (*GPU_WAITS, GRAPH_LAUNCH)
}
_PYTHON_DISPATCH = "_ZN5torch42handle_torch_function_no_python_arg_parserE"
MODULE_METHODS = ("_wrapped_call_impl", "_call_impl")

# The share of a core that the viewer may spend on listing models: as a rule, and for a new model.
LISTING_COST, NEW_MODEL_COST = 0.002, 0.05
LISTING_INTERVAL_SECONDS = 2.0


class PyTorchAdapter(EngineAdapter):
    name = "pytorch"
    module = "torch"
    library = re.compile(r"/libtorch_cpu\.so$")

    def __init__(self) -> None:
        self._plan = HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR)
        self._version: str | None = None
        self._settings: Settings = ()
        self._role = Role(None, None)
        self._parameters: list[Parameter] = []
        self._compiles: list[Compiles | GraphBreak] = []
        self._next_compiles = 0.0
        self._problems: dict[str, str] = {}
        self._cuda_hooks: dict[str, list[FunctionHook]] = {}  # By library.
        self._tracing_hooks: list[FunctionHook] | None = None
        self._roots: list[int] = []
        self._called: Collection[int] = ()
        self._next_listing = self._earliest_listing = 0.0

    def plan(self) -> HookPlan:
        return self._plan

    def events(self) -> list[Event]:
        return [
            Engine(self.name, self._version, self._settings),
            *([self._role] if self._role != (None, None) else []),
            *(
                Notice(f"{self.name} {topic}", text)
                for topic, text in self._problems.copy().items()
            ),
            *self._parameters,
            *self._compiles,
        ]

    def scan_libraries(self, libraries: Sequence[Library]) -> None:
        starts = tuple(sorted(library.start for library in libraries))
        self._plan = replace(self._plan, callbacks=replace(CALLBACKS, libraries=starts))
        bindings = next((each for each in libraries if each.name == CALLBACKS.bindings), None)
        if bindings and self._tracing_hooks is None:
            self._tracing_hooks = bindings.hooks(_tracing_hook_for, [bindings])
        has_cuda = any(each.name == _CUDA_LIBRARIES[0] for each in libraries)
        hooks = [*(self._tracing_hooks or ()), *(self._scan_cuda(libraries) if has_cuda else ())]
        self._plan = replace(self._plan, functions=tuple(hooks))

    def _scan_cuda(self, libraries: Sequence[Library]) -> list[FunctionHook]:
        for library in libraries:
            if library.name in _CUDA_LIBRARIES and library.name not in self._cuda_hooks:
                self._cuda_hooks[library.name] = library.hooks(_CUDA_HOOKS.get, libraries)
        hooks = [hook for each in self._cuda_hooks.values() for hook in each]
        pairs = ((replace(hook, slots=()), slot) for hook in hooks for slot in hook.slots)
        if not any(each.reading for each in hooks):
            self._problems["cuda"] = "In this build, tensors on a GPU cannot be seen."
        return grouped_by_hook(pairs)

    def refresh_now(self) -> None:
        self._next_listing = 0.0

    def query_python(self, python: Interpreter, called_models: Collection[int]) -> None:
        heap = python.heap()
        if self._version is None and (torch := python.imported(heap, self.module)):
            self._read_layouts(python, heap, torch)
        if self._version and time.monotonic() >= self._next_compiles:
            self._read_compiles(python, heap)
        has_new_model = not {*called_models} <= {*self._called}
        due = (
            min(self._next_listing, self._earliest_listing) if has_new_model else self._next_listing
        )
        if self._version is None or time.monotonic() < due:
            return
        started = time.thread_time()
        if self._plan.tensors:
            reader = ModelReader(python, heap, self._plan.tensors)
            self._use_listing(reader.list_models([*self._roots, *called_models]))
        self._called = called_models
        cost, now = time.thread_time() - started, time.monotonic()
        self._next_listing = now + max(LISTING_INTERVAL_SECONDS, cost / LISTING_COST)
        self._earliest_listing = now + cost / NEW_MODEL_COST

        self._role = state.role(python, heap)
        self._settings = state.thread_settings(python, heap)

    def _read_compiles(self, python: Interpreter, heap: Heap) -> None:
        started = time.thread_time()
        with contextlib.suppress(UnreadableError):
            self._compiles = compiles.read(python, heap)
        wait = max(LISTING_INTERVAL_SECONDS, (time.thread_time() - started) / LISTING_COST)
        self._next_compiles = time.monotonic() + wait

    def _read_layouts(self, python: Interpreter, heap: Heap, torch: int) -> None:
        version = heap.string(heap.follow(torch, "__version__"))
        folder = os.path.dirname(heap.string(heap.follow(torch, "__file__")) or "?/")
        skipped = (f"{folder}/", INTERPRETERS_OWN_FILE)
        self._plan = replace(self._plan, lines=LineFilter(skipped, MODULE_METHODS, LIBRARY_MARKS))
        try:
            self._plan = replace(self._plan, tensors=state.tensor_layout(python, heap, torch))
        except UnreadableError as error:
            self._problems["shapes"] = f"Shapes and modules are not shown: {error}."
        self._version = version or "?"

    def _use_listing(self, listing: Listing) -> None:
        self._problems.pop("listing", None)
        if not listing.is_whole:
            self._problems["listing"] = "The models are too large to name all their parts."
        # Tied weights are one tensor with several names, and a backward op cannot tell them apart.
        by_place: dict[tuple[int, int, int], list[FoundParameter]] = {}
        for parameter in listing.parameters:
            place = (parameter.storage, parameter.data, parameter.offset)
            by_place.setdefault(place, []).append(parameter)
        places = [
            ModulePlace(*place, _joined([each.module for each in tied]))
            for place, tied in by_place.items()
        ]
        self._roots = listing.roots
        self._plan = replace(self._plan, modules=(*listing.modules, *places))
        self._parameters = [_as_event(tied) for tied in by_place.values()]


def _tracing_hook_for(symbol: str) -> FunctionHook | None:
    return FunctionHook(reading="python dispatch") if symbol.startswith(_PYTHON_DISPATCH) else None


def _as_event(tied: list[FoundParameter]) -> Parameter:
    first = tied[0]
    address = (first.data + first.offset * element_size(first.dtype)) % 2**64
    name = _joined([each.name for each in tied])
    return Parameter(name, first.device, address, first.bytes, first.dtype, first.shape)


def _joined(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return " = ".join(distinct if len(distinct) <= 3 else [*distinct[:2], "…"])
