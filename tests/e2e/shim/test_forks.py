"""Counts outlive their process, and a forked child is counted from its first op."""

import signal

import pytest

from liveprof.attach.inject import injector_process
from liveprof.linux import proc
from tests.support.commands import Recording, calls
from tests.support.shim import has_op_hooks, has_server_files
from tests.support.target import Target
from tests.support.waiting import until
from tests.support.watching import Watching

PREAD, SENDMSG, SOCKETPAIR, CLONE, OPENAT, NEWFSTATAT = 17, 46, 53, 56, 257, 262  # On x86-64.


@pytest.fixture(scope="module")
def parent():
    with Target("forking") as target:
        yield target


def work_by_pid(report):
    return {op["pid"]: op["calls"] for op in report["ops"] if op["name"] == "aten::erf"}


def test_the_calls_before_a_kill_are_kept_with_the_op_that_it_was_in(start):
    target = start("forking")
    with Recording(target.pid, "--budget", 1) as recording:
        target.send("work_and_end", 100, "kill")
        recording.wait()
    report = recording.report
    assert (calls(report)["aten::erf"], report["processes"][0]["notices"]) == (100, [])
    assert (report["memory"][0]["allocations"], report["memory"][0]["live_bytes"]) == (100, 400)
    assert [call["op"] for thread in report["threads"] for call in thread["stack"]] == ["test::die"]


def test_every_call_of_every_brief_child_is_counted(parent):
    with Watching(parent.pid, budget=1, follows_workers=True) as watching:
        assert parent("fork_all_kinds") == [0, 0, signal.SIGKILL, 0, 0, 0]
    report = watching.report
    assert sorted(work_by_pid(report).values()) == [10, 10, 10, 20, 30]
    assert len(report["processes"]) == 1 + 5
    assert {each["engines"][0] for each in report["processes"]} == {"pytorch"}
    assert watching.notices == ""


def test_a_tick_that_was_made_and_never_sent_is_kept(parent):
    with Watching(parent.pid, follows_workers=True) as watching:
        status, finished = parent("fork_and_die_as_a_tick_is_sent", SENDMSG)
    assert status == signal.SIGSYS
    (counted,) = work_by_pid(watching.report).values()
    assert counted in (finished, finished + 1)  # It may have died before it noted its last call.
    assert watching.notices == ""


def test_each_of_two_viewers_gets_the_child(parent):
    with (
        Watching(parent.pid, follows_workers=True) as first,
        Watching(parent.pid, follows_workers=True) as second,
    ):
        parent("fork_all_kinds")
    assert work_by_pid(first.report) == work_by_pid(second.report) != {}


def test_a_child_that_starts_late_is_not_entered_and_is_let_go_at_the_detach(start, monkeypatch):
    target = start("forking")
    with Watching(target.pid, follows_workers=True) as watching:
        monkeypatch.setattr(injector_process, "inject", lambda *_: pytest.fail("an injection"))
        child = target("fork_waiting", 7)
        watching.until(lambda report: len(report["processes"]) == 2)
        assert proc.tids(child) == [child]
        target("let_go")
        watching.until(lambda report: work_by_pid(report) == {child: 7})
        watching.monitor.local.process_monitors[1].refresh_now(30)  # It gets a lease of its own.
        target("let_go")
        watching.until(lambda report: work_by_pid(report) == {child: 14})
    assert (len(watching.report["processes"]), watching.notices) == (2, "")
    until(
        lambda: (
            proc.tids(child) == [child] and not has_op_hooks(child) and not has_server_files(child)
        )
    )


def test_a_child_that_was_forked_before_an_engine_was_hooked_is_entered(start):
    target = start("forking_early")
    with Watching(target.pid, follows_workers=True) as watching:
        child = target("fork_and_import_torch")
        watching.until(lambda report: child in work_by_pid(report))


def test_a_child_that_starts_after_the_detach_takes_its_hooks_off(start):
    target = start("forking")
    with Watching(target.pid, follows_forks=True):
        child = target("fork_waiting", 1)
    assert has_op_hooks(child)
    target("let_go")
    until(lambda: not has_op_hooks(child))
    until(lambda: not any("socket" in link for link in proc.descriptors(child).values()))
    assert proc.tids(child) == [child]


def test_a_child_that_shuts_itself_in_comes_to_no_harm(parent):
    with Watching(parent.pid, follows_workers=True) as watching:
        assert parent("fork_and_unshare") == 0
        for forbidden in (PREAD, SOCKETPAIR, OPENAT, NEWFSTATAT):
            assert parent("fork_into_a_sandbox", forbidden) == 0
        assert parent("fork_and_reuse_all_descriptors") == 0
        parent("work", 3)
        assert parent("fork_into_strict_mode") == 0
        assert parent("clone_without_handlers", CLONE) == 0
    assert work_by_pid(watching.report) == {parent.pid: 3}
    assert watching.report["memory"][0]["live_bytes"] == 3 * 4


def test_without_a_counter_file_a_sudden_end_is_said_to_have_lost_calls(parent):
    with Watching(parent.pid, follows_workers=True) as watching:
        assert parent("fork_with_no_room_for_files") == 0
        watching.until(
            lambda report: [each["ending"] for each in report["processes"]] == [None, "exit"]
        )
    assert "its last calls may be missing" in watching.notices


def test_a_timed_function_is_counted_in_a_child(start):
    target = start("forking")
    with Watching(target.pid, follows_workers=True, functions=("__main__:work",)) as watching:
        target("fork_all_kinds")
    assert sorted(span["calls"] for span in watching.report["spans"]) == [1, 1, 1, 1, 4]
