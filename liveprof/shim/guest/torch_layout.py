"""Measures where this build of PyTorch keeps a tensor's fields, on a tensor that we know."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

SIZES = (3, 5, 7)
STORAGE_OFFSET = 23
WORD = 8
SIZES_AND_STRIDES_WORDS = 11
DTYPE_CODE_OFFSET = 16  # In a `torch.dtype` object.
MAX_DTYPES = 64


def describe() -> tuple[str, str] | None:
    """Its version and its folder, or None until it has been imported in full."""
    torch = sys.modules.get("torch")
    if torch is None or getattr(torch.__spec__, "_initializing", False):
        return None
    return str(torch.__version__), str(torch.__path__[0])


def thread_settings() -> tuple[tuple[str, str], ...]:
    torch: Any = sys.modules["torch"]
    settings = [("inter-op threads", str(torch.get_num_interop_threads()))]
    # Before 2.6, asking from a new thread would rebuild one of the program's thread pools.
    if tuple(map(int, str(torch.__version__).split(".")[:2])) >= (2, 6):
        settings.insert(0, ("intra-op threads", str(torch.get_num_threads())))
    return tuple(settings)


def measure() -> tuple[int, int, int, int, int, tuple[str, ...]]:
    torch: Any = sys.modules["torch"]
    whole = torch.empty(128, dtype=torch.float64, device="cpu")
    view = whole.as_strided(SIZES, (35, 7, 1), STORAGE_OFFSET)
    storage = view.untyped_storage()._cdata

    sizes = _find(view._cdata, 16, (len(SIZES), *SIZES))
    storage_offset = sizes + SIZES_AND_STRIDES_WORDS * WORD
    dtype = storage_offset + 2 * WORD
    if _words(view._cdata + storage_offset, 2) != (STORAGE_OFFSET, view.numel()):
        raise LookupError("a tensor's fields are in an unknown order")
    for sample in (view, torch.empty(0, dtype=torch.int16, device="cpu")):
        if ctypes.c_uint16.from_address(sample._cdata + dtype).value != _code(sample.dtype):
            raise LookupError("a tensor's dtype is in an unknown place")
    data = _find(storage, 4, (whole.data_ptr(),))
    return _find(view._cdata, 4, (storage,)), sizes, storage_offset, dtype, data, _names(torch)


def _words(address: int, count: int) -> tuple[int, ...]:
    return tuple((ctypes.c_uint64 * count).from_address(address))


def _find(address: int, count: int, wanted: tuple[int, ...]) -> int:
    words = _words(address, count)
    for index in range(count):
        if words[index : index + len(wanted)] == wanted:
            return index * WORD
    raise LookupError("a tensor's fields are in an unknown place")


def _code(dtype: object) -> int:
    return ctypes.c_uint8.from_address(id(dtype) + DTYPE_CODE_OFFSET).value


def _names(torch: Any) -> tuple[str, ...]:
    dtypes = [value for value in list(vars(torch).values()) if type(value) is torch.dtype]
    names = {_code(dtype): str(dtype).rpartition(".")[2][:23] for dtype in dtypes}
    return tuple(names.get(code, "") for code in range(MAX_DTYPES))


def uses_cuda_pools() -> bool:
    """The backend is chosen when the library loads, so asking does not start CUDA."""
    backend = getattr(sys.modules["torch"]._C, "_cuda_getAllocatorBackend", str)
    return bool(backend() == "cudaMallocAsync")


def is_profiling() -> bool:
    return bool(getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False))


def role() -> tuple[int | None, int | None]:
    worker = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
    world = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)
    group = getattr(world, "default_pg", None)
    return None if group is None else group.rank(), None if worker is None else worker.id
