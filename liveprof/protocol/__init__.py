"""Event and hook-plan types, and their msgpack codec. See `docs/protocol.md`."""

# Importing these declares every kind of event, which the codec needs.
from liveprof.protocol import (
    collectives,
    compiles,
    episodes,
    events,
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
    "episodes",
    "events",
    "gpu",
    "limits",
    "memory",
    "request_log",
    "services",
    "simulation",
    "stacks",
]
