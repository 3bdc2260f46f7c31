"""A terminal monitor for running ML workloads.

Only the names in `__all__` and in `liveprof.sim` are public. Every other module is private.
"""

from liveprof.api import Profile, collect, profile, span, start, step, stop
from liveprof.api.profiler import load_ipython_extension as load_ipython_extension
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
