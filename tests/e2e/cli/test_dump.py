"""`liveprof dump`."""

import json
import os
import signal

from liveprof.linux.process import ProcessHandle
from tests.support.commands import by_name, liveprof
from tests.support.files import command, output_of
from tests.support.jobs import start_ranks
from tests.support.shim import shim_files
from tests.support.system.servers import Sshd, needs_sshd
from tests.support.target import line_of
from tests.support.waiting import until
from tests.support.watching import Watching


def dump_of(*arguments):
    return json.loads(output_of("dump", *arguments, "--format", "json"))


def threads_of(pid):
    return by_name(dump_of(pid)["processes"][0]["threads"])


def test_it_names_the_holder_of_a_stuck_gil_and_injects_nothing(start):
    target = start("stacks")
    target("in_thread", "nap")
    target.send("backtrack")
    until(lambda: threads_of(target.pid)["nap"]["activity"] == "gil-wait")
    until(lambda: threads_of(target.pid)["main"]["stack"][0]["function"] == "match")
    text = liveprof("dump", target.pid).stdout
    assert "The GIL is held by main." in text
    assert f"stacks.py:{line_of('stacks', 'backtracking')})" in text
    assert dump_of(target.pid)["processes"][0]["gil_holder"] == target.pid
    assert not shim_files(target.pid)


def test_a_stopped_process_is_read_and_stays_stopped(start):
    target = start("stacks")
    os.kill(target.pid, signal.SIGSTOP)
    until(lambda: ProcessHandle.find(target.pid).stat().is_stopped)
    main = threads_of(target.pid)["main"]
    assert (main["state"], main["stack"][-1]["function"]) == ("stopped", "<module>")
    assert ProcessHandle.find(target.pid).stat().is_stopped


def test_beside_a_viewer_it_has_each_threads_op(start):
    target = start("timed_ops")
    with Watching(target.pid):
        target("start_hanging")
        until(lambda: threads_of(target.pid)["stuck"]["op"] == "test::hang")


def test_ranks_are_grouped_and_the_odd_one_leads(start, tmp_path):
    ranks = start_ranks(start, tmp_path, 3)
    for rank, name in zip(ranks, ("reduce", "reduce", "wait_for_ever"), strict=True):
        rank.send(name)
    pids = [each.pid for each in ranks]
    until(lambda: dump_of(*pids)["blamed_ranks"] == [2], pause=0.2)
    groups = [[each["rank"] for each in group["threads"]] for group in dump_of(*pids)["groups"]]
    assert groups[:2] == [[2], [0, 1]]
    assert "ODD ONE OUT: main of rank 2" in output_of("dump", *pids)


@needs_sshd
def test_equal_stacks_are_grouped_across_hosts(start, cleanup, tmp_path):
    sshd, here, there = cleanup.enter_context(Sshd(tmp_path)), start("stacks"), start("stacks")
    tids = {each("in_thread", "sleep_long") for each in (here, there)}

    def groups():
        dump = dump_of(here.pid, f"box:{there.pid}", *sshd.flags)
        return [{each["tid"] for each in group["threads"]} for group in dump["groups"]]

    until(lambda: tids in groups())


def test_a_missing_process_is_named_and_the_others_are_dumped(start, start_native):
    gone = start("stacks")
    gone.finish()
    finished = command("dump", gone.pid, start("stacks").pid, start_native("sleeping").pid)
    assert (finished.returncode, str(gone.pid) in finished.stderr) == (1, True)
    assert "serve (" in finished.stdout
    assert "It is not a Python process." in finished.stdout
