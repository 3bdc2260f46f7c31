"""Works out a Chrome-format trace's processes and threads, whose ids may be numbers or text."""

import os
import re
from typing import Any

from liveprof.formats.importers.calls.trace import (
    MAX_PROCESSES,
    MAX_THREADS,
    Trace,
    TraceProcess,
)
from liveprof.formats.importers.chrome.dialects import whole_number
from liveprof.protocol.events import core as e
from liveprof.protocol.events.limits import FIRST_MADE_UP_TID
from liveprof.text import formatting

HEADER_KEYS = {"baseTimeNanoseconds", "deviceProperties", "distributedInfo", "host_name"}
MAX_LABEL = 256
_KINETO_THREAD = re.compile(r"^thread \d+ \((.+)\)$")
_DEVICE_LANE = re.compile(r"/device:(GPU|TPU)")


class ThreadTable:
    def __init__(self) -> None:
        self._threads: dict[tuple[Any, Any, str | None], int] = {}  # By pid, tid and GPU.
        self._pids: dict[Any, None] = {}
        self._names: dict[tuple[str, str | None], str] = {}
        self._labels: dict[str, str] = {}  # Of each process.
        self.refused = 0

    def thread(self, pid: Any, tid: Any, gpu: str | None = None) -> int | None:
        """Returns the number of the thread, or None if a limit has been reached."""
        key = (pid, tid, gpu)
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
        if what == "process_labels" and len(self._labels) < MAX_THREADS:
            self._labels[_label(event.get("pid"))] = _label(event["args"].get("labels"))

    def title_of(self, pid: Any) -> tuple[str, str]:
        """The name and the label of a process."""
        return self._names.get((_label(pid), None), _label(pid)), self._labels.get(_label(pid), "")

    def first_pid(self, default: Any) -> Any:
        return next(iter(self._pids), default)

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
            made_up = FIRST_MADE_UP_TID + number
            return e.Thread(made_up, made_up, f"{gpu} stream {stream}", gpu)
        real = _number(tid)
        # Thread 0 stands for background work, and 7 and "7" are two threads of the trace.
        if not real or any(each.tid == real for each in owner.threads.values()):
            real = FIRST_MADE_UP_TID + number
        name = self._names.get((_label(pid), _label(tid))) or f"thread {_label(tid)}"
        name = _KINETO_THREAD.sub(r"\1", name)
        name = "main" if real == owner.definition.pid else name
        return e.Thread(real, real, name, name)


def _label(value: object) -> str:
    return str(value)[:MAX_LABEL].strip()


def _number(value: object, limit: int = FIRST_MADE_UP_TID) -> int | None:
    return whole_number(value, limit)
