from operator import itemgetter

from liveprof.analysis.model.basics import TIME_STEP, Series
from liveprof.analysis.model.deferred import Deferred


class History(Deferred[float]):
    """A level's values for a chart, oldest first."""

    __slots__ = ("_points",)

    def __init__(self, points: Series = ()) -> None:
        super().__init__(map, itemgetter(1), points)
        self._points = points

    @property
    def times(self) -> list[int]:
        return [step * TIME_STEP for step, _ in self._points]


NO_HISTORY = History()
