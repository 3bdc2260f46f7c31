"""CUDA, under any engine: which GPUs a process uses, and whether their kernels are timed."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace

from liveprof.cpython.interpreter import Interpreter
from liveprof.engines import torch_state
from liveprof.engines.cupti_search import cuda_major_version, find_cupti
from liveprof.linux.demangling import demangled
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Notice, OpName
from liveprof.protocol.gpu import KernelTiming
from liveprof.protocol.plan import Cuda
from liveprof.protocol.schema import Event

_LAUNCH_TIMES = "GPU ops show only their launch time."
_STATES = {
    "off": "Kernels are not being timed yet: the process has not started CUDA.",
    "unloadable": "{path} cannot be loaded as CUPTI. Name another with --cupti PATH.",
    "held": "Another profiler holds CUPTI, and is left alone.",
    "failed": "CUPTI fails with error {error}. To try another libcupti, restart the process.",
}
_LINGERING = (
    "The process uses CUDA graphs, which before CUDA 12.6 crash if CUPTI is unloaded. So CUPTI "
    "stays loaded but switched off, and may slow launches until the process ends."
)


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
        """CUPTI itself cannot always tell that torch.profiler is using it, so ask Python."""
        if self.is_timing_possible and not self._is_cupti_free:
            self._is_cupti_free = not torch_state.is_profiling(python)

    def process_batch(self, batch: Batch) -> Batch:
        """Notes the state of the kernel timing. Returns the batch with kernel names demangled."""
        self._timing = next(iter(batch[KernelTiming]), self._timing)
        if all(name.device == "cpu" for name in batch[OpName]):
            return batch
        names = [name._replace(name=demangled(name.name)) for name in batch[OpName]]
        return replace(batch, tables={**batch.tables, OpName: names})

    def events(self) -> list[Event]:
        notices = {
            "gpu": self._why_kernels_are_untimed(),
            "cupti": self._timing.will_linger and _LINGERING,
        }
        return [Notice(topic, text) for topic, text in notices.items() if text]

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
        return f"{_LAUNCH_TIMES} {reason.format(path=self._cupti, error=self._timing.error)}"
