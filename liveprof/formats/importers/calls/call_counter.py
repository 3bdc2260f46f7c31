"""Counts one process's calls from a trace, by the same rules as the shim."""

import operator
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from liveprof.formats.importers.calls.gpu_counter import GpuCounter
from liveprof.formats.importers.calls.work import UNKNOWN, Work
from liveprof.protocol import latency
from liveprof.protocol.events import core as e
from liveprof.protocol.schema import Event

SAMPLES_PER_OP = 4  # The limit is for each tick.
MAX_DEPTH = 512
_CALLS_PER_BATCH = 1 << 15


@dataclass(slots=True, eq=False)
class Call:
    thread: int
    start: int
    end: int
    op: int
    module: int
    inputs: e.Inputs
    work: Work | None
    caller: int = 0
    owner: int = 0  # The op that its allocations count for.
    self_time: int = 0
    is_stacked: bool = False


class CallCounter:
    def __init__(self, names: Sequence[e.OpName], threads: Mapping[int, e.Thread]) -> None:
        self._names = names
        self._threads = threads
        self._gpus = GpuCounter(names)
        self._are_operators = [_is_operator(each.name) for each in names]
        self._defined: set[int] = set()
        self._stacks: dict[int, list[Call]] = defaultdict(list)
        self._switched: dict[int, int] = {}  # When each thread's innermost call last changed.
        self._captured = [array("q") for _ in e.Calls._fields]
        self._work_left: dict[int, Work] = {}  # What did not fill a unit in earlier ticks.
        self._start_tick()

    def _start_tick(self) -> None:
        self._edges: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        self._nested: Counter[int] = Counter()
        self._buckets: dict[int, Counter[int]] = defaultdict(Counter)
        self._nodes: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0, 0])
        self._work: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        self._samples: dict[int, list[e.CallSample]] = defaultdict(list)

    def owner(self, thread: int) -> int:
        stack = self._stacks[thread]
        return stack[-1].owner if stack else 0

    def launch(self, thread: int, correlation: int) -> None:
        self._gpus.note_launch(correlation, tuple(each.op for each in self._stacks[thread]))

    def begin(
        self,
        thread: int,
        start: int,
        end: int,
        op: int,
        correlation: int,
        module: int,
        inputs: e.Inputs,
        work: Work | None,
    ) -> Call:
        call = Call(thread, start, end, op, module, inputs, work, 0, op)
        name, stack = self._names[op - 1], self._stacks[thread]
        if name.device != "cpu":
            call.caller = self._gpus.add(name, start, end, correlation)
        elif correlation:
            self.launch(thread, correlation)
        if name.kind != "op":
            return call
        if name.device != "cpu" or len(stack) == MAX_DEPTH:  # Kernels call nothing.
            call.self_time = end - start
            return call
        self._account_self_time(thread, start)
        if stack and end <= (parent := stack[-1]).end:
            call.caller = parent.op
            if self._are_operators[parent.op - 1]:
                call.owner = parent.owner
        call.is_stacked = True
        stack.append(call)
        return call

    def _account_self_time(self, thread: int, now: int) -> None:
        """Time goes to the innermost call, so that self times add up however calls overlap."""
        if stack := self._stacks[thread]:
            stack[-1].self_time += now - self._switched[thread]
        self._switched[thread] = now

    def _unstack(self, call: Call) -> None:
        """Also counts the time of a call that runs inside another call of the same op.

        Direct recursion is left out, since the edge from the op to itself already shows it.
        """
        self._account_self_time(call.thread, call.end)
        stack, op = self._stacks[call.thread], call.op
        if call.caller != op:
            for outer in stack:
                if outer.op == op:
                    if outer is not call:
                        self._nested[op] += call.end - call.start
                    break
        stack.remove(call)

    def end(self, call: Call) -> None:
        if call.is_stacked:
            self._unstack(call)
        op, total = call.op, call.end - call.start
        sums = self._edges[op, call.caller]
        sums[0] += 1
        sums[1] += call.self_time
        sums[2] += total
        if total > sums[3]:
            sums[3] = total
        self._buckets[op][latency.bucket_of(total)] += 1
        if call.module:
            node = self._nodes[op, call.module]
            node[:] = node[0] + call.self_time, node[1] + 1, node[2] + total
        if call.inputs and len(samples := self._samples[op]) < SAMPLES_PER_OP:
            samples.append(e.CallSample(op, call.module, total, call.inputs))
        if call.work:
            counts = (0, 1, 0, 0) if call.work == UNKNOWN else (1, 0, *call.work)
            self._work[op] = list(map(operator.add, self._work[op], counts))
        tids, ops, starts, durations = self._captured
        tids.append(self._threads[call.thread].inner_tid)
        ops.append(op)
        starts.append(call.start)
        durations.append(total)

    def _take_work(self) -> Iterator[e.OpWork]:
        for op, (known, unknown, *amounts) in self._work.items():
            flops, moved = map(operator.add, amounts, self._work_left.get(op, (0, 0)))
            self._work_left[op] = flops % e.WORK_UNIT, moved % e.WORK_UNIT
            yield e.OpWork(op, known, unknown, flops // e.WORK_UNIT, moved // e.WORK_UNIT)

    def take_tick(self, now: int) -> list[Event]:
        stacks = {thread: stack for thread, stack in self._stacks.items() if stack}
        used = {*self._buckets, *(call.op for stack in stacks.values() for call in stack)}
        events: list[Event] = [
            *(self._names[op - 1] for op in used - self._defined),
            *(e.OpCalls(*edge, *sums) for edge, sums in self._edges.items()),
            *map(e.NestedTime._make, self._nested.items()),
            *(e.OpLatency(op, latency.encode(counts)) for op, counts in self._buckets.items()),
            *(e.ModuleTime(*pair, *sums) for pair, sums in self._nodes.items()),
            *self._take_work(),
            *self._gpus.take_tick(),
            *(sample for samples in self._samples.values() for sample in samples),
            *(
                e.ThreadCalls(
                    self._threads[thread].inner_tid, tuple((c.op, now - c.start) for c in stack)
                )
                for thread, stack in stacks.items()
            ),
        ]
        self._defined |= used
        self._start_tick()
        return events

    def take_capture(self, now: int, duration: int) -> Iterator[list[Event]]:
        tids, ops, starts, durations = self._captured
        self._captured = [array("q") for _ in e.Calls._fields]
        names = [self._names[op - 1] for op in set(ops)]
        for index in range(0, len(ops), _CALLS_PER_BATCH):
            part = slice(index, index + _CALLS_PER_BATCH)
            ages = tuple(now - start for start in starts[part])
            yield [
                e.Calls(tuple(tids[part]), tuple(ops[part]), ages, tuple(durations[part])),
                *names,
            ]
            names = []
        if ops:
            yield [e.Capture(duration, len(ops), is_full=False)]


def _is_operator(name: str) -> bool:
    """True for a name such as `aten::mm`, and False for a backward node or a label."""
    _, separator, rest = name.partition("::")
    return bool(separator) and ":" not in rest and " " not in rest
