"""The shim's side of the protocol, spoken to directly."""

import contextlib
import socket

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.probes.pytorch import ALLOCATOR, CALLBACKS
from liveprof.protocol import codec
from liveprof.protocol.events import Tick
from liveprof.protocol.guest import GuestError
from liveprof.protocol.plan import HookPlan
from liveprof.target import entry
from liveprof.target.guest import TargetPython
from liveprof.target.subscription import ClosedError, RequestError
from tests.support import scene, strategies
from tests.support.shim import subscribed
from tests.support.waiting import until

HELLO = {"request": "hello", "id": 1, "version": 1, "lease": 30 * 10**9}


def messages_until_closed(connection, data):
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    reader = codec.FrameReader()
    try:
        return [
            m for chunk in iter(lambda: connection.recv(1 << 16), b"") for m in reader.feed(chunk)
        ]
    except ConnectionResetError:
        return []


def test_another_version_is_told_so_and_gets_no_events(start_native):
    with entry.enter(start_native("sleeping").handle) as connection:
        (reply,) = messages_until_closed(connection, codec.frame({**HELLO, "version": 99}))
    assert "another version" in reply["error"]


def test_a_keyframe_comes_first_and_on_request(start_native):
    batches = []
    with subscribed(start_native("sleeping").pid, batches.append) as subscription:
        subscription.request("flush")
        subscription.request("keyframe")
    first, *ticks, last = batches
    assert first.keyframe == last.keyframe
    assert not any(batch.keyframe for batch in ticks)
    assert last[Tick][0].span == sum(batch[Tick][0].span for batch in [first, *ticks])


def test_what_cannot_be_done_is_answered_and_the_subscription_goes_on(start_native):
    with subscribed(start_native("sleeping").pid) as subscription:
        problems = subscription.lease(HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR))
        assert problems == dict.fromkeys(
            ["callbacks", "allocator"], "the engine's library is not loaded"
        )
        with pytest.raises(RequestError, match="unknown request"):
            subscription.request("from the future")
        with pytest.raises(GuestError, match="does not export Python's C API"):
            TargetPython(subscription, "").call("interpreter", "version")
        assert not subscription.closed.is_set()


def test_an_error_in_guest_code_comes_to_us_and_not_to_the_targets_stderr(start):
    target = start("plain")
    with subscribed(target.pid) as subscription:
        with pytest.raises(GuestError, match="KeyError"):
            TargetPython(subscription, "").call("torch_layout", "measure")
        with pytest.raises(RequestError, match="could not evaluate"):
            subscription.request("evaluate", library="", expression="exit(3) syntax error")
    assert target.finish() == (0, "")


def test_the_seventeenth_subscriber_is_turned_away(start_native, cleanup):
    target = start_native("sleeping")
    for _ in range(16):
        cleanup.enter_context(subscribed(target.pid))
    with pytest.raises(ClosedError), subscribed(target.pid):
        pass


def test_a_slow_subscriber_loses_ticks_but_no_totals(start):
    target = start("timed_ops")
    labels = [f"{number:0200}" for number in range(1500)]
    with subscribed(target.pid) as pacer, entry.enter(ProcessHandle.find(target.pid)) as slow:
        slow.sendall(codec.frame(HELLO))
        slow.recv(1, socket.MSG_PEEK)
        pacer.lease(HookPlan(callbacks=CALLBACKS))
        for _ in range(20):
            target("label", labels)
            pacer.request("keyframe")

        reader, batches = codec.FrameReader(), []
        while sum(bool(batch.keyframe) for batch in batches) < 2:
            messages = reader.feed(slow.recv(1 << 16))
            batches += [codec.decode_batch(each) for each in messages if "events" in each]
    assert len(batches) < 20
    (process,) = scene.analysed(batches).snapshot().processes
    for figures in process.figures.values():
        assert {op.name: op.calls for op in figures.ops}["aten::neg"] == 20 * 1500


PLAN = HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR, modules=((1, 2, 3, "a"),)).as_message()
requests = st.fixed_dictionaries(
    {"request": st.sampled_from(["hello", "lease", "flush", "evaluate"]), "id": st.just(1)},
    optional={
        "plan": st.dictionaries(st.sampled_from(list(PLAN)), strategies.msgpack_values).map(
            lambda parts: PLAN | parts
        ),
        "expression": strategies.msgpack_values,
        "library": strategies.msgpack_values,
    },
).map(codec.frame)
cut_requests = st.builds(
    lambda frame, keep: (n := keep % len(frame[4:])).to_bytes(4, "big") + frame[4 : 4 + n],
    requests,
    st.integers(0),
)
garbage = st.one_of(
    st.binary(max_size=40),
    st.binary(max_size=40).map(lambda body: len(body).to_bytes(4, "big") + body),
    st.just((10**5).to_bytes(4, "big") + b"\x81\xa1k" + b"\x91" * (10**5 - 3)),
    requests,
    cut_requests,
)


def test_garbage_costs_its_sender_the_connection_and_nothing_else(start_native):
    target = start_native("sleeping")
    with subscribed(target.pid) as bystander:
        descriptors = len(proc.descriptors(target.pid))

        @settings(suppress_health_check=list(HealthCheck))
        @given(st.booleans(), st.lists(garbage, min_size=1, max_size=3))
        def send(says_hello, pieces):
            with entry.enter(target.handle) as connection, contextlib.suppress(ConnectionError):
                messages_until_closed(
                    connection, codec.frame(HELLO) * says_hello + b"".join(pieces)
                )
            bystander.request("flush")

        send()
        until(lambda: len(proc.descriptors(target.pid)) == descriptors)
    target.assert_unharmed()
