"""The kernels, copies, runtime calls and NVTX ranges of an export."""

import functools
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.formats.importers.calls import playback
from liveprof.formats.importers.calls.lanes import Lanes
from liveprof.formats.importers.calls.trace import Trace
from liveprof.formats.importers.nsight import database
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.text import formatting

MAX_STRINGS, MAX_CHARACTERS = 2_000_000, 256 << 20
MAX_DEVICES = 256
MAX_TIME = 2**60
# Times count from the start of the session, and what began before that has a negative one.
EARLIEST = -3600 * SECOND

_KERNELS, _COPIES, _MEMSETS, _GRAPHS, _RUNTIME = (
    f"CUPTI_ACTIVITY_KIND_{kind}"
    for kind in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "RUNTIME")
)
_RANGES = "NVTX_EVENTS"
_TABLES = (_RUNTIME, _RANGES, _KERNELS, _COPIES, _MEMSETS, _GRAPHS)
_ON_DEVICE = "globalPid deviceId streamId correlationId"
_COPY_KINDS = dict(
    enumerate(["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"], 1)
)
_PUSHED_RANGE, _STARTED_RANGE = 59, 60
_API_VERSION = re.compile(r"_v\d+$")
_OF_PYTORCH = re.compile(r", (?:seq|op_id|sizes) = ")  # What `emit_nvtx()` adds to an op's name.
_PROGRESS_STEP = 1 << 14


def recognises(start: bytes) -> bool:
    return start.startswith(b"SQLite format 3\0")


def batches(stream: Stream) -> Iterator[Batch]:
    with database.opened(stream) as tables:
        if not any(map(tables.has, ("StringIds", *_TABLES))):
            raise LiveprofError(
                f"{stream.name} is an SQLite database, but no export of Nsight Systems."
            )
        reader = _Reader(tables, stream)
        reader.read_calls()
        reader.read_ranges()
        reader.read_device_work()
        notices = reader.trace.repair_times()
        if not reader.trace.extents:
            raise LiveprofError(
                f"{stream.name} has no kernel, copy, runtime call or NVTX range. Record with "
                "`nsys profile --trace cuda,nvtx`."
            )
        reader.describe(notices)
    return playback.play(reader.trace, stream.progress)


def _ids_in(global_id: int | None) -> tuple[int, int]:
    """The pid and the tid."""
    return (global_id or 0) >> 24 & 0xFFFFFF, (global_id or 0) & 0xFFFFFF


class _Reader:
    def __init__(self, tables: database.Database, stream: Stream) -> None:
        self._tables, self._stream = tables, stream
        self.trace = Trace()
        self._lanes = Lanes(self.trace, stream.name)
        self._strings = self._read_strings()
        self._row_count, self._rows_read = sum(map(tables.count, _TABLES)), 0
        self._engine: str | None = None

    def _read_strings(self) -> dict[int, str]:
        strings, characters = {}, 0
        for count, (number, text) in enumerate(self._tables.rows("StringIds", "id", "value")):
            strings[number] = text or ""
            characters += len(strings[number])
            if count == MAX_STRINGS or characters > MAX_CHARACTERS:
                raise LiveprofError(
                    f"{self._stream.name} has over {MAX_STRINGS:,} strings, or "
                    f"{MAX_CHARACTERS >> 20} MiB of them, which are the limits. Record with "
                    "`nsys profile --sample none`."
                )
        return strings

    def _name(self, *numbers: int | None) -> str:
        """The first of these strings that the export has."""
        known = (self._strings.get(number) for number in numbers if number is not None)
        return next(filter(None, known), f"(string {numbers[0]})")

    def _timed(self, table: str, numbers: str, texts: str = "") -> Iterator[Any]:
        """Puts a start and a duration before each row's columns. Those with none are counted."""
        for start, end, *columns in self._tables.rows(table, f"start end {numbers}", texts):
            self._rows_read += 1
            if not self._rows_read % _PROGRESS_STEP:
                self._stream.progress("Reading", self._rows_read / self._row_count)
            if start is not None and end is not None and EARLIEST < start <= end < MAX_TIME:
                yield start - EARLIEST, end - start, *columns
            elif table != _RANGES or columns[0] in (_PUSHED_RANGE, _STARTED_RANGE):
                self.trace.dropped += 1

    def read_calls(self) -> None:
        @functools.lru_cache(1 << 12)
        def op_of(name: int | None) -> int:
            return self.trace.op(_API_VERSION.sub("", self._name(name)), "cpu", "runtime")

        for *times, tid, launch, name in self._timed(_RUNTIME, "globalTid correlationId nameId"):
            self._add(times, self._lanes.thread(*_ids_in(tid)), op_of(name), launch)

    def read_ranges(self) -> None:
        """Pushed ranges nest in their thread, as ops do. The others may end on any thread."""
        for *times, kind, tid, name, text in self._timed(
            _RANGES, "eventType globalTid textId", "text"
        ):
            if kind not in (_PUSHED_RANGE, _STARTED_RANGE):
                continue
            text, *of_pytorch = _OF_PYTORCH.split(text or self._name(name), maxsplit=1)
            engine = "pytorch" if of_pytorch else "nvtx"
            self._engine = "pytorch" if of_pytorch else self._engine
            if text.startswith("ProfilerStep#"):
                op = self.trace.op("step", "cpu", "step")
            elif kind == _PUSHED_RANGE:
                op = self.trace.op(text, "cpu", "op", engine)
            else:
                op = self.trace.op(text, "cpu", "span")
            self._add(times, self._lanes.thread(*_ids_in(tid)), op, 0)

    def read_device_work(self) -> None:
        for *row, demangled, short in self._timed(
            _KERNELS, f"{_ON_DEVICE} demangledName shortName"
        ):
            self._add_on_device(row, self._name(demangled, short), "op")
        for *row, direction in self._timed(_COPIES, f"{_ON_DEVICE} copyKind"):
            self._add_on_device(row, f"Memcpy {_COPY_KINDS.get(direction, '')}".strip(), "copy")
        for row in self._timed(_MEMSETS, _ON_DEVICE):
            self._add_on_device(row, "Memset", "copy")
        for row in self._timed(_GRAPHS, _ON_DEVICE):  # By default, its kernels are not listed.
            self._add_on_device(row, "CUDA graph", "op")

    def _add_on_device(self, row: Any, name: str, kind: str) -> None:
        *times, process, index, stream, launch = row
        if not 0 <= (index or 0) < MAX_DEVICES:
            self.trace.dropped += 1
            return
        device = f"cuda:{index or 0}"
        pid = _ids_in(process)[0] or next(iter(self._lanes.processes), 0)
        thread = self._lanes.stream(pid, device, stream or 0)
        self._add(times, thread, self.trace.op(name, device, kind), launch)

    def _add(self, times: list[int], thread: int, op: int, launch: int | None) -> None:
        self.trace.add_call(times[0], times[1], thread, op, launch or 0)

    def describe(self, notices: list[str]) -> None:
        trace, rows = self.trace, self._tables.rows
        (began,) = next(rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs"), [0])
        trace.origin = (began if began and -EARLIEST < began < 2**62 else 0) + EARLIEST
        trace.origin = max(trace.origin, -trace.first)
        hosts = (
            value
            for key, value in rows("TARGET_INFO_SYSTEM_ENV", "", "name value")
            if key == "Hostname"
        )
        host = next(hosts, None) or ""
        gpus = [
            e.Gpu(name or "", memory=memory if memory and memory > 0 else None)
            for memory, name in itertools.islice(rows("TARGET_INFO_GPU", "totalMemory", "name"), 64)
        ]
        processes = self._lanes.processes
        names = {pid: name for pid, name in rows("PROCESSES", "pid", "name") if pid in processes}
        for pid, process in processes.items():
            command = names.get(pid) or os.path.basename(self._stream.name)
            process.definition = e.Process(host, pid, 0, 0, command)
            process.description = [e.Host(), *gpus]
            process.probe_events = [e.Engine(self._engine, None)] if self._engine else []
        self._name_threads()
        if not self._tables.count(_KERNELS) + self._tables.count(_GRAPHS):
            notices = [
                *notices,
                "The export has no kernels, so nothing is known of the GPU's work.",
            ]
        trace.processes[0].probe_events += (e.Notice("trace", text) for text in notices)
        if trace.dropped:
            trace.losses.append(
                f"Left out of the export: {formatting.counted(trace.dropped, 'event')} that never "
                "ended, or had no valid time or device."
            )

    def _name_threads(self) -> None:
        lanes = {
            (pid, thread.tid): (process.threads, number)
            for pid, process in self._lanes.processes.items()
            for number, thread in process.threads.items()
        }
        for global_id, string in self._tables.rows("ThreadNames", "globalTid nameId"):
            pid, tid = _ids_in(global_id)
            if (pid, tid) in lanes and string in self._strings:
                threads, number = lanes[pid, tid]
                name = "main" if tid == pid else self._strings[string]
                threads[number] = e.Thread(tid, tid, name, name)
