"""A snapshot as Prometheus metrics. Their names and labels are public. Unknown has no sample."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import Metric

from liveprof.analysis.findings import KINDS, findings_in
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.gpus import GpuRow
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.protocol import latency
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

MAX_WORKERS = 64
MAX_NAMES = 32  # Of ops, and of spans, in one process.
LEADERS = 16  # A name gets its series once it is among this many, and then keeps them.
MAX_POOLS = 16
MAX_LABEL = 120
# Two an octave, from 1 µs to 100 s. Each is an edge of our own buckets too.
BOUNDS = [factor << power for power in range(9, 36) for factor in (2, 3)]

_HELP = {
    "op_latency_seconds": ("histogram", "Total time of each call of an op or kernel"),
    "span_latency_seconds": ("histogram", "Time of each step, span, function or copy"),
    "op_self_seconds": ("counter", "Self time of an op or kernel"),
    "threads": ("gauge", "Threads in a pool"),
    "threads_running_cores": ("gauge", "Time on a core, over the last 10 s"),
    "threads_waiting_cores": ("gauge", "Time ready but with no core, over the last 10 s"),
    "resident_bytes": ("gauge", "Memory of the process"),
    "tensor_live_bytes": ("gauge", "Tensors made since the attach"),
    "tensor_reserved_bytes": ("gauge", "What the allocator has taken from the driver"),
    "tensor_allocated_bytes": ("counter", "All allocations of tensors"),
    "dropped_events": ("counter", "Events that could not be counted"),
    "cost_ratio": ("gauge", "By how much liveprof slows it, over the last 10 s: an estimate"),
    "coverage_ratio": ("gauge", "Time in which ops were seen. Under 1, some were not"),
    "finding": ("gauge", "1 while a finding of this kind holds"),
    "gpu_utilization_ratio": ("gauge", "Time with a kernel running"),
    "gpu_memory_used_bytes": ("gauge", "Memory in use by all processes"),
    "gpu_power_watts": ("gauge", "Power drawn"),
    "gpu_temperature_celsius": ("gauge", "Temperature"),
    "gpu_sm_clock_hertz": ("gauge", "Clock of the SMs"),
    "gpu_throttled": ("gauge", "1 while power or heat holds the clock down"),
}

Key = tuple[str, ...]  # A name, and the labels that go with it.
Labels = dict[str, str]
Sample = tuple[str, str, Labels, float | None]  # A metric, and the suffix of this sample's name.


class Exporter:
    def __init__(self) -> None:
        self._chosen: dict[tuple[int, str], dict[Key, None]] = defaultdict(dict)
        # What a process is called changes as we learn more, but a new label would cut its series.
        self._workers: dict[tuple[str, int], str] = {}

    def of(self, snapshot: Snapshot) -> Iterator[Metric]:
        families = {
            name: Metric(f"liveprof_{name}", text, kind) for name, (kind, text) in _HELP.items()
        }
        for name, suffix, labels, value in self._samples(snapshot):
            if value is not None:
                families[name].add_sample(f"liveprof_{name}{suffix}", labels, value)
        return iter(families.values())

    def _samples(self, snapshot: Snapshot) -> Iterator[Sample]:
        findings = {(each.origin, each.kind) for each in findings_in(snapshot, only_current=True)}
        # Times on a virtual clock are no seconds, so those get no series.
        living = {
            process.origin.source: (process, part.labels[process.origin.source])
            for part in snapshot.parts
            for process in part.processes
            if not process.ending
        }
        names = {_life_of(process): label for process, label in living.values()}
        self._workers = {life: self._workers.get(life, label) for life, label in names.items()}
        self._chosen = defaultdict(
            dict, {owner: kept for owner, kept in self._chosen.items() if owner[0] in living}
        )
        for process, _ in list(living.values())[:MAX_WORKERS]:
            labels = {
                "host": process.definition.host,
                "pid": str(process.origin.pid),
                "worker": self._workers[_life_of(process)],
            }
            yield from () if process.clock.is_virtual else self._calls(process, labels)
            yield from _levels(process, labels)
            for kind in KINDS:
                yield "finding", "", labels | {"kind": kind}, (process.origin, kind) in findings
        for gpu in (on_host := snapshot.in_real_time).gpus:
            yield from _gpu(gpu, on_host.process(gpu.origin).definition.host)

    def _calls(self, process: ProcessSnapshot, labels: Labels) -> Iterator[Sample]:
        metrics, source = process.metrics[Period.TOTAL], process.origin.source
        ops = [((op.name, op.device, op.engine or ""), op) for op in metrics.ops]
        for (name, device, engine), rows in self._bounded(ops, (source, "op")).items():
            own = labels | {"op": name, "device": device, "engine": engine}
            yield from _histogram("op_latency_seconds", own, rows)
            yield "op_self_seconds", "_total", own, sum(op.self_time for op in rows) / SECOND
        spans = [((span.times.name, span.kind), span.times) for span in metrics.spans]
        for (name, kind), rows in self._bounded(spans, (source, "span")).items():
            yield from _histogram(
                "span_latency_seconds", labels | {"span": name, "kind": kind}, rows
            )

    def _bounded(
        self, rows: Sequence[tuple[Key, OpRow]], owner: tuple[int, str]
    ) -> dict[Key, list[OpRow]]:
        """Others get no series. Their sum would fall when one is chosen, and no counter may."""
        chosen, found = self._chosen[owner], defaultdict(list)
        for index, ((name, *details), row) in enumerate(rows):
            key = (formatting.printable(name)[:MAX_LABEL], *details)
            if index < LEADERS and len(chosen) < MAX_NAMES:
                chosen[key] = None
            if key in chosen:
                found[key].append(row)
        return found


def _life_of(process: ProcessSnapshot) -> tuple[str, int]:
    """Identifies a process, and stays the same through an exec."""
    return process.definition.host, process.origin.pid


def _histogram(name: str, labels: Labels, rows: list[OpRow]) -> Iterator[Sample]:
    counts: Counter[int] = Counter()
    for bucket, count in (pair for row in rows for pair in row.histogram.items()):
        counts[bisect.bisect_right(BOUNDS, latency.bucket_start(bucket))] += count
    edges = [*(repr(bound / SECOND) for bound in BOUNDS), "+Inf"]
    for edge, so_far in zip(edges, accumulate(counts[i] for i in range(len(edges))), strict=True):
        yield name, "_bucket", labels | {"le": edge}, so_far
    yield name, "_count", labels, counts.total()
    yield name, "_sum", labels, sum(row.summed_time for row in rows) / SECOND


def _levels(process: ProcessSnapshot, labels: Labels) -> Iterator[Sample]:
    for pool in process.metrics[Period.RECENT].groups[:MAX_POOLS]:
        own = labels | {"pool": formatting.printable(pool.name)[:MAX_LABEL]}
        yield "threads", "", own, pool.threads
        yield "threads_running_cores", "", own, pool.busy
        yield "threads_waiting_cores", "", own, pool.waiting
    for row in process.metrics[Period.TOTAL].memory:
        own = labels | {"device": row.device}
        yield "tensor_live_bytes", "", own, row.live_bytes
        yield "tensor_reserved_bytes", "", own, row.pool and row.pool.reserved
        yield "tensor_allocated_bytes", "_total", own, row.allocated_bytes
    yield "resident_bytes", "", labels, process.resources and process.resources.resident
    recent = process.metrics[Period.RECENT]
    yield "cost_ratio", "", labels, recent.cost
    yield "coverage_ratio", "", labels, recent.coverage if recent.hooked else None
    yield "dropped_events", "_total", labels, process.dropped


def _gpu(row: GpuRow, host: str) -> Iterator[Sample]:
    state = row.state
    levels = {
        "utilization_ratio": state.utilization,
        "memory_used_bytes": state.memory_used,
        "power_watts": state.watts,
        "temperature_celsius": state.temperature,
        "sm_clock_hertz": state.sm_clock and state.sm_clock * 1e6,
        "throttled": None if state.throttles is None else bool(state.throttles),
    }
    for name, value in levels.items():
        yield f"gpu_{name}", "", {"host": host, "gpu": state.label, "uuid": state.uuid}, value
