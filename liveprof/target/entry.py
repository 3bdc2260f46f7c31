"""The way into a process: through the shim that it already has, or else by injecting one."""

import socket

from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.target import injector_process, permissions, rendezvous
from liveprof.target.refusal import RefusedError


def enter(
    process: ProcessHandle, *, may_inject: bool = True, ignore_seccomp: bool = False
) -> socket.socket:
    try:
        if may_inject and rendezvous.find(process.pid) is None:
            injector_process.inject(process, ignore_seccomp=ignore_seccomp)
        route = rendezvous.find(process.pid)
        if route is None:
            raise RefusedError("It has closed liveprof's socket. Attach again.")
        connection = rendezvous.connect(process.pid, route)
    except OSError as error:
        raise refusal_for(process, error) from None
    # Only now is it certain that the pid was not reused on the way.
    if not process.is_alive():
        connection.close()
        raise RefusedError("It has exited.")
    return connection


def refusal_for(process: ProcessHandle, error: OSError) -> RefusedError:
    try:
        if isinstance(error, PermissionError) and process.is_alive():
            return RefusedError(permissions.explain_denial(process.pid))
    except proc.GONE:
        pass
    if not process.is_alive():
        return RefusedError("It has exited.")
    return RefusedError(f"Reaching it failed: {error.strerror or error}.", may_pass=True)
