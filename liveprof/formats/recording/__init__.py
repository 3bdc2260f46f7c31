"""The recording: batches of events in an MCAP file. `docs/recordings.md` specifies it."""

from enum import IntEnum

FORMAT_VERSION = 1
PROFILE_PREFIX = "liveprof/"
MAX_CHUNK = 64 << 20


class Channel(IntEnum):
    """Its name, in lower case, is its topic."""

    CHANGES = 1
    KEYFRAMES = 2
    CHECKPOINTS = 3
    CALLS = 4
    REQUESTS = 5
