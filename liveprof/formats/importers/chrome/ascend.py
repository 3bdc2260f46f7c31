"""The lanes that Ascend's profiler writes as processes, for torch_npu and for MindSpore.

Their events have no category, and a lane's name may come last in the file. So every event without a
category waits here until all have been read.
"""

import re
from collections.abc import Iterator
from typing import Any

from liveprof.formats.importers.calls.trace import MAX_NAME_LENGTH, MAX_THREADS, Trace
from liveprof.formats.importers.chrome.processes import ThreadTable
from liveprof.formats.sorting import Sorter
from liveprof.text import formatting

LAUNCH_FLOW = "async_npu"

_HARDWARE, _HCCL, _RUNTIME, _DERIVED = "Ascend Hardware", "HCCL", "CANN", "Overlap Analysis"
_KERNEL_TASK = re.compile(r"AI_?[A-Z]|MIX_|DSA|KERNEL_|DVPP|$")
_COLLECTIVE_NUMBER = re.compile(r"(?<=[a-zA-Z])_[_\d]+$")
_FLOW_END = -(2**62)  # In the field of a negated duration, it sorts before the kernel it points at.
_DEVICE_BITS = 5  # A lane's pid has its device in the lowest bits, and its place in the next.


def kernel_name(name: str) -> str:
    """Each call of a collective has a number of its own, as in `hcom_allReduce__868_0_1`."""
    return _COLLECTIVE_NUMBER.sub("", name) if name.startswith("hcom_") else name


def correlation_of(flow: dict[str, Any]) -> int:
    return hash(str(flow["id"])) or 1


class Lanes:
    def __init__(self, trace: Trace, threads: ThreadTable) -> None:
        self._trace, self._threads = trace, threads
        self._numbers: dict[tuple[Any, Any], int] = {}  # By pid and tid.
        self._waiting = Sorter()
        self._other_tasks = 0

    def add_call(self, event: dict[str, Any], start: int, duration: int) -> None:
        task = str((event.get("args") or {}).get("Task Type", ""))[:32]
        self._add(event, start, -duration, event["name"][:MAX_NAME_LENGTH], task)

    def add_flow_end(self, event: dict[str, Any], time: int) -> None:
        self._add(event, time, _FLOW_END, correlation_of(event))

    def _add(self, event: dict[str, Any], time: int, *fields: Any) -> None:
        key = (event.get("pid"), event.get("tid"))
        if key in self._numbers or len(self._numbers) < MAX_THREADS:
            lane = self._numbers.setdefault(key, len(self._numbers))
            self._waiting.add((time, fields[0], lane, *fields[1:]))
        else:
            self._threads.refused += 1

    def finish(self) -> Iterator[str]:
        """Adds what has waited to the trace, and yields notices."""
        lanes = [(*key, *self._threads.title_of(key[0])) for key in self._numbers]
        flows: dict[int, tuple[int, int]] = {}  # The last of each lane, with its time.
        for time, negated_duration, lane, *fields in self._waiting:
            if negated_duration == _FLOW_END:
                flows[lane] = time, fields[0]
                continue
            flow_time, correlation = flows.get(lane, (None, 0))
            self._place(
                lanes[lane], time, -negated_duration, correlation * (flow_time == time), *fields
            )
        if self._other_tasks:
            yield (
                f"Not counted as kernels: {formatting.counted(self._other_tasks, 'task')} of the "
                "NPU, such as waits, signals and the parts of collectives."
            )

    def _place(
        self,
        lane: tuple[Any, Any, str, str],
        start: int,
        duration: int,
        correlation: int,
        name: str,
        task: str,
    ) -> None:
        pid, tid, title, label = lane
        device, kind = None, "op"
        # Any program may have a process called "Communication", which is HCCL's newer name.
        if title in (_HARDWARE, _HCCL) or (title == "Communication" and label.startswith("NPU")):
            device = _device_of(pid, label)
            if title == _HARDWARE and name.startswith(("MEMCPY", "MEMSET")):
                kind = "copy"
            elif not (_KERNEL_TASK.match(task) if title == _HARDWARE else name.startswith("hcom_")):
                self._other_tasks += 1
                return
        elif title == _DERIVED or label.startswith("NPU"):
            return
        elif title == _RUNTIME:
            pid, kind = self._threads.first_pid(pid), "runtime"
        if (thread := self._threads.thread(pid, tid, device)) is not None:
            op = self._trace.op(kernel_name(name) if device else name, device or "cpu", kind)
            self._trace.add_call(start, duration, thread, op, correlation if device else 0)


def _device_of(pid: Any, label: str) -> str:
    if found := re.search(r"\d{1,3}$", label):
        return f"npu:{int(found[0])}"
    is_encoded = type(pid) is int and pid >> 2 * _DEVICE_BITS > 0
    return f"npu:{pid % (1 << _DEVICE_BITS) if is_encoded else 0}"
