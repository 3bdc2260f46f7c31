"""Tells whether a process could be entered, without stopping it or writing to it."""

from liveprof import shim
from liveprof.attach import arch
from liveprof.attach.checks import other_builds, permissions, preflight, seccomp
from liveprof.attach.connect import entry, rendezvous
from liveprof.attach.inject import injector_process
from liveprof.linux import proc, yama
from liveprof.linux.maps import MemoryMap
from liveprof.linux.memory import Memory
from liveprof.linux.process import ProcessHandle


def of_process(process: ProcessHandle) -> str:
    """Describes how an attach would go, or raises the RefusedError that it would raise."""
    pid = process.pid
    try:
        other_builds.check(pid)
        if rendezvous.find(pid):
            return "liveprof's library is already in it, so attaching needs no ptrace."
        injector_process.require_library()
        preflight.check_state(process)
        # Opening its memory takes the same permission as ptrace.
        with Memory(pid, writable=True):
            preflight.check_program(pid, MemoryMap.of(pid))
        preflight.check_room(pid)
        status = proc.status(pid)
    except OSError as error:
        raise entry.refusal_for(process, error) from None
    if not seccomp.is_filtered(status):
        return "It can be attached to."
    if not permissions.may_read_seccomp_filters():
        seccomp.refuse_unread_filters(status)
    return "It can be attached to, unless its seccomp filter is found to forbid that."


def of_machine() -> list[tuple[str, str]]:
    scope = yama.scope()
    if scope == yama.NOBODY or (scope and not permissions.may_trace_anyone()):
        kind = "those" if scope == yama.ONLY_ANCESTORS else "Pythons"
        reach = f"{kind} started with `liveprof run --idle`, as kernel.yama.ptrace_scope is {scope}"
        reach += "" if scope == yama.NOBODY else "; with sudo, any"
    elif scope is None and not permissions.may_trace_anyone():
        reach = "your own, unless Yama forbids that; its setting cannot be read"
    else:
        reach = "any" if permissions.may_trace_anyone() else "your own"
    has_library = shim.LIBRARY.exists()
    return [
        (
            "library",
            str(shim.LIBRARY) if has_library else f"missing: it is only for {arch.PLATFORMS}",
        ),
        ("processes", reach if has_library else "none, but their threads can be shown"),
    ]
