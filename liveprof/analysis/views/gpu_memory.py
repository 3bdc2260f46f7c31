"""Joins each process's account of a GPU with what NVML reports of that GPU."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.rows.memory_account import Part
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.protocol.events import memory as m
from liveprof.protocol.events.gpu import MemoryPool
from liveprof.text import formatting


class GpuMemory(NamedTuple):
    """One process on one GPU."""

    device: str
    pool: MemoryPool | None
    gpu: GpuRow | None
    own: int | None  # All that the driver charges it with.

    @property
    def of_others(self) -> int | None:
        used = self.gpu and self.gpu.state.memory_used
        return None if used is None or self.own is None else max(used - self.own, 0)

    @property
    def fullness(self) -> float | None:
        used, total = (
            (self.gpu.state.memory_used, self.gpu.state.memory_total) if self.gpu else (0, 0)
        )
        return used / total if used is not None and total else None


def gpu_of(process: ProcessSnapshot, device: str, gpus: Sequence[GpuRow]) -> GpuRow | None:
    uuids = {each.uuid for each in process.cuda if each.device == device}
    return next((row for row in gpus if formatting.uuid_digits(row.state) in uuids), None)


def gpu_memory_of(process: ProcessSnapshot, gpus: Sequence[GpuRow]) -> Iterator[GpuMemory]:
    pools = {each.device: each for each in process.pools}
    for device in sorted({*pools, *(each.device for each in process.cuda)}):
        gpu = gpu_of(process, device, gpus)
        own = (
            each.memory for each in (gpu.our_users if gpu else ()) if each.pid == process.origin.pid
        )
        yield GpuMemory(device, pools.get(device), gpu, next(own, None))


def with_rest_of_gpus(process: ProcessSnapshot, gpus: Sequence[GpuRow]) -> ProcessSnapshot:
    """Adds what is outside the allocator: the context, NCCL's buffers and the libraries' own."""
    if not (process.cuda and (account := process.account)):
        return process
    parts = dict(account.parts)
    for device, pool, _, own in gpu_memory_of(process, gpus):
        if pool and (device, m.ALLOCATOR_CACHE) in parts:
            parts |= _brought_up_to(pool, parts)
        counted = (
            pool.reserved if pool else sum(n for part, n in parts.items() if part[0] == device)
        )
        if own is not None:
            parts[device, m.OTHER] = max(own - counted, 0)
    return replace(process, account=account._replace(parts=parts))


def _brought_up_to(pool: MemoryPool, parts: Mapping[Part, int]) -> dict[Part, int]:
    """The walk may be much older than NVML's reading. What has changed since must show too."""
    own = {kind: size for (device, kind), size in parts.items() if device == pool.device}
    if (change := pool.reserved - sum(own.values())) == 0:
        return {}
    of_models = sum(own.values()) - own.get(m.OTHER_TENSORS, 0) - own[m.ALLOCATOR_CACHE]
    if change < 0 and pool.allocated < of_models:  # Only the next walk can tell what has gone.
        return {}
    allocated = max(pool.allocated, of_models)
    sizes = {m.OTHER_TENSORS: allocated - of_models, m.ALLOCATOR_CACHE: pool.reserved - allocated}
    return {(pool.device, kind): size for kind, size in sizes.items()}


def describe(memory: GpuMemory) -> str | None:
    """What its account leaves unsaid."""
    facts, size = [], formatting.size
    if (gpu := memory.gpu) and gpu.state.memory_used is not None:
        facts.append(f"{size(gpu.state.memory_used)} of {size(gpu.state.memory_total)} in use")
        if memory.of_others is not None:
            facts.append(f"{size(memory.of_others)} by other processes")
        elif memory.pool:
            rest = max(gpu.state.memory_used - memory.pool.reserved, 0)
            facts.append(f"{size(rest)} by its context, NCCL or other processes")
    if memory.pool and memory.pool.fragments is not None:
        facts.append(f"{size(memory.pool.fragments)} of the cache is fragments")
    return f"{memory.device}: {', '.join(facts)}." if facts else None
