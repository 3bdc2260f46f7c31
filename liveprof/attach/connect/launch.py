"""Starts a program so that its Pythons load the shim themselves, and hears from those that do."""

import contextlib
import os
import secrets
import select
import socket
from collections.abc import Callable, Sequence
from typing import TypeVar

from liveprof import faults, shim
from liveprof.attach.connect import rendezvous
from liveprof.errors import LiveprofError
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle

NOT_FOUND_STATUS, NOT_EXECUTABLE_STATUS = 127, 126  # A shell uses the same.
_GREETING_TIMEOUT = 5.0
NVTX_PACKAGE_VARIABLE = "LIVEPROF_NVTX_PACKAGE"

ChildT = TypeVar("ChildT")


def has_turned_on_nvtx_package(pid: int) -> bool:
    try:
        return NVTX_PACKAGE_VARIABLE in proc.environment(pid)
    except OSError:
        return False


def _given_environment() -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE for itself, and the program must not inherit that."""
    given = proc.environment(int(os.readlink("/proc/self"))).get("LC_CTYPE")
    others = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    return others if given is None else others | {"LC_CTYPE": given}


class Launcher:
    def __init__(self) -> None:
        # The socket is abstract, so it leaves no file. A caller can only ask to be hooked itself.
        self.name = f"liveprof-{secrets.token_hex(16)}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.name)
        self._listener.listen(socket.SOMAXCONN)

    def start(
        self, command: Sequence[str], env: dict[str, str], spawn: Callable[..., ChildT]
    ) -> ChildT:
        """`spawn` takes the command and `env`, as `subprocess.Popen` does."""
        paths = filter(None, [str(shim.SITE_FOLDER), os.environ.get("PYTHONPATH")])
        ours = {"PYTHONPATH": os.pathsep.join(paths), "LIVEPROF_LAUNCHER": self.name}
        ours["LIVEPROF_SIM"] = str(shim.LIBRARY)
        try:
            return spawn(command, env=_given_environment() | ours | env)
        except OSError as error:
            status = (
                NOT_FOUND_STATUS if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE_STATUS
            )
            raise LiveprofError(
                f"Cannot run {command[0]}: {error.strerror}.", status=status
            ) from None

    def serve(self, hook: Callable[[ProcessHandle], None], note_gap: Callable[[], None]) -> None:
        """`hook` returns once a process's hooks are live.

        `note_gap` is called next, on the same thread, if the process had given up waiting by then.
        """

        def accept_all() -> None:
            with self._listener, contextlib.suppress(OSError):
                while True:
                    connection, _ = self._listener.accept()
                    faults.start_thread("greeter", _greet, connection, hook, note_gap)

        faults.start_thread("launcher", accept_all)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)


def _greet(
    connection: socket.socket,
    hook: Callable[[ProcessHandle], None],
    note_gap: Callable[[], None],
) -> None:
    with connection, contextlib.suppress(OSError, LiveprofError):
        pid, uid = rendezvous.peer_of(connection)
        # Any user can connect to an abstract socket.
        if uid != os.geteuid() and not _is_descendant(pid):
            return
        process = ProcessHandle.find(pid)
        connection.settimeout(_GREETING_TIMEOUT)
        if connection.recv(1):
            hook(process)
            if select.select([connection], [], [], 0)[0]:
                note_gap()


def _is_descendant(pid: int) -> bool:
    while pid > 1 and pid != os.getpid():
        pid = proc.stat(pid).parent
    return pid == os.getpid()
