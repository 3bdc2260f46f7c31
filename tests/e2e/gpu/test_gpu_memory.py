"""PyTorch's real caching allocator, on the null runtime."""

import os

import pytest

from tests.support.commands import Recording
from tests.support.files import output_of
from tests.support.system.gpu_doubles import needs_host_pids
from tests.support.target import line_of
from tests.support.waiting import until
from tests.support.watching import Watching

MIB = 1 << 20
CONTEXT = 300 * MIB


def account_of(report, device, pid):
    rows = (row for row in report["memory_account"] if (row["device"], row["pid"]) == (device, pid))
    return {row["kind"]: row["bytes"] for row in rows}


def current(report, kind):
    return [each for each in report["findings"] if each["kind"] == kind and each["current"]]


@needs_host_pids
def test_a_late_attach_accounts_for_each_gpu_and_says_who_held_it_when_it_ran_out(
    on_null_cuda, driver
):
    target, neighbor = on_null_cuda(), on_null_cuda()
    parameters = target("build")
    target("fill", 64, 10)
    target("fill", 32, 2, "cuda:1")
    target("pin")
    neighbor("fill", 500, 1)
    stats = target("stats")
    with Recording(target.pid, "--budget", 1, env=driver.env) as recording:
        report = recording.until(lambda r: account_of(r, "cuda:1", target.pid).get("other"))
        assert not target("ask_for", 3500)
        recording.stop()
        text = output_of("report", recording.path)
    account = account_of(report, "cuda:0", target.pid)
    assert [account[kind] for kind in ("parameters", "gradients", "optimizer", "other")] == [
        parameters,
        parameters,
        2 * parameters,
        CONTEXT,
    ]
    assert sum(account.values()) == stats["reserved_bytes.all.current"] + CONTEXT
    assert (
        sum(account.values()) - account["allocator-cache"]
        == stats["allocated_bytes.all.current"] + CONTEXT
    )
    owners = {row["device"]: row["bytes"] for row in report["owners"] if row["path"] == "cache"}
    assert (owners["cuda:0"], owners["cuda:1"]) == (640 * MIB, 64 * MIB)
    assert [row["other_processes_bytes"] for row in report["gpu_memory"]] == [
        CONTEXT + 500 * MIB,
        0,
    ]
    assert report["processes"][0]["memory_measurement"]["pinned_bytes"] == 8 * MIB

    (failure,) = recording.report["out_of_memory"]
    assert (failure["requested"], failure["line"]) == (3500 * MIB, line_of("on_null_cuda", "ask"))
    assert failure["owners"][0] == {"path": "cache", "bytes": 640 * MIB}
    assert "The most was kept by cache 640 MiB" in recording.messages
    assert "800 MiB by other processes" in text
    assert not current(recording.report, "fragmentation")


def test_tensors_by_device_and_line_and_a_pool_that_follows_empty_cache(on_null_cuda):
    target = on_null_cuda()
    target("fill", 1, 1)
    with Watching(target.pid) as watching:
        before = target("stats")
        target("fill", 16, 3)
        target("fill", 32, 1, "cuda:1")
        assert not target("ask_for", 5000)
        after = target("stats")
        report = watching.until(lambda r: r["out_of_memory"] and len(r["tensors"]) == 4)
        target("release")
        watching.until(lambda r: [row["reserved"] for row in r["gpu_memory"]] == [0, 0])
    memory = {row["device"]: row for row in report["memory"]}
    grown = after["allocated_bytes.all.allocated"] - before["allocated_bytes.all.allocated"]
    assert (memory["cuda:0"]["allocated_bytes"], memory["cuda:1"]["live_bytes"]) == (
        grown,
        32 * MIB,
    )
    assert memory["cuda:0"]["pool_reserved_bytes"] == after["reserved_bytes.all.current"]
    (holder,) = report["out_of_memory"][0]["holders"]
    assert (holder["bytes"], holder["line"]) == (48 * MIB, line_of("on_null_cuda", "fill"))


def test_fragments_are_a_finding_only_on_a_full_gpu(on_null_cuda, driver):
    target = on_null_cuda()
    target("fragment", 8)
    with Recording(target.pid, env=driver.env) as recording:
        roomy = recording.until(lambda r: r["gpu_memory"] and r["gpu_memory"][0]["total_bytes"])
        target("fragment", 24)
        full = recording.until(lambda report: current(report, "fragmentation"))
        assert not target("ask_for", 700)
    assert (roomy["gpu_memory"][0]["fragments"], current(roomy, "fragmentation")) == (320 * MIB, [])
    assert "expandable_segments:True" in current(full, "fragmentation")[0]["advice"]
    (finding,) = current(recording.report, "fragmentation")
    assert "no room for 700 MiB" in finding["evidence"]
    assert finding["line"] == line_of("on_null_cuda", "ask")


def test_a_graphs_pool_is_not_taken_for_fragments_and_a_fatal_error_leads_the_report(on_null_cuda):
    target = on_null_cuda()
    target("reserve_in_a_graph")
    with Recording(target.pid) as recording:
        recording.until(
            lambda report: report["gpu_memory"] and report["gpu_memory"][0]["private_pools"]
        )
        target.send("fill", 1000, 1)
        recording.wait()
    assert [
        each["kind"] for each in recording.report["findings"] if each["kind"] == "fragmentation"
    ] == []
    assert " before, cuda:0 ran out of memory" in recording.messages


def test_a_pluggable_allocator_gets_a_notice_and_its_tensors_still_have_owners(
    on_null_cuda, null_python
):
    target = on_null_cuda()
    target("plug_in_an_allocator", str(next(null_python.parent.rglob("libcuda.so.1"))))
    target("fill", 16, 2)
    with Watching(target.pid, budget=1) as watching:
        until(lambda: "a pluggable allocator" in watching.notices)
        report = watching.until(lambda r: account_of(r, "cuda:0", target.pid))
    account = account_of(report, "cuda:0", target.pid)
    assert (account["other-tensors"], account["allocator-cache"]) == (32 * MIB, None)


def test_a_fork_is_not_charged_with_its_parents_gpu(on_null_cuda):
    target = on_null_cuda()
    target("fill", 64, 2)
    child = target("fork")

    def is_walked(report):
        rows = (each["memory_measurement"] for each in report["processes"])
        return sum(bool(each and each["objects"]) for each in rows) == 2

    with Watching(target.pid, child, budget=1) as watching:
        report = watching.until(lambda report: is_walked(report) and report["gpu_memory"])
        os.kill(target.pid, 9)
        watching.until(lambda report: report["processes"][0]["ending"])
    on_gpus = (
        r
        for key in ("memory_account", "owners", "gpu_memory")
        for r in report[key]
        if r["device"] != "cpu"
    )
    assert {row["pid"] for row in on_gpus} == {target.pid}


@pytest.mark.parametrize("is_parents", [True, False])
def test_a_fork_that_is_watched_alone_only_has_a_gpu_that_it_started(on_null_cuda, is_parents):
    target = on_null_cuda()
    if is_parents:
        target("fill", 64, 2)
    child = target("fork", 0 if is_parents else 64)
    with Watching(child, budget=1) as watching:
        report = watching.until(lambda r: any(row["path"] == "junk" for row in r["owners"]))
        os.kill(target.pid, 9)
    devices = {row["device"] for row in report["memory_account"]}
    assert devices == ({"cpu"} if is_parents else {"cpu", "cuda:0"})
