"""A hook plan: plain data that tells the shim what to hook. `shim/src/plan.c` reads it."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple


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
    factories: tuple[str, ...] = ()  # Up to two that take sizes and return a new tensor.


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
    skipped: tuple[str, ...] = ()  # Frames in files with these prefixes are passed over.
    module_methods: tuple[str, ...] = ()  # In those files, these take a module as `self`.


class ModulePlace(NamedTuple):
    """Tells a module: by its own address and its type's, or by a parameter's storage and data."""

    address: int
    detail: int
    offset: int
    module: str


@dataclass(frozen=True)
class HookPlan:
    exact: bool = False
    callbacks: Callbacks | None = None
    allocator: Allocator | None = None
    tensors: TensorLayout | None = None
    frames: FrameLayout | None = None
    modules: tuple[ModulePlace, ...] | None = None

    def __or__(self, other: "HookPlan") -> "HookPlan":
        """This plan, with each part that it lacks taken from the other."""
        lacking = [field.name for field in fields(self) if getattr(self, field.name) is None]
        return replace(self, **{name: getattr(other, name) for name in lacking})

    def as_message(self) -> dict[str, Any]:
        return asdict(replace(self, modules=None)) | {"modules": self.modules}
