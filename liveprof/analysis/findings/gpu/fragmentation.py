"""Free memory on a full GPU, in pieces that the allocator can neither use nor return."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.memory import OutOfMemoryRow
from liveprof.analysis.views.gpu_memory import GpuMemory, gpu_memory_of
from liveprof.text import formatting

KIND = "fragmentation"
PERIODS = tuple(Period)

LEAST_SHARE, LEAST_BYTES = 0.2, 128 << 20  # Of what is reserved.
NEARLY_FULL = 0.8  # With more room than this leaves, fragments do no harm.

_SETTING = "PYTORCH_CUDA_ALLOC_CONF"
_EXPANDABLE = "expandable_segments:True"


def find(case: Case) -> Iterator[Finding]:
    process = case.process
    is_expandable = any(_EXPANDABLE in value for _, value in process.definition.settings)
    option = "garbage_collection_threshold:0.8" if is_expandable else _EXPANDABLE
    advice = f"Add {option} to {_SETTING}." if is_expandable else f"Set {_SETTING}={option}."
    for memory in gpu_memory_of(process, case.snapshot.gpus):
        failures = [e for e in process.out_of_memory if e.device == memory.device and _had_room(e)]
        if failures:
            finding = case.finding(KIND, memory.device, _of_failure(failures[-1]), advice)
            yield finding._replace(place=failures[-1].line)
        elif found := _of_pool(memory):
            yield case.finding(KIND, memory.device, found[0], advice)._replace(stake=found[1])


def _free_in(failure: OutOfMemoryRow) -> int:
    """The allocator has returned every whole segment by then, so all of this is fragments."""
    return (failure.reserved or 0) - (failure.allocated or 0)


def _had_room(failure: OutOfMemoryRow) -> bool:
    return _free_in(failure) >= max(failure.requested, LEAST_BYTES)


def _of_failure(failure: OutOfMemoryRow) -> str:
    return (
        f"{failure.device} had no room for {formatting.size(failure.requested)} at "
        f"{formatting.line(failure.line)}, although {formatting.size(_free_in(failure))} of the "
        f"{formatting.size(failure.reserved)} reserved was free, in smaller pieces."
    )


def _of_pool(memory: GpuMemory) -> tuple[str, float] | None:
    """The evidence, and the share of the memory that is at stake."""
    if not ((pool := memory.pool) and pool.fragments):
        return None
    is_short = pool.retries or (memory.fullness or 0) >= NEARLY_FULL
    if not is_short or pool.fragments < max(LEAST_SHARE * pool.reserved, LEAST_BYTES):
        return None
    pressure = (
        f"The allocator has had to empty its cache {formatting.counted(pool.retries, 'time')}."
        if pool.retries
        else f"The GPU is {formatting.percent(memory.fullness)} full."
    )
    evidence = (
        f"{formatting.size(pool.fragments)} of the {formatting.size(pool.reserved)} reserved on "
        f"{pool.device} is free, but in pieces between live tensors. {pressure}"
    )
    return evidence, pool.fragments / pool.reserved
