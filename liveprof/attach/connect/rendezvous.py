"""Finds the socket of a shim that is already in a process, and connects to it. Needs no ptrace."""

import ctypes
import errno
import os
import re
import socket
import struct
from typing import NamedTuple

from liveprof import faults
from liveprof.attach.connect import own_build
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc

# Builds notice each other by this name, so its form must stay the same.
_ADVERTISEMENT = re.compile(r"/memfd:liveprof-ctl:(\w+):(fd|abstract):(\w+)")
_CREDENTIALS = struct.Struct("3i")
_CONNECT_TIMEOUT = 5.0


class Route(NamedTuple):
    """Where one shim listens."""

    build_id: str
    kind: str
    name: str


def routes(descriptors: dict[int, str]) -> list[Route]:
    """Those of all builds, among a process's descriptors."""
    matches = map(_ADVERTISEMENT.match, descriptors.values())
    return [Route(*match.groups()) for match in matches if match]


def find(pid: int) -> Route | None:
    """The route to a shim of our own build. A viewer speaks to no other."""
    ours = (each for each in routes(proc.descriptors(pid)) if each.build_id == own_build.build_id())
    return next(ours, None)


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """The pid and the uid at the other end of a unix socket."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(peer)
    return pid, uid


def connect(pid: int, route: Route) -> socket.socket:
    if route.kind == "fd":
        connection, address = socket.socket(socket.AF_UNIX), proc.path(pid, f"fd/{route.name}")
    else:
        connection, address = _socket_in_network_of(pid), "\0" + route.name
    try:
        connection.settimeout(_CONNECT_TIMEOUT)
        connection.connect(address)
        connection.settimeout(None)
        if peer_of(connection)[0] != pid:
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

    # A namespace belongs to a thread, so a short-lived one keeps the change from the others.
    with open(namespace, "rb") as file:
        faults.start_thread("namespace", enter_and_make, file.fileno()).join()
    if not made:
        raise PermissionError(errno.EPERM, "cannot enter its network namespace")
    return made[0]
