"""The table of CTranslate2's own `dump_profiling`. It has no heading, and no room for a note."""

from collections import Counter
from collections.abc import Sequence

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.errors import LiveprofError
from liveprof.text import formatting


def render(snapshot: Snapshot, problems: Sequence[str]) -> str:
    snapshot = snapshot.in_real_time
    if snapshot.clock.is_virtual:
        raise LiveprofError("The ct2 format is in milliseconds, and a simulation has none.")
    own: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    available = 0  # Replicas run side by side.
    for metrics in (process.metrics[Period.TOTAL] for process in snapshot.processes):
        available += metrics.hooked * max(metrics.replicas, 1) if metrics.ops else 0
        timed_on_gpu = [op for op in metrics.ops if op.gpu_total is not None]
        for op in timed_on_gpu or metrics.ops:
            name = formatting.printable(phrases.op_title(op))
            own[name] += op.self_time if op.gpu_self is None else op.gpu_self
            totals[name] += op.total_time if op.gpu_total is None else op.gpu_total
    width, so_far, lines = max(map(len, own), default=0), 0, []
    for name, time in own.most_common():
        so_far += time
        shares = (f"{each / (available or 1):7.2%}" for each in (time, totals[name], so_far))
        lines.append(f"{' '.join(shares)} {name:<{width}} {time / 1e6:.2f}ms\n")
    return "".join(lines)
