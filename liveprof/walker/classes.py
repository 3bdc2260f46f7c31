"""What the objects of each class are: Python's classes, and the engines' in C++."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.walker.library import NativeClass, Shape

MAX_KEPT = 1 << 16
_IS_COLLECTED = 1 << 14
_MAX_BASES = 8

_NAMES = {
    # A module is a root of its own, and a weak reference keeps nothing.
    Shape.IGNORED: "module weakref weakproxy weakcallableproxy weakref.ReferenceType "
    "weakref.ProxyType weakref.CallableProxyType",
    Shape.STRING: "str",
    Shape.INT: "int",
    Shape.PLAIN: "functools._lru_list_elem",
    Shape.CALLABLE: "function method builtin_function_or_method functools.partial",
    Shape.SUMMED: "code functools._lru_cache_wrapper",
    Shape.TYPE: "type",
    Shape.GENERATOR: "generator coroutine async_generator",
    Shape.FRAME: "frame",
    Shape.TUPLE: "tuple",
    Shape.LIST: "list",
    Shape.DICT: "dict",
    Shape.ORDERED_DICT: "collections.OrderedDict",
    Shape.SET: "set frozenset",
    Shape.DEQUE: "collections.deque",
    Shape.BYTEARRAY: "bytearray",
    Shape.ARRAY: "array.array",
    Shape.NDARRAY: "numpy.ndarray",
    Shape.TENSOR: "torch._C.TensorBase torch._C._TensorBase",
    Shape.PARAMETER: "torch.nn.parameter.Parameter",
    Shape.OPTIMIZER: "torch.optim.optimizer.Optimizer",
    Shape.FUNCTION_CONTEXT: "torch._C._FunctionBase",
    Shape.JAX_ARRAY: "jaxlib._jax.ArrayImpl",
}
_SHAPES = {name: shape for shape, names in _NAMES.items() for name in names.split()}
_WRITTEN_IN_PYTHON = ("Parameter", "Optimizer", "Module")
_NATIVE_CLASSES = {
    "N3c1010TensorImplE": NativeClass.TENSOR,
    "N3c1011StorageImplE": NativeClass.STORAGE,
    "N5torch8autograd4NodeE": NativeClass.GRAPH_NODE,
    # Checkpointing and offloading keep their tensors behind one of these.
    "N5torch8autograd18SavedVariableHooksE": NativeClass.SAVING_HOOKS,
    "N3xla4ifrt9PjRtArrayE": NativeClass.XLA_ARRAY,
    "N3xla20CommonPjRtBufferImplE": NativeClass.XLA_BUFFER,
    "N3xla12CpuRawBufferE": NativeClass.XLA_RAW_BUFFER,
    "N3xla20CpuDeviceMemoryOwnedE": NativeClass.XLA_OWNED_MEMORY,
    "N3xla12_GLOBAL__N_113AlignedMemoryE": NativeClass.XLA_ALLOCATION,
}


@dataclass
class _Class:
    names: tuple[str, ...]
    shape: Shape
    module: str | None = None  # These two are read when they are first needed.
    slots: dict[int, str] | None = None


class Classes:
    """Remembers its answers from one walk to the next. Set `heap` anew for each.

    The walker calls `shape_of` and `class_of`, so those two never raise.
    """

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self._known: dict[tuple[int, int, int], _Class] = {}
        self._classes: dict[int, NativeClass] = {}

    def names(self, obj: int) -> tuple[str, ...]:
        """Those of its class, and of all that it derives from."""
        return self._class(obj).names

    def module(self, obj: int) -> str:
        """The module that defines its class, or "" if that is written in C."""
        known = self._class(obj)
        if known.module is None:
            known.module = _module_of(self.heap, self.heap.type_of(obj))
        return known.module

    def slot_at(self, obj: int, offset: int) -> str | None:
        known = self._class(obj)
        if known.slots is None:
            known.slots = {at: name for name, at in self.heap.slots(obj).items()}
        return known.slots.get(offset)

    def shape_of(self, obj: int) -> Shape:
        try:
            return self._class(obj).shape
        except UnreadableError:
            return Shape.IGNORED

    def class_of(self, vtable: int) -> NativeClass:
        if vtable not in self._classes:
            self._classes[vtable] = NativeClass.OTHER
            with contextlib.suppress(UnreadableError):
                known = filter(None, map(_NATIVE_CLASSES.get, _native_ancestors(self.heap, vtable)))
                self._classes[vtable] = next(known, NativeClass.OTHER)
        return self._classes[vtable]

    def _class(self, obj: int) -> _Class:
        heap, layout = self.heap, self.heap.layout
        kind = heap.type_of(obj)
        # The address of a freed class is reused, but hardly with those of its name and its MRO.
        key = (kind, heap.number(kind + layout.type_name), heap.number(kind + layout.type_mro))
        if key not in self._known:
            if len(self._known) > MAX_KEPT:
                self._known.clear()
            names = tuple(_full_name(heap, each) for each in heap.ancestors(obj))
            if not names:  # The object has been freed, and something else has its place.
                raise UnreadableError("an object has no class")
            is_collected = heap.number(kind + layout.type_flags) & _IS_COLLECTED
            shapes = (_SHAPES[name] for name in names if name in _SHAPES)
            shape = next(shapes, Shape.PLAIN if is_collected else Shape.LEAF)
            self._known[key] = _Class(names, shape)
        return self._known[key]


def _full_name(heap: Heap, kind: int) -> str:
    name = heap.class_name(kind)
    return f"{_module_of(heap, kind)}.{name}" if name in _WRITTEN_IN_PYTHON else name


def _module_of(heap: Heap, kind: int) -> str:
    return heap.string(heap.follow(kind, "__module__")) or ""


def _native_ancestors(heap: Heap, vtable: int) -> Iterator[str]:
    """The mangled names of a C++ class and of its first bases, from its RTTI."""
    if heap.number(vtable - 2 * WORD):  # In a vtable, this is the offset to the whole object.
        return
    info = heap.number(vtable - WORD)
    for _ in range(_MAX_BASES):
        yield heap.c_string(heap.number(info + WORD), 64)
        # With several bases, their count stands where the only base would.
        count = heap.number(info + 2 * WORD) >> 32
        info = heap.number(info + (3 if 0 < count <= _MAX_BASES else 2) * WORD)
