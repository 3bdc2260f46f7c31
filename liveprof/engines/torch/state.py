"""Reads PyTorch's layouts and settings from its memory. Asking it would start its thread pools."""

from liveprof.cpython.heap import WORD, Heap, UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.linux import abi
from liveprof.protocol.events.core import Role, Settings
from liveprof.protocol.plan import TensorLayout

MAX_DTYPES = 64
MAX_DTYPE_NAME = 23

_UNDEFINED_TENSOR = "_ZN3c1019UndefinedTensorImpl10_singletonE"
# The rank, five sizes, five strides and the offset of a tensor that was never set up.
_UNSET_GEOMETRY = (1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0)
# The offset of the first field of a tensor or a storage, by the offset of the sizes. That field
# follows 2 reference counts, which took a word each up to PyTorch 2.1.
_FIRST_FIELD = {72: 24, 64: 16, 56: 16}

# Each of these functions begins by loading the global that holds the program's thread count.
_THREAD_COUNTS = {
    "intra-op threads": "_ZN2at16init_num_threadsEv",
    "inter-op threads": "_ZN2at23get_num_interop_threadsEv",
}
_SEARCHED_CODE = 64
_MAX_THREADS = 1 << 16
_DEVICE_TYPES = {1: "cuda", 6: "hip", 12: "xpu", 13: "mps", 14: "hpu"}


def device_name(kind: int, index: int) -> str:
    """From the two bytes of a c10::Device."""
    return f"{_DEVICE_TYPES.get(kind, 'device')}:{index}" if kind else "cpu"


def tensor_layout(python: Interpreter, heap: Heap, torch: int) -> TensorLayout:
    """Measures the offsets on the undefined tensor, which always exists."""
    undefined = python.native_symbol("libc10.so", _UNDEFINED_TENSOR)
    for sizes, first_field in _FIRST_FIELD.items():
        if heap.words(undefined + sizes, len(_UNSET_GEOMETRY)) == _UNSET_GEOMETRY:
            offset = sizes + (len(_UNSET_GEOMETRY) - 1) * WORD
            dtype = offset + 2 * WORD  # Past the number of elements.
            names = _dtype_names(heap, torch)
            return TensorLayout(first_field, sizes, offset, dtype, first_field, names)
    raise UnreadableError("a tensor's fields are in an unknown place")


def _dtype_names(heap: Heap, torch: int) -> tuple[str, ...]:
    members = heap.attributes(torch)
    names = {}
    for member in members.values():
        if heap.is_instance(member, members.get("dtype", 0)):
            code = member + heap.layout.header  # The code is 1 byte, and the name follows it.
            names[heap.number(code, 1)] = heap.c_string(code + 1, MAX_DTYPE_NAME)
    return tuple(names.get(code, "") for code in range(MAX_DTYPES))


def thread_settings(python: Interpreter, heap: Heap) -> Settings:
    settings = []
    for name, symbol in _THREAD_COUNTS.items():
        function = python.native_symbol("libtorch_cpu.so", symbol)
        code = heap.read(function, _SEARCHED_CODE) if function else b""
        if variable := next(abi.integers_loaded(code, function), None):
            count = heap.number(variable, 4)
            settings.append((name, str(count) if 0 < count < _MAX_THREADS else "default"))
    return tuple(settings)


def role(python: Interpreter, heap: Heap) -> Role:
    modules = python.modules(heap)
    loader = heap.follow(modules.get("torch.utils.data._utils.worker", 0), "_worker_info", "id")
    rank = _rank(heap, modules.get("torch.distributed.distributed_c10d", 0))
    return Role(rank, heap.count(loader))


def _rank(heap: Heap, distributed: int) -> int | None:
    """A C++ ProcessGroup has its rank beside its size, and Python knows the size."""
    group = heap.follow(distributed, "_world", "_default_pg")
    groups = group and heap.follow(distributed, "_pg_group_ranks")
    if not (groups and (ranks := dict(heap.items(groups)).get(group))):
        return None
    size = len(heap.items(ranks))
    words = heap.words(heap.field(group, 0), 6)[2:]
    pairs = (divmod(word, 1 << 32) for word in words)
    return next((rank for its_size, rank in pairs if rank < its_size == size), None)


def is_profiling(python: Interpreter) -> bool:
    heap = python.heap()
    profiler = python.modules(heap).get("torch.autograd.profiler", 0)
    return python.is_true(heap.follow(profiler, "_is_profiler_enabled"))
