"""A helper that pins GPUs' clocks, and restores them when its stdin closes, even after a kill -9.

It takes UUIDs as arguments, or else asks CUDA which GPUs a program started here would see. It
prints one line of JSON: the earlier clocks of each GPU that it pinned, or why it pinned none.
"""

import contextlib
import ctypes
import json
import os
import signal
import sys
import uuid

from liveprof.errors import LiveprofError
from liveprof.pollers.gpu_device import GRAPHICS_CLOCK, MEMORY_CLOCK
from liveprof.pollers.nvml import NO_PERMISSION, Nvml

Clocks = dict[str, list[int]]  # The memory clock and the graphics clock, by the GPU's UUID.


def restore(nvml: Nvml, earlier: Clocks) -> list[str]:
    """Returns the GPUs whose clocks could not be restored."""
    return [name for name, clocks in earlier.items() if _set(nvml, name, clocks)]


def _set(nvml: Nvml, name: str, clocks: list[int]) -> int:
    handle = nvml.get("HandleByUUID", name)
    # Only a reset turns automatic boosting back on.
    if (
        clocks
        == _clocks(nvml, handle, "DefaultApplicationsClock")
        != _clocks(nvml, handle, "MaxClockInfo")
    ):
        return nvml.attempt("DeviceResetApplicationsClocks", handle)[1]
    return nvml.attempt("DeviceSetApplicationsClocks", handle, *clocks)[1]


def _clocks(nvml: Nvml, handle: object, kind: str) -> list[int]:
    return [nvml.get(kind, handle, clock) for clock in (MEMORY_CLOCK, GRAPHICS_CLOCK)]


def _pin(nvml: Nvml, name: str, earlier: Clocks) -> None:
    handle = nvml.get("HandleByUUID", name)
    present, highest = (_clocks(nvml, handle, k) for k in ("ApplicationsClock", "MaxClockInfo"))
    if not handle or not all((*present, *highest)):
        raise LiveprofError(
            f"{name} does not tell its application clocks, so they could not be put back"
        )
    if present == highest:  # Another liveprof may have pinned them, and will restore them.
        return
    if code := _set(nvml, name, highest):
        needs_root = "that takes root, and in a container CAP_SYS_ADMIN"
        raise LiveprofError(
            needs_root if code == NO_PERMISSION else f"NVML fails with error {code}"
        )
    earlier[name] = present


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
    earlier: Clocks = {}
    try:
        nvml = Nvml()
        for name in names or _visible_gpus():
            _pin(nvml, name, earlier)
        answer: object = earlier
    except LiveprofError as error:
        answer = str(error)
    with contextlib.suppress(OSError):
        os.write(1, json.dumps(answer).encode() + b"\n")
        sys.stdin.buffer.read()
    return len(restore(nvml, earlier)) if earlier else 0
