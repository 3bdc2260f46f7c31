"""Free memory on a full GPU, in pieces that the allocator can neither use nor return."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.kernels import GRAPH_LAUNCH
from liveprof.analysis.model.rows.memory import OutOfMemoryRow
from liveprof.analysis.views.gpu_memory import GpuMemory, gpu_memory_of
from liveprof.text import formatting

KIND = "fragmentation"
PERIODS = tuple(Period)

LEAST_SHARE, LEAST_BYTES = 0.2, 128 << 20  # Of what is reserved.
NEARLY_FULL = 0.8  # With more room than this leaves, fragments do no harm.

_SETTING = "PYTORCH_CUDA_ALLOC_CONF"
_EXPANDABLE = "expandable_segments:True"
_ALREADY_SET = (
    "Its segments are expandable already. Pad batches to a few sizes, or use smaller ones."
)


def find(case: Case) -> Iterator[Finding]:
    process = case.process
    is_expandable = any(_EXPANDABLE in value for _, value in process.definition.settings)
    advice = _ALREADY_SET if is_expandable else f"Set {_SETTING}={_EXPANDABLE}."
    for memory in gpu_memory_of(process, case.snapshot.gpus):
        failures = [e for e in process.out_of_memory if e.device == memory.device and _had_room(e)]
        if failures and not _may_be_in_graphs(case, memory, failures[-1]):
            finding = case.finding(KIND, memory.device, _of_failure(failures[-1]), advice)
            yield finding._replace(place=failures[-1].line)
        elif found := _of_pool(memory, is_a_snapshot=not process.origin.pid):
            yield case.finding(KIND, memory.device, found[0], advice)._replace(stake=found[1])


def _free_in(failure: OutOfMemoryRow) -> int:
    """The allocator has returned every whole segment that it can by then."""
    return (failure.reserved or 0) - (failure.allocated or 0)


def _had_room(failure: OutOfMemoryRow) -> bool:
    return _free_in(failure) >= max(failure.requested, LEAST_BYTES)


def _may_be_in_graphs(case: Case, memory: GpuMemory, failure: OutOfMemoryRow) -> bool:
    """A graph keeps a pool of its own, whose whole segments look free but are never returned."""
    pool, ops = memory.pool, case.process.metrics[Period.TOTAL].ops
    has_graphs = (pool and pool.private_pools) or any(op.name == GRAPH_LAUNCH for op in ops)
    return bool(has_graphs) and ((pool and pool.fragments) or 0) < failure.requested


def _of_failure(failure: OutOfMemoryRow) -> str:
    return (
        f"{failure.device} had no room for {formatting.size(failure.requested)} at "
        f"{formatting.line(failure.line)}, although {formatting.size(_free_in(failure))} of the "
        f"{formatting.size(failure.reserved)} reserved was free, in smaller pieces."
    )


def _of_pool(memory: GpuMemory, *, is_a_snapshot: bool) -> tuple[str, float] | None:
    """The evidence, and the share of the memory that is at stake.

    A snapshot does not say how full the GPU was, but people take one when memory is short.
    """
    if not ((pool := memory.pool) and pool.fragments):
        return None
    if pool.retries:
        retries = formatting.counted(pool.retries, "time")
        pressure = f"The allocator has had to empty its cache {retries}."
    elif (memory.fullness or 0) >= NEARLY_FULL:
        pressure = f"The GPU is {formatting.percent(memory.fullness)} full."
    elif is_a_snapshot and pool.retries is None:
        pressure = "That matters if the GPU is nearly full, which a snapshot does not say."
    else:
        return None
    if pool.fragments < max(LEAST_SHARE * pool.reserved, LEAST_BYTES):
        return None
    evidence = (
        f"{formatting.size(pool.fragments)} of the {formatting.size(pool.reserved)} reserved on "
        f"{pool.device} is free, but in pieces between live tensors. {pressure}"
    )
    return evidence, pool.fragments / pool.reserved
