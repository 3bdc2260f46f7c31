"""The shim's side of the protocol, spoken to directly."""

import signal
import socket
from concurrent import futures

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.analysis.model.basics import Period
from liveprof.attach.connect import entry, own_build
from liveprof.attach.connect.subscription import ClosedError, RequestError
from liveprof.attach.refusal import RefusedError
from liveprof.engines.torch.adapter import ALLOCATOR, CALLBACKS
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.protocol import codec
from liveprof.protocol.events.core import Tick
from liveprof.protocol.plan import HookPlan
from tests.support.made_up.garbage import HELLO, send_garbage
from tests.support.shim import subscribed
from tests.support.waiting import until
from tests.support.watching import Watching


def test_each_subscriber_first_gets_a_keyframe_with_the_totals_so_far(start):
    target, early, late = start("timed_ops"), [], []
    with subscribed(target.pid, early.append) as first:
        first.lease(HookPlan(callbacks=CALLBACKS))
        first.request("flush")
        with subscribed(target.pid, late.append):
            until(lambda: late)
            first.request("flush")
    assert [bool(batch.keyframe) for batch in early] == [True] + [False] * (len(early) - 1)
    assert early[0].keyframe == late[0].keyframe
    so_far = sum(batch[Tick][0].duration for batch in early if batch.time <= late[0].time)
    assert late[0][Tick][0].duration == so_far > 0


def test_an_unknown_request_ends_the_connection(start_native):
    with subscribed(start_native("sleeping").pid) as subscription, pytest.raises(ClosedError):
        subscription.request("no such request")


def test_what_cannot_be_done_is_answered_and_the_subscription_goes_on(start_native):
    with subscribed(start_native("sleeping").pid) as subscription:
        problems = subscription.lease(HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR))
        assert problems == dict.fromkeys(
            ["callbacks", "allocator"], "the engine's library is not loaded"
        )
        with pytest.raises(RequestError, match="has no Python"):
            subscription.request("instrument", functions=[], spans=True)
        assert not subscription.closed.is_set()


def test_the_seventeenth_subscriber_is_turned_away(start_native, cleanup):
    target = start_native("sleeping")
    for _ in range(16):
        cleanup.enter_context(subscribed(target.pid))
    with pytest.raises(RefusedError, match="as many viewers"), subscribed(target.pid):
        pass


def negations_in(batches):
    ops = Analysis.of(batches).snapshot().rows(Period.TOTAL, lambda metrics: metrics.ops)
    return sum(op.calls for op in ops if op.name == "aten::neg")


def test_a_slow_subscriber_loses_ticks_but_no_totals(start):
    target = start("timed_ops")
    labels = [f"{number:0200}" for number in range(1500)]
    with subscribed(target.pid) as pacer, entry.enter(ProcessHandle.find(target.pid)) as slow:
        slow.sendall(codec.frame(HELLO))
        slow.recv(1, socket.MSG_PEEK)
        plan = HookPlan(callbacks=CALLBACKS)
        slow.sendall(codec.frame({"request": "lease", "id": 2, "plan": plan.as_message()}))
        pacer.lease(plan)
        for _ in range(20):
            target("label", labels)
            pacer.request("flush")
            slow.sendall(codec.frame({"request": "renew", "id": 3}))

        reader, batches = codec.FrameReader(), []
        while negations_in(batches) != 20 * 1500:
            data = slow.recv(1 << 16)
            assert data, f"only {negations_in(batches)} calls have come"
            batches += [codec.decode_batch(each) for each in reader.feed(data) if "events" in each]
    # It has skipped ticks, since only that brings a second keyframe within the minute.
    assert sum(bool(batch.keyframe) for batch in batches) >= 2


def test_garbage_costs_its_sender_the_connection_and_nothing_else(start_native):
    target = start_native("sleeping")
    send_garbage(target)
    target.assert_unharmed()


GREETING = codec.frame({"reply": 1, "error": None, "value": {"time": 5}})


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 400 Bad Request",
        codec.frame({"reply": 1, "value": "no time"}),
        GREETING + b"\0\0\0\2\xc1\xc1",
        GREETING + codec.frame({"time": 1, "events": [["op_calls", [[1, "two"]]]]}),
    ],
)
def test_garbage_from_a_fake_shim_becomes_a_notice(start, answer):
    target = start("fake_shim", own_build.build_id())
    target("answer_with", answer.hex())
    with Watching(target.pid) as watching:
        report = watching.until(lambda _: "not liveprof's protocol" in watching.notices)
    assert report["threads"]


def test_a_target_that_was_stopped_for_longer_than_the_lease_keeps_its_viewer(
    start_native, monkeypatch
):
    monkeypatch.setattr("liveprof.attach.connect.subscription.LEASE_SECONDS", 1)
    target = start_native("sleeping")
    with subscribed(target.pid) as subscription:
        target.process.send_signal(signal.SIGSTOP)
        assert not subscription.closed.wait(2)
        target.process.send_signal(signal.SIGCONT)
        target.await_beats(10)
        subscription.request("flush")


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_request_to_a_stopped_target_times_out(start_native, monkeypatch, size):
    """The large plan does not even fit into the socket."""
    monkeypatch.setattr("liveprof.attach.connect.subscription.REPLY_TIMEOUT", 0.3)
    target = start_native("sleeping")
    with subscribed(target.pid) as subscription:
        target.process.send_signal(signal.SIGSTOP)
        until(lambda: all(proc.stat(target.pid, tid).is_stopped for tid in proc.tids(target.pid)))
        with pytest.raises(futures.TimeoutError):
            subscription.lease(HookPlan(modules=((1, 2, 3, "module"),) * size))
        target.process.send_signal(signal.SIGCONT)
    target.assert_unharmed()
