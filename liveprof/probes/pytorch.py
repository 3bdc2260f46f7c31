"""PyTorch: ops through RecordFunction callbacks, and memory through c10's allocators."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from liveprof.probes import cpython
from liveprof.probes.library import Library
from liveprof.probes.probe import Probe
from liveprof.protocol.events import Engine, Event, Notice, Parameter, Role, Settings, Shape
from liveprof.protocol.guest import Guest, GuestError, ask
from liveprof.protocol.plan import (
    Allocator,
    Callbacks,
    FunctionHook,
    HookPlan,
    ModulePlace,
    TensorLayout,
)

CALLBACKS = Callbacks(
    library="libtorch_cpu.so",
    # From 1.12. Before that, adding a callback while ops run was a data race.
    get_active="_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE",
    add="_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
    remove="_ZN2at14removeCallbackEm",
    name="_ZNK2at14RecordFunction4nameEv",
    is_async="_ZNK2at14RecordFunction7isAsyncEv",
    count_inputs="_ZNK2at14RecordFunction10num_inputsEv",
    count_outputs="_ZNK2at14RecordFunction11num_outputsEv",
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
MODULE_METHODS = ("_wrapped_call_impl", "_call_impl")

# A search holds the GIL, so the next waits until that has cost the target this share at most.
SEARCH_COST = 0.005
SEARCH_INTERVAL_SECONDS = 2.0
PATIENCE_ONCE_FOUND = 4  # Times that wait.
RETRY_SECONDS = 10.0
MODEL_LOADING_SECONDS = 30.0  # A program that has only just started is given this long.
_CUDA_POOLS = "Tensors on a GPU cannot be seen: the cudaMallocAsync backend does not report them."


class _FoundParameter(NamedTuple):
    module: str
    name: str
    storage: int
    data: int
    offset: int
    device: str
    bytes: int
    dtype: str
    shape: Shape


_ROW = tuple[str, str, int, int, int, str, int, str, Shape]
_SEARCH_RESULT = tuple[
    float, int, tuple[tuple[tuple[int, int, str], ...], tuple[_ROW, ...], bool] | None
]


class PyTorchProbe(Probe):
    title = "PyTorch"
    module = "torch"
    library = re.compile(r"/libtorch_cpu\.so$")

    def __init__(self) -> None:
        self._plan = HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR)
        self._version: str | None = None
        self._settings: Settings = ()
        self._role = Role(None, None)
        self._parameters: list[Parameter] = []
        self._digest = 0
        self._problems: dict[str, str] = {}
        self._next_search = 0.0
        self._next_thorough_search = time.monotonic() + SEARCH_INTERVAL_SECONDS

    def plan(self) -> HookPlan:
        return self._plan

    def events(self) -> list[Event]:
        return [
            Engine("pytorch", self._version, self._settings),
            *([self._role] if self._role != (None, None) else []),
            *(Notice(f"pytorch {topic}", text) for topic, text in self._problems.copy().items()),
            *self._parameters,
        ]

    def study(self, libraries: Sequence[Library]) -> None:
        for library in libraries:
            if library.name == "libc10_cuda.so" and not self._plan.functions:
                hooks = tuple(library.hooks(CUDA_REPORTS.get, libraries))
                self._plan = replace(self._plan, functions=hooks)
                if not hooks:
                    self._problems["cuda"] = "In this build, tensors on a GPU cannot be seen."

    def hurry(self) -> None:
        self._next_search = 0.0
        self._next_thorough_search = time.monotonic() + MODEL_LOADING_SECONDS

    def learn(self, guest: Guest) -> bool:
        if self._version is None:
            return self._learn_layouts(guest)
        layout, now = self._plan.tensors, time.monotonic()
        if layout and now >= self._next_search:
            try:
                self._settings = ask(guest, Settings, "torch_layout", "thread_settings")
                self._role = Role(
                    *ask(guest, tuple[int | None, int | None], "torch_layout", "role")
                )
                if self._plan.functions and ask(guest, bool, "torch_layout", "uses_cuda_pools"):
                    self._problems["cuda"] = _CUDA_POOLS
                self._search(guest, layout, is_thorough=False)
                # Looking inside libraries takes seconds, so it is a last resort.
                lacks_a_model = not self._parameters and self._role.loader is None
                if lacks_a_model and now >= self._next_thorough_search:
                    self._search(guest, layout, is_thorough=True)
                self._problems.pop("modules", None)
            except GuestError as error:
                retry = time.monotonic() + max(RETRY_SECONDS, 20 * (time.monotonic() - now))
                self._next_search = self._next_thorough_search = retry
                self._problems["modules"] = f"Modules and parameters are not named: {error}."
        return False

    def _learn_layouts(self, guest: Guest) -> bool:
        described = ask(guest, tuple[str, str] | None, "torch_layout", "describe")
        if described is None:
            return False
        self._version, folder = described
        try:
            frames = replace(cpython.frame_layout(guest, folder), module_methods=MODULE_METHODS)
            self._plan = replace(self._plan, frames=frames)
        except GuestError as error:
            self._problems["lines"] = f"Tensors are shown without Python lines: {error}."
        try:
            answer_type = tuple[int, int, int, int, int, tuple[str, ...]]
            measured = ask(guest, answer_type, "torch_layout", "measure")
            self._plan = replace(self._plan, tensors=TensorLayout(*measured))
        except GuestError as error:
            self._problems["shapes"] = f"Shapes and modules are not shown: {error}."
        return True

    def _search(self, guest: Guest, layout: TensorLayout, *, is_thorough: bool) -> None:
        offsets = (layout.storage, layout.storage_offset, layout.data)
        is_fresh = not self._next_search
        effort = "thorough" if is_thorough else "fresh" if is_fresh else "routine"
        cost, self._digest, found = ask(
            guest, _SEARCH_RESULT, "torch_models", "search", effort, offsets, self._digest
        )
        if found is not None:
            modules, parameters, is_whole = found
            self._problems.pop("listing", None)
            if not is_whole:
                self._problems["listing"] = (
                    "Its models are too large for all their parts to be named."
                )
            self._adopt(modules, [_FoundParameter(*row) for row in parameters])

        now = time.monotonic()
        wait = max(SEARCH_INTERVAL_SECONDS, cost / SEARCH_COST)
        affordable = now + wait * (PATIENCE_ONCE_FOUND if self._parameters else 1)
        if is_thorough:
            self._next_thorough_search = affordable
        else:
            self._next_search = affordable

    def _adopt(self, modules: Sequence[tuple[int, int, str]], found: list[_FoundParameter]) -> None:
        # Tied weights are one tensor with several names, and no backward op tells which it meant.
        by_place: dict[tuple[int, int, int], list[_FoundParameter]] = {}
        for parameter in found:
            place = (parameter.storage, parameter.data, parameter.offset)
            by_place.setdefault(place, []).append(parameter)
        places = [ModulePlace(address, kind, 0, path) for address, kind, path in modules]
        for place, tied in by_place.items():
            places.append(ModulePlace(*place, _joined([each.module for each in tied])))
        self._plan = replace(self._plan, modules=tuple(places))
        self._parameters = [_as_event(tied) for tied in by_place.values()]


def _as_event(tied: list[_FoundParameter]) -> Parameter:
    first = tied[0]
    element_size = first.bytes // max(math.prod(first.shape), 1)
    address = (first.data + first.offset * element_size) % 2**64
    name = _joined([each.name for each in tied])
    return Parameter(name, first.device, address, first.bytes, first.dtype, first.shape)


def _joined(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return " = ".join(distinct if len(distinct) <= 3 else [*distinct[:2], "…"])
