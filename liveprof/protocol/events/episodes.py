"""A finding's course, as recordings keep it. `core.py` has the format's rules."""

from typing import NamedTuple

from liveprof.protocol.schema import event

Place = tuple[str, int, str, str, int, str]  # The fields of a `SourceLine`, without its id.
# A function's hottest line, and its share of the time.
HotPlaces = tuple[tuple[Place, float], ...]
# The name of a span, a call's duration, the time of its end, and where most of it went.
SlowCalls = tuple[tuple[str, int, int, Place | None], ...]


@event("episode")
class Episode(NamedTuple):
    """A later one with the same kind, subject and start replaces it. It belongs to no scope.

    Times are in nanoseconds since 1970. All else is from its `peak`, when the most was at
    stake, or for `before`, from the 10 seconds before the start.
    """

    kind: str
    subject: str
    start: int
    end: int | None
    peak: int
    evidence: str
    advice: str
    stake: float
    place: Place | None
    ranks: tuple[int, ...]
    places_before: HotPlaces
    places_during: HotPlaces
    calls_before: SlowCalls
    calls_during: SlowCalls

    def cost(self, now: int) -> float:
        return self.stake * ((self.end or now) - self.start)
