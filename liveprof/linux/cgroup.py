"""The CPU quota and the memory limit that a process's control groups set, under cgroup v1 or v2."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from liveprof.linux import proc


class Quota(NamedTuple):
    cores: float
    folder: Path


class MemoryGroup(NamedTuple):
    limit: int | None  # The lowest of those that apply to it.
    folders: tuple[Path, ...]  # Its own comes first.


def memory_group(pid: int) -> MemoryGroup:
    folders = tuple(_folders("memory", *_groups_and_mounts(pid)))
    limits = []
    for folder, name in itertools.product(folders, ("max", "limit_in_bytes")):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int((folder / f"memory.{name}").read_text()))
    return MemoryGroup(min(limits, default=None), folders)


def oom_kill_files(group: MemoryGroup) -> list[Path]:
    """Those that count the OOM killer's victims: in the group, and on the host."""
    own = (each / f"memory.{name}" for each in group.folders for name in ("events", "oom_control"))
    return [*itertools.islice(filter(Path.exists, own), 1), Path("/proc/vmstat")]


def oom_kills(file: Path) -> int | None:
    return _statistics(file).get("oom_kill")


def cpu_quota(pid: int) -> float | None:
    """The quota in cores, or None if no visible group has one."""
    return quota.cores if (quota := tightest_quota(*_groups_and_mounts(pid))) else None


def limits_of(pid: int) -> tuple[Quota | None, int | None]:
    """The process's CPU quota, and how many more bytes of memory it may use."""
    groups_and_mounts = _groups_and_mounts(pid)
    return tightest_quota(*groups_and_mounts), memory_left(*groups_and_mounts)


def throttling(quota: Quota) -> tuple[int, int]:
    """Counts the scheduler periods in which the group ran, and in which it was throttled."""
    counts = _statistics(quota.folder / "cpu.stat")
    return counts.get("nr_periods", 0), counts.get("nr_throttled", 0)


def tightest_quota(memberships: str, mounts: bytes) -> Quota | None:
    folders = _folders("cpu", memberships, mounts)
    return min((Quota(cores, each) for each in folders if (cores := _quota_in(each))), default=None)


def memory_left(memberships: str, mounts: bytes) -> int | None:
    return min(
        (n for each in _folders("memory", memberships, mounts) for n in _room_in(each)),
        default=None,
    )


def _groups_and_mounts(pid: int) -> tuple[str, bytes]:
    try:
        return proc.read(pid, "cgroup"), Path("/proc/self/mountinfo").read_bytes()
    except OSError:
        return "", b""


def _statistics(path: Path) -> dict[str, int]:
    try:
        return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}
    except (OSError, ValueError):
        return {}


def _room_in(folder: Path) -> Iterator[int]:
    """Cached files count as used, but the kernel drops them before it kills anything."""
    for limit, usage, prefix in (
        ("max", "current", ""),
        ("limit_in_bytes", "usage_in_bytes", "total_"),
    ):
        with contextlib.suppress(OSError, ValueError):
            most, used = (int((folder / f"memory.{name}").read_text()) for name in (limit, usage))
            counts = _statistics(folder / "memory.stat")
            cached = sum(counts.get(f"{prefix}{each}_file", 0) for each in ("active", "inactive"))
            yield max(most - used + cached, 0)


def _folders(controller: str, memberships: str, mounts: bytes) -> Iterator[Path]:
    """The process's own group and each one above it, since any of them can limit it."""
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for root, mount_point in _mounts(mounts, controller if controllers else None):
            # In a container, only a subtree is mounted.
            if PurePosixPath(group).is_relative_to(root):
                below = PurePosixPath(group).relative_to(root)
                if ".." not in below.parts:
                    yield from (Path(mount_point, level) for level in (below, *below.parents))


def _mounts(mounts: bytes, controller: str | None) -> Iterator[tuple[str, str]]:
    """Yields the root and the mount point of each hierarchy. No controller means cgroup v2."""
    for line in mounts.decode(errors="surrogateescape").split("\n"):
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2]
        if (
            kind == "cgroup" and controller in options.split(",")
            if controller
            else kind == "cgroup2"
        ):
            root, mount_point = mount.split(" ")[3:5]
            yield _unescape(root), _unescape(mount_point)


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _quota_in(folder: Path) -> float | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((folder / name).read_text() for name in names).split()
        except (OSError, ValueError):
            continue
        return int(quota) / int(period) if quota.isdigit() else None
    return None
