"""NVML, where any call may fail: for the model, the driver, the user's rights, or a lost GPU."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.log import LOG
from liveprof.protocol.events.gpu import NO_DRIVER

NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, GPU_IS_LOST = 3, 4, 6, 15
DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND, VERSION_MISMATCH = 9, 12, 18
_INIT_ERRORS = {
    NO_PERMISSION: "this user may not open the NVIDIA devices",
    DRIVER_NOT_LOADED: NO_DRIVER,
    LIBRARY_NOT_FOUND: NO_DRIVER,
    VERSION_MISMATCH: (
        "the NVIDIA driver and its library differ in version, as after an upgrade with no reboot"
    ),
}


class NvmlInitError(LiveprofError):
    def __init__(self, code: int) -> None:
        super().__init__(_INIT_ERRORS.get(code, f"NVML fails with error {code}"))
        self.is_missing = code in (DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND)


class Nvml:
    """Its calls can block for ever. The constructor raises NvmlInitError if NVML cannot start."""

    def __init__(self) -> None:
        import pynvml

        self.api: ModuleType = pynvml
        self._logged: set[str] = set()
        if code := self.attempt("Init")[1]:
            raise NvmlInitError(code)

    def attempt(self, name: str, *arguments: object) -> tuple[Any, int]:
        """Calls the function `nvml<name>`. Returns its result, and NVML's error code."""
        try:
            return getattr(self.api, f"nvml{name}")(*arguments), 0
        except self.api.NVMLError as error:
            return None, error.value
        # The bindings can raise other errors too, as when a driver gives a name that is not UTF-8.
        except Exception as error:
            if name not in self._logged:
                self._logged.add(name)
                LOG.warning("nvml%s failed: %r", name, error)
            return None, NOT_SUPPORTED

    def get(self, names: str, *arguments: object) -> Any:
        """Tries `nvmlDeviceGet<name>` for each of the names. Returns the first result, or None."""
        answers = (self.attempt(f"DeviceGet{name}", *arguments) for name in names.split())
        return next((value for value, code in answers if not code), None)

    def instances(self, handle: object) -> Iterator[tuple[int, object]]:
        """Yields each MIG instance of a GPU with its slot. Empty slots are skipped."""
        is_on = (self.get("MigMode", handle) or [0])[0]
        for slot in range((self.get("MaxMigDeviceCount", handle) or 0) if is_on else 0):
            if instance := self.get("MigDeviceHandleByIndex", handle, slot):
                yield slot, instance
