from liveprof.analysis.model.basics import Period
from liveprof.analysis.stacks.slow_calls import SlowCalls
from liveprof.protocol.events import stacks as s
from liveprof.protocol.events.core import CallSample
from liveprof.sampler.loop_stalls import LoopStallTimer

MS = 10**6


def stalls_of(versions, state=s.PYTHON):
    timer = LoopStallTimer()
    for version in versions:
        timer.note(1, version, 7, state, 20 * MS)
    return timer.take_events()


def test_only_samples_of_one_callback_make_a_stall():
    assert stalls_of([1, 1, 1, 1, None, 5, 5, 5, 9]) == [s.LoopStalls(7, 2, 140 * MS, 80 * MS)]
    assert stalls_of(range(100)) == []
    assert stalls_of([1] * 9 + [None], s.GIL_WAIT) == []


def test_a_stall_that_goes_on_is_counted_once():
    timer, rows = LoopStallTimer(), []
    for _ in range(3):
        for _ in range(50):
            timer.note(1, 4, 7, s.ASLEEP, 20 * MS)
        rows += timer.take_events()
    assert [row[1:] for row in rows] == [(n == 1, 1000 * MS, n * 1000 * MS) for n in (1, 2, 3)]


def test_a_slow_call_gets_the_shapes_of_its_own_time_and_thread_whichever_comes_first():
    def sample(op, inner_tid, age):
        return CallSample(op, 0, MS, (("float32", (op,)),), inner_tid, age)

    calls = SlowCalls()
    calls.add_op_samples([sample(1, 5, 50), sample(2, 5, 400), sample(3, 6, 50)], 9000 * MS)
    call = s.SampledCall(9, 300 * MS, False, (2,), (s.PYTHON,), (300 * MS,), 100 * MS, 5)
    calls.add(call, 9200 * MS, is_past=False)
    calls.add_op_samples([sample(4, 5, 450), sample(5, 5, 10)], 9500 * MS)
    (kept,), _ = calls.over(Period.TOTAL, 9500 * MS)[9]
    assert ([op for op, _ in kept.inputs], kept.age) == ([1, 4], 400 * MS)
