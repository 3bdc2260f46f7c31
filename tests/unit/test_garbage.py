import gc
import weakref

from liveprof.cli import garbage
from tests.support.waiting import until


class Cycle:
    def __init__(self):
        self.itself = self


def test_an_old_cycle_is_collected_although_the_thresholds_never_ask_for_that(monkeypatch, cleanup):
    monkeypatch.setattr(garbage, "LEAST_SECONDS_BETWEEN", 0.01)
    cleanup.callback(gc.unfreeze)
    before = gc.get_threshold()
    with garbage.collecting_by_cost():
        cycle = Cycle()
        gc.collect()
        watched = weakref.ref(cycle)
        del cycle
        until(lambda: watched() is None)
    assert gc.get_threshold() == before
