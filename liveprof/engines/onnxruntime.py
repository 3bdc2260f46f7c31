"""ONNX Runtime: each kernel's `Compute`, with its node and inputs, and its allocators."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from liveprof.cpython.heap import WORD
from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.adapter import NativeAdapter
from liveprof.engines.library import Library, grouped_by_hook
from liveprof.engines.vtables import Classes
from liveprof.linux import abi
from liveprof.protocol.plan import ON_PYTHONS_HEAP, FunctionHook, HookPlan, Slot

KNOWN_VERSIONS = (1, 17), (1, 32)  # The slots and offsets below hold in these versions.
COMPUTE, INFO_OFFSET = 2, 8
DESTRUCTORS = (0, 1)
ASK_THE_TYPE = "?"  # As a hook's name, it has the shim ask for the op's type. That needs 1.24.
API_RUN = 9
RUN_METHODS = ("run", "run_with_iobinding", "run_with_ort_values")
BINDINGS = "onnxruntime.capi.onnxruntime_pybind11_state"
DTYPES = (
    *("", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
)

_RUN = FunctionHook(reading="step", label="run")
_ALLOCATORS = re.compile(r"onnxruntime::(CPUAllocator|\w*Arena)")
_PROVIDER = re.compile(r"libonnxruntime_providers_(?!shared)")
_MIN_API_LENGTH = 200
_NEIGHBOURHOOD_BITS = 16


class OnnxRuntimeAdapter(NativeAdapter):
    name = "onnxruntime"
    module = "onnxruntime"
    library = re.compile(r"/(onnxruntime_pybind11_state|libonnxruntime(-\w+)?\.so)[^/]*$")

    def __init__(self) -> None:
        super().__init__()
        self._runs: list[FunctionHook] = []
        self._has_other_provider = False

    def plan(self) -> HookPlan:
        return super().plan() | HookPlan(functions=tuple(self._runs))

    def query_python(self, python: Interpreter, called_models: Collection[int]) -> None:
        """Python calls each method of the C++ session through a pointer in its `PyMethodDef`."""
        heap = python.heap()
        if self._runs or not (bindings := python.imported(heap, BINDINGS)):
            return
        members = heap.attributes(heap.follow(bindings, "InferenceSession"))
        slots = []
        for method in filter(None, map(members.get, RUN_METHODS)):
            function = heap.field(method, 0)
            if heap.type_name(function) == "builtin_function_or_method":
                pointer = heap.field(function, 0) + WORD
                slots.append(Slot(ON_PYTHONS_HEAP, pointer, heap.number(pointer)))
        self._runs = grouped_by_hook(
            (replace(_RUN, function=each.resting_value), each) for each in slots
        )

    def hooks_in(self, library: Library, loaded: Sequence[Library]) -> Iterable[FunctionHook]:
        classes = Classes(library)
        api, self.version = next(_find_api(library, classes), (0, None))
        is_known = self.is_version(*KNOWN_VERSIONS)
        if not is_known:
            self.warn_of_unknown_version(
                "ops go by their C++ class, with no nodes, shapes or memory"
            )
        if any(_PROVIDER.match(each.name) for each in loaded):
            self._has_other_provider = True
            self.notices["providers"] = (
                "Only the nodes and memory of ONNX Runtime's CPU provider are shown."
            )
        session_ends = list(self._session_ends(classes)) if is_known else []
        hook_sites = list(self._kernels(classes, api if is_known else 0, bool(session_ends)))
        if not hook_sites:
            self.notices["kernels"] = "ONNX Runtime's ops are not shown: this build has no RTTI."
        elif is_known and not self._has_other_provider:  # Its arenas would pass for the CPU's.
            hook_sites += self._allocators(classes)
        hook_sites += session_ends
        if api and not library.name.startswith("onnxruntime_pybind11"):
            hook_sites.append((_RUN, api + WORD * API_RUN))
        slots = ((hook, library.slot(address)) for hook, address in hook_sites)
        return grouped_by_hook(
            (replace(hook, function=slot.resting_value), slot) for hook, slot in slots
        )

    def _session_ends(self, classes: Classes) -> Iterator[tuple[FunctionHook, int]]:
        for vtable in classes.vtables("N11onnxruntime16InferenceSessionE"):
            for index in DESTRUCTORS:
                yield FunctionHook(reading="session end"), vtable.slot_address(index)

    def _kernels(
        self, classes: Classes, api: int, caches_names: bool
    ) -> Iterator[tuple[FunctionHook, int]]:
        hook = FunctionHook(is_operator=True, caches_names=caches_names)
        if api:
            this = abi.RESULT_ARGUMENTS  # `Compute` returns a Status.
            hook = replace(hook, reading="ort kernel", argument=this, offset=INFO_OFFSET)
            hook = replace(hook, has_modules=True, helpers=(api,), dtypes=DTYPES)
        knows_types = self.is_version((1, 24), KNOWN_VERSIONS[1])
        for vtable in classes.vtables("N11onnxruntime8OpKernelE"):
            own_name = vtable.name.partition("<")[0].rpartition("::")[2]
            yield (
                replace(hook, name=ASK_THE_TYPE if knows_types else own_name),
                vtable.slot_address(COMPUTE),
            )

    def _allocators(self, classes: Classes) -> Iterator[tuple[FunctionHook, int]]:
        has_streams = self.is_version((1, 23), KNOWN_VERSIONS[1])
        allocating, freeing = ((2, 4), 5) if has_streams else ((2,), 3)
        for vtable in classes.vtables("N11onnxruntime10IAllocatorE"):
            if _ALLOCATORS.fullmatch(vtable.name):
                yield FunctionHook(reading="free", argument=1), vtable.slot_address(freeing)
                for index in allocating:
                    yield FunctionHook(reading="allocation", argument=1), vtable.slot_address(index)


def _find_api(library: Library, classes: Classes) -> Iterator[tuple[int, str]]:
    """Yields the address of the C API's table, and the version.

    The Python module does not export the table, so it is found as a long run of pointers to code.
    Elsewhere, 2 adjacent pointers lead to nearby functions that return the table and the version.
    """
    tables: set[int] = set()
    neighborhoods: Counter[int] = Counter()
    address = classes.start
    for is_code, group in itertools.groupby(classes.words, library.has_code_at):
        words = list(group)
        if is_code and len(words) >= _MIN_API_LENGTH:
            tables.update(range(address, address + 8 * len(words), 8))
            neighborhoods.update(word >> _NEIGHBOURHOOD_BITS for word in set(words))
        address += 8 * len(words)
    for get_api, get_version in itertools.pairwise(classes.words):
        if all(neighborhoods[word >> _NEIGHBOURHOOD_BITS] for word in (get_api, get_version)):
            found = (
                (table, library.linking.text_at(text))
                for table in tables.intersection(_addresses_taken(library, get_api, 64))
                for text in _addresses_taken(library, get_version, 12)
            )
            yield from (each for each in found if re.fullmatch(r"1\.\d+\.\d+\S*", each[1]))


def _addresses_taken(library: Library, function: int, size: int) -> Iterator[int]:
    return abi.addresses_taken(library.read(function, size), function)
