"""The recording: batches of events in an MCAP file. `docs/recordings.md` specifies it."""

from enum import IntEnum
from typing import NamedTuple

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


class Label(NamedTuple):
    """What a file says of itself, as the metadata of its first channel. "" stands for none."""

    series: str = ""  # The same in all parts of a rotated recording.
    recorder: str = ""  # The same in those that one run of liveprof wrote.
    episodes: str = ""  # "tracked" if it has an episode for each finding that lasted.
