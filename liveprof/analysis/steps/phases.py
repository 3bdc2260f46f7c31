"""Divides a process's wall time into the phases of its steps.

The hooks time 3 regions exactly: the loader's label, the backward nodes and the optimizer's labels.
Samples divide each of those, and the rest of the time, among the phases.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set

from liveprof.analysis.model.rows.activities import BACKWARD_NODE
from liveprof.analysis.model.rows.stacks import Sample, Stack
from liveprof.analysis.model.rows.steps import Phase, Step
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.steps import gpu_gaps
from liveprof.protocol.events.core import OPTIMIZER_STEP
from liveprof.protocol.events.gpu import GpuPhase
from liveprof.protocol.events.stacks import SampleRounds

LOADER_LABEL, OPTIMIZER_LABEL = "enumerate(DataLoader)#", "Optimizer."
# A region's samples overrule its timing if they differ by this much, and by this many deviations.
LEAST_DISAGREEMENT, DEVIATIONS = 0.05, 4

_NODE = re.compile(r"(\w+?)Backward\d*$")
_MATMULS = {"matmul", "linear"}  # These go by another name in the backward pass.
_REGIONS = {
    LOADER_LABEL: Phase.DATA,
    BACKWARD_NODE: Phase.BACKWARD,
    OPTIMIZER_LABEL: Phase.OPTIMIZER,
}
_REST = Phase.OTHER  # As a region.


def steps_of(metrics: Metrics) -> Iterator[Step]:
    """At most one: the program's own, or else the optimizer's, or else an engine's runs."""
    order = {"step": 0, OPTIMIZER_STEP: 1}
    steps = (each for each in metrics.spans if each.kind == "step")
    if span := min(steps, key=lambda each: order.get(each.times.name, len(order)), default=None):
        on_host = phases_of(metrics)
        on_gpu = on_host and _on_gpus(metrics, on_host)
        yield Step(span, on_gpu or on_host, is_on_gpu=bool(on_gpu))


def phases_of(metrics: Metrics) -> Mapping[Phase, float] | None:
    if not (metrics.hooked and any(op.engine == "pytorch" for op in metrics.ops)):
        return None
    timed = {region: time / metrics.hooked for region, time in _timed_regions(metrics).items()}
    shares = _by_samples(metrics, timed) if metrics.samples else _by_ops(metrics, timed)
    whole = sum(shares.values()) or 1
    return {phase: shares.get(phase, 0.0) / whole for phase in Phase}


def _on_gpus(metrics: Metrics, on_host: Mapping[Phase, float]) -> Mapping[Phase, float] | None:
    """A kernel counts for the phase that launched it, and a gap for the host's phase then."""
    busy = metrics.counters.by_key(GpuPhase, "time")
    if not (busy and any(2 * each.duration >= metrics.hooked for each in metrics.gpu_times)):
        return None
    times = {phase: float(busy.get(phase.value, 0)) for phase in Phase}
    for row in metrics.gpu_times:
        sampled: Counter[Phase] = Counter()
        for each in gpu_gaps.samples_in_gaps(metrics, row.device):
            sampled[each.stack.phase or Phase.OTHER] += each.time
        long_gaps = (row.long_gaps or 0) if sampled.total() else 0
        for phase in Phase:
            times[phase] += long_gaps * sampled[phase] / (sampled.total() or 1)
            times[phase] += (row.duration - row.busy - long_gaps) * on_host[phase]
    whole = sum(times.values()) or 1
    return {phase: time / whole for phase, time in times.items()}


def loop_thread(metrics: Metrics) -> int:
    times: Counter[int] = Counter()
    for tid, stack, _, time in metrics.samples:
        times[tid] += time * (stack.phase in (Phase.FORWARD, Phase.BACKWARD, Phase.OPTIMIZER))
    return max(times, key=lambda tid: (times[tid], tid == metrics.origin.pid), default=0)


def samples_of_loop(metrics: Metrics) -> list[Sample]:
    loop = loop_thread(metrics)
    return [each for each in metrics.samples if each.tid == loop and each.stack.is_read]


def region_of_op(name: str) -> Phase | None:
    return next((each for start, each in _REGIONS.items() if name.startswith(start)), None)


def _timed_regions(metrics: Metrics) -> dict[Phase, int]:
    """An optimizer may call a closure with the whole step in it, which is not its own time."""
    times = dict.fromkeys(_REGIONS.values(), 0)
    for op in metrics.ops:
        region = region_of_op(op.name)
        for caller, _, time in op.callers if region else ():
            if region and "Backward" not in (caller or ""):
                times[region] += time
                times[Phase.OPTIMIZER] -= time * (caller or "").startswith(OPTIMIZER_LABEL)
    return {region: max(time, 0) for region, time in times.items()}


def _by_ops(metrics: Metrics, timed: Mapping[Phase, float]) -> dict[Phase, float]:
    """With no stacks, all the other ops are taken for the forward pass."""
    in_ops = sum(op.self_time for op in metrics.ops if op.device == "cpu") / metrics.hooked
    forward = max(in_ops - sum(timed.values()), 0)
    return {**timed, Phase.FORWARD: forward, Phase.OTHER: max(1 - forward - sum(timed.values()), 0)}


def _by_samples(metrics: Metrics, timed: Mapping[Phase, float]) -> dict[Phase, float]:
    nodes = (_NODE.search(op.name) for op in metrics.ops if op.name.startswith(BACKWARD_NODE))
    differentiated = {each[1].lower() for each in nodes if each}
    differentiated |= _MATMULS if differentiated else set()
    times: dict[Phase, Counter[Phase]] = defaultdict(Counter)
    for _, stack, _, time in samples_of_loop(metrics):
        times[_region_of(stack)][stack.phase or _phase_of_op(stack, differentiated)] += time
    whole = sum(each.total() for each in times.values()) or 1
    rounds = metrics.counters.sum(SampleRounds, "rounds") or 1
    sizes = {
        region: _likelier(share, times[region].total() / whole, rounds)
        for region, share in timed.items()
    }
    sizes[_REST] = max(1 - sum(sizes.values()), 0)
    shares: dict[Phase, float] = defaultdict(float)
    for region, size in sizes.items():
        parts = +times[region] or Counter([region])
        for phase, time in parts.items():
            shares[phase] += size * time / parts.total()
    return shares


def _likelier(timed: float, sampled: float, rounds: int) -> float:
    """A label may be another thread's, as a GPU's backward nodes are, or may not have ended yet."""
    share = min(max(timed, sampled), 0.5)
    noise = math.sqrt(share * (1 - share) / rounds)
    return sampled if abs(timed - sampled) > LEAST_DISAGREEMENT + DEVIATIONS * noise else timed


def _region_of(stack: Stack) -> Phase:
    if stack.phase is Phase.BACKWARD and (stack.ops or stack.is_blurred):
        return Phase.BACKWARD
    return stack.label or _REST


def _phase_of_op(stack: Stack, differentiated: Set[str]) -> Phase:
    """Outside any module, an op is part of the forward pass if it has a node, as a loss does."""
    names = (each.removeprefix("aten::").replace("_", "") for each in stack.ops[:1])
    return Phase.FORWARD if any(each in differentiated for each in names) else Phase.OTHER
