"""A GPU that waits for the host, although there is work to do."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.findings.gpu.readings import idleness_of
from liveprof.analysis.model.basics import Period
from liveprof.analysis.steps.gpu_gaps import Cause, IdleShare
from liveprof.text import formatting

KIND = "gpu-idle"
PERIODS = tuple(Period)

LEAST_IDLE = 0.25
IDLE_STAKE = 0.5  # A finding that says more of the same cause should come first.

# What the host does meanwhile, and what to try.
_CAUSES = {
    Cause.DATA: (
        "loads data or waits for it",
        "Raise the DataLoader's num_workers, and set pin_memory=True.",
    ),
    Cause.PYTHON: (
        "runs Python",
        "Move that work to the GPU or to other processes, or queue the next batch before it.",
    ),
    Cause.LAUNCHES: (
        "cannot launch kernels fast enough",
        'Use larger batches, or CUDA graphs: torch.compile(mode="reduce-overhead").',
    ),
    Cause.CPU_OPS: ("runs ops on the CPU", 'Move that model or those tensors with .to("cuda").'),
    Cause.GC: ("collects garbage", "Call gc.freeze() once the model is loaded."),
    Cause.COLLECTIVE: (
        "waits for other ranks",
        "Attach to all the ranks to find the slowest, or pass async_op=True to the collective.",
    ),
    Cause.COMPILE: ("compiles", "Look for shapes that keep changing, with TORCH_LOGS=recompiles."),
    Cause.IO: ("waits for I/O", "Do that I/O in the background, or less often."),
    Cause.NO_WORK: ("sleeps or waits", "Move that wait out of the loop, or to another thread."),
    Cause.UNKNOWN: ("does what no sample has caught", "Leave stack sampling on to see the cause."),
}


def find(case: Case) -> Iterator[Finding]:
    if not (idleness := idleness_of(case)) or idleness.wasted < LEAST_IDLE:
        return
    first = idleness.causes[0]
    evidence = f"{idleness.name} is idle {formatting.percent(idleness.idle)} of the time"
    if idleness.is_timed:
        larger = (each for each in idleness.causes[:2] if 3 * each.share >= first.share)
        parts = (f"{formatting.percent(e.share)} while the host {_doing(e, case)}" for e in larger)
        evidence += f": {', and '.join(parts)}."
    else:
        evidence += f", probably while the host {_doing(first, case)}."
    advice = _CAUSES[first.cause][1] + " --kernels times each gap." * (
        not case.process.metrics[Period.TOTAL].gpu_times
    )
    finding = case.finding(KIND, "", evidence, advice)
    yield finding._replace(place=first.place, stake=idleness.wasted * IDLE_STAKE)


def _doing(share: IdleShare, case: Case) -> str:
    text = _CAUSES[share.cause][0]
    text += f" in {formatting.place(share.place, with_library=False)}" * bool(share.place)
    rate = sum(op.rate or 0 for op in case.metrics.ops if op.device == "cpu")
    return text + f", at {formatting.number(rate)} ops a second" * (share.cause is Cause.LAUNCHES)
