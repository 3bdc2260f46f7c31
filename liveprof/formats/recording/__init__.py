"""The recording: batches of events in an MCAP file. `docs/recordings.md` specifies it."""

FORMAT_VERSION = 1
PROFILE_PREFIX = "liveprof/"
CHANGES_TOPIC = "changes"
KEYFRAMES_TOPIC = "keyframes"
