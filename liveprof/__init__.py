"""A terminal monitor for running ML workloads.

Only the names in `__all__` and in `liveprof.sim` are public. Every other module is private.
"""

from liveprof.api import Profile, collect, profile, span, start, step, stop
from liveprof.errors import LiveprofError
from liveprof.version import __version__

__all__ = [
    "LiveprofError",
    "Profile",
    "__version__",
    "collect",
    "profile",
    "span",
    "start",
    "step",
    "stop",
]
