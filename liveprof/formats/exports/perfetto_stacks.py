"""Turns one process's stack samples into slices that nest, as in a flame chart."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.names import Names
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.stacks import flame
from liveprof.analysis.stacks.stack_names import StackNames
from liveprof.analysis.stacks.time_account import Classifier
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.stacks import StackTime

LONGEST_GAP = SECOND // 4  # Across a longer one, no slice goes on.


class Edge(NamedTuple):
    """The start of a slice, or with no step, the end of the innermost one."""

    tid: int
    time: int
    step: flame.Step | None = None


class StackSlices:
    """`names` must have all the names of the recording, since those of ops come late."""

    def __init__(self, process: ProcessSnapshot, names: Names) -> None:
        self._stacks = StackNames(names)
        self._classifier = Classifier(process.metrics[Period.TOTAL].threads)
        self._open: dict[int, list[flame.Block]] = defaultdict(list)
        self._ends: dict[int, int] = {}

    def add(self, batch: Batch) -> Iterator[Edge]:
        self._stacks.add(batch)
        by_thread: dict[int, list[StackTime]] = defaultdict(list)
        for row in () if batch.keyframe else batch[StackTime]:
            by_thread[row.tid].append(row)
        for tid, rows in by_thread.items():
            time = batch.time - sum(row.time for row in rows)
            if time > (last_end := self._ends.get(tid, 0)) + LONGEST_GAP:
                yield from self._change_to(tid, last_end, [])
            else:
                time = last_end
            for row in rows:
                stack = self._stacks.stack(row.stack)
                activity = self._classifier.activity(stack, row.state)
                yield from self._change_to(tid, time, flame.steps_of(stack, activity))
                time += row.time
            self._ends[tid] = time

    def finish(self) -> Iterator[Edge]:
        for tid, end in self._ends.items():
            yield from self._change_to(tid, end, [])

    def _change_to(self, tid: int, time: int, steps: list[flame.Step]) -> Iterator[Edge]:
        before, shared = self._open[tid], 0
        while shared < min(len(before), len(steps)) and before[shared] == steps[shared].block:
            shared += 1
        yield from [Edge(tid, time)] * (len(before) - shared)
        yield from (Edge(tid, time, step) for step in steps[shared:])
        self._open[tid] = [each.block for each in steps]
