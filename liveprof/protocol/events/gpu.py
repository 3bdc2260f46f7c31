"""The events of GPUs. All that `core.py` says holds for these too. Shares run from 0 to 1.

A kernel is an op on a device such as `cuda:0`, and its caller is the op that launched it. So is a
copy, of the kind "copy".
"""

from typing import NamedTuple

from liveprof.protocol.schema import STACKS_SCOPE, counter, event, level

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
    """`state` is "off", "on", "unloadable", "unsafe", "held" or "failed". The rest is CUPTI's."""

    state: str
    error: int
    will_linger: bool  # It has been on, and so stays in the process.
    version: int = 0  # From CUDA 13, as in 130401 for 13.4 Update 1. Before that, it is under 100.
    error_name: str | None = None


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
    communicating: int | None = None  # In any collective's kernel,
    computing: int | None = None  # in any other kernel,
    in_kernels: int | None = None  # and in either.
    long_gaps: int | None = None  # The idle time in gaps of 1 ms or more.


@counter("launch_line", key=("op", "line"))
class LaunchLine(NamedTuple):
    """The GPU time of a graph's launches, or of launches outside any op, by their Python line."""

    op: int
    line: int
    time: int


@counter("gpu_phase", key=("phase",))
class GpuPhase(NamedTuple):
    """The time that the GPUs were busy, by the phase of the step that launched the work."""

    phase: str
    time: int


@level("memory_pool")
class MemoryPool(NamedTuple):
    """An allocator's own figures, which include what came before the hooks."""

    device: str
    allocated: int
    reserved: int
    fragments: int | None = None  # Free parts of segments that are in use, and so must be kept.
    retries: int | None = None  # How often it has had to empty its cache to find room.
    private_pools: int | None = None  # As CUDA graphs have them.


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
    owners: tuple[tuple[str, int], ...] = ()  # Paths and bytes, from the last walk before it.
    age_of_owners: int | None = None


# The stacks scope.


@counter("gap_time", key=("tid", "device", "stack", "state"), scope=STACKS_SCOPE)
class GapTime(NamedTuple):
    """The samples that fell into a GPU's long gaps, of the threads that have run ops."""

    tid: int
    device: str
    stack: int
    state: str
    time: int


@event("gap_collection")
class GapCollection(NamedTuple):
    """One of those samples, taken `age` ago, found Python collecting garbage."""

    age: int
