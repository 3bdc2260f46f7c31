"""Threads' statuses, as another process reads them, and the memory that a detach gives back."""

import pytest

from liveprof.engines.torch.adapter import CALLBACKS
from liveprof.linux import proc
from liveprof.protocol.events.core import OpName
from liveprof.protocol.plan import HookPlan
from tests.support.shim import subscribed
from tests.support.waiting import until
from tests.support.watching import Watching


def names_in(batches):
    return {name.id: name.name for batch in batches for name in batch[OpName]}


def statuses(file):
    return {tid: file.status(slot) for tid, slot in file.slots().items()}


def test_a_status_has_the_threads_label_op_and_span(start):
    target, batches = start("timed_ops"), []
    target("use_a_span")
    with Watching(target.pid), subscribed(target.pid, batches.append) as subscription:
        subscription.lease(HookPlan(callbacks=CALLBACKS))
        subscription.open_counter_file()
        tid = target("start_hanging_in_a_step")
        subscription.request("flush")
        status, names = statuses(subscription.counter_file)[tid], names_in(batches)
        assert [names[op] for op in status.ops] == ["Optimizer.step#SGD.step", "test::hang"]
        assert names[status.span] == "update"
        target("stop_hanging")
        file = subscription.counter_file
        until(lambda: not any(each.ops or each.span for each in statuses(file).values()))


def test_no_status_is_torn_however_fast_it_changes(start):
    target, batches, seen = start("timed_ops"), [], set()
    with subscribed(target.pid, batches.append) as subscription:
        subscription.lease(HookPlan(callbacks=CALLBACKS))
        subscription.open_counter_file()
        target("keep_alternating")
        sequences = set()

        def has_seen_many():
            for status in filter(None, statuses(subscription.counter_file).values()):
                seen.add(status.ops)
                sequences.add(status.sequence)
            return len(sequences) > 300 and len(seen) >= 5

        until(has_seen_many, pause=0.0001)
        subscription.request("flush")
    stacks = {tuple(map(names_in(batches).get, stack)) for stack in seen}
    assert stacks == {(), ("a",), ("a", "aten::sin"), ("b",), ("b", "aten::cos")}


def test_a_detach_gives_back_the_memory_of_many_threads(start):
    def growth(target, before):
        status = proc.status(target.pid)
        return sum(int(status[name].split()[0]) for name in ("RssAnon", "RssShmem")) - before

    alone, watched = start("crowds"), start("crowds")
    sizes = [growth(target, 0) for target in (alone, watched)]
    alone("hold", 500, 5000)
    with Watching(watched.pid):
        watched("hold", 500, 5000)
    kibibytes = pytest.approx(growth(alone, sizes[0]), abs=5000)
    until(
        lambda: growth(watched, sizes[1]) == kibibytes, describe=lambda: growth(watched, sizes[1])
    )
