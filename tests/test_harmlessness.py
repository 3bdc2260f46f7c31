"""The target computes the same, hears nothing, and outlives whatever becomes of its viewers."""

import os
import signal

import pytest

from liveprof.probes.pytorch import ALLOCATOR, CALLBACKS
from liveprof.protocol.plan import HookPlan
from tests.support.commands import Recording, calls
from tests.support.shim import pointers_to_the_shim, subscribed
from tests.support.waiting import until
from tests.support.watching import Watching


def test_results_are_bit_identical_and_nothing_is_printed(start):
    watched, alone = start("training"), start("training")
    for target in (watched, alone):
        target("prepare", 3)
    with Recording(watched.pid, "--exact") as recording:
        watched("train", 30)
    alone("train", 30)
    assert calls(recording.report)["aten::convolution"] == 90
    assert watched("digest") == alone("digest")
    assert watched.finish() == alone.finish() == (0, "")


def test_nothing_is_imported_into_a_program(start):
    target = start("plain")
    before = set(target("modules"))
    with Watching(target.pid):
        assert set(target("modules")) - before <= {"atexit"}


def test_the_hooks_come_off_when_a_viewer_is_killed_and_a_second_attach_works(start):
    target = start("training")
    with Recording(target.pid) as first:
        target("train", 2)
        assert target("has_callbacks")
        assert pointers_to_the_shim(target.pid, "libc10.so") == 2
        first.process.kill()
        first.process.wait()
    until(lambda: not target("has_callbacks"))
    until(
        lambda: (
            not any(
                pointers_to_the_shim(target.pid, each.library) for each in (ALLOCATOR, CALLBACKS)
            )
        )
    )
    target("train", 3)
    with Recording(target.pid) as second:
        target("train", 4)
    assert calls(second.report)["aten::convolution"] == 4
    assert target.finish() == (0, "")


def test_the_target_runs_on_while_a_viewer_is_stopped_and_no_call_is_lost(start):
    target = start("training")
    with Recording(target.pid) as recording:
        recording.process.send_signal(signal.SIGSTOP)
        target("train", 200)
        recording.process.send_signal(signal.SIGCONT)
    assert calls(recording.report)["aten::convolution"] == 200


def test_a_viewer_that_stops_reading_loses_its_lease(start, cleanup):
    target = start("training")
    may_read = os.pipe()
    is_stuck = []

    def on_batch(_):
        if is_stuck:
            os.read(may_read[0], 1)

    with subscribed(target.pid, on_batch, lease_seconds=2) as subscription:
        subscription.lease(HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR))
        assert target("has_callbacks")
        is_stuck.append(True)
        until(lambda: not target("has_callbacks"))
        os.close(may_read[1])
        until(subscription.closed.is_set)
    os.close(may_read[0])


def test_each_viewer_counts_from_its_own_attach_and_the_last_takes_the_hooks_off(start):
    target = start("training")
    with Recording(target.pid) as early:
        target("train", 3)
        with Recording(target.pid) as late:
            target("train", 5)
            early.stop()
            assert target("has_callbacks")
            target("train", 7)
    until(lambda: not target("has_callbacks"))
    assert calls(early.report)["aten::convolution"] == 8
    assert calls(late.report)["aten::convolution"] == 12


@pytest.mark.parametrize("attempt", range(3))
def test_a_program_may_exit_while_its_python_is_being_searched(start, attempt):
    target = start("tensors")
    with Watching(target.pid) as watching:
        # It has no model, so the search goes on through every library.
        watching.until(lambda r: sum(t["name"] == "liveprof" for t in r["threads"]) > 1)
        assert target.finish() == (0, "")


def test_descriptors_that_the_program_closes_and_reuses_are_left_alone(start, tmp_path):
    target = start("plain")
    with Watching(target.pid) as watching:
        target("close_strangers_and_reuse", str(tmp_path / "log"))
        until(lambda: "closed liveprof's socket" in watching.notices)
    assert target("are_reused_files_open")
    assert (tmp_path / "log").read_bytes() == b""
    with Watching(target.pid) as watching:
        assert "socket" not in watching.notices
