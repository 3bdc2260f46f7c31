"""Describes this machine from its own files and NVML. It never uses the network."""

import contextlib
import ipaddress
import platform
import re
import socket
import threading
import time
from pathlib import Path

import psutil

from liveprof import faults
from liveprof.log import LOG
from liveprof.pollers.gpus import POLL_SECONDS, GpuPoller
from liveprof.pollers.neighbors import NeighborPoller
from liveprof.pollers.nvml import NvmlInitError
from liveprof.protocol.events.core import Gpu, Host
from liveprof.protocol.schema import Event

NVIDIA_FOLDER = Path("/proc/driver/nvidia")
PCI_FOLDER = Path("/sys/bus/pci/devices")
TIMEOUT_SECONDS = 0.2
_ARM_CORES: dict[tuple[str | None, str], str] = {
    ("0x41", "0xd0c"): "Arm Neoverse N1",
    ("0x41", "0xd40"): "Arm Neoverse V1",
    ("0x41", "0xd49"): "Arm Neoverse N2",
    ("0x41", "0xd4f"): "Arm Neoverse V2",
}


class HostPoller:
    """It reads on a thread of its own, because the driver blocks on a GPU that sleeps or hangs."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.neighbors = NeighborPoller()
        self._gpus: GpuPoller | None = None
        self._gpu_source: int | None = None
        self._lock = threading.Lock()
        self._next_poll = 0.0
        self._stop = threading.Event()
        has_host = threading.Event()
        faults.start_thread("host", self._read, has_host)
        has_host.wait(TIMEOUT_SECONDS)

    def gpu_events_for(self, source: int, *, is_last: bool) -> list[Event]:
        """The GPUs' state, if it is due. Only the first source to ask gets it, until `release`."""
        with self._lock:
            self._gpu_source = source if self._gpu_source is None else self._gpu_source
            is_due = is_last or time.monotonic() >= self._next_poll
            if not (self._gpus and source == self._gpu_source and is_due):
                return []
            events = self._gpus.events()
            # Processes are polled every 0.5 s, so a full second would often slip to 1.5 s.
            self._next_poll = time.monotonic() + 0.8 * POLL_SECONDS * bool(events)
            return list(events)

    def release(self, source: int) -> None:
        with self._lock:
            self._gpu_source = None if self._gpu_source == source else self._gpu_source

    def close(self) -> None:
        self._stop.set()

    def _read(self, has_host: threading.Event) -> None:
        host = _host()
        self.events = [host]
        has_host.set()
        listed = gpus()
        self.events = [host, *listed]
        try:
            self._gpus = GpuPoller(self._stop)
        except NvmlInitError as error:
            LOG.info("NVML cannot be used: %s", error)
            lacks_library = error.is_missing and host.driver
            problem = "libnvidia-ml.so.1 is not installed" if lacks_library else str(error)
            self.events = [host._replace(gpu_problem=problem), *listed]
        else:
            host = host._replace(driver=self._gpus.driver or host.driver)
            self.events = [host, *self._gpus.descriptions()]


def _text(path: Path | str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _field(text: str, name: str) -> str | None:
    found = re.search(rf"^{name}[ \t]*:[ \t]*(\S.*)$", text, re.MULTILINE)
    return found[1].strip() if found else None


def memory_of_host(name: str) -> int | None:
    """A line of `/proc/meminfo`, in bytes."""
    kibibytes = (_field(_text("/proc/meminfo"), name) or "").removesuffix(" kB")
    return 1024 * int(kibibytes) if kibibytes.isdecimal() else None


def _host() -> Host:
    processors = _text("/proc/cpuinfo")
    system = megahertz = cpus = cores = None
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release().get("PRETTY_NAME")
    with contextlib.suppress(ValueError):
        megahertz = float(_field(processors, "cpu MHz") or "")
    with contextlib.suppress(OSError):
        cpus = psutil.cpu_count()
        cores = psutil.cpu_count(logical=False)
    return Host(
        address=_address(),
        system=system,
        kernel=f"{platform.system()} {platform.release()}",
        cpu=_field(processors, "model name") or _arm_core(processors),
        cpus=cpus,
        cores=cores,
        megahertz=megahertz,
        memory=memory_of_host("MemTotal"),
        driver=driver(),
    )


def _arm_core(processors: str) -> str | None:
    """The kernel only gives the numbers of its designer and its design."""
    designer, part = (_field(processors, f"CPU {name}") for name in ("implementer", "part"))
    return part and _ARM_CORES.get((designer, part), f"Arm core {part} of implementer {designer}")


def _address() -> str | None:
    """This machine's address. The interface with the default route is preferred, then IPv4."""
    routes = (line.split() for line in _text("/proc/net/route").splitlines())
    defaults = {route[0] for route in routes if route[1:2] == ["00000000"]}
    found = []
    with contextlib.suppress(OSError):
        for interface, addresses in psutil.net_if_addrs().items():
            for each in addresses:
                if each.family in (socket.AF_INET, socket.AF_INET6):
                    address = ipaddress.ip_address(each.address)
                    is_local = address.is_loopback or address.is_link_local
                    found.append(
                        (is_local, interface not in defaults, address.version, str(address))
                    )
    return min(found)[-1] if found else None


def driver() -> str | None:
    found = re.search(r"^NVRM.*?\s(\d+(\.\d+)+)\s", _text(NVIDIA_FOLDER / "version"))
    return found[1] if found else None


def gpus() -> list[Gpu]:
    found = []
    with contextlib.suppress(OSError):
        for folder in sorted((NVIDIA_FOLDER / "gpus").iterdir()):
            information, pci_id = _text(folder / "information"), None
            with contextlib.suppress(ValueError):
                device, vendor = (_text(PCI_FOLDER / folder.name / n) for n in ("device", "vendor"))
                pci_id = int(device, 16) << 16 | int(vendor, 16)
            name = _field(information, "Model") or "unknown"
            found.append(Gpu(name, _field(information, "GPU UUID"), pci_id))
    return found
