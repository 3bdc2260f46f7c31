"""What the names of kernels and of CUDA's calls say, and the rows of a GPU's time."""

import functools
from typing import NamedTuple

from liveprof.analysis.model.basics import Origin
from liveprof.protocol.events.core import SourceLine

# The calls in which the host can wait for a GPU. A copy does if the host's memory is not pinned.
GPU_WAITS = (
    *("cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize"),
    *("cudaMemcpy", "cudaMemcpyAsync"),
)
GRAPH_LAUNCH = "cudaGraphLaunch"

# Of NCCL, vLLM, SGLang, PyTorch and FlashInfer. `shim/src/gpu/kernels.c` has the same list.
COLLECTIVE_KERNELS = (
    *("ncclKernel", "ncclDevKernel", "ncclSymk", "cross_device_reduce", "_shot_all_"),
    *("multimem_all_", "allreduce_fusion", "all_reduce_kernel", "AllReduceKernel"),
)
HCCL_KERNEL = "hcom_"  # Only Ascend's traces have these.


@functools.lru_cache(1 << 14)
def is_collective_kernel(name: str) -> bool:
    """Such a kernel runs until all the ranks have arrived, so much of its time can be a wait."""
    return name.startswith(HCCL_KERNEL) or any(part in name for part in COLLECTIVE_KERNELS)


class GpuTimeRow(NamedTuple):
    """One process's use of one GPU, from the start of its first kernel to the end of its last."""

    origin: Origin
    device: str
    duration: int
    busy: int
    communicating: int | None
    overlapped: int | None  # The part of that in which it was computing too.
    long_gaps: int | None

    @property
    def idle(self) -> float:
        return 1 - self.busy / self.duration

    @property
    def overlap(self) -> float | None:
        """The share of its communication that is hidden behind computing."""
        return (self.overlapped or 0) / self.communicating if self.communicating else None


class LaunchRow(NamedTuple):
    """A line that launches a graph, or launches kernels outside any op."""

    op: str
    line: SourceLine | None
    time: int  # On the GPU.
