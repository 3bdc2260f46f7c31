"""Yama, the security module that limits who may trace a process, even among its owner's."""

import ctypes
from pathlib import Path

ANYONE = -1  # Among those whom the kernel would admit without Yama.
ONLY_ANCESTORS, ONLY_ROOT, NOBODY = 1, 2, 3

_SET_PTRACER = 0x59616D61
_LIBC = ctypes.CDLL(None)


def scope() -> int | None:
    """0 without Yama. None if this `/proc` shows no settings."""
    settings = Path("/proc/sys/kernel")
    try:
        return int((settings / "yama/ptrace_scope").read_text())
    except OSError:
        return 0 if settings.exists() and not (settings / "yama").exists() else None


def allow_tracing_by(pid: int) -> None:
    """At scope 1, lets that process and its descendants trace this one, also after an exec."""
    _LIBC.prctl(_SET_PTRACER, ctypes.c_long(pid), 0, 0, 0)
