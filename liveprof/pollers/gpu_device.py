"""Reads one GPU or MIG instance. Each field fails alone, and is then unknown."""

import contextlib
import glob
import math
import os
import time
from collections import defaultdict
from typing import Any

import psutil

from liveprof.pollers.nvml import GPU_IS_LOST, NOT_FOUND, Nvml
from liveprof.protocol.events.gpu import GpuState, GpuUser

MAX_USERS = 64
MAX_SAMPLE_AGE_SECONDS = 3
THROTTLES = {  # Idleness, an application's clock and a display's clock are no problems.
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "heat",
    0x40: "overheating",
    0x80: "power brake",
}
GRAPHICS_CLOCK, SM_CLOCK, MEMORY_CLOCK = 0, 1, 2
MEMORY_TEMPERATURE, PCIE_SENT, PCIE_RECEIVED = 82, 197, 198
ACTIVITIES = {"sm_activity": 2, "tensor_activity": 5, "dram_activity": 10}
_VALUE_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal")
_LAST_PERFORMANCE_STATE = 15
_PID_LIMIT = 1 << 22
_HOSTS_PID_NAMESPACE = "pid:[4026531836]"

GpuEvents = list[GpuState | GpuUser]


def _scaled(value: float | None, divisor: int) -> float | None:
    return None if value is None else value / divisor


def _name_of(pid: int) -> str | None:
    try:
        process = psutil.Process(pid)
        return f"{process.name()} ({process.username()})"
    except (psutil.Error, OSError):
        return None


def _is_local(pid: int) -> bool:
    """In a container, an older driver gives the host's pids, which may be other processes here."""
    if os.path.realpath("/proc/self/ns/pid").endswith(_HOSTS_PID_NAMESPACE):
        return True
    descriptors = glob.iglob(f"/proc/{pid}/fd/*")
    with contextlib.suppress(OSError):
        return any(os.path.realpath(each).startswith("/dev/nvidia") for each in descriptors)
    return False


class DeviceReader:
    def __init__(self, nvml: Nvml, handle: object, label: str, parent: object = None) -> None:
        self._nvml, self._handle, self._parent = nvml, handle, parent
        uuid, name = nvml.get("UUID", handle), nvml.get("Name", handle)
        self.blank = GpuState(uuid or f"GPU {label}", label, name or "unknown")
        self._pcie_counts: tuple[float, list[Any]] | None = None
        self._activity_samples: list[object] = []
        self._has_activity_sample = False
        self._local_pids: set[int] = set()

    def _get(self, names: str, *arguments: object) -> Any:
        return self._nvml.get(names, self._handle, *arguments)

    def read(self) -> GpuEvents:
        rates, code = self._nvml.attempt("DeviceGetUtilizationRates", self._handle)
        if code == GPU_IS_LOST:
            return [self.blank._replace(problem="it has fallen off the bus")]
        # Old drivers have only version 1, which counts the driver's reserved memory as used.
        memory = self._get("MemoryInfo", self._nvml.api.nvmlMemory_v2) or self._get("MemoryInfo")
        users = self._users(memory and memory.total)
        state = self.blank._replace(
            utilization=rates and rates.gpu / 100,
            memory_utilization=rates and rates.memory / 100,
            memory_used=memory and memory.used,
            memory_total=memory and memory.total,
            processes=None if users is None else len(users),
            **self._activities(),
            **(self._board_fields() if self._parent is None else {}),
        )
        return [state, *(users or [])[:MAX_USERS]]

    def _board_fields(self) -> dict[str, Any]:
        reasons = self._get("CurrentClocksEventReasons CurrentClocksThrottleReasons")
        memory_temperature, *pcie_counts = self._fields(
            MEMORY_TEMPERATURE, PCIE_SENT, PCIE_RECEIVED
        )
        temperature, state = self._get("TemperatureV Temperature", 0), self._get("PerformanceState")
        sent, received = self._pcie_rates(pcie_counts)
        encoder, decoder = (self._get(f"{each}Utilization") for each in ("Encoder", "Decoder"))
        return {
            "watts": _scaled(self._get("PowerUsage"), 1000),
            "watts_limit": _scaled(self._get("EnforcedPowerLimit"), 1000),
            "temperature": temperature and max(temperature, 0),
            "memory_temperature": memory_temperature or None,
            "sm_clock": self._get("ClockInfo", SM_CLOCK),
            "max_sm_clock": self._get("MaxClockInfo", SM_CLOCK),
            "memory_clock": self._get("ClockInfo", MEMORY_CLOCK),
            "graphics_clock": self._get("ClockInfo", GRAPHICS_CLOCK),
            "throttles": None
            if reasons is None
            else tuple(word for bit, word in THROTTLES.items() if reasons & bit),
            "pcie_sent": sent,
            "pcie_received": received,
            "encoder": encoder and encoder[0] / 100,
            "decoder": decoder and decoder[0] / 100,
            "fan": _scaled(self._get("FanSpeed"), 100),
            "performance_state": state if (state or 0) <= _LAST_PERFORMANCE_STATE else None,
        }

    def _fields(self, *ids: int) -> list[int | None]:
        return [
            max(int(getattr(each.value, _VALUE_TYPES[each.valueType])), 0)
            if each and not each.nvmlReturn and each.valueType < len(_VALUE_TYPES)
            else None
            for each in self._get("FieldValues", ids) or [None] * len(ids)
        ]

    def _pcie_rates(self, counts: list[Any]) -> list[float | None]:
        earlier, self._pcie_counts = self._pcie_counts, (time.monotonic(), counts)
        if earlier and None not in (*counts, *earlier[1]):
            changes = [new - old for new, old in zip(counts, earlier[1], strict=True)]
            # Under 2**32, a counter may be 32 bits wide, and may have wrapped between 2 polls.
            if min(changes) >= 0 and min(counts) >= 2**32:
                return [change / (self._pcie_counts[0] - earlier[0]) for change in changes]
        kilobytes = (self._get("PcieThroughput", direction) for direction in (0, 1))  # 20 ms each.
        return [each and each * 1024 for each in kilobytes]

    def _activities(self) -> dict[str, Any]:
        """Compares NVML's sample with that of 1 second ago. This needs Hopper or later."""
        nvml, samples = self._nvml, self._activity_samples
        if not samples:
            support, _ = nvml.attempt("GpmQueryDeviceSupport", self._parent or self._handle)
            if not (support and support.isSupportedDevice):
                return {}
            samples += (nvml.attempt("GpmSampleAlloc")[0] for _ in range(2))
        samples.reverse()
        had_sample, self._has_activity_sample = self._has_activity_sample, self._sample(samples[1])
        if not (had_sample and self._has_activity_sample):
            return {}
        request = nvml.api.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = nvml.api.NVML_GPM_METRICS_GET_VERSION, len(ACTIVITIES)
        request.sample1, request.sample2 = samples
        pairs = list(zip(ACTIVITIES, request.metrics, strict=False))
        for name, metric in pairs:
            metric.metricId = ACTIVITIES[name]
        return {
            name: metric.value / 100
            for name, metric in ([] if nvml.attempt("GpmMetricsGet", request)[1] else pairs)
            if not metric.nvmlReturn and 0 <= metric.value < math.inf
        }

    def _sample(self, into: object) -> bool:
        if self._parent is None:
            return bool(into) and not self._nvml.attempt("GpmSampleGet", self._handle, into)[1]
        instance = self._get("GpuInstanceId")
        is_possible = into and instance is not None
        return (
            bool(is_possible)
            and not self._nvml.attempt("GpmMigSampleGet", self._parent, instance, into)[1]
        )

    def _users(self, memory_total: int | None) -> list[GpuUser] | None:
        if (processes := self._get("ComputeRunningProcesses")) is None:
            return None
        # A driver whose struct is wider than the bindings know gives numbers that are no pids.
        processes = [each for each in processes if 0 < each.pid < _PID_LIMIT]
        pids = {each.pid for each in processes}
        self._local_pids = {pid for pid in pids if pid in self._local_pids or _is_local(pid)}
        shares = self._shares() if processes else None
        # Some drivers number the samples' processes otherwise. Then one with none may not be idle.
        without_samples = 0.0 if shares is not None and shares.keys() <= pids else None
        return [
            GpuUser(
                uuid=self.blank.uuid,
                pid=each.pid,
                is_local=each.pid in self._local_pids,
                name=_name_of(each.pid) if each.pid in self._local_pids else None,
                # Under WSL2, the driver can give a meaningless size.
                memory=each.usedGpuMemory
                if (each.usedGpuMemory or 0) <= (memory_total or 2**40)
                else None,
                utilization=(shares or {}).get(each.pid, without_samples),
            )
            for each in processes
        ]

    def _shares(self) -> dict[int, float] | None:
        since = int((time.time() - MAX_SAMPLE_AGE_SECONDS) * 1e6)
        samples, code = self._nvml.attempt("DeviceGetProcessUtilization", self._handle, since)
        if code not in (0, NOT_FOUND):  # NOT_FOUND means that no process has run a kernel.
            return None
        by_pid: dict[int, list[int]] = defaultdict(list)
        for sample in samples or ():
            by_pid[sample.pid].append(min(sample.smUtil, 100))
        return {pid: sum(each) / len(each) / 100 for pid, each in by_pid.items()}
