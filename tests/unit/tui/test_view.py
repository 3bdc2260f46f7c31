"""The ops of several processes, pooled."""

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.basics import Period
from liveprof.protocol.batch import Batch
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events import core as e
from liveprof.tui.view import View


def life(source, first_second, seconds):
    """It makes 100 calls a second."""
    opening = [e.Keyframe(e.HOOKS_SCOPE), e.Tick(0, 0, 0), e.OpName(1, "op", "cpu")]
    yield Batch.of(source, first_second * SECOND, opening)
    for second in range(first_second + 1, first_second + seconds + 1):
        tick = [e.Tick(SECOND, SECOND, 0), e.OpCalls(1, 0, 100, 9, 9, 1)]
        yield Batch.of(source, second * SECOND, tick)
    if source:
        yield Batch.of(source, (first_second + seconds) * SECOND, [e.Ended("exit")])


@pytest.mark.parametrize("period", Period)
def test_workers_that_follow_one_another_count_as_one(period):
    lives = [life(0, 0, 8), *(life(1 + number, number, 1) for number in range(8))]
    batches = sorted((batch for each in lives for batch in each), key=lambda batch: batch.time)
    (op,) = View(Analysis.of(batches).snapshot(), period).ops
    assert (op.calls, op.rate) == (1600, pytest.approx(200))
