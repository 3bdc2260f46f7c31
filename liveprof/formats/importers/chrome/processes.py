"""Works out a Chrome-format trace's processes and threads, whose ids may be numbers or text."""

import os
import re
from typing import Any

from liveprof.formats.importers.calls.trace import MAX_PROCESSES, MAX_THREADS, Trace, TraceProcess
from liveprof.formats.importers.chrome.dialects import whole_number
from liveprof.protocol import events as e
from liveprof.text import formatting

HEADER_KEYS = {"baseTimeNanoseconds", "deviceProperties", "distributedInfo", "host_name"}
MAX_LABEL = 256
_FIRST_MADE_UP_TID = 2**32  # It is above any real thread id.
_KINETO_THREAD = re.compile(r"^thread \d+ \((.+)\)$")
_ASCEND_LANES = ("Ascend Hardware", "Overlap Analysis", "HCCL")
_DEVICE_LANE = re.compile(r"/device:(GPU|TPU)")


class ThreadTable:
    def __init__(self) -> None:
        self._threads: dict[tuple[Any, Any, str | None], int] = {}  # By pid, tid and GPU.
        self._pids: dict[Any, None] = {}
        self._names: dict[tuple[str, str | None], str] = {}
        self._npu_pids: set[str] = set()
        self.refused = 0

    def thread(self, event: dict[str, Any], gpu: str | None) -> int | None:
        """Returns the number of the event's thread, or None if a limit has been reached."""
        pid = event.get("pid")
        key = (pid, event.get("tid"), gpu)
        if key not in self._threads:
            is_new_process = gpu is None and pid not in self._pids
            if (
                len(self._threads) == MAX_THREADS
                or len(self._pids) + is_new_process > MAX_PROCESSES
            ):
                self.refused += 1
                return None
            self._threads[key] = len(self._threads)
            if is_new_process:
                self._pids[pid] = None
        return self._threads[key]

    def name(self, event: dict[str, Any]) -> None:
        what = event.get("name")
        if what in ("process_name", "thread_name") and len(self._names) < 4 * MAX_THREADS:
            tid = _label(event.get("tid")) if what == "thread_name" else None
            self._names[_label(event.get("pid")), tid] = _label(event["args"]["name"])
        is_npu = what == "process_labels" and _label(event["args"].get("labels")).startswith("NPU")
        if is_npu and len(self._npu_pids) < MAX_PROCESSES:
            self._npu_pids.add(_label(event.get("pid")))

    def leave_out_lanes(self, trace: Trace) -> list[str]:
        """Leaves out the lanes of an Ascend NPU, and returns a message that names them.

        Ascend's profiler writes the NPU's work, and sums of that work, as if they were processes.
        Their times would be wrong if they were shown as calls on the CPU.
        """
        names = {pid: self._names.get((_label(pid), None), _label(pid)) for pid in self._pids}
        lanes = {
            pid: name
            for pid, name in names.items()
            if name in _ASCEND_LANES or _label(pid) in self._npu_pids
        }
        for key in [key for key in self._threads if key[0] in lanes]:
            trace.leave_out(self._threads.pop(key))
        self._pids = {pid: None for pid in self._pids if pid not in lanes}
        text = f"These lanes of an NPU cannot be read: {formatting.quoted(lanes.values())}."
        return [text] if lanes else []

    def describe(
        self,
        trace: Trace,
        header: dict[str, Any],
        path: str,
        engine: str | None,
        notices: list[str],
    ) -> None:
        """Fills in the trace's processes.

        The format writes a GPU as a process, but its work belongs to the profiled process.
        """
        processes = {pid: self._process(pid, header, path) for pid in self._pids or [None]}
        first = next(iter(processes.values()))
        for (pid, tid, gpu), number in self._threads.items():
            owner = first if gpu else processes[pid]
            owner.threads[number] = self._thread(owner, number, pid, tid, gpu)
        first.probe_events += [e.Engine(engine, None)] if engine else []
        names = (self._names.get((_label(pid), None), "") for pid in processes)
        if devices := [name for name in names if _DEVICE_LANE.match(name)]:
            notices = [
                *notices,
                f"The times of {formatting.quoted(devices)} are a "
                "device's, though shown under cpu.",
            ]
        first.probe_events += (e.Notice("trace", text) for text in notices)
        trace.processes = list(processes.values())
        trace.origin = _number(header.get("baseTimeNanoseconds"), 2**62) or 0

    def _process(self, pid: Any, header: dict[str, Any], path: str) -> TraceProcess:
        name = self._names.get((_label(pid), None)) or os.path.basename(path)
        host, group = header.get("host_name"), header.get("distributedInfo")
        rank = _number(group.get("rank")) if isinstance(group, dict) else None
        definition = e.Process(_label(host or ""), _number(pid) or 0, 0, 0, name, rank)
        devices = header.get("deviceProperties")
        gpus = [
            e.Gpu(_label(each.get("name")), memory=_number(each.get("totalGlobalMem"), 2**62))
            for each in (devices[:64] if isinstance(devices, list) else ())
            if isinstance(each, dict)
        ]
        return TraceProcess(definition, description=[e.Host(), *gpus])

    def _thread(
        self, owner: TraceProcess, number: int, pid: Any, tid: Any, gpu: str | None
    ) -> e.Thread:
        if gpu:
            stream = _label(tid).removeprefix("stream ")
            made_up = _FIRST_MADE_UP_TID + number
            return e.Thread(made_up, made_up, f"{gpu} stream {stream}", gpu)
        real = _number(tid)
        # Thread 0 stands for background work, and 7 and "7" are two threads of the trace.
        if not real or any(each.tid == real for each in owner.threads.values()):
            real = _FIRST_MADE_UP_TID + number
        name = self._names.get((_label(pid), _label(tid))) or f"thread {_label(tid)}"
        name = _KINETO_THREAD.sub(r"\1", name)
        name = "main" if real == owner.definition.pid else name
        return e.Thread(real, real, name, name)


def _label(value: object) -> str:
    return str(value)[:MAX_LABEL].strip()


def _number(value: object, limit: int = _FIRST_MADE_UP_TID) -> int | None:
    return whole_number(value, limit)
