"""NVML, where any call may fail: for the model, the driver, the user's rights, or a lost GPU."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.log import LOG
from liveprof.protocol.gpu import NO_DRIVER

NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, FUNCTION_NOT_FOUND, GPU_IS_LOST = 3, 4, 6, 13, 15
_FAILURES_TO_START = {
    4: "this user may not open the NVIDIA devices",
    9: NO_DRIVER,
    12: NO_DRIVER,
    18: "the NVIDIA driver and its library differ in version, as after an upgrade with no reboot",
}


class Nvml:
    """Its calls can block for ever. It raises LiveprofError with the reason if it cannot start."""

    def __init__(self) -> None:
        import pynvml

        self.api: ModuleType = pynvml
        self._logged: set[str] = set()
        if code := self.attempt("Init")[1]:
            raise LiveprofError(_FAILURES_TO_START.get(code, f"NVML fails with error {code}"))

    def attempt(self, name: str, *arguments: object) -> tuple[Any, int]:
        """The result, and NVML's error code. `name` lacks its `nvml`."""
        try:
            return getattr(self.api, f"nvml{name}")(*arguments), 0
        except self.api.NVMLError as error:
            return None, error.value
        # A library that lacks a function raises another kind, and so do some drivers' names.
        except Exception as error:
            if name not in self._logged:
                self._logged.add(name)
                LOG.warning("nvml%s failed: %r", name, error)
            return None, NOT_SUPPORTED

    def get(self, names: str, *arguments: object) -> Any:
        """The answer of the first `nvmlDeviceGet…` among these that gives one, or None."""
        answers = (self.attempt(f"DeviceGet{name}", *arguments) for name in names.split())
        return next((value for value, code in answers if not code), None)

    def instances(self, handle: object) -> Iterator[tuple[int, object]]:
        """Under MIG, each with its slot. Slots may be empty."""
        is_on = (self.get("MigMode", handle) or [0])[0]
        for slot in range((self.get("MaxMigDeviceCount", handle) or 0) if is_on else 0):
            if instance := self.get("MigDeviceHandleByIndex", handle, slot):
                yield slot, instance
