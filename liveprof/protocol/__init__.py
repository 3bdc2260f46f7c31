"""Event and hook-plan types, and their msgpack codec. See `docs/protocol.md`."""
