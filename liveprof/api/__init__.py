"""The public Python API. Importing it is cheap: the profiler itself loads when it starts."""

from liveprof.api.profiler import Profile, collect, profile, start, step, stop
from liveprof.api.spans import span

__all__ = ["Profile", "collect", "profile", "span", "start", "step", "stop"]
