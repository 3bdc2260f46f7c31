"""Tells a thread that is stuck from one that waits for work, or is in a long but healthy call."""

import re
from enum import Enum, auto
from typing import NamedTuple

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import ThreadPosition
from liveprof.analysis.model.snapshot import ProcessSnapshot, Snapshot
from liveprof.analysis.views.workers import descendants_of
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import stacks as states

LEAST_STALL = 10 * SECOND
LEAST_DISK_STALL = 60 * SECOND  # A single `fsync` of a large file can take a long while.
LEAST_WORK = 0.1  # In cores, or as a share of one thread's time.

_WAITS_FOR_A_THREAD = re.compile(r"/python[^/]*/(queue\.py:|threading\.py:join$)")
# Any other native thread might call into Python, as a server's does when a request comes.
_PASSIVE_POOLS = ("liveprof", "openmp", "openblas", "jemalloc", "pt_autograd", "cuda")
_WORK = (Activity.OPS, Activity.PYTHON, Activity.NATIVE, Activity.GC, Activity.COMPILE, Activity.IO)


class Cause(Enum):
    """The one that explains the most comes first."""

    HOLDS_GIL = auto()
    LOCK = auto()
    DISK = auto()
    DATA = auto()
    COLLECTIVE = auto()
    OP = auto()
    QUEUE = auto()


class Stall(NamedTuple):
    cause: Cause
    position: ThreadPosition


def stalls_in(process: ProcessSnapshot, snapshot: Snapshot) -> list[Stall]:
    """The most telling comes first."""
    stalled = [each for each in process.positions if each.stalled >= LEAST_STALL]
    found = [Stall(cause, each) for each in stalled if (cause := _cause(each, process, snapshot))]
    return sorted(found, key=lambda each: (each.cause.value, -each.position.stalled))


def may_be_hanging(process: ProcessSnapshot) -> bool:
    """A thread has stalled, but not yet for long enough to tell."""
    return any(
        LEAST_STALL / 4 <= each.stalled < LEAST_STALL
        and (
            each.activity is not Activity.IDLE
            or each.is_taking_lock
            or each.holds_gil
            or (each.waits_without_timeout and each.tid == process.origin.pid)
        )
        for each in process.positions
    )


def is_working(process: ProcessSnapshot) -> bool:
    """Whether it has used a core or a disk of late. A thread that is stuck may have, too."""
    metrics = process.metrics[Period.RECENT]
    stalled = {each.tid for each in process.positions if _is_asleep_for_long(each)}
    work = sum(s.time for s in metrics.samples if s.activity in _WORK and s.tid not in stalled)
    return (metrics.cpu or 0) >= LEAST_WORK or work > LEAST_WORK * metrics.sampled


def _is_asleep_for_long(position: ThreadPosition) -> bool:
    return position.stalled >= LEAST_STALL and position.state in (states.LOCK_WAIT, states.ASLEEP)


def _cause(position: ThreadPosition, process: ProcessSnapshot, snapshot: Snapshot) -> Cause | None:
    activity = position.activity
    if position.state == states.STOPPED:
        return None
    if position.state == states.DISK_WAIT:
        return Cause.DISK if position.stalled >= LEAST_DISK_STALL else None
    if activity is Activity.COLLECTIVE:
        return Cause.COLLECTIVE
    if activity is Activity.PYTHON or (position.holds_gil and activity is Activity.IDLE):
        is_saving = position.stack.is_checkpointing or position.is_serializing
        return None if is_saving else Cause.HOLDS_GIL
    if activity is Activity.DATA_WAIT:
        # Under the Python API the loaders are not watched, so they may well be working.
        loaders = descendants_of(process, snapshot)
        return Cause.DATA if loaders and not any(map(is_working, loaders)) else None
    if not _is_asleep_for_long(position) or is_working(process):
        return None
    if position.is_taking_lock:
        return Cause.LOCK
    if _waits_for_nobody(position, process):
        return Cause.QUEUE
    # A thread also sleeps in an op while it waits for a GPU, and that is work.
    return Cause.OP if activity is Activity.OPS and not process.cuda else None


def _waits_for_nobody(position: ThreadPosition, process: ProcessSnapshot) -> bool:
    """The main thread waits on a queue or for a thread, and no other thread can ever wake up."""
    frames = position.stack.frames[-3:]
    is_waiting = any(_WAITS_FOR_A_THREAD.search(f"{each.file}:{each.function}") for each in frames)
    if position.tid != process.origin.pid or not is_waiting:
        return False
    positions = {each.tid: each for each in process.positions}
    return all(
        other.waits_without_timeout and other.stalled >= LEAST_STALL
        if (other := positions.get(thread.tid))
        else thread.group.startswith(_PASSIVE_POOLS)
        for thread in process.metrics[Period.RECENT].threads
    )
