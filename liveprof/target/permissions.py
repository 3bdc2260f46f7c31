"""Explains why the kernel denied us a process, and what would fix that."""

import os
import pwd
import shlex
import sys
from pathlib import Path

from liveprof.linux import proc

CAP_SYS_PTRACE = 19
YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


def explain_denial(pid: int) -> str:
    """Only for after a failure: a target can opt in to being traced, and that cannot be seen."""
    status = proc.status(pid)
    scope = yama_scope()
    if scope == 3:
        return (
            "The kernel forbids all attaching until the next boot (kernel.yama.ptrace_scope is 3)."
        )
    if _has_capability(CAP_SYS_PTRACE):
        return (
            "The kernel denied access although liveprof has CAP_SYS_PTRACE, so a security module "
            "(AppArmor, SELinux) or a seccomp profile forbids it. Run it on the host, as root."
        )
    cause = _cause(pid, status, scope)
    return f"{cause} {_fix(pid)}"


def _cause(pid: int, status: dict[str, str], scope: int) -> str:
    owners = {int(word) for word in status["Uid"].split()[:3]}
    groups = {int(word) for word in status["Gid"].split()[:3]}
    if others := owners - {os.geteuid()}:
        return f"It belongs to another user ({_user_name(min(others))})."
    if groups != {os.getegid()}:
        return "It runs under another group."
    if os.stat(proc.path(pid, "mem")).st_uid != os.geteuid():
        return "It is not dumpable, as after a change of user, so its owner may not attach."
    if scope:
        return (
            f"Yama does not let you attach, even to your own processes "
            f"(kernel.yama.ptrace_scope is {scope})."
        )
    return "The kernel denied access to it."


def _fix(pid: int) -> str:
    if os.geteuid() != 0:
        return f"Run: {_sudo_command(pid)}"
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return (
            "This pod lacks CAP_SYS_PTRACE: add SYS_PTRACE to the container's "
            "securityContext.capabilities.add."
        )
    return (
        "Root here lacks CAP_SYS_PTRACE, as in a default Docker container: start the container "
        "with --cap-add SYS_PTRACE, or run liveprof with `docker exec --privileged`."
    )


def _sudo_command(pid: int) -> str:
    """With absolute paths, since sudo drops the PATH that leads to a virtual environment."""
    program = Path(sys.argv[0]).absolute()
    if program.name == "liveprof":
        return shlex.join(["sudo", str(program), *sys.argv[1:]])
    arguments = sys.argv[1:] if program.parent.name == "liveprof" else ["attach", str(pid)]
    return shlex.join(["sudo", sys.executable, "-m", "liveprof", *arguments])


def yama_scope() -> int:
    try:
        return int(YAMA_SCOPE.read_text())
    except FileNotFoundError:
        return 0


def _has_capability(number: int) -> bool:
    return bool(int(proc.status(os.getpid())["CapEff"], 16) >> number & 1)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
