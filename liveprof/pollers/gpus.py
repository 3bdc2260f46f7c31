"""Polls all GPUs once a second. Each GPU has a thread, so one that hangs holds up no other."""

import threading
import time

from liveprof import faults
from liveprof.pollers.gpu_device import DeviceReader, GpuEvents
from liveprof.pollers.nvml import Nvml
from liveprof.protocol.events.core import Gpu
from liveprof.protocol.events.gpu import GpuState

POLL_SECONDS = 1.0
TIMEOUT_SECONDS = 4.0
_NO_ANSWER = "the driver does not answer"


class _Board:
    """One GPU, with its MIG instances."""

    def __init__(self, nvml: Nvml, index: int, stop: threading.Event) -> None:
        self._nvml, self._index, self._stop = nvml, index, stop
        self._blank = GpuState(f"GPU {index}", str(index), "unknown")
        self._latest: tuple[float, GpuEvents] = (time.monotonic(), [])
        self.description: Gpu | None = None
        self.has_read = threading.Event()
        faults.start_thread("gpu", self._run_reporting_bugs)

    def events(self) -> GpuEvents:
        read_at, events = self._latest
        is_stale = time.monotonic() - read_at > TIMEOUT_SECONDS
        return [self._blank._replace(problem=_NO_ANSWER)] if is_stale else events

    def _run_reporting_bugs(self) -> None:
        try:
            self._run()
        except Exception:
            self._give_up("liveprof has a bug")  # Otherwise the driver would get the blame.
            raise

    def _give_up(self, problem: str) -> None:
        self._latest = (float("inf"), [self._blank._replace(problem=problem)])
        self.has_read.set()

    def _run(self) -> None:
        nvml, instances = self._nvml, dict[str, DeviceReader]()
        handle, code = nvml.attempt("DeviceGetHandleByIndex", self._index)
        if code:
            self._give_up(f"NVML cannot open it, with error {code}")
            return
        board = DeviceReader(nvml, handle, str(self._index))
        self._blank, pci = board.blank, nvml.get("PciInfo", handle)
        while not self._stop.is_set():
            events = board.read()
            state = events[0]
            assert isinstance(state, GpuState)
            self.description = self.description or Gpu(
                state.name, state.uuid, pci and pci.pciDeviceId, state.memory_total
            )
            for slot, instance in nvml.instances(handle):
                if (uuid := nvml.get("UUID", instance)) not in instances:
                    instances[uuid] = DeviceReader(nvml, instance, f"{self._index}.{slot}", handle)
                events += instances[uuid].read()
            self._latest = (time.monotonic(), events)
            self.has_read.set()
            self._stop.wait(POLL_SECONDS)


class GpuPoller:
    """The constructor can block for ever, and raises NvmlInitError if NVML cannot start."""

    def __init__(self, stop: threading.Event) -> None:
        nvml = Nvml()
        self.driver: str | None = nvml.attempt("SystemGetDriverVersion")[0]
        self._boards = [_Board(nvml, index, stop) for index in range(nvml.get("Count") or 0)]

    def descriptions(self) -> list[Gpu]:
        """Waits for each board's first poll, for `TIMEOUT_SECONDS` in all."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        for board in self._boards:
            board.has_read.wait(deadline - time.monotonic())
        return [board.description or Gpu("unknown") for board in self._boards]

    def events(self) -> GpuEvents:
        return [event for board in self._boards for event in board.events()]
