"""What a process's control groups allow it, beyond the figures in `Resources`."""

from typing import NamedTuple

from liveprof.protocol.schema import level

SLURM, KUBERNETES, DOCKER, SYSTEMD = "Slurm", "Kubernetes", "Docker", "systemd"


@level("limits")
class Limits(NamedTuple):
    """It is only sent when it changes. Each limit is the lowest of those that can be read."""

    is_quota_known: bool  # If not, a group that cannot be read may have a lower one.
    is_memory_known: bool
    memory_max: int | None = None
    memory_high: int | None = None
    cpuset: str | None = None  # As in "0-3,8".
    launcher: str | None = None  # What has set these limits, as far as can be told.
    throttling_quota: float | None = None  # In cores: the one that has last stopped the process.
    throttling_parent: str | None = None  # The name of the group above, if that quota is its.


FIRST_MADE_UP_TID = 2**32  # Above any real thread's id. A trace's GPU streams get such ids.
