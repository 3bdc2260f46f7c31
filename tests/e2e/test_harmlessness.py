"""The target computes the same, hears nothing, and outlives whatever becomes of its viewers."""

import os
import signal
import threading
import time

import pytest

from liveprof.analysis.analysis import Analysis
from liveprof.attach.arch import Syscall
from liveprof.attach.inject import waits
from liveprof.engines.torch.adapter import ALLOCATOR, CALLBACKS
from liveprof.formats.reports import json_report
from liveprof.linux import proc
from liveprof.protocol.plan import HookPlan
from tests.support.commands import Recording, by_name, calls
from tests.support.shim import (
    has_op_hooks,
    has_server_files,
    pointers_to_the_shim,
    shim_files,
    subscribed,
)
from tests.support.waiting import until
from tests.support.watching import Watching

# On a busy machine, OpenMP's spinning would make the training outlast a stopped viewer's lease.
NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE"}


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


def test_a_python_with_nothing_to_hook_is_read_from_outside(start):
    target = start("plain")
    target("start_idle_pool", 2)
    with Watching(target.pid) as watching:
        watching.until(lambda report: "loader_1" in by_name(report["threads"]))
        assert not shim_files(target.pid)


def test_no_python_runs_on_our_threads_and_no_object_outlives_its_use(start):
    target = start("lives")
    target("collect_eagerly")
    target("drop_jobs", 0.01)
    alone = target("traces")
    assert (alone["threads that ran Python"], alone["garbage"]) == (1, 0)
    with Watching(target.pid) as watching:
        assert target("drop_jobs", 3) == 0
        watching.until(lambda report: "Linear" in by_name(report["modules"]))
        assert target("traces") == alone
    assert target.finish() == (0, "")


def test_a_process_whose_gil_is_stuck_still_has_its_model_named(start):
    target = start("lives")
    target("hold_the_gil")
    with Watching(target.pid) as watching:
        watching.until(lambda report: "weight" in by_name(report["tensors"]))
        watching.until(lambda report: "hold_the_gil" in str(report["threads"]))


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_asyncio_keeps_its_deadline(start, loop):
    target = start("lives")
    target("sleep_in_asyncio", 8, loop)
    time.sleep(3)  # It must have waited for a while.
    with Watching(target.pid):
        assert shim_files(target.pid)
    # With its timeout started again, it would be late by more than the 3 seconds.
    assert -0.01 < target.answer() < 3


def test_a_forked_child_that_is_not_followed_has_nothing_of_ours(start):
    target = start("lives")
    with Watching(target.pid, functions=("__main__:work",)):
        assert has_op_hooks(target.pid)
        assert target("in_a_child", "child_state") == "(True, 1)"
        child = target("fork_idle_child")
        until(lambda: not has_op_hooks(child) and not has_server_files(child))
        assert "liveprof-counters" not in proc.read(child, "maps")


def test_a_detach_leaves_no_thread_and_little_address_space(start):
    target = start("lives")
    target("drop_jobs", 0.01)
    threads, size = proc.tids(target.pid), proc.stat(target.pid).virtual_size
    for _ in range(2):
        with Watching(target.pid, capture=0.1):
            target("drop_jobs", 0.2)
        until(lambda: proc.tids(target.pid) == threads)
        assert proc.stat(target.pid).virtual_size - size <= 80 << 20


def test_under_a_tight_limit_on_memory_we_stay_outside(start):
    target = start("lives")
    target("leave_room", 300)
    with Watching(target.pid) as watching:
        assert "limit on memory (`ulimit -v`) leaves" in watching.notices
        assert not shim_files(target.pid)


@pytest.mark.parametrize("way_out", ["python", "native"])
def test_a_process_whose_exit_handlers_are_running_is_not_entered(start, way_out):
    target = start("lives", "slow-exit")
    target("exit_natively" if way_out == "native" else "exit_in_python")
    until(
        lambda: (call := waits.current_call(target.pid, target.pid)) and call.number == Syscall.READ
    )
    with Watching(target.pid) as watching:
        assert "It is exiting" in watching.notices
    assert target.finish() == (0, "")


def test_the_hooks_come_off_when_a_viewer_is_killed_and_a_second_attach_works(start):
    target = start("training")
    with Recording(target.pid) as first:
        target("train", 2)
        assert has_op_hooks(target.pid)
        assert pointers_to_the_shim(target.pid, "libc10.so") == 2
        first.process.kill()
        first.process.wait()
    until(lambda: not has_op_hooks(target.pid))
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
    target = start("training", env=NO_SPINNING)
    with Recording(target.pid) as recording:
        recording.process.send_signal(signal.SIGSTOP)
        target("train", 200)
        recording.process.send_signal(signal.SIGCONT)
    assert calls(recording.report)["aten::convolution"] == 200


def test_a_slow_viewer_gets_its_whole_backlog_before_it_leaves(start):
    target, batches, may_read = start("training", env=NO_SPINNING), [], threading.Lock()

    def read_slowly(batch):
        with may_read:
            time.sleep(0.2)
            batches.append(batch)

    with subscribed(target.pid, read_slowly) as subscription:
        subscription.lease(HookPlan(callbacks=CALLBACKS))
        with may_read:
            for _ in range(10):
                target("train", 1)
                subscription.flush(0.1)
        subscription.flush(1)
        report = json_report.build(Analysis.of(batches).snapshot(), [])
    assert calls(report)["aten::convolution"] == 10


def test_a_viewer_that_stops_reading_loses_its_lease(start, cleanup, monkeypatch):
    target = start("training")
    may_read = os.pipe()
    is_stuck = []

    def on_batch(_):
        if is_stuck:
            os.read(may_read[0], 1)

    monkeypatch.setattr("liveprof.attach.connect.subscription.LEASE_SECONDS", 2)
    with subscribed(target.pid, on_batch) as subscription:
        subscription.lease(HookPlan(callbacks=CALLBACKS, allocator=ALLOCATOR))
        assert has_op_hooks(target.pid)
        is_stuck.append(True)
        until(lambda: not has_op_hooks(target.pid))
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
            assert has_op_hooks(target.pid)
            target("train", 7)
    until(lambda: not has_op_hooks(target.pid))
    assert calls(early.report)["aten::convolution"] == 8
    assert calls(late.report)["aten::convolution"] == 12


def test_descriptors_that_the_program_closes_and_reuses_are_left_alone(start, tmp_path):
    target = start("plain")
    target("import_torch")
    with Watching(target.pid) as watching:
        target("close_strangers_and_reuse", str(tmp_path / "log"))
        until(lambda: "The hooks were off for" in watching.notices)
        until(lambda: target("multiply", 1) or "aten::mm" in calls(watching.report))
    assert target("are_reused_files_open")
    assert (tmp_path / "log").read_bytes() == b""
