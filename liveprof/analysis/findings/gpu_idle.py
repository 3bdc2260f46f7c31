"""A GPU that mostly waits, although the host works without a pause."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import LEAST_DURATION, Case, Finding
from liveprof.analysis.findings.gpu_throttled import gpus_of, mean_of
from liveprof.analysis.findings.thread_settings import demand_of
from liveprof.analysis.model.basics import Period
from liveprof.text import formatting

KIND = "gpu-idle"
PERIODS = tuple(Period)
IDLE_STAKE = 0.5  # A finding that names the cause of the same time should come first.

LEAST_IDLE = 0.5
WITHOUT_A_PAUSE = 0.7  # Of the time. Below this, it may just be a server with little to do.


def find(case: Case) -> Iterator[Finding]:
    metrics = case.metrics
    if metrics.hooked < LEAST_DURATION or case.is_loading or not (idleness := _idleness(case)):
        return
    thread = max(metrics.threads, key=demand_of, default=None)
    ready = demand_of(thread) if thread else 0
    loader = sum(op.total_time for op in metrics.ops if "DataLoader" in op.name) / metrics.hooked
    stepping = (
        sum(span.times.total_time for span in metrics.spans if span.kind == "step") / metrics.hooked
    )
    in_ops = case.time_in_ops or 0
    if loader >= 0.25:
        cause = f"{formatting.percent(loader)} of the time goes to waiting for the DataLoader"
        advice = "Raise the DataLoader's num_workers, and set pin_memory=True."
    elif max(ready, stepping) < WITHOUT_A_PAUSE:
        return
    elif in_ops >= 0.4:
        rate = sum(op.rate or 0 for op in metrics.ops if op.device == "cpu")
        cause = f"the host is busy with {formatting.number(rate)} ops a second"
        advice = 'Use larger batches, or CUDA graphs: torch.compile(mode="reduce-overhead").'
    else:
        cause = f"the host spends {formatting.percent(1 - in_ops)} of the time outside any op"
        advice = "Move that work to other processes. In the Threads tab, p shows what it is."
    # A process may hold a context on a GPU that it does not use, so all must be idle.
    name, idle = min(idleness.items(), key=lambda pair: pair[1])
    if LEAST_IDLE <= idle < 1:
        yield case.finding(
            KIND,
            "",
            f"{name} is idle {formatting.percent(idle)} of the time, while {cause}.",
            advice,
        )._replace(stake=idle * IDLE_STAKE)


def _idleness(case: Case) -> dict[str, float]:
    """Prefers the timed kernels, which are exact and leave out the GPU's other users."""
    timed = (each for each in case.metrics.gpu_busy if each.duration >= case.metrics.hooked / 2)
    percents = ((row, mean_of(case, row, "utilization")) for row in gpus_of(case))
    return {each.device: 1 - each.busy / each.duration for each in timed} or {
        f"GPU {row.state.label}": 1 - percent / 100
        for row, percent in percents
        if percent is not None
    }
