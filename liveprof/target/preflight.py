"""The reasons not to enter a process that can be seen without touching it."""

import contextlib
import re

from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.process import ProcessHandle
from liveprof.target import libc, seccomp
from liveprof.target.refusal import RefusedError

_MUSL = re.compile(r"/ld-musl-|/libc\.musl-|-musl/libc\.so$")


def check_state(process: ProcessHandle) -> None:
    stat = process.stat()
    if stat is None:
        raise RefusedError("It has exited.")
    for tid in proc.tids(process.pid):
        with contextlib.suppress(*proc.GONE):
            _check_thread(proc.status(process.pid, tid))
    if stat.is_stopped:
        raise RefusedError(
            f"It is stopped. Resume it with `kill -CONT {process.pid}`.", may_pass=True
        )


def _check_thread(status: dict[str, str]) -> None:
    if tracer := int(status["TracerPid"]):
        raise RefusedError(
            f"A debugger or tracer ({proc.stat(tracer).name}, pid {tracer}) is attached to it. "
            "Detach that first.",
            may_pass=True,
        )
    seccomp.refuse_strict_mode(status)
    if "shstk" in status.get("x86_Thread_features", ""):
        raise RefusedError(
            "It uses a hardware shadow stack, which would take liveprof's way in for an attack."
        )


def check_program(pid: int, memory_map: MemoryMap) -> None:
    # A program may be executable without being readable.
    with contextlib.suppress(PermissionError), open(proc.path(pid, "exe"), "rb") as program:
        if not elf.is_x86_64(program.read(64)):
            raise RefusedError("It is not a 64-bit x86 program, the only kind liveprof can enter.")
    if any(_MUSL.search(mapping.path) for mapping in memory_map):
        raise RefusedError(
            "It uses musl, as Alpine does, and liveprof can only enter programs that use glibc. "
            "Run it on an image with glibc, such as Debian's."
        )
    if "c" not in libc.glibc_parts(memory_map):
        # The loader may just not have got that far.
        raise RefusedError(
            "It has not loaded glibc, so it is probably linked statically, and liveprof cannot "
            "enter it. Use a dynamically linked build.",
            may_pass=True,
        )
