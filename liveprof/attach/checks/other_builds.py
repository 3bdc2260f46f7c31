"""Keeps us out of a process while the shim of another build is in use there.

Two shims would compete for the same function pointers, and the loser's figures would be wrong. An
idle shim has no hooks on, so ours can work beside it. We cannot ask another build anything, so it
counts as in use while it has accepted a connection.
"""

import contextlib
import os
from collections import Counter

from liveprof.attach.connect import own_build, rendezvous
from liveprof.attach.inject import waits
from liveprof.attach.refusal import RefusedError
from liveprof.linux import proc

_IN_USE = (
    "Another version of liveprof is profiling it, as a viewer or through the program's own "
    "liveprof.start(), and two versions would spoil each other's hooks. Use that version, or stop "
    "it; liveprof keeps trying."
)
_INODE_COLUMN, _ADDRESS_COLUMN = 6, 7  # In /proc/net/unix.


def check(pid: int) -> None:
    descriptors = proc.descriptors(pid)
    ours = own_build.build_id()
    others = [each for each in rendezvous.routes(descriptors) if each.build_id != ours]
    if not others:
        return
    # An accepted connection has the same address as the listener, which is always there.
    sockets = _count_unix_sockets(pid, descriptors)
    if any(sockets[_address_of(route, descriptors)] > 1 for route in others):
        raise RefusedError(_IN_USE, may_pass=True)


def _address_of(route: rendezvous.Route, descriptors: dict[int, str]) -> str:
    if route.kind == "abstract":
        return f"@{route.name}"
    path = descriptors.get(int(route.name), "") if route.name.isdecimal() else ""
    return _shortened(path.removesuffix(" (deleted)"))


def _shortened(address: str) -> str:
    """Keeps the last 2 parts of a path, which are unique and the same in every mount namespace."""
    return "/".join(address.replace("\0", "@").split("/")[-2:])


def _count_unix_sockets(pid: int, descriptors: dict[int, str]) -> Counter[str]:
    """How many of the process's unix sockets have each address."""
    # An accepted socket is listed in the network namespace of the process that connected.
    listed = _listed_addresses(pid) | _listed_addresses(int(os.readlink("/proc/self")))
    addresses = (
        listed[link] if link in listed else _unlisted_address(pid, descriptor)
        for descriptor, link in descriptors.items()
        if link.startswith("socket:")
    )
    return Counter(_shortened(address) for address in addresses if address)


def _listed_addresses(pid: int) -> dict[str, str]:
    """Maps the descriptor link of each unix socket in a process's namespace to its address."""
    rows = (line.split() for line in proc.read(pid, "net/unix").split("\n")[1:])
    return {
        f"socket:[{row[_INODE_COLUMN]}]": " ".join(row[_ADDRESS_COLUMN:])
        for row in rows
        if len(row) > _INODE_COLUMN
    }


def _unlisted_address(pid: int, descriptor: int) -> str:
    """Finds a viewer that is in a third network namespace, if we may copy the descriptor."""
    with contextlib.suppress(OSError):
        protocol = os.getxattr(proc.path(pid, f"fd/{descriptor}"), "system.sockprotoname")
        if protocol.startswith(b"UNIX"):
            with waits.copy_descriptor(pid, descriptor) as copy, waits.as_socket(copy) as unix:
                return os.fsdecode(unix.getsockname())
    return ""
