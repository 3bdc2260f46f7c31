"""Starts the sampler's process."""

import ctypes
import errno
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from liveprof import shim
from liveprof.linux.process import ProcessHandle

_PROGRAM = (
    "import sys; sys.path[:] = {path!r}; "
    "from liveprof.sampler.service import main; main(*sys.argv[1:])"
)


class Settings(NamedTuple):
    stack_rate: float
    heap_budget: float


def start_as_child(channel: socket.socket, settings: Settings) -> "subprocess.Popen[bytes]":
    """It has a session of its own, so that Ctrl-C leaves it time to send its last samples."""
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        _command(settings),
        stdin=channel.fileno(),
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )


def start_as_orphan(channel: socket.socket, settings: Settings) -> None:
    """For the Python API, where a child would be the program's. See `shim/src/base/orphan.h`."""
    command = _c_strings(_command(settings))
    environment = _c_strings([f"{name}={value}" for name, value in os.environ.copy().items()])
    start = ctypes.CDLL(str(shim.LIBRARY)).liveprof_start_orphan
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if error := start(command, environment, channel.fileno()):
            raise OSError(error, os.strerror(error))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _command(settings: Settings) -> list[str]:
    # In a frozen or embedded Python, the executable is the program itself.
    if hasattr(sys, "frozen") or not os.path.basename(sys.executable or "").startswith("python"):
        raise OSError(errno.ENOENT, "this program has no Python executable")
    viewer = ProcessHandle.find(int(os.readlink("/proc/self")))
    # The script's own folder may have modules that would shadow those of the standard library.
    folders = [each for each in sys.path if isinstance(each, str) and os.path.isabs(each)]
    folders.sort(key=lambda each: not each.startswith((sys.base_prefix, sys.prefix)))
    program = _PROGRAM.format(path=[*folders, str(Path(__file__).parents[2])])
    arguments = map(str, (viewer.pid, viewer.start_ticks, *settings))
    return [sys.executable, "-I", "-S", "-c", program, *arguments]


def _c_strings(words: list[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words), None)
