"""The last that was seen of processes that failed: for the text report, and as a command ends."""

from collections.abc import Iterator

from liveprof.analysis.model import phrases
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.views import memory_account
from liveprof.protocol.events import memory as m
from liveprof.text import formatting

PROCESSES_SHOWN = 3
PARTS_SHOWN, OWNERS_SHOWN, THREADS_SHOWN = 4, 3, 3


def lines(snapshot: Snapshot, *, only_out_of_memory: bool = False) -> Iterator[str]:
    """The first to fail comes first, since that often takes the others with it."""
    failed = [
        each
        for each in snapshot.in_real_time.processes
        if phrases.has_failed(each)
        if not only_out_of_memory
        or each.out_of_memory
        or (each.ended and each.ended.is_out_of_memory)
    ]
    for process in sorted(failed, key=lambda each: each.time)[:PROCESSES_SHOWN]:
        yield ""
        yield phrases.ending(process) or ""
        yield from (f"  {line}" for line in _last_seen(process))
    if len(failed) > PROCESSES_SHOWN:
        yield f"{len(failed) - PROCESSES_SHOWN} more processes have failed."


def _last_seen(process: ProcessSnapshot) -> Iterator[str]:
    for failure in process.out_of_memory[-1:]:
        ago = formatting.duration(process.time - failure.time)
        yield f"{ago} before, {phrases.failure(failure)}"
    if process.resources and process.resources.resident:
        yield f"Last resident: {formatting.size(process.resources.resident)}"
    if account := process.account:
        parts = [(size, kind) for (device, kind), size in account.parts.items() if device == m.HOST]
        largest = (f"{kind} {formatting.size(size)}" for size, kind in sorted(parts)[::-1] if size)
        ago = formatting.duration(process.time - account.time)
        yield f"Account, {ago} before: {', '.join(list(largest)[:PARTS_SHOWN])}"
    if owners := memory_account.owners_of([process])[:OWNERS_SHOWN]:
        sizes = (
            f"{path} {formatting.size(size)}" + f" on {device}" * (device != m.HOST)
            for device, path, size in (each.owner[:3] for each in owners)
        )
        yield f"Owners: {', '.join(sizes)}"
    for position in [each for each in process.positions if each.stack.place][:THREADS_SHOWN]:
        name = process.thread_name(position.tid)
        yield f"Last sample of {name}: {formatting.place(position.stack.place)}"
