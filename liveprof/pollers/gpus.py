"""Reads all GPUs once a second. Each has a thread, so that one which hangs holds up nothing."""

import threading
import time

from liveprof import faults
from liveprof.pollers.gpu_device import DeviceReader, Reading
from liveprof.pollers.nvml import Nvml
from liveprof.protocol.events import Gpu
from liveprof.protocol.gpu import GpuState

READING_SECONDS = 1.0
PATIENCE_SECONDS = 4.0
_SILENT = "the driver does not answer"


class _Board:
    """One GPU, with its MIG instances."""

    def __init__(self, nvml: Nvml, index: int, stop: threading.Event) -> None:
        self._nvml, self._index, self._stop = nvml, index, stop
        self._blank = GpuState(f"GPU {index}", str(index), "unknown")
        self._latest: tuple[float, Reading] = (time.monotonic(), [])
        self.description: Gpu | None = None
        self.has_read = threading.Event()
        faults.start_thread("gpu", self._run_or_give_up)

    def reading(self) -> Reading:
        read_at, reading = self._latest
        is_stale = time.monotonic() - read_at > PATIENCE_SECONDS
        return [self._blank._replace(problem=_SILENT)] if is_stale else reading

    def _run_or_give_up(self) -> None:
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
            reading = board.read()
            state = reading[0]
            assert isinstance(state, GpuState)
            self.description = self.description or Gpu(
                state.name, state.uuid, pci and pci.pciDeviceId, state.memory_total
            )
            for slot, instance in nvml.instances(handle):
                if (uuid := nvml.get("UUID", instance)) not in instances:
                    instances[uuid] = DeviceReader(nvml, instance, f"{self._index}.{slot}", handle)
                reading += instances[uuid].read()
            self._latest = (time.monotonic(), reading)
            self.has_read.set()
            self._stop.wait(READING_SECONDS)


class GpuPoller:
    """Making one can block for ever, and raises LiveprofError if NVML cannot start."""

    def __init__(self, stop: threading.Event) -> None:
        nvml = Nvml()
        self.driver: str | None = nvml.attempt("SystemGetDriverVersion")[0]
        self._boards = [_Board(nvml, index, stop) for index in range(nvml.get("Count") or 0)]

    def descriptions(self) -> list[Gpu]:
        """Waits for each board's first reading, though not for one that hangs."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for board in self._boards:
            board.has_read.wait(deadline - time.monotonic())
        return [board.description or Gpu("unknown") for board in self._boards]

    def reading(self) -> Reading:
        return [event for board in self._boards for event in board.reading()]
