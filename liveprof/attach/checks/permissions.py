"""Explains why the kernel denied us a process, and what would fix that."""

import os
import pwd
import shlex
import sys
from pathlib import Path

from liveprof.linux import proc

CAP_SYS_PTRACE, CAP_SYS_ADMIN = 19, 21
_WITHOUT_PTRACE = "Starting it with `liveprof run --` needs no special right."
YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


def explain_denial(pid: int) -> str:
    """Call this only after a failure. A target can opt in to being traced, which we cannot see."""
    status = proc.status(pid)
    scope = yama_scope()
    if scope == 3:
        cause = "The kernel forbids all attaching until a reboot (kernel.yama.ptrace_scope is 3)."
        return f"{cause} {_WITHOUT_PTRACE}"
    if may_trace_anyone():
        return (
            "The kernel denied access although liveprof has CAP_SYS_PTRACE, so a security module "
            "(AppArmor, SELinux) or a seccomp profile forbids it. Run it on the host, as root."
        )
    cause = _cause(pid, status, scope)
    return f"{cause} {_WITHOUT_PTRACE} Or else: {_fix(pid)}"


def _cause(pid: int, status: dict[str, str], scope: int) -> str:
    owners = {int(word) for word in status["Uid"].split()[:3]}
    groups = {int(word) for word in status["Gid"].split()[:3]}
    if others := owners - {os.geteuid()}:
        return f"It belongs to another user ({_user_name(min(others))})."
    if groups != {os.getegid()}:
        return "It runs under another group."
    if os.stat(proc.path(pid, "mem")).st_uid != os.geteuid():
        return "It is not dumpable, as after a change of user, so its owner may not attach."
    if int(status["CapPrm"], 16) & ~int(proc.status(os.getpid())["CapEff"], 16):
        return "It has capabilities that liveprof lacks."
    if scope:
        return (
            f"Yama does not let you attach, even to your own processes "
            f"(kernel.yama.ptrace_scope is {scope})."
        )
    return "The kernel denied access to it."


def _fix(pid: int) -> str:
    if os.geteuid() != 0:
        return _sudo_command(pid)
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return (
            "this pod lacks CAP_SYS_PTRACE: add SYS_PTRACE to the container's "
            "securityContext.capabilities.add."
        )
    return (
        "root here lacks CAP_SYS_PTRACE, as in a default Docker container: start the container "
        "with --cap-add SYS_PTRACE, or run liveprof with `docker exec --privileged`."
    )


def _sudo_command(pid: int) -> str:
    """Uses absolute paths, since sudo drops the PATH that leads to a virtual environment."""
    program = Path(sys.argv[0]).absolute()
    command = [str(program)] if program.name == "liveprof" else [sys.executable, "-m", "liveprof"]
    # The notice is stored in recordings, and a command for ssh may hold a password.
    names_ssh = any(word.startswith("--ssh") for word in sys.argv)
    is_repeatable = sys.argv[1:2] in (["attach"], ["record"]) and not names_ssh
    return shlex.join(
        ["sudo", *command, *(sys.argv[1:] if is_repeatable else ["attach", str(pid)])]
    )


def yama_scope() -> int:
    try:
        return int(YAMA_SCOPE.read_text())
    except FileNotFoundError:
        return 0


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
