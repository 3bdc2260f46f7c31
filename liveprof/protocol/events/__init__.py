"""Every kind of event, by subject. `core.py` has the rules that hold for all of them."""

from liveprof.protocol.events import (
    collectives,
    compiles,
    core,
    episodes,
    gpu,
    limits,
    memory,
    request_log,
    services,
    simulation,
    stacks,
)

__all__ = [
    "collectives",
    "compiles",
    "core",
    "episodes",
    "gpu",
    "limits",
    "memory",
    "request_log",
    "services",
    "simulation",
    "stacks",
]
