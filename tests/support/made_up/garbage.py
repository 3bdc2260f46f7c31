"""Sends a shim what no viewer would."""

import contextlib
import socket

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from liveprof.attach.connect import entry
from liveprof.engines.torch.adapter import ALLOCATOR, CALLBACKS
from liveprof.linux import proc
from liveprof.protocol import codec
from liveprof.protocol.plan import HookPlan
from tests.support.made_up import strategies
from tests.support.shim import subscribed
from tests.support.waiting import until

HELLO = {"request": "hello", "id": 1, "lease": 30 * 10**9, "log": False}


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


REQUESTS = ["hello", "lease", "flush", "instrument", "memory", "models", "capture", "captured"]
PLAN = HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR, modules=((1, 2, 3, "a"),)).as_message()
requests = st.fixed_dictionaries(
    {"request": st.sampled_from(REQUESTS), "id": st.just(1)},
    optional={
        "plan": st.dictionaries(st.sampled_from(list(PLAN)), strategies.msgpack_values).map(
            lambda parts: PLAN | parts
        ),
        "functions": strategies.msgpack_values,
        "spans": strategies.msgpack_values,
        "duration": strategies.numbers,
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


def send_garbage(target, examples=200):
    with subscribed(target.pid) as bystander:
        descriptors = len(proc.descriptors(target.pid))

        @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
        @given(st.booleans(), st.lists(garbage, min_size=1, max_size=3))
        def send(says_hello, pieces):
            with entry.enter(target.handle) as connection, contextlib.suppress(ConnectionError):
                messages_until_closed(
                    connection, codec.frame(HELLO) * says_hello + b"".join(pieces)
                )
            bystander.request("flush")

        send()
        until(lambda: len(proc.descriptors(target.pid)) == descriptors)
