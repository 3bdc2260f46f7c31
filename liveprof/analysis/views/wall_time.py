"""Turns times into shares of a job's wall time."""

from collections.abc import Iterable, Sequence

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.snapshot import ProcessSnapshot


def doing_the_work(processes: Sequence[ProcessSnapshot]) -> Sequence[ProcessSnapshot]:
    """Those whose wall time is the job's: no launcher and no loader, unless there is no other."""
    workers = [
        each
        for each in processes
        if each.loader is None and not each.retired_loaders and each.metrics[Period.TOTAL].ops
    ]
    return [each for each in workers if _takes_steps(each)] or workers or processes


def _takes_steps(process: ProcessSnapshot) -> bool:
    return any(span.kind == "step" for span in process.metrics[Period.TOTAL].spans)


def ops_by_wall_time(
    ops: Iterable[OpRow], processes: Sequence[ProcessSnapshot], period: Period
) -> list[OpRow]:
    """With several ranks, a share is that of the mean rank. Threads in parallel can pass 100%."""
    wall_time = sum(each.metrics[period].hooked for each in doing_the_work(processes))
    if not wall_time or any(each.clock.is_virtual for each in processes):
        return list(ops)
    return [op._replace(share=op.self_time / wall_time) for op in ops]
