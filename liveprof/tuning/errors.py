"""The two reasons for which a sweep ends with no recommendation."""

from liveprof.errors import LiveprofError

PATTERN_ADVICE = (
    "have it print its throughput, and pass a pattern such as --pattern '([0-9.]+) samples/s'"
)


class UnrankableError(LiveprofError):
    """There is no figure that can be compared between the settings."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"Cannot rank the settings. {cause} {advice}", status=2)


class OwnFaultError(LiveprofError):
    """One of our threads or helpers has failed, so its trial says nothing of its pair."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The sweep has stopped through a fault in liveprof itself. {cause}")
