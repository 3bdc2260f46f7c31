"""A thread that has stopped making progress, alone or across the ranks of a job."""

from collections.abc import Iterator

from liveprof.analysis.findings import hang_of_ranks
from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.stacks.stalls import Cause, Stall, stalls_in
from liveprof.analysis.views.workers import descendants_of
from liveprof.protocol.events.core import SourceLine
from liveprof.text import formatting

KIND = hang_of_ranks.KIND
PERIODS = (Period.RECENT,)

THREADS_NAMED = 3

_WHAT = {
    Cause.HOLDS_GIL: "has been stuck, holding the GIL, for {time} in one call at {place}",
    Cause.LOCK: "has waited {time} for a lock at {place}, and no thread works",
    Cause.DISK: "has waited {time} for a disk or a file server at {place}",
    Cause.DATA: "has waited {time} for a batch at {place}, and no loader works",
    Cause.COLLECTIVE: "has waited {time} in a collective at {place}",
    Cause.OP: "has slept for {time} in an op at {place}, and no thread works",
    Cause.QUEUE: "has waited {time} at {place}, and no other thread can ever wake it",
}
_ADVICE = {
    Cause.HOLDS_GIL: "Look at that call's input. A regular expression can backtrack without end.",
    Cause.LOCK: "Take locks in one order everywhere, and do not fork while a thread holds one.",
    Cause.DISK: "Check that file system: see `dmesg` and `nfsstat`.",
    Cause.DATA: "See where the loaders stand with `liveprof dump {pid}`. After a fork, one may "
    'wait for a lock for ever: try multiprocessing_context="spawn".',
    Cause.COLLECTIVE: "Attach to the other ranks too, to see which of them has not come.",
    Cause.OP: "See all its threads with `liveprof dump {pid}`. OpenMP can hang after a fork.",
    Cause.QUEUE: "See whether the thread that it waits for has ended early, as after an exception.",
}


def find(case: Case) -> Iterator[Finding]:
    ranks = hang_of_ranks.ranks_beside(case)
    if ranks and hang_of_ranks.is_anyone_waiting(ranks, case.snapshot):
        # Whether or not the job hangs, a rank's wait for the others is nothing of its own.
        if case.process is ranks[min(ranks)]:
            yield from hang_of_ranks.find(case, ranks)
        return
    if stalls := stalls_in(case.process, case.snapshot):
        cause, position = stalls[0]
        advice = _ADVICE[cause].format(pid=case.process.origin.pid)
        evidence, place = _evidence(case, stalls), position.stack.place
        if cause is Cause.DATA and (stuck := _stuck_loader(case)):
            label, place = stuck
            evidence += f" {label.capitalize()} is stuck at {formatting.place(place)}."
        rank = case.process.definition.rank
        blamed = (rank,) if ranks and rank is not None else ()
        yield case.finding(KIND, "", evidence, advice)._replace(place=place, ranks=blamed)


def _stuck_loader(case: Case) -> tuple[str, SourceLine | None] | None:
    """One that is fetching a batch. The others wait for their next task."""
    for loader in descendants_of(case.process, case.snapshot):
        position = loader.position_of(loader.origin.pid)
        if position and position.stack.is_fetching:
            return case.snapshot.labels[loader.origin.source], position.stack.place
    return None


def _evidence(case: Case, stalls: list[Stall]) -> str:
    process, (cause, position) = case.process, stalls[0]
    what = _WHAT[cause].format(
        time=formatting.duration(position.stalled), place=formatting.place(position.stack.place)
    )
    sentences = [f"Thread {process.thread_name(position.tid)} {what}."]
    if cause is Cause.LOCK:
        sentences += (
            f"Thread {process.thread_name(other.tid)} waits for one at "
            f"{formatting.place(other.stack.place)}."
            for other_cause, other in stalls[1:THREADS_NAMED]
            if other_cause is Cause.LOCK
        )
    waiters = [each.tid for each in process.positions if each.activity is Activity.GIL_WAIT]
    if cause is Cause.HOLDS_GIL and waiters:
        names = formatting.listed(list(map(process.thread_name, waiters)), THREADS_NAMED)
        sentences.append(f"Waiting for the GIL: {names}.")
    return " ".join(sentences)
