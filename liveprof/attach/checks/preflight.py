"""The reasons not to enter a process that can be seen without touching it."""

import contextlib
import re
import time

from liveprof.attach import arch
from liveprof.attach.checks import seccomp
from liveprof.attach.inject import libc
from liveprof.attach.refusal import RefusedError
from liveprof.linux import elf, proc
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle

MIN_HEADROOM = 2 << 30  # 10 times what the shim reserves, as in `shim/src/base/pages.c`.
SPARE_DESCRIPTORS = 32  # As in `shim/src/base/descriptor.c`.
STOP_TIMEOUT = 1.0
_MEMORY_LIMITS = {
    "VmSize": ("Max address space", "ulimit -v"),
    "VmData": ("Max data size", "ulimit -d"),
}
_SEARCHED_STACK = 1 << 20
_ADDRESS_BITS = (1 << 48) - 1  # A processor may keep a signature in the rest of a return address.
_MUSL = re.compile(r"/ld-musl-|/libc\.musl-|-musl/libc\.so$")


def check_state(process: ProcessHandle) -> None:
    if not process.is_alive():
        raise RefusedError("It has exited.")
    for tid in proc.tids(process.pid):
        with contextlib.suppress(*proc.GONE):
            _check_thread(proc.status(process.pid, tid))
    await_running(process)


def await_running(process: ProcessHandle) -> None:
    """Waits out a short stop, since a CPU limiter stops a process many times a second."""
    deadline = time.monotonic() + STOP_TIMEOUT
    while (stat := process.stat()) and stat.is_stopped:
        if time.monotonic() > deadline:
            raise RefusedError(
                f"It is stopped. Resume it with `kill -CONT {process.pid}`.", may_pass=True
            )
        time.sleep(0.001)


def check_room(pid: int) -> None:
    """Refuses if the program is near a limit, because it may later need what we would take."""
    status = proc.status(pid)
    for field, (name, command) in _MEMORY_LIMITS.items():
        limit = proc.soft_limit(pid, name)
        if (
            limit
            and (room := limit - (int(status.get(field, "0").split()[0]) << 10)) < MIN_HEADROOM
        ):
            raise RefusedError(
                f"Its limit on memory (`{command}`) leaves {max(room, 0) >> 20} MiB, and liveprof "
                f"only enters with {MIN_HEADROOM >> 30} GiB to spare. Raise it with `prlimit`.",
                may_pass=True,
            )
    limit = proc.soft_limit(pid, "Max open files")
    if limit is not None and limit - len(proc.descriptors(pid)) < SPARE_DESCRIPTORS:
        raise RefusedError(
            "It is close to its limit on open files (`ulimit -n`). Raise that with `prlimit`.",
            may_pass=True,
        )


def check_not_exiting(pid: int, memory: Memory, exit_function: elf.Symbol) -> None:
    """Exit handlers may have destroyed what our hooks would call.

    `exit` never returns, so a return address inside it on any stack means that it is running.
    """
    memory_map = MemoryMap.of(pid)
    stacks = {each for each in memory_map if each.path == "[stack]"}
    starts = {}
    for tid in proc.tids(pid):
        with contextlib.suppress(*proc.GONE):
            words = proc.read(pid, "syscall", tid).split()
            if len(words) > 2 and (stack := memory_map.at(pointer := int(words[-2], 16) & ~7)):
                starts[stack] = pointer
    for stack in stacks | starts.keys():
        start = max(starts.get(stack, stack.start), stack.end - _SEARCHED_STACK)
        with contextlib.suppress(OSError):
            content = memoryview(memory.read(start, stack.end - start)).cast("Q")
            inside = range(
                exit_function.address + 1, exit_function.address + exit_function.size + 1
            )
            if any(word & _ADDRESS_BITS in inside for word in set(content)):
                raise RefusedError("It is exiting.")


def _check_thread(status: dict[str, str]) -> None:
    if tracer := int(status.get("TracerPid", 0)):
        raise RefusedError(
            f"A debugger or tracer ({proc.stat(tracer).name}, pid {tracer}) is attached to it. "
            "Detach that first.",
            may_pass=True,
        )
    seccomp.refuse_strict_mode(status)
    if arch.has_shadow_stack(status):
        raise RefusedError(
            "It uses a hardware shadow stack, which would treat liveprof's calls as an attack."
        )


def check_program(pid: int, memory_map: MemoryMap) -> None:
    # A program may be executable without being readable.
    with contextlib.suppress(PermissionError), open(proc.path(pid, "exe"), "rb") as program:
        if elf.machine_of(program.read(64)) != arch.ELF_MACHINE:
            raise RefusedError(
                f"It is not a {arch.DESCRIPTION} program, the only kind liveprof can enter."
            )
    if any(_MUSL.search(mapping.path) for mapping in memory_map):
        raise RefusedError(
            "It uses musl, as Alpine does, and liveprof can only enter programs that use glibc. "
            "Run it on an image with glibc, such as Debian's."
        )
    if "c" not in libc.glibc_parts(memory_map):
        # This may pass, if the dynamic loader has only just started.
        raise RefusedError(
            "It has not loaded glibc, so it is probably linked statically, and liveprof cannot "
            "enter it. Use a dynamically linked build.",
            may_pass=True,
        )
