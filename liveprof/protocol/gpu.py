"""The events of GPUs. All that `events.py` says holds for these too. Shares run from 0 to 1.

A kernel is an op on a device such as `cuda:0`, and its caller is the op that launched it. So is a
copy, of the kind "copy".
"""

from typing import NamedTuple

from liveprof.protocol.schema import counter, event, level

NO_DRIVER = "no NVIDIA driver"  # As a host's `gpu_problem`.


# The process scope. One source at a time carries the readings of all its host's GPUs.


@level("gpu_state")
class GpuState(NamedTuple):
    """One reading of a GPU, or of a MIG instance. `label` is NVML's index, as in "0.1"."""

    uuid: str
    label: str
    name: str
    problem: str | None = None  # Why it has no figures.
    utilization: float | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    watts: float | None = None
    watts_limit: float | None = None
    temperature: int | None = None
    sm_clock: int | None = None  # In MHz.
    max_sm_clock: int | None = None
    memory_clock: int | None = None
    graphics_clock: int | None = None
    throttles: tuple[str, ...] | None = None
    pcie_sent: float | None = None  # Bytes a second.
    pcie_received: float | None = None
    sm_activity: float | None = None
    tensor_activity: float | None = None
    dram_activity: float | None = None
    memory_utilization: float | None = None
    encoder: float | None = None
    decoder: float | None = None
    memory_temperature: int | None = None
    fan: float | None = None
    performance_state: int | None = None
    processes: int | None = None


@level("gpu_user")
class GpuUser(NamedTuple):
    """Comes with each reading. Unless `is_local`, the pid is of a namespace that we cannot see."""

    uuid: str
    pid: int
    is_local: bool
    name: str | None
    memory: int | None
    utilization: float | None


# The hooks scope.


@level("cuda_device")
class CudaDevice(NamedTuple):
    """A GPU that the process has a context on. `uuid` is 32 hex digits."""

    device: str
    uuid: str


@level("kernel_timing")
class KernelTiming(NamedTuple):
    """Level. `state` is "off", "on", "unloadable", "held" or "failed", and `error` is CUPTI's."""

    state: str
    error: int
    will_linger: bool  # CUPTI cannot be taken out again safely.


@counter("gpu_time", key=("op",))
class GpuTime(NamedTuple):
    """Of what an op launched itself, and of that with all that its callees launched."""

    op: int
    self_time: int
    total_time: int


@counter("gpu_busy", key=("device",))
class GpuBusy(NamedTuple):
    """From the start of the first kernel or copy to the end of the last, and in any."""

    device: str
    duration: int
    busy: int


@level("memory_pool")
class MemoryPool(NamedTuple):
    """An allocator's own figures, which include what came before the hooks."""

    device: str
    allocated: int
    reserved: int


@event("out_of_memory")
class OutOfMemory(NamedTuple):
    """An allocation failed. Each holder is an op, a line, and its live tensors and bytes then."""

    device: str
    requested: int
    allocated: int | None
    reserved: int | None
    op: int
    line: int
    holders: tuple[tuple[int, int, int, int], ...]
