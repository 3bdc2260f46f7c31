"""A helper that locks GPUs' clocks, and unlocks them when its stdin closes, even after a kill -9.

It takes UUIDs as arguments, or else asks CUDA which GPUs a program started here would see. It
prints one line of JSON: the GPUs that it has locked, or why it has locked none.
"""

import contextlib
import ctypes
import json
import os
import signal
import sys
import uuid

from liveprof.errors import LiveprofError
from liveprof.pollers.gpu_device import GRAPHICS_CLOCK
from liveprof.pollers.nvml import NO_PERMISSION, Nvml


def unlock(nvml: Nvml, names: list[str]) -> list[str]:
    """Returns the GPUs that are still locked. NVML cannot tell of an earlier lock to put back."""
    handles = {name: nvml.get("HandleByUUID", name) for name in names}
    return [name for name in names if nvml.attempt("DeviceResetGpuLockedClocks", handles[name])[1]]


def _lock(nvml: Nvml, name: str) -> None:
    handle = nvml.get("HandleByUUID", name)
    if not (highest := handle and nvml.get("MaxClockInfo", handle, GRAPHICS_CLOCK)):
        raise LiveprofError(f"{name} does not tell its highest clock")
    if code := nvml.attempt("DeviceSetGpuLockedClocks", handle, highest, highest)[1]:
        needs_root = "that takes root, and in a container CAP_SYS_ADMIN"
        raise LiveprofError(
            needs_root if code == NO_PERMISSION else f"NVML fails with error {code}"
        )


def _visible_gpus() -> list[str]:
    count, found = ctypes.c_int(), []
    with contextlib.suppress(OSError):
        cuda = ctypes.CDLL("libcuda.so.1")
        if not cuda.cuInit(0) and not cuda.cuDeviceGetCount(ctypes.byref(count)):
            for ordinal in range(count.value):
                cuda.cuDeviceGetUuid(digits := ctypes.create_string_buffer(16), ordinal)
                found.append(f"GPU-{uuid.UUID(bytes=digits.raw)}")
    if not found:
        raise LiveprofError("CUDA sees no GPU here")
    if len(found) > 1 and "CUDA_VISIBLE_DEVICES" not in os.environ:
        raise LiveprofError(
            "others may be using some GPUs; name the program's in CUDA_VISIBLE_DEVICES"
        )
    return found


def main(*names: str) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # liveprof gets those too, and then closes the pipe.
    locked: list[str] = []
    try:
        nvml = Nvml()
        for name in names or _visible_gpus():
            _lock(nvml, name)
            locked.append(name)
        answer: object = locked
    except LiveprofError as error:
        answer = str(error)
    with contextlib.suppress(OSError):
        os.write(1, json.dumps(answer).encode() + b"\n")
        sys.stdin.buffer.read()
    return len(unlock(nvml, locked)) if locked else 0
