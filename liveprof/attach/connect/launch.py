"""Starts a program so that its Pythons load the shim themselves, and hears from those that do."""

import contextlib
import os
import secrets
import select
import signal
import socket
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from liveprof import faults, shim
from liveprof.attach.connect import rendezvous
from liveprof.cpython import interpreter
from liveprof.errors import LiveprofError
from liveprof.linux import proc, yama
from liveprof.linux.process import ProcessHandle
from liveprof.shim import loader

NOT_FOUND_STATUS, NOT_EXECUTABLE_STATUS = 127, 126  # A shell uses the same.
_GREETING_TIMEOUT = 5.0
NVTX_PACKAGE_VARIABLE = "LIVEPROF_NVTX_PACKAGE"
_LAUNCHER_VARIABLE, _IDLE_VARIABLE = "LIVEPROF_LAUNCHER", "LIVEPROF_IDLE"

ChildT = TypeVar("ChildT")


def has_turned_on_nvtx_package(pid: int) -> bool:
    return _has_variable(pid, NVTX_PACKAGE_VARIABLE)


def is_started_idle(pid: int) -> bool:
    return _has_variable(pid, _IDLE_VARIABLE)


def _has_variable(pid: int, name: str) -> bool:
    try:
        return name in proc.environment(pid)
    except OSError:
        return False


def _given_environment() -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE for itself, and the program must not inherit that."""
    given = proc.environment(int(os.readlink("/proc/self"))).get("LC_CTYPE")
    others = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    return others if given is None else others | {"LC_CTYPE": given}


def _environment_with(variable: str, value: str) -> dict[str, str]:
    """`variable` tells our `sitecustomize` what to do."""
    paths = filter(None, [str(shim.SITE_FOLDER), os.environ.get("PYTHONPATH")])
    ours = {"PYTHONPATH": os.pathsep.join(paths), "LIVEPROF_SIM": str(shim.LIBRARY)}
    return _given_environment() | ours | {variable: value}


def _failure_to_run(command: Sequence[str], error: OSError) -> LiveprofError:
    status = NOT_FOUND_STATUS if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE_STATUS
    return LiveprofError(f"Cannot run {command[0]}: {error.strerror}.", status=status)


def exec_idle(command: Sequence[str]) -> NoReturn:
    """Becomes the command. Its Pythons will load the shim, which waits for a viewer."""
    environment = _environment_with(_IDLE_VARIABLE, loader.sandbox())
    yama.allow_tracing_by(yama.ANYONE)  # A native program can only be entered with ptrace.
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        if not _was_given_ignored(ignored_by_python):
            signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise _failure_to_run(command, error) from None


def _was_given_ignored(number: int) -> bool:
    """Python has overwritten that, so this goes by our parent, such as systemd or a shell.

    A Python parent ignores the same signals, but restores them for its children.
    """
    parent = os.getppid()
    with contextlib.suppress(OSError):
        program = os.path.basename(os.readlink(proc.path(parent, "exe")))
        if interpreter.find_library([program]) is not None:
            return False
    with contextlib.suppress(OSError):
        return bool(int(proc.status(parent)["SigIgn"], 16) >> number - 1 & 1)
    return False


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
        try:
            return spawn(command, env=_environment_with(_LAUNCHER_VARIABLE, self.name) | env)
        except OSError as error:
            raise _failure_to_run(command, error) from None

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
        if uid != os.geteuid() and os.getpid() not in proc.ancestors(pid):
            return
        process = ProcessHandle.find(pid)
        connection.settimeout(_GREETING_TIMEOUT)
        if connection.recv(1):
            hook(process)
            if select.select([connection], [], [], 0)[0]:
                note_gap()
