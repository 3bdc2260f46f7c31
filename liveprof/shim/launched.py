"""Runs in a program that `liveprof run` started. Like `loader.py`, it stands alone.

Nothing is loaded until the program imports an engine, so its helpers and wrappers are left alone.
"""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python.
if TYPE_CHECKING:
    from typing import Any

WATCHED_IMPORTS = ("torch", "liveprof")
PATIENCE_SECONDS = 2.0
WAITING, GOING_ON = b"?", b"!"


def prepare(loader: "Any", launcher: str) -> None:
    has_started = False

    def announce(*, waits: bool) -> None:
        nonlocal has_started
        import contextlib

        # With the launcher gone, or anything else amiss, the program just goes on.
        with contextlib.suppress(OSError, ImportError):
            import _socket

            connection = _socket.socket(_socket.AF_UNIX)
            with contextlib.closing(connection):
                connection.settimeout(PATIENCE_SECONDS if waits else 0)
                connection.connect("\0" + launcher)
                loader.start_shim()
                has_started = True
                connection.send(WAITING if waits else GOING_ON, _socket.MSG_NOSIGNAL)
                if waits:
                    connection.recv(1)

    def after_fork() -> None:
        if has_started:
            announce(waits=False)

    sys.meta_path.insert(0, loader.ImportWatcher(WATCHED_IMPORTS, lambda: announce(waits=True)))
    os.register_at_fork(after_in_child=after_fork)
