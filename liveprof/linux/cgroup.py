"""Finds the folders of a process's control groups, under cgroup v1 or v2."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from liveprof.linux import proc


class Lineage(NamedTuple):
    """The process's own group and each one above it, since any of them can limit it."""

    folders: tuple[Path, ...] = ()
    is_whole: bool = False  # If not, as in most containers, groups further up are hidden.


def lineage_of(pid: int, controller: str) -> Lineage:
    """Looks through our own mounts, and through the process's if ours do not show it all."""
    hierarchies = {
        name: group for names, group in memberships(pid) for name in names.split(",")
    }  # That of cgroup v2 has no name.
    name = controller if controller in hierarchies else ""
    best = Lineage()
    for owner in ("self", pid) if name in hierarchies else ():
        for root, mount_point in _mounts(owner, name):
            # The kernel gives both paths as our own cgroup namespace has them, perhaps with "..".
            if (group := PurePosixPath(hierarchies[name])).is_relative_to(root):
                best = max(best, _lineage_below(mount_point, group.relative_to(root)), key=_reach)
        if best.is_whole:
            break
    return best


def memberships(pid: int) -> list[tuple[str, str]]:
    """The controllers of each hierarchy, and the path of the process's group in it."""
    try:
        rows = (line.split(":", 2) for line in proc.read(pid, "cgroup").split("\n"))
    except OSError:
        return []
    return [(row[1], row[2]) for row in rows if len(row) == 3]


def text(folder: Path, *names: str) -> str | None:
    """The first of these files that can be read. v1 and v2 name most of them differently."""
    for name in names:
        try:
            return (folder / name).read_text().strip()
        except OSError:
            continue
    return None


def counts(file: Path) -> dict[str, int]:
    lines = (text(file.parent, file.name) or "").splitlines()
    return {
        name: int(value)
        for name, _, value in (each.partition(" ") for each in lines)
        if value.isdecimal()
    }


def _reach(lineage: Lineage) -> tuple[bool, int]:
    return lineage.is_whole, len(lineage.folders)


def _lineage_below(mount_point: Path, group: PurePosixPath) -> Lineage:
    if ".." in group.parts or not os.path.exists(mount_point / group / "cgroup.procs"):
        return Lineage()
    # The topmost group has files that no other has under v1, and lacks some under v2.
    is_v2 = os.path.exists(mount_point / "cgroup.controllers")
    marker = os.path.exists(mount_point / ("cgroup.events" if is_v2 else "release_agent"))
    return Lineage(tuple(mount_point / each for each in (group, *group.parents)), marker != is_v2)


def _mounts(owner: int | str, controller: str) -> Iterator[tuple[str, Path]]:
    """Yields the root and our way to the mount point of each mount of that hierarchy."""
    try:
        mounts = os.fsdecode(Path(f"/proc/{owner}/mountinfo").read_bytes())
    except OSError:
        return
    prefix = "" if owner == "self" else f"/proc/{owner}/root"
    for line in mounts.split("\n"):
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2]
        is_v1_of_it = kind == "cgroup" and controller in options.split(",")
        if is_v1_of_it if controller else kind == "cgroup2":
            root, mount_point = map(_unescape, mount.split(" ")[3:5])
            yield root, Path(prefix + mount_point)


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
