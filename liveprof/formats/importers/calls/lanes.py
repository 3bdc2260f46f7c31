"""Numbers the threads and the streams of a trace whose ids are plain numbers."""

from liveprof.errors import LiveprofError
from liveprof.formats.importers.calls.trace import (
    MAX_PROCESSES,
    MAX_THREADS,
    Trace,
    TraceProcess,
)
from liveprof.protocol.events import core as e
from liveprof.protocol.events.limits import FIRST_MADE_UP_TID


class Lanes:
    """Adds each to the trace's processes when it is first met."""

    def __init__(self, trace: Trace, name: str) -> None:
        self._trace, self._name = trace, name
        self._numbers: dict[tuple[int, int, str], int] = {}
        self.processes: dict[int, TraceProcess] = {}

    def thread(self, pid: int, tid: int) -> int:
        return self._lane(pid, tid, "")

    def stream(self, pid: int, device: str, stream: int) -> int:
        return self._lane(pid, stream, device)

    def _lane(self, pid: int, own_id: int, device: str) -> int:
        if (number := self._numbers.get((pid, own_id, device))) is not None:
            return number
        number = self._numbers[pid, own_id, device] = len(self._numbers)
        if pid not in self.processes:
            self.processes[pid] = TraceProcess(e.Process("", pid, 0, 0, ""))
            self._trace.processes.append(self.processes[pid])
        if len(self._numbers) > MAX_THREADS or len(self.processes) > MAX_PROCESSES:
            raise LiveprofError(
                f"{self._name} has over {MAX_THREADS:,} threads and streams, or over "
                f"{MAX_PROCESSES} processes, which are the limits."
            )
        tid = own_id if own_id and not device else FIRST_MADE_UP_TID + number
        name = f"{device} stream {own_id}" if device else f"thread {own_id}"
        self.processes[pid].threads[number] = e.Thread(tid, tid, name, device or name)
        return number
