"""MindSpore on the CPU: the launch of each kernel, and its memory pool."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.adapter import NativeAdapter
from liveprof.engines.library import Library
from liveprof.linux.demangling import demangled
from liveprof.protocol.plan import FunctionHook, HookPlan

KNOWN_VERSIONS = (2, 10), (2, 10)
NAME_OFFSET = 8  # Of the name in a kernel object.

_LAUNCH = "_ZN9mindspore6kernel18NativeCpuKernelMod6Launch"
_POOL = re.compile(r"(virtual thunk to )?mindspore::device::\w+::(Alloc|Free)TensorMem\((.*)")
_ACCELERATOR = re.compile(r"libmindspore_(ascend|gpu)\.")


class MindSporeAdapter(NativeAdapter):
    name = "mindspore"
    module = "mindspore"
    library = re.compile(r"/libmindspore_(cpu|ops_cpu|memory_pool|hardware_abstract)\.so$")

    def __init__(self) -> None:
        super().__init__()
        self._has_accelerator = False

    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]:
        return library.hooks(_hook_for, loaded)

    def scan_libraries(self, libraries: Sequence[Library]) -> None:
        super().scan_libraries(libraries)
        if any(_ACCELERATOR.match(each.name) for each in libraries):
            self._has_accelerator = True
            self.notices["device"] = (
                "Only MindSpore's CPU kernels are shown, and none of its memory. Timing on Ascend "
                "and GPUs is not supported yet."
            )

    def query_python(self, python: Interpreter, called_models: Collection[int]) -> None:
        heap = python.heap()
        if self.version is None and (module := python.imported(heap, self.module)):
            self.version = heap.string(heap.follow(module, "__version__")) or "?"
        if self.version and not self.is_version(*KNOWN_VERSIONS):
            self.warn_of_unknown_version("all its kernels count as one op")

    def plan(self) -> HookPlan:
        if self.version is None:  # Whether a kernel's name can be read depends on the version.
            return HookPlan()
        hooks = [h for h in super().plan().functions if h.name or not self._has_accelerator]
        if self.is_version(*KNOWN_VERSIONS):
            hooks = [replace(h, reading="name", offset=NAME_OFFSET) if h.name else h for h in hooks]
        return HookPlan(functions=tuple(hooks))


def _hook_for(symbol: str) -> FunctionHook | None:
    if symbol.startswith(_LAUNCH):
        return FunctionHook("Launch", is_operator=True, merges=True)
    found = _POOL.match(demangled(symbol)) if "TensorMem" in symbol else None
    if found and found[2] == "Alloc" and found[3].startswith("unsigned long"):
        return FunctionHook(reading="allocation", argument=1)
    if found and found[3] == "void* const&)":
        return FunctionHook(reading="free by reference", argument=1)
    return None
