"""Finds the socket of a shim that is already in a process, and connects to it. Needs no ptrace."""

import ctypes
import errno
import os
import re
import socket
import struct
from typing import NamedTuple

from liveprof import faults
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc

PROTOCOL_VERSION = 2

_ADVERTISEMENT = re.compile(r"/memfd:liveprof-ctl:(\d+):(fd|abstract):(\w+)")
_CREDENTIALS = struct.Struct("3i")
_CONNECT_SECONDS = 5.0


class Route(NamedTuple):
    kind: str
    name: str


def find(pid: int) -> Route | None:
    """Shims of other versions are passed over: ours can live beside them."""
    matches = map(_ADVERTISEMENT.match, proc.descriptors(pid).values())
    routes = (Route(m[2], m[3]) for m in matches if m and int(m[1]) == PROTOCOL_VERSION)
    return next(routes, None)


def connect(pid: int, route: Route) -> socket.socket:
    if route.kind == "fd":
        connection, address = socket.socket(socket.AF_UNIX), proc.path(pid, f"fd/{route.name}")
    else:
        connection, address = _socket_in_network_of(pid), "\0" + route.name
    try:
        connection.settimeout(_CONNECT_SECONDS)
        connection.connect(address)
        connection.settimeout(None)
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(peer)[0] != pid:
            raise RefusedError("The liveprof socket that it points to belongs to another process.")
    except BaseException:
        connection.close()
        raise
    return connection


def _socket_in_network_of(pid: int) -> socket.socket:
    """An abstract name only means something inside its own network namespace."""
    namespace = proc.path(pid, "ns/net")
    if os.path.samefile(namespace, "/proc/self/ns/net"):
        return socket.socket(socket.AF_UNIX)
    made: list[socket.socket] = []

    def enter_and_make(descriptor: int) -> None:
        if ctypes.CDLL(None).setns(descriptor, 0) == 0:
            made.append(socket.socket(socket.AF_UNIX))

    # On a thread of its own, which takes the change of namespace with it when it ends.
    with open(namespace, "rb") as file:
        faults.start_thread("namespace", enter_and_make, file.fileno()).join()
    if not made:
        raise PermissionError(errno.EPERM, "cannot enter its network namespace")
    return made[0]
