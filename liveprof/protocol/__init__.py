"""Event and hook-plan types, and their msgpack codec. See `docs/protocol.md`."""

# Importing this declares every kind of event, which the codec needs.
from liveprof.protocol import events

__all__ = ["events"]
