"""The walker's C library. `src/walker.h` describes each of these names."""

import ctypes
import functools
from ctypes import POINTER, Structure, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum, IntFlag
from pathlib import Path

from liveprof.protocol.events import memory as m

PATH = Path(__file__).with_name("libwalker.so")
NOBODY = 0
KINDS = (*m.TENSOR_KINDS, m.ARRAYS, m.PYTHON, m.ALLOCATOR_CACHE)


class Backing(IntEnum):
    ANONYMOUS, FILE, SHARED = range(3)


class Use(IntEnum):
    DATA, MALLOC, CONSTANTS, SHARED, OTHER = range(5)


class Shape(IntEnum):
    IGNORED, LEAF, STRING, INT, PLAIN, CALLABLE, SUMMED, TYPE, GENERATOR, FRAME = range(10)
    TUPLE, LIST, DICT, ORDERED_DICT, SET, DEQUE, BYTEARRAY, ARRAY, NDARRAY = range(10, 19)
    TENSOR, PARAMETER, OPTIMIZER, FUNCTION_CONTEXT, JAX_ARRAY = range(19, 24)


class NativeClass(IntEnum):
    OTHER, TENSOR, STORAGE, GRAPH_NODE, SAVING_HOOKS = range(5)
    XLA_ARRAY, XLA_BUFFER, XLA_RAW_BUFFER, XLA_OWNED_MEMORY, XLA_ALLOCATION = range(5, 10)


class Link(IntEnum):
    ROOT, ATTRIBUTE, KEY, INDEX, FIELD, LOCAL = range(6)


class Stage(IntEnum):
    NAMED, CONTAINERS, INDIRECT, GRAPHS = range(4)


class Flaw(IntFlag):
    TIME, ROOM, SWAP, TORN = 1, 2, 4, 8


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


PageCallback = ctypes.CFUNCTYPE(None, c_uint64)
Classifier = ctypes.CFUNCTYPE(c_uint32, c_uint64)


class Region(Structure):
    _fields_ = _fields(c_uint64, "start end use")


class PythonLayout(Structure):
    _fields_ = _fields(
        c_int64,
        """minor header type_size type_item_size type_flags type_dict_offset type_shared_keys
        managed_dict dict_keys dict_values keys_count keys_indices values_items
        tuple_items string_state string_width_bit ascii_data compact_data
        generator_frame frame_object_frame frame_code frame_locals
        code_local_count code_stack_size""",
    )


class TorchLayout(Structure):
    _fields_ = _fields(c_uint64, "storage data storage_vtable has_devices")


class Request(Structure):
    _fields_ = (
        *_fields(c_int64, "memory pagemap"),
        ("regions", POINTER(Region)),
        ("region_count", c_uint64),
        ("python", PythonLayout),
        ("torch", TorchLayout),
        *_fields(Classifier, "shape_of class_of"),
        ("on_stray_tensors", PageCallback),
        *_fields(c_uint64, "cpu_time_limit counts_only_copies"),
    )


class Node(Structure):
    _fields_ = (
        *_fields(c_uint64, "object label least_size objects graph_nodes"),
        *_fields(c_uint64, "python_size python_resident native_size"),
        ("parent", c_uint32),
        *_fields(c_uint8, "link depth"),
    )


class Charge(Structure):
    _fields_ = (
        *_fields(c_uint64, "size resident"),
        *_fields(c_uint32, "node previous"),
        ("device", c_uint16),
        *_fields(c_uint8, "kind backing"),
    )


class Result(Structure):
    _fields_ = (
        ("nodes", POINTER(Node)),
        ("node_count", c_uint64),
        ("charges", POINTER(Charge)),
        *_fields(c_uint64, "charge_count flaws"),
    )


_FUNCTIONS: dict[str, tuple[type | None, list[type]]] = {
    "walker_begin": (ctypes.c_bool, [POINTER(Request)]),
    "walker_end": (None, []),
    "walker_add_root": (c_uint32, [c_uint32, c_uint64, c_uint64, c_uint64]),
    "walker_exclude": (None, [c_uint64]),
    "walker_add_globals": (None, [c_uint32, c_uint64]),
    "walker_add_local": (None, [c_uint32, c_uint64, c_uint64]),
    "walker_run": (None, [c_uint32]),
    "walker_find_stray_tensors": (None, [c_uint32]),
    "walker_find_stray_tensors_in": (None, [c_uint32, c_uint64]),
    "walker_add_free_chunks": (None, [c_uint64]),
    "walker_finish": (POINTER(Result), []),
}


@functools.cache
def load() -> ctypes.CDLL:
    """Its calls release our GIL, so stacks are still sampled during a walk."""
    library = ctypes.CDLL(str(PATH))
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
