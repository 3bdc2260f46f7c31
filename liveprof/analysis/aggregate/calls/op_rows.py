"""Turns the counts of one period into a row for each op and each module."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Origin
from liveprof.analysis.model.deferred import Deferred
from liveprof.analysis.model.history import NO_HISTORY
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.rows.ops import CallEdge, InputRow, ModuleRow, OpRow, Share, SpanRow
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.windows.window import per_second
from liveprof.protocol import latency
from liveprof.protocol.events.core import (
    WORK_UNIT,
    CallSample,
    ModuleTime,
    NestedTime,
    OpCalls,
    OpLatency,
    OpWork,
)
from liveprof.protocol.events.gpu import GpuTime
from liveprof.protocol.events.services import CallOutcomes

Edge = tuple[int, int]  # An op and its caller.
DetailT = TypeVar("DetailT", bound=Hashable)


class OpRows:
    """It is given copies, so that rows can be made from them while more batches come in."""

    def __init__(
        self,
        metrics: Metrics,
        names: Names,
        samples: Mapping[int, Sequence[CallSample]],
        trend: Sequence[Mapping[int, float]],
    ) -> None:
        self._metrics, self._names, self._samples, self._trend = metrics, names, samples, trend
        self._column = metrics.counters.by_key
        self._calls: Mapping[Edge, int] = self._column(OpCalls, "calls")
        self._total_times: Mapping[Edge, int] = self._column(OpCalls, "total_time")

    @property
    def has_ops(self) -> bool:
        return any(self._names.op(op).kind == "op" for op, _ in (*self._calls, *self._total_times))

    def ops(self) -> list[OpRow]:
        rows = [self._row(op) for op in self._callers if self._names.op(op).kind == "op"]
        return sorted(
            rows, key=lambda row: (-row.self_time, row.name, row.device, row.engine or "")
        )

    def spans(self) -> list[SpanRow]:
        rows = [
            SpanRow(kind, self._row(op), NO_HISTORY, *self._outcomes(op))
            for op in self._callers
            if (kind := self._names.op(op).kind) != "op"
        ]
        return sorted(rows, key=lambda row: (-row.times.total_time, row.times.name, row.kind))

    def _outcomes(self, op: int) -> list[int]:
        is_known = op in self._column(CallOutcomes, "calls")
        fields = ("exceptions", "awaiting") if is_known else ()
        return [self._column(CallOutcomes, field).get(op, 0) for field in fields]

    @cached_property
    def _callers(self) -> dict[int, dict[int, int]]:
        """With the total time for each."""
        return _by_op({**dict.fromkeys(self._calls, 0), **self._total_times})

    @cached_property
    def _modules(self) -> dict[int, dict[int, int]]:
        return _by_op(self._column(ModuleTime, "self_time"))

    @cached_property
    def _self_times(self) -> dict[int, int]:
        return {
            op: sum(times.values())
            for op, times in _by_op(self._column(OpCalls, "self_time")).items()
        }

    @cached_property
    def _gpu_times(self) -> list[Mapping[int, int]]:
        return [self._column(GpuTime, name) for name in ("self_time", "total_time")]

    @cached_property
    def _device_times(self) -> dict[str, int]:
        times: dict[str, int] = defaultdict(int)
        for op, time in self._self_times.items():
            times[self._names.op(op).device] += time
        return times

    def _row(self, op: int) -> OpRow:
        name, callers, self_time = (
            self._names.op(op),
            self._callers[op],
            self._self_times.get(op, 0),
        )
        count = sum([self._calls.get((op, caller), 0) for caller in callers])
        histogram = self._column(OpLatency, "buckets").get(op, {})
        maxima = self._column(OpCalls, "longest")
        slowest = max([maxima.get((op, caller), 0) for caller in callers])
        longest = latency.longest(histogram, slowest if histogram or slowest else None)
        is_scaled = self._metrics.is_scaled and (name.kind, name.device) == ("op", "cpu")
        has_estimated_calls, has_estimated_time = (
            is_scaled or any((op, caller) in self._column(OpCalls, field) for caller in callers)
            for field in ("estimated_calls", "estimated_time")
        )
        # Unknown for every op while no kernel has been timed.
        gpu_self, gpu_total = self._gpu_times
        has_gpu_time = (gpu_self or gpu_total) and name.device == "cpu"
        summed_time = max(sum(callers.values()), self_time * is_scaled)
        total_time = summed_time - callers.get(op, 0) - self._column(NestedTime, "time").get(op, 0)
        if total_time < summed_time:  # The outermost call may not have ended yet.
            total_time = min(max(total_time, self_time, longest or 0), summed_time)
        flops = self._work(op, "flops", count)
        return OpRow(
            origin=self._metrics.origin,
            name=name.name,
            device=name.device,
            calls=count or None,
            rate=per_second(count, self._metrics.hooked) if count else None,
            self_time=self_time,
            share=self_time / (self._device_times[name.device] or 1),
            total_time=total_time,
            longest=longest if count else None,
            is_sampled=has_estimated_calls or has_estimated_time,
            has_estimated_calls=has_estimated_calls,
            histogram=histogram,
            trend=Deferred(self._trend_of, op),
            callers=Deferred(self._call_edges, op, 0) if count else (),
            callees=Deferred(self._call_edges, op, 1),
            modules=Deferred(self._shares, op, self_time, count, flops),
            inputs=Deferred(self._inputs, op),
            gpu_self=gpu_self.get(op, 0) if has_gpu_time else None,
            gpu_total=gpu_total.get(op, 0) if has_gpu_time else None,
            engine=name.engine,
            shows_engine=self._names.title(op) != name.name,
            nested_time=summed_time - total_time,
            flops=flops,
            moved_bytes=flops and self._work(op, "bytes", count),
        )

    def _work(self, op: int, field: str, calls: int) -> int | None:
        """It is unknown unless the shapes of every sampled call could be read."""
        sampled = self._column(OpWork, "known_calls").get(op)
        if not (calls and sampled) or op in self._column(OpWork, "unknown_calls"):
            return None
        total: int = self._column(OpWork, field).get(op, 0)
        return total * WORK_UNIT * calls // int(sampled)

    def _trend_of(self, op: int) -> list[float]:
        return [tick.get(op, 0.0) for tick in self._trend]

    @cached_property
    def _edges(self) -> dict[tuple[int, int], list[Edge]]:
        """By an op, and which end of the edge it is."""
        edges = defaultdict(list)
        for edge in ((op, caller) for op in self._callers for caller in self._callers[op]):
            edges[edge[0], 0].append(edge)
            edges[edge[1], 1].append(edge)
        return edges

    def _call_edges(self, op: int, end: int) -> list[CallEdge]:
        edges = (
            CallEdge(
                self._names.op_name(edge[1 - end]),
                self._calls.get(edge, 0),
                self._total_times.get(edge, 0),
            )
            for edge in self._edges.get((op, end), ())
        )
        return sorted(edges, key=lambda edge: (-edge.total_time, edge.name or ""))

    def _shares(self, op: int, self_time: int, calls: int, flops: int | None) -> list[Share]:
        """Divides the op's time and its FLOPs in the proportions of its sampled calls."""
        sampled = self._modules.get(op, {})

        def of(module: int, field: str) -> Any:
            return self._column(ModuleTime, field).get((op, module))

        whole, all_flops = sum(sampled.values()), sum(of(each, "flops") or 0 for each in sampled)
        scale = calls / (sum(of(each, "sampled_calls") or 0 for each in sampled) or 1)
        shares = (
            Share(
                path,
                self_time * time // whole,
                of(module, "calls"),
                of(module, "total_time"),
                self_time * (of(module, "backward_time") or 0) // whole,
                round((of(module, "forward_calls") or 0) * scale),
                flops * (of(module, "flops") or 0) // all_flops if flops and all_flops else None,
                round((of(module, "output_bytes") or 0) * scale * WORK_UNIT),
            )
            for module, time in sampled.items()
            if (path := self._names.module(module))
        )
        return sorted(shares, key=lambda share: (-share.self_time, share.name))

    def _inputs(self, op: int) -> list[InputRow]:
        alike: dict[Any, list[CallSample]] = defaultdict(list)
        for sample in self._samples.get(op, ()):
            alike[sample.inputs].append(sample)
        rows = (
            InputRow(
                inputs=inputs,
                samples=len(samples),
                mean_time=sum(sample.duration for sample in samples) // len(samples),
                module=self._names.module(samples[-1].module),
            )
            for inputs, samples in alike.items()
        )
        return sorted(rows, key=lambda row: -row.samples * row.mean_time)


def module_rows(origin: Origin, ops: Sequence[OpRow]) -> list[ModuleRow]:
    by_module: dict[str, list[Share]] = defaultdict(list)
    fractions: dict[str, float] = defaultdict(float)
    for op in ops:
        for share in op.modules:
            fractions[share.name] += op.share * share.self_time / (op.self_time or 1)
            by_module[share.name].append(Share(phrases.op_title(op), *share[1:]))
    rows = []
    for path, shares in by_module.items():
        time = sum(share.self_time for share in shares)
        shares.sort(key=lambda share: -share.self_time)
        calls = sum(share.calls or 0 for share in shares) or None
        total = sum(share.total_time or 0 for share in shares) or None
        rows.append(ModuleRow(origin, path, time, fractions[path], tuple(shares), calls, total))
    return sorted(rows, key=lambda row: (-row.self_time, row.path))


def _by_op(counts: Mapping[tuple[int, DetailT], int]) -> dict[int, dict[DetailT, int]]:
    grouped: dict[int, dict[DetailT, int]] = defaultdict(dict)
    for (op, detail), count in counts.items():
        grouped[op][detail] = count
    return grouped
