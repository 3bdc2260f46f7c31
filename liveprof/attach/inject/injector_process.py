"""Runs the injector in a process of its own.

In the viewer, every other thread's turn at the GIL would lengthen the target's pause, and Ctrl-Z
would freeze the target along with us.
"""

import errno
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from liveprof import faults, shim
from liveprof.attach import arch
from liveprof.attach.connect import own_build, rendezvous
from liveprof.attach.refusal import RefusedError
from liveprof.linux import elf, proc
from liveprof.linux.process import ProcessHandle
from liveprof.log import LOG

_PACKAGE_PARENT = str(Path(__file__).parents[3])
_PROGRAM = (
    f"import sys; sys.path.append(sys.argv[1]); import {__name__} as m; m.main(*sys.argv[2:])"
)


class Way(NamedTuple):
    """What we may do to get into a process."""

    may_inject: bool = True
    may_load: bool = True  # If false, we may only give a new thread to a shim that is loaded.
    ignore_seccomp: bool = False


def require_library() -> str:
    """Returns the library's build id."""
    if not shim.LIBRARY.exists():
        raise RefusedError(
            "This liveprof was installed without its C library, which is only built on "
            f"{arch.PLATFORMS}. Here it can read recordings and show threads."
        )
    if (build_id := own_build.build_id()) is None:
        raise RefusedError(own_build.DAMAGED)
    return build_id


def inject(process: ProcessHandle, way: Way) -> float:
    """Returns the target's pause in seconds. Raises PermissionError if the kernel says no."""
    build_id = require_library()
    arguments = map(
        str, (process.pid, process.start_ticks, int(way.may_load), int(way.ignore_seccomp))
    )
    finished = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _PROGRAM, _PACKAGE_PARENT, build_id, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    match json.loads(finished.stdout or "null"):
        case {"pause": float(pause)}:
            LOG.info("pid %d was paused for %.1f ms", process.pid, 1000 * pause)
            return pause
        case {"refusal": str(message), "may_pass": bool(may_pass)}:
            raise RefusedError(message, may_pass=may_pass)
        case {"errno": int(number), "reason": str(reason)}:
            raise OSError(number, reason)
    last_line = finished.stderr.strip().rpartition("\n")[2] or f"status {finished.returncode}"
    LOG.error("the injector ended with %d:\n%s", finished.returncode, finished.stderr)
    if finished.returncode > 0:  # It raised, and was not killed.
        faults.report(f"{last_line}, in the injector")
    raise RefusedError(f"liveprof's injector ended early ({last_line}).")


def main(build_id: str, pid: str, start_ticks: str, may_load: str, ignore_seccomp: str) -> None:
    from liveprof.attach.inject import injector

    process = ProcessHandle(int(pid), int(start_ticks))
    outcome: dict[str, object] = {"pause": 0.0}
    try:
        # Viewers that start together take turns, so that only the first loads a shim.
        fcntl.flock(os.open(proc.path(process.pid, "task"), os.O_RDONLY), fcntl.LOCK_EX)
        library = shim.LIBRARY.read_bytes()
        if own_build.id_in(library) != build_id:
            raise RefusedError("liveprof was upgraded while it was running. Start it again.")
        if rendezvous.find(process.pid) is None:
            pause = injector.inject(
                process, library, may_load=may_load == "1", ignore_seccomp=ignore_seccomp == "1"
            )
            outcome = {"pause": pause}
    except RefusedError as refusal:
        outcome = {"refusal": str(refusal), "may_pass": refusal.may_pass}
    except elf.ElfError:
        outcome = {"refusal": "Its libraries changed while they were read.", "may_pass": True}
    except OSError as error:
        outcome = {"errno": error.errno or errno.ESRCH, "reason": error.strerror or repr(error)}
    print(json.dumps(outcome))
