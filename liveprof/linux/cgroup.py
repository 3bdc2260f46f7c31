"""The CPU quota that a process's control groups set, under cgroup v1 or v2."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from liveprof.linux import proc


def cpu_quota(pid: int) -> float | None:
    """In cores. None if no group that we can see has one."""
    return quota_from(proc.read(pid, "cgroup"), Path("/proc/self/mountinfo").read_bytes())


def quota_from(memberships: str, mounts: bytes) -> float | None:
    quotas = (_quota_in(folder) for folder in _folders(memberships, mounts))
    return min((quota for quota in quotas if quota), default=None)


def _folders(memberships: str, mounts: bytes) -> Iterator[Path]:
    """The process's own group and each one above it, since any of them can throttle it."""
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        for root, mount_point in _mounts(mounts, is_version_2=not controllers):
            # In a container, only a subtree is mounted.
            if PurePosixPath(group).is_relative_to(root):
                below = PurePosixPath(group).relative_to(root)
                if ".." not in below.parts:
                    yield from (Path(mount_point, level) for level in (below, *below.parents))


def _mounts(mounts: bytes, *, is_version_2: bool) -> Iterator[tuple[str, str]]:
    for line in mounts.decode(errors="surrogateescape").split("\n"):
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2]
        if kind == "cgroup2" if is_version_2 else kind == "cgroup" and "cpu" in options.split(","):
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
