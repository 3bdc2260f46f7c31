"""A hook plan: plain data that tells the shim what to hook. `shim/src/wire/plan.c` reads it."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, NamedTuple


@dataclass(frozen=True)
class Callbacks:
    """The symbols of PyTorch's RecordFunction API, in the library with this soname."""

    library: str
    get_active: str  # Versions without it are refused.
    add: str
    remove: str
    name: str
    is_async: str
    count_inputs: str
    count_outputs: str
    # The gate needs `get_active` and these two: see `shim/src/engines/torch/gate.h`.
    get_callbacks: str
    construct: str
    # These say where the entries are: see `entries.h` beside it.
    bindings: str  # The soname of the library whose calls of ops are entries.
    entry_prefix: str
    evaluate_node: str
    run_nodes: str
    factories: tuple[str, ...] = ()  # Up to two that take sizes and return a new tensor.
    libraries: tuple[int, ...] = ()  # The start of each that is loaded. Any may call ops.


@dataclass(frozen=True)
class Allocator:
    """A `void *allocate(size_t)` and a `void free(void *)` that this library calls by name."""

    library: str
    allocate: str
    free: str


@dataclass(frozen=True)
class TensorLayout:
    """Offsets in a TensorImpl, except `data`, which is in a StorageImpl."""

    storage: int
    sizes: int
    storage_offset: int
    dtype: int
    data: int
    dtypes: tuple[str, ...]  # The name of each code.


@dataclass(frozen=True)
class FrameLayout:
    """Offsets in CPython's structures."""

    frame_path: tuple[int, ...]  # The pointers to follow from a thread state to its frame.
    code: int
    previous: int
    first_local: int
    instruction: int
    instruction_scale: int  # Bytes a unit if `instruction` is a count; 0 if it is a pointer.
    bytecode: int
    file: int
    function: int
    ascii_data: int
    compact_data: int
    callee: int  # The frame's function object. It is 0 before Python 3.12.
    object_type: int
    flags: int  # In a code object.
    context_version: int  # In a thread state.


@dataclass(frozen=True)
class Python:
    """The target's interpreter."""

    library: str  # Its soname, or "" if it is part of the program.
    minor: int
    is_free_threaded: bool
    collector_switch: int  # The offset of the GC's enabled flag on 3.9, which has no call for it.
    frames: FrameLayout


@dataclass(frozen=True)
class LineFilter:
    """Asks for the Python line of each tensor, and the module of each sampled call."""

    skipped: tuple[str, ...] = ()  # Frames in files with these prefixes are passed over.
    module_methods: tuple[str, ...] = ()  # In those files, these take a module as `self`.
    library_marks: tuple[str, ...] = ()  # A path with one of these in it is not the user's.


@dataclass(frozen=True)
class Cuda:
    """Asks which GPUs the target uses, and with the path of a libcupti, times their kernels."""

    cupti: str = ""


class ModulePlace(NamedTuple):
    """Identifies a module by its address and its type's, or by a parameter's storage and data."""

    address: int
    detail: int
    offset: int
    module: str


ON_PYTHONS_HEAP = 0  # Such a slot must last for as long as the interpreter.


class Slot(NamedTuple):
    """A pointer through which a function is called."""

    library: int  # The address where it starts, or ON_PYTHONS_HEAP.
    address: int
    resting_value: int  # What it holds with no hook: the function, or its lazy-binding stub.


# What a function hook reads from each call.
HookReading = Literal[
    "",
    "allocation",  # `argument` is the size, and the result is the address.
    "free",  # `argument` is the address.
    "free by reference",  # `argument` points at the address.
    "memory report",  # It is c10's `reportMemoryUsageToProfiler`.
    "failure report",  # It is c10's `reportOutOfMemoryToProfiler`.
    "shape",  # `argument` is a std::vector of sizes, and the dtype is at `offset` in `this`.
    "search",  # `argument` is a search for tokens. Its beam size is at `offset`, if that is set.
    "tokens",  # One step of a search: the number of rows is at `offset` in `argument`.
    "name",  # A better name than `name` is at `offset` in `argument`.
    "ort kernel",  # See `shim/src/engines/ort_kernels.h`.
    "team",  # It is `GOMP_parallel`.
    "step",  # It is timed as a step called `label`.
    "destruction",  # It destroys `argument`, which is a root module.
    "session end",  # It destroys a session of ONNX Runtime, and so its kernels.
    "python dispatch",  # PyTorch passes an op to Python. See `shim/src/engines/torch/tracing.h`.
    # `shim/src/engines/ggml/` reads the next 5.
    "ggml graph",  # It runs `argument`, after any backend. A `label` says that it may be Whisper's.
    "ggml node",  # A thread starts on a node. A `label` names the op.
    "ggml barrier",
    "ggml free",  # `argument` is a buffer.
    "llama batch",  # `argument` points at a `llama_batch`.
    # `shim/src/engines/xla/` reads the next 3, whose `argument` is the object in their name.
    "xla executable",
    "xla thunk",
    "xla task",
]
_COUNTING_WORK = ("step", "search", "tokens", "llama batch")


@dataclass(frozen=True)
class FunctionHook:
    """A function of any signature. `argument` is the index of an integer register, from 0."""

    name: str = ""  # The name of the op. A function with no name is not timed.
    engine: str = ""  # Ops of one name in two engines are two ops.
    is_operator: bool = False  # Allocations inside it are charged to it, not to its callees.
    merges: bool = False  # A call from an op of the same name is part of that call.
    has_modules: bool = False
    label: str = ""  # Makes `this` a module with this label, inside the caller's module.
    is_root: bool = False  # That module needs no module around it.
    role: str = ""  # Is given to the threads that call it.
    is_opaque: bool = False  # It is a probe, so it may be tiny, or take or return wide vectors.
    is_on_gpu: bool = False  # It allocates on a GPU, whose number follows `argument`.
    caches_names: bool = False  # For "ort kernel". The plan must have a "session end" too.
    reading: HookReading = ""
    argument: int = 0
    offset: int = 0
    helpers: tuple[int, ...] = ()  # The addresses of the engine's functions that the reading calls.
    dtypes: tuple[str, ...] = ()  # The name of each code.
    function: int = 0
    slots: tuple[Slot, ...] = ()


class TimedFunction(NamedTuple):
    """A Python function, for the `instrument` request.

    One with the role "asgi" or "wsgi" serves a request, and "stream end" closes a WSGI response.
    A "background" one runs after an ASGI response. When a "loader" returns, the shim looks again
    for all the functions that it was asked for.
    """

    name: str  # As "module:qualname".
    role: Literal[
        "span", "range start", "range end", "asgi", "wsgi", "stream end", "background", "loader"
    ] = "span"
    variables: tuple[str, ...] = ()  # Those that the shim reads for that role, in its order.

    @property
    def module(self) -> str:
        return self.name.partition(":")[0]


@dataclass(frozen=True)
class HookPlan:
    exact: bool = False
    ranges: bool = False  # Whether to count NVTX ranges.
    budget: int = 0  # In millionths of the target's time. With 0, every call is traced.
    slow_ticks: bool = False  # Asks for 1 tick a second instead of 2.
    lossless: bool = False  # A simulator is to wait while this viewer is behind.
    functions: tuple[FunctionHook, ...] = ()
    callbacks: Callbacks | None = None
    allocator: Allocator | None = None
    tensors: TensorLayout | None = None
    python: Python | None = None
    lines: LineFilter | None = None
    cuda: Cuda | None = None
    modules: tuple[ModulePlace, ...] | None = None

    def __or__(self, other: "HookPlan") -> "HookPlan":
        """This plan, with the other's functions, and each part that it lacks."""
        lacking = [field.name for field in fields(self) if getattr(self, field.name) is None]
        taken = {name: getattr(other, name) for name in lacking}
        return replace(self, **taken, functions=self.functions + other.functions)

    def for_counting_work(self, *, has_labels: bool) -> "HookPlan":
        """Only what counts steps and tokens. PyTorch's labels bring the timing of its ops along."""
        kept = (each for each in self.functions if each.reading in _COUNTING_WORK)
        return HookPlan(functions=tuple(kept), callbacks=self.callbacks if has_labels else None)

    def as_message(self) -> dict[str, Any]:
        long_parts = {"modules": self.modules, "functions": list(map(vars, self.functions))}
        return asdict(replace(self, modules=None, functions=())) | long_parts
