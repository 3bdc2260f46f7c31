"""The kernels that torch.compile has fused for the CPU. Each is an extension module of its own.

PyTorch only labels them while its profiler is on, which changes how they are launched and causes a
recompile. So each is hooked where Python calls it.
"""

import contextlib
import os
import re
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence

from liveprof.cpython import variables
from liveprof.cpython.heap import MAX_ITEMS, WORD, Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.adapter import EngineAdapter
from liveprof.engines.library import Library
from liveprof.engines.torch.compiles import RESUMED
from liveprof.linux import elf
from liveprof.protocol.events.core import Engine, Notice
from liveprof.protocol.plan import FunctionHook, HookPlan, Slot
from liveprof.protocol.schema import Event

MAX_KERNELS = 2000
MAX_WRAPPERS = 400  # The objects between a compiled function and its generated code.
LISTING_COST = 0.01  # The share of a core that the viewer may spend on that search.
# A kernel is loaded while its graph is still being compiled, and so before anything leads to it.
# After the first of these, it is timed under its bare name. After the second, the search ends.
NAMING_SECONDS, SEARCH_SECONDS = 5.0, 600.0

_WRITABLE = 2
_GENERATED_MODULE = "torch._inductor.runtime.compile_tasks."
_WRAPPED = re.compile("compiled|callable|fn")
_BACKWARD = "compiled_bw"


class InductorAdapter(EngineAdapter):
    name = "inductor"
    module = "torch"
    library = re.compile(r"/c[a-z2-7]{50,51}(\.main)?\.so$")

    def __init__(self) -> None:
        # All are by the file name of a kernel's library.
        self._slots: dict[str, Slot | None] = {}
        self._titles: dict[str, str] = {}
        self._unplaced_since: dict[str, float] = {}  # Those whose function is not known yet.
        self._next_listing = 0.0

    def scan_libraries(self, libraries: Sequence[Library]) -> None:
        for each in libraries:
            if each.name not in self._slots and self.library.search(each.path):
                slot = next(_method_slots(each), None) if len(self._slots) < MAX_KERNELS else None
                self._slots[each.name] = slot
                if slot:
                    self._unplaced_since[each.name] = time.monotonic()

    def plan(self) -> HookPlan:
        hooks = (
            FunctionHook(title, self.name, True, function=slot.resting_value, slots=(slot,))
            for library, title in self._titles.copy().items()
            if (slot := self._slots.get(library))
        )
        return HookPlan(functions=tuple(hooks))

    def events(self) -> list[Event]:
        text = f"Only the first {MAX_KERNELS:,} of torch.compile's kernels are timed."
        return [
            Engine(self.name, None),
            *[Notice(self.name, text)] * (len(self._slots) > MAX_KERNELS),
        ]

    def refresh_now(self) -> None:
        self._next_listing = 0.0

    def query_python(self, python: Interpreter, called_models: Collection[int]) -> None:
        now, started = time.monotonic(), time.thread_time()
        if not self._unplaced_since or now < self._next_listing:
            return
        try:
            self._name_kernels(python, now)
        finally:
            self._next_listing = now + (time.thread_time() - started) / LISTING_COST

    def _name_kernels(self, python: Interpreter, now: float) -> None:
        heap = python.heap()
        modules = python.modules(heap)
        for namespace, place in _generated_code(heap, modules.get("torch._dynamo.utils", 0)):
            for library, kernel in _kernels_in(heap, heap.by_name(namespace)):
                if self._unplaced_since.pop(library, None):
                    self._titles[library] = f"{place}: {kernel}"
        waits = {library: now - since for library, since in self._unplaced_since.copy().items()}
        overdue = {
            each for each in waits.keys() - self._titles.keys() if waits[each] > NAMING_SECONDS
        }
        for name, module in modules.items() if overdue else ():
            if name.startswith(_GENERATED_MODULE):
                kernels = _kernels_in(heap, heap.attributes(module))
                self._titles |= {
                    library: kernel for library, kernel in kernels if library in overdue
                }
        for library in (each for each, wait in waits.items() if wait > SEARCH_SECONDS):
            del self._unplaced_since[library]


def _method_slots(library: Library) -> Iterator[Slot]:
    """A `PyMethodDef` begins with the method's name and its function."""
    constants = library.image.ranges(elf.PT_LOAD)
    for data in library.image.ranges(elf.PT_LOAD, _WRITABLE):
        for address in range(data.start + -data.start % WORD, data.stop - WORD, WORD):
            name = library.word(address)
            is_method = any(name in each for each in constants) and library.has_code_at(
                library.word(address + WORD)
            )
            if is_method and library.read(name, 7) == b"kernel\0":
                yield library.slot(address + WORD)


def _kernels_in(heap: Heap, namespace: dict[str, int]) -> Iterator[tuple[str, str]]:
    """Yields the file name of each one's library, and its name, which lists the fused ops."""
    for name, value in namespace.items():
        if name.startswith("cpp_") and heap.type_name(value) == "builtin_function_or_method":
            file = heap.string(heap.follow(heap.field(value, 1), "__file__"))
            yield os.path.basename(file or ""), name


def _generated_code(heap: Heap, dynamo_utils: int) -> Iterator[tuple[int, str]]:
    """Yields the globals of each generated module, with the function that it was compiled from.

    Dynamo adds a global for each graph, and lists those by the rewritten code that uses them.
    """
    manager = heap.attributes(heap.follow(dynamo_utils, "CleanupManager", "instance"))
    if not {"values", "refs"} <= manager.keys():
        return
    references = {heap.count(key): value for key, value in heap.items(manager["refs"])}
    for key, hooks in heap.items(manager["values"]):
        with contextlib.suppress(UnreadableError):
            place = _place_of(heap, heap.field(references.get(heap.count(key), 0), 0))
            for hook in map(heap.attributes, heap.parts(hooks, MAX_ITEMS)):
                if (name := heap.string(hook.get("name", 0)) or "").startswith("__compiled_fn"):
                    graph = heap.by_name(hook.get("scope", 0)).get(name, 0)
                    for namespace, is_backward in _unwrapped(heap, graph):
                        yield namespace, "backward of " * is_backward + place


def _place_of(heap: Heap, code: int) -> str:
    name = RESUMED.sub(r"\1", variables.function_name(heap, code))
    line = heap.number(code + heap.layout.code_first_line, 4)
    return f"{name} ({os.path.basename(variables.file_name(heap, code))}:{line})"


def _unwrapped(heap: Heap, compiled: int) -> Iterator[tuple[int, bool]]:
    """Searches closures and attributes, since the wrappers differ in every version."""
    queue, seen = deque([(compiled, False)]), {0, compiled}
    while queue and len(seen) < MAX_WRAPPERS:
        wrapper, is_backward = queue.popleft()
        with contextlib.suppress(UnreadableError):
            namespace = heap.follow(wrapper, "__globals__")
            first = heap.by_name(namespace, 1) if namespace else {}
            if (heap.string(first.get("__name__", 0)) or "").startswith(_GENERATED_MODULE):
                yield namespace, is_backward
                continue
            for name, inner in _wrapped_by(heap, wrapper):
                if inner not in seen:
                    seen.add(inner)
                    queue.append((inner, is_backward or name == _BACKWARD))


def _wrapped_by(heap: Heap, wrapper: int) -> list[tuple[str, int]]:
    kind = heap.type_name(wrapper)
    if kind == "function":
        cells = (
            heap.parts(closure, MAX_WRAPPERS)
            if (closure := heap.follow(wrapper, "__closure__"))
            else ()
        )
        return [("", heap.field(cell, 0)) for cell in cells]
    if kind == "method":
        return [("", heap.follow(wrapper, name)) for name in ("__func__", "__self__")]
    attributes = {} if kind == "module" else heap.attributes(wrapper)
    return [(name, value) for name, value in attributes.items() if _WRAPPED.search(name)]
