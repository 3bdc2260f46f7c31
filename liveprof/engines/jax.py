"""JAX: the calls of jitted functions, and on the CPU their HLO ops.

JAX's own profiler allows one session at a time, so it is left to the program. The hooks are in
vtables instead. The sampler sees the compiles, and the heap walk finds the arrays.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.adapter import NativeAdapter
from liveprof.engines.library import Library, grouped_by_hook
from liveprof.engines.vtables import Classes, Vtable
from liveprof.linux import abi, elf_file
from liveprof.protocol.plan import FunctionHook, HookPlan

KNOWN_VERSIONS = (0, 6), (0, 10)  # Of jaxlib. In these, an executable's name is a string_view.

# The wheels keep their symbols in the file. These tell which slot of a vtable is which.
_RUN_THUNK = b"_ZN3xla3cpu8DotThunk7ExecuteERKNS0_5Thunk13ExecuteParamsE\0"
_RUN_EXECUTABLE = b"_ZN3xla4ifrt20PjRtLoadedExecutable7ExecuteEN4absl"
_NAME = b"_ZNK3xla4ifrt20PjRtLoadedExecutable4nameEv\0"
_SCHEDULE = (
    b"_ZN5Eigen15ThreadPoolTemplIN3tsl6thread16EigenEnvironmentEE16ScheduleWithHint"
    b"ESt8functionIFvvEEii\0"
)
_SYMBOLS = (_RUN_THUNK, _RUN_EXECUTABLE, _NAME, _SCHEDULE)
_MOST_SLOTS = 48


class JaxAdapter(NativeAdapter):
    name = "jax"
    module = "jax"
    library = re.compile(r"/jaxlib/(libjax_common|xla_extension)\.so$")

    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]:
        try:
            sites = list(_HookSites(library).find())
        except FileNotFoundError:
            sites = []
        if not sites:
            self.notices["ops"] = (
                "JAX's functions and ops are not shown: this jaxlib has no symbols, or it has been "
                "replaced since it was loaded. The wheels on PyPI have them."
            )
        slots = ((hook, library.slot(address)) for hook, address in sites)
        return grouped_by_hook(
            (replace(hook, function=slot.resting_value), slot) for hook, slot in slots
        )

    def query_python(self, python: Interpreter, called_models: Collection[int]) -> None:
        heap = python.heap()
        if self.version is None and (module := python.imported(heap, "jaxlib.version")):
            self.version = heap.string(heap.follow(module, "__version__")) or "?"
            if not self.is_version(*KNOWN_VERSIONS):
                self.warn_of_unknown_version("the calls of jitted functions are not counted")

    def plan(self) -> HookPlan:
        hooks, is_known = super().plan().functions, self.is_version(*KNOWN_VERSIONS)
        return HookPlan(functions=tuple(each for each in hooks if is_known or not each.helpers))


class _HookSites:
    def __init__(self, library: Library) -> None:
        self._library, self._classes = library, Classes(library)
        self._symbols = elf_file.local_symbols(library.file, _SYMBOLS)

    def find(self) -> Iterator[tuple[FunctionHook, int]]:
        """Yields each hook with the address of a slot."""
        this = abi.RESULT_ARGUMENTS  # Both kinds of `Execute` return an object.
        thunks = list(self._classes.vtables("N3xla3cpu5ThunkE"))
        dots = (each for each in thunks if each.name == "xla::cpu::DotThunk")
        for index in (index for dot in dots for index in self._indexes(dot, _RUN_THUNK)):
            hook = FunctionHook(is_operator=True, has_modules=True, reading="xla thunk")
            for each in thunks:
                kind = each.name.partition("<")[0].rpartition("::")[2]
                yield replace(hook, name=kind, argument=this), each.slot_address(index)
        for vtable in self._classes.vtables("N3xla4ifrt20PjRtLoadedExecutableE"):
            slots = map(vtable.slot_address, self._indexes(vtable, _NAME))
            if helpers := tuple(map(self._library.word, slots)):
                hook = FunctionHook("jit", reading="xla executable", argument=this, helpers=helpers)
                for index in self._indexes(vtable, _RUN_EXECUTABLE):
                    yield hook, vtable.slot_address(index)
        pool = "N5Eigen15ThreadPoolTemplIN3tsl6thread16EigenEnvironmentEEE"
        for vtable in self._classes.vtables(pool):
            for index in self._indexes(vtable, _SCHEDULE):
                yield FunctionHook(reading="xla task", argument=1), vtable.slot_address(index)

    def _indexes(self, vtable: Vtable, symbol: bytes) -> Iterator[int]:
        """The index of that function in the vtable, if it is there."""
        library = self._library
        for index in range(_MOST_SLOTS):
            function = library.word(vtable.slot_address(index))
            if function - library.image.bias in self._symbols[symbol]:
                yield index
                return
