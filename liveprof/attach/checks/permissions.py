"""Explains why the kernel denied us a process, and what would fix that."""

import contextlib
import os
import pwd

from liveprof.attach.checks import own_command
from liveprof.attach.connect import launch, rendezvous
from liveprof.attach.refusal import RefusedError
from liveprof.cpython import interpreter
from liveprof.linux import proc, yama
from liveprof.linux.maps import MemoryMap

CAP_SYS_PTRACE, CAP_SYS_ADMIN = 19, 21
_EVERY_USER = ["0", "0", "4294967295"]  # The `uid_map` of the host's own namespace.

_IN_USER_NAMESPACE = (
    "liveprof runs in a user namespace, such as a rootless container's, and the process does not. "
    "No right that liveprof has in there reaches out. Run it outside, as the process's owner."
)
_SECURITY_MODULE = (
    "The kernel denied access although liveprof has CAP_SYS_PTRACE, so a security module "
    "(AppArmor, SELinux) or a seccomp profile forbids it. Run it on the host, as root."
)
_START_IDLE = "start it with `liveprof run --idle -- COMMAND`"


def refusal_of_denial(pid: int) -> RefusedError:
    """Call this only after a failure. A target can opt in to being traced, which we cannot see."""
    scope = yama.scope()
    if _is_beyond_our_user_namespace(pid):
        return RefusedError(_IN_USER_NAMESPACE)
    if scope != yama.NOBODY and may_trace_anyone():
        return RefusedError(_SECURITY_MODULE)
    with_root = "" if scope == yama.NOBODY else _route_with_root(pid)
    if cause := _mismatch_of_credentials(pid):
        return RefusedError(f"{cause} {with_root}".rstrip())
    sentences = (_denial_by_yama(scope), _route_without_root(pid, scope), with_root)
    # The program may yet load the shim itself.
    return RefusedError(" ".join(filter(None, sentences)), may_pass=launch.is_started_idle(pid))


def _is_beyond_our_user_namespace(pid: int) -> bool:
    ours, its = (proc.read_if_present(each, "uid_map").split() for each in (os.getpid(), pid))
    return ours not in (_EVERY_USER, its)


def _mismatch_of_credentials(pid: int) -> str | None:
    """These also keep us from the shim's socket, so it would not help to start it another way."""
    status = proc.status(pid)
    owners = {int(word) for word in status["Uid"].split()[:3]}
    groups = {int(word) for word in status["Gid"].split()[:3]}
    if others := owners - {os.geteuid()}:
        return f"It belongs to another user ({_user_name(min(others))}). Run liveprof as that user."
    if groups != {os.getegid()}:
        return f"It runs under another group ({status['Gid'].split()[1]}). `newgrp` changes yours."
    if os.stat(proc.path(pid, "mem")).st_uid != os.geteuid():
        return "It is not dumpable, as after a change of user, so its owner may not attach."
    if int(status["CapPrm"], 16) & ~int(proc.status(os.getpid())["CapEff"], 16):
        return "It has capabilities that liveprof lacks."
    return None


def _denial_by_yama(scope: int | None) -> str:
    if scope == yama.NOBODY:
        return "Yama forbids all tracing until a reboot (kernel.yama.ptrace_scope is 3)."
    if scope:
        return f"Yama forbids tracing even your own process (kernel.yama.ptrace_scope is {scope})."
    return "The kernel denied access to it" + (", perhaps through Yama." if scope is None else ".")


def _route_without_root(pid: int, scope: int | None) -> str:
    with contextlib.suppress(OSError):
        if rendezvous.routes(proc.descriptors(pid)):
            return "Without root: use the version of liveprof that it was started with."
    is_idle = launch.is_started_idle(pid)
    if not _is_python(pid):
        if (scope or 0) > yama.ONLY_ANCESTORS:
            return "A native program can only be entered by tracing it."
        if is_idle:
            return "Without root: put `liveprof run --idle --` just before this program's own name."
        return "" if own_command.is_run() else f"Without root: {_START_IDLE}, and attach again."
    if is_idle:
        return (
            "`run --idle` lets you in once it has imported an engine or NumPy, and liveprof waits "
            "for that. It does not after Python's -I, -E or -S, a replaced PYTHONPATH, a new "
            "seccomp filter or a plain fork."
        )
    return (
        f"Without root: {_START_IDLE}, or call `liveprof.start(collect=False)` in it, and attach "
        "again."
    )


def _is_python(pid: int) -> bool:
    names = [proc.stat(pid).name]
    with contextlib.suppress(PermissionError):
        names += [each.file_name for each in MemoryMap.of(pid)]
    return interpreter.find_library(names) is not None


def _route_with_root(pid: int) -> str:
    if os.geteuid() != 0:
        return f"With root: {own_command.under_sudo(pid)}"
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return (
            "This pod lacks CAP_SYS_PTRACE: add SYS_PTRACE to the container's "
            "securityContext.capabilities.add."
        )
    return (
        "Root here lacks CAP_SYS_PTRACE, as in a default Docker container: start the container "
        "with --cap-add SYS_PTRACE, or run liveprof with `docker exec --privileged`."
    )


def may_trace_anyone() -> bool:
    return bool(int(proc.status(os.getpid())["CapEff"], 16) >> CAP_SYS_PTRACE & 1)


def may_read_seccomp_filters() -> bool:
    status = proc.status(os.getpid())
    return bool(int(status["CapEff"], 16) >> CAP_SYS_ADMIN & 1) and status.get("Seccomp") == "0"


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
