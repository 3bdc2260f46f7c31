"""Makes one tick of two. A histogram of twice the calls is hardly larger, so this halves a file."""

import operator
from collections.abc import Iterable
from typing import Any

from liveprof.protocol import events as e
from liveprof.protocol import gpu, latency
from liveprof.protocol import simulation as sim
from liveprof.protocol.batch import Batch

# How many leading fields name a counter, and how each of the others is combined.
_COUNTERS: dict[Any, tuple[int, tuple[Any, ...]]] = {
    e.Tick: (0, (operator.add,) * 4),
    e.OpCalls: (2, (*(operator.add,) * 3, max)),
    e.NestedTime: (1, (operator.add,)),
    e.OpLatency: (1, (latency.added,)),
    e.ModuleTime: (2, (operator.add,) * 3),
    e.TeamTimes: (1, (operator.add,) * 2),
    sim.Cycles: (0, (operator.add,)),
    sim.TensorRequests: (1, (operator.add,) * 4),
    sim.ChannelRequests: (1, (operator.add,) * 4),
    sim.CoreTime: (1, (operator.add,)),
    gpu.GpuTime: (1, (operator.add,) * 2),
    gpu.GpuBusy: (1, (operator.add,) * 2),
    e.Tokens: (0, (operator.add,)),
    e.Allocations: (2, (operator.add,) * 4),
    e.MemoryGaps: (1, (operator.add,) * 2),
    e.MemoryLevel: (1, (lambda _, live: live, max)),
}
_LEVELS: tuple[Any, ...] = (e.ThreadCalls, e.ThreadRole, e.Holding, e.Engine, sim.Simulation)
_LEVELS += (gpu.CudaDevice, gpu.KernelTiming, gpu.MemoryPool)


def is_tick(batch: Batch) -> bool:
    return e.Tick in batch and batch.keyframe is None


def merged(earlier: Batch, later: Batch) -> Batch:
    """Both are ticks of the hooks of one source."""
    tables = {kind: [*earlier[kind], *later[kind]] for kind in {**earlier.tables, **later.tables}}
    for kind in tables.keys() & _COUNTERS.keys():
        tables[kind] = _combined(kind, tables[kind])
    for level in _LEVELS:
        tables[level] = list(later[level])
    tables[sim.Layer] = [
        *(each for each in earlier[sim.Layer] if each.end is not None),
        *later[sim.Layer],
    ]
    wait = max(later.time - earlier.time, 0)
    aged = (tensor._replace(age=tensor.age + wait) for tensor in earlier[e.Tensor])
    # A live tensor is listed again when more is known of it.
    latest = {(each.id, each.lifetime): each for each in (*aged, *later[e.Tensor])}
    tables[e.Tensor] = list(latest.values())
    return Batch(later.source, later.time, {kind: rows for kind, rows in tables.items() if rows})


def _combined(kind: Any, rows: Iterable[Any]) -> list[Any]:
    width, combiners = _COUNTERS[kind]
    values: dict[Any, Any] = {}
    for row in rows:
        key, new = row[:width], row[width:]
        if old := values.get(key):
            new = [combine(a, b) for combine, a, b in zip(combiners, old, new, strict=True)]
        values[key] = new
    return [kind(*key, *rest) for key, rest in sorted(values.items())]
