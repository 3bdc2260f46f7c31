"""CUDA, under any engine: which GPUs a process uses, and whether their kernels are timed."""

import contextlib
import os
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from liveprof.cpython.heap import UnreadableError
from liveprof.cpython.interpreter import Interpreter
from liveprof.engines.cupti_search import cuda_major_version, find_cupti
from liveprof.engines.torch import state as torch_state
from liveprof.engines.torch.allocators import TorchAllocators
from liveprof.linux.demangling import demangled
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Notice, OpName, Tick
from liveprof.protocol.events.gpu import CudaDevice, KernelTiming, MemoryPool
from liveprof.protocol.plan import Cuda
from liveprof.protocol.schema import Event

_LAUNCH_TIMES = "GPU ops show only their launch time."
_STATES = {
    "off": "Kernels are not being timed yet. That begins once the process has started CUDA.",
    "unloadable": "{path} cannot be loaded as CUPTI. Name another with --cupti PATH.",
    "unsafe": "This CUPTI, of CUDA 13.0 before Update 1, can deadlock the process and is not used.",
    "held": "Another profiler holds CUPTI, and is left alone.",
    "failed": "CUPTI fails with {error}. To try another libcupti, restart the process.",
}
_LINGERING = (
    "CUPTI is switched off, but it cannot be unloaded safely, and may slow launches until the "
    "process ends."
)
_SLOWING = (
    "Before CUDA 13.4 Update 1, CUPTI takes more and more CPU time in a long trace. Time kernels "
    "for minutes, not for hours."
)
_OTHER_BACKEND = (
    "PyTorch uses {backend} for its GPUs, which reports nothing. The memory account has their "
    "tensors, but the Tensors tab does not, and the allocator's cache is not known."
)
FIRST_STEADY_CUPTI = 130401
LONG_TRACE_SECONDS = 300


class CudaAdapter:
    """It works beside the engines' adapters, and so is not in `ADAPTERS`.

    `root` is where liveprof sees the target's files. `wants_kernels` gives the present state of
    `--kernels`, and `how_to_ask` tells the user how to turn that on.
    """

    def __init__(
        self, root: str, cupti: str | None, wants_kernels: Callable[[], bool], how_to_ask: str
    ) -> None:
        self._root = root
        self._given_cupti = cupti
        self._wants_kernels = wants_kernels
        self._how_to_ask = how_to_ask
        self._libraries: Collection[str] = ()
        self._cupti: str | None = None
        self._has_searched = False
        self._timing = KernelTiming("off", 0, False)
        self._on_since = 0.0
        self._allocators: TorchAllocators | None = None
        self._other_backend: str | None = None
        # Whether torch.profiler leaves CUPTI to us. It is None until checked for this request.
        self._is_cupti_free: bool | None = None

    def set_libraries(self, paths: Collection[str]) -> None:
        self._has_searched &= paths == self._libraries
        self._libraries = paths

    def _has_loaded(self, prefix: str) -> bool:
        return any(os.path.basename(path).startswith(prefix) for path in self._libraries)

    @property
    def is_loaded(self) -> bool:
        return self._has_loaded("libcuda.so")

    @property
    def is_timing_possible(self) -> bool:
        return self._wants_kernels() and self.is_loaded

    def plan(self) -> Cuda | None:
        if not self.is_loaded:
            return None
        if not self._wants_kernels():
            self._is_cupti_free = None
            return Cuda()
        if not self._has_searched:
            self._cupti = find_cupti(self._root, self._libraries, self._given_cupti)
            self._has_searched = True
        may_start = self._is_cupti_free or not self._has_loaded("libtorch_python")
        return Cuda(self._cupti) if self._cupti and may_start else Cuda()

    def query_python(self, python: Interpreter) -> None:
        # CUPTI itself cannot always tell that torch.profiler is using it.
        if self.is_timing_possible and not self._is_cupti_free:
            self._is_cupti_free = not torch_state.is_profiling(python)
        if self.is_loaded and self._has_loaded("libc10_cuda.so"):
            self._allocators = self._allocators or TorchAllocators(python)
            self._other_backend = self._allocators.other_backend()

    def process_batch(self, batch: Batch) -> Batch:
        """Notes the state of the kernel timing. Adds to the batch what the shim cannot know."""
        if self._timing.state != "on":
            self._on_since = time.monotonic()
        self._timing = next(iter(batch[KernelTiming]), self._timing)
        if self._allocators and Tick in batch:
            batch = _with_present_pools(batch, self._allocators)
        if all(name.device == "cpu" for name in batch[OpName]):
            return batch
        names = [name._replace(name=demangled(name.name)) for name in batch[OpName]]
        return replace(batch, tables={**batch.tables, OpName: names})

    def events(self) -> list[Event]:
        is_async = "CudaMallocAsync" in (self._other_backend or "")
        backend = "the cudaMallocAsync backend" if is_async else "a pluggable allocator"
        notices = {
            "gpu": self._why_kernels_are_untimed(),
            "cupti": self._cost_of_cupti(),
            "gpu allocator": self._other_backend and _OTHER_BACKEND.format(backend=backend),
        }
        return [Notice(topic, text) for topic, text in notices.items() if text]

    def _cost_of_cupti(self) -> str | None:
        if self._timing.state == "off" and self._timing.will_linger:
            return _LINGERING
        is_long = time.monotonic() - self._on_since > LONG_TRACE_SECONDS
        is_slowing = self._timing.state == "on" and self._timing.version < FIRST_STEADY_CUPTI
        return _SLOWING if is_long and is_slowing else None

    def _why_kernels_are_untimed(self) -> str | None:
        is_wanted = self._wants_kernels()
        if self._has_loaded("libhsa-runtime"):
            return f"{_LAUNCH_TIMES} Kernels and memory on AMD's GPUs are not supported."
        if not self.is_loaded:
            return "No kernels are timed: the process has not loaded CUDA." if is_wanted else None
        if self._timing.state == "on":
            return None
        if not is_wanted:
            return f"{_LAUNCH_TIMES} For more, {self._how_to_ask}."
        if self._has_searched and not self._cupti:
            major = cuda_major_version(self._libraries)
            package = f"nvidia-cuda-cupti{f'-cu{major}' if major in ('11', '12') else ''}"
            return (
                f"{_LAUNCH_TIMES} No libcupti was found for CUDA {major or 'of its version'}. "
                f"Install {package} with pip, or add --cupti PATH."
            )
        state = "held" if self._is_cupti_free is False else self._timing.state
        reason = _STATES.get(state, _STATES["failed"])
        error = f"{self._timing.error_name or 'an error'} ({self._timing.error})"
        return f"{_LAUNCH_TIMES} {reason.format(path=self._cupti, error=error)}"


def _with_present_pools(batch: Batch, allocators: TorchAllocators) -> Batch:
    """The shim's figures are those of the last allocation, and miss an `empty_cache()` after it."""
    pools = {each.device: each for each in batch[MemoryPool]}
    in_use = {each.device for each in batch[CudaDevice]}  # A fork has only its parent's figures.
    with contextlib.suppress(UnreadableError):
        pools |= {each.device: each for each in allocators.pools() if each.device in in_use}
    return (
        replace(batch, tables={**batch.tables, MemoryPool: [*pools.values()]}) if pools else batch
    )
