"""Takes the probes and timed functions of other viewers out of a shim's batches.

The shim runs the hooks of all its viewers at once, and sends each the same counts.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from liveprof.protocol import merging
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.services import CallOutcomes

_KINDS_BY_OP = (e.OpLatency, e.NestedTime, e.ModuleTime, e.OpWork, e.CallSample, CallOutcomes)
# These are charged to the op that they were made in.
_KINDS_OF_TENSORS = (e.Allocations, e.Tensor, e.AllocationSite)


class OthersOps:
    def __init__(self, is_asked_for: Callable[[e.OpName], bool]) -> None:
        self._is_asked_for = is_asked_for
        self._names: dict[int, e.OpName] = {}  # Of the ops that we have not asked for.
        # The first that each op was seen with. It must not change, or totals would not add up.
        self._callers: dict[int, int] = {}

    def remove_from(self, batch: Batch) -> Batch:
        """A probe's self time goes back to its caller, and its callees become that caller's."""
        self._names |= {name.id: name for name in batch[e.OpName]}
        self._names = {op: name for op, name in self._names.items() if not self._is_asked_for(name)}
        if not (others := self._names):
            return batch
        for row in batch[e.OpCalls]:
            self._callers.setdefault(row.op, row.caller)
        tables: dict[Any, Sequence[Any]] = dict(batch.tables)
        tables[e.OpCalls] = merging.combined(e.OpCalls, self._own_calls(batch))
        for kind in _KINDS_BY_OP:
            tables[kind] = [row for row in tables.get(kind, ()) if row.op not in others]
        for charged in _KINDS_OF_TENSORS:
            tables[charged] = [
                row._replace(op=self._own(row.op)) for row in tables.get(charged, ())
            ]
        tables[e.ThreadCalls] = [
            row._replace(stack=tuple(call for call in row.stack if call[0] not in others))
            for row in batch[e.ThreadCalls]
        ]
        tables[e.Calls] = [self._own_captured_calls(calls) for calls in batch[e.Calls]]
        return replace(batch, tables={kind: rows for kind, rows in tables.items() if rows})

    def _own(self, op: int) -> int:
        """The op itself, or the nearest of its callers that we have asked for, or 0."""
        for _ in range(len(self._names) + 1):
            if op not in self._names:
                return op
            op = self._callers.get(op, 0)
        return 0

    def _own_calls(self, batch: Batch) -> Iterator[e.OpCalls]:
        for row in batch[e.OpCalls]:
            caller = self._own(row.caller)
            if row.op not in self._names:
                yield row._replace(caller=caller)
            elif caller in self._callers:
                outer = self._own(self._callers[caller])
                yield e.OpCalls(caller, outer, 0, row.self_time, 0, 0, 0, row.estimated_time)

    def _own_captured_calls(self, calls: e.Calls) -> e.Calls:
        kept = [index for index, op in enumerate(calls.ops) if op not in self._names]
        return e.Calls(*(tuple(column[index] for index in kept) for column in calls))
