"""Kernels, gaps and waits of PyTorch's CUDA wheel, on the null runtime."""

import re

import pytest

from liveprof.analysis.model.rows.kernels import COLLECTIVE_KERNELS
from liveprof.shim import build
from tests.support.commands import LIVEPROF, Recording, by_name, calls
from tests.support.system.gpu_doubles import needs_host_pids
from tests.support.target import line_of
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

SECOND = 10**9
OF_GPUS = ("gpu-idle", "host-sync", "wrong-device", "fragmentation")


def current(report):
    rows = (each for each in report["findings"] if each["current"] and each["kind"] in OF_GPUS)
    return {each["kind"]: each for each in rows}


def has_run_a_while(report):
    return report["duration"] > 7 * SECOND


def await_timing(watching):
    until(lambda: "launch time" not in watching.notices, describe=lambda: watching.notices)


@pytest.fixture
def target(on_null_cuda):
    target = on_null_cuda()
    target("build")
    return target


def test_graphs_and_bare_launches_have_a_row_and_a_line(target):
    target("set_matmul_time", 1)
    target("capture")
    with Watching(target.pid, kernels=True) as watching, Watching(target.pid) as second_viewer:
        await_timing(watching)
        target("launch", "triton_fused", 3)
        for _ in range(4):
            target("replay")
    ops, launches = by_name(watching.report["ops"]), watching.report["launches"]
    assert [(row["op"], row["line"]) for row in launches] == [
        ("cudaGraphLaunch", line_of("on_null_cuda", "replay")),
        ("cudaLaunchKernel", line_of("on_null_cuda", "launch")),
    ]
    assert ops["cudaGraphLaunch"]["gpu_total"] == pytest.approx(8 * 10**6, rel=0.01)
    assert (ops["null_gemm"]["calls"], ops["cudaLaunchKernel"]["gpu_total"]) == (8, 3 * 10**6)
    assert calls(second_viewer.report)["cudaGraphLaunch"] == 4
    assert target.finish() == (0, "")


def test_each_librarys_collectives_count_as_communication(target):
    names = (
        "ncclSymkDevKernel_AllReduce",
        "_ZN4vllm26cross_device_reduce_1stageIfLi2EEEvPNS_8RankDataE",
        "two_shot_all_reduce_kernel_inplace",
    )
    with Watching(target.pid, kernels=True) as watching:
        await_timing(watching)
        for name in names:
            target("communicate", name)
    (row,), (process,) = watching.report["gpu_time"], watching.report["processes"]
    assert (row["communicating"], row["overlap"]) == (1200 * 10**6, pytest.approx(0.25, abs=0.02))
    assert process["waiting"] > process["computing"]


def test_the_shim_knows_the_same_collectives():
    source = (build.SOURCE_FOLDER / "gpu" / "kernels.c").read_text()
    listed = re.search(r"COLLECTIVES\[\] = \{(.*?)\}", source, re.DOTALL)[1]
    assert tuple(re.findall(r'"(\w+)"', listed)) == COLLECTIVE_KERNELS


@pytest.mark.parametrize(
    ("loop", "cause", "function"),
    [("load_slowly", "data", "__getitem__"), ("collect_often", "gc", "collect_often")],
)
def test_idle_time_has_its_cause_in_the_report_the_finding_and_the_timeline(
    target, loop, cause, function, tmp_path
):
    target("loop", loop)
    with Recording(
        target.pid, "--kernels", "--budget", 1, "--capture", 4, "--heap-budget", 0
    ) as recording:
        report = recording.until(lambda r: "gpu-idle" in current(r) and r["captures"])
        recording.stop()
        with Terminal(*LIVEPROF, "replay", recording.path, size=(160, 45)) as terminal:
            terminal.shows("Timeline")
            terminal.press("G")
            terminal.shows("gpu-idle")
            terminal.press("5")
            terminal.shows("cuda:0 s7", "cuda:0 idle")
            until(
                lambda: re.search(rf"cuda:0 idle.*▏{cause[:2]}", terminal.text),
                describe=lambda: terminal.text,
            )
    (row,) = report["gpu_time"]
    assert sum(each["share"] for each in row["idle_causes"]) == pytest.approx(row["idle"])
    assert (row["idle_causes"][0]["cause"], current(report)["gpu-idle"]["function"]) == (
        cause,
        function,
    )


@pytest.mark.exhaustive
def test_gaps_among_very_many_kernels_and_ops_on_the_cpu_are_not_taken_for_launches(target):
    def share_of(cause, report):
        rows = (each for gpu in report["gpu_time"] for each in gpu["idle_causes"])
        return sum(each["share"] for each in rows if each["cause"] == cause)

    for loop, cause in (("poll_loop", "python"), ("ask_a_teacher", "cpu-ops")):
        target("loop", loop)
        with Watching(target.pid, budget=1, heap_budget=0, kernels=True) as watching:
            watching.until(lambda r, c=cause: r["duration"] > 4 * SECOND and share_of(c, r) > 0.2)


def test_phases_follow_the_gpu_when_kernels_are_timed_and_a_busy_gpu_is_no_finding(target):
    """The forward pass has 2 matrix products, and the backward pass 3."""
    target("set_matmul_time", 40)
    target("loop", "train_and_read_the_loss")
    with Watching(target.pid, budget=1) as watching:
        (on_host,) = watching.until(lambda r: r["steps"] and r["time_account"])["steps"]
    with Watching(target.pid, budget=1, kernels=True) as watching:
        # Until the syncs are hooked, which is slow under load, that wait counts as idle.
        watching.until(lambda r: any(row["shares"]["gpu-wait"] > 0.5 for row in r["time_account"]))
        report = watching.until(has_run_a_while)
    (on_gpu,) = report["steps"]
    assert (on_host["phases_on"], on_gpu["phases_on"], current(report)) == ("host", "gpu", {})
    assert on_gpu["phases"]["forward"] == pytest.approx(0.4, abs=0.06)
    assert on_gpu["phases"]["backward"] == pytest.approx(0.6, abs=0.06)


@needs_host_pids
def test_with_no_kernels_timed_a_sync_is_found_with_its_line(target, driver):
    target("set_matmul_time", 12)
    target("loop", "log_slowly")
    with Recording(target.pid, "--budget", 1, env=driver.env) as recording:
        found = current(recording.until(lambda r: {"host-sync", "gpu-idle"} <= {*current(r)}))
        target("loop", "recv_requests")
        recording.until(lambda r: "host-sync" not in current(r))
    assert found["host-sync"]["line"] == line_of("on_null_cuda", "item")
    assert "in aten::item" in found["host-sync"]["evidence"]
    assert "1 time a step" in found["host-sync"]["evidence"]
    assert found["gpu-idle"]["function"] == "spin"


@pytest.mark.exhaustive
def test_a_server_with_few_requests_has_no_finding(on_null_cuda, driver):
    servers = {name: on_null_cuda() for name in ("serve_by_polling", "serve_by_sleeping")}
    for name, server in servers.items():
        server("build")
        server("loop", name)
    pids = [each.pid for each in servers.values()]
    with (
        Recording(*pids, "--budget", 1, env=driver.env) as by_nvml,
        Watching(*pids, budget=1, kernels=True) as by_kernels,
    ):
        timed = by_kernels.until(has_run_a_while)
        assert (current(by_nvml.until(has_run_a_while)), current(timed)) == ({}, {})
    assert [row["idle_causes"][0]["cause"] for row in timed["gpu_time"]] == ["no-work"] * 2


@pytest.mark.exhaustive
def test_a_model_on_the_cpu_beside_a_free_gpu(on_null_cuda, driver):
    target = on_null_cuda()
    target("build", "cpu")
    target("loop", "train")
    with Recording(target.pid, env=driver.env) as recording:
        finding = current(recording.until(current))["wrong-device"]
        driver["2.busy"] = driver["3.busy"] = 90
        recording.until(lambda report: not current(report))
    assert "8.01 MiB of parameters are on the CPU" in finding["evidence"]


@pytest.mark.exhaustive
def test_ranks_that_all_use_one_gpu(on_null_cuda, driver):
    ranks = [on_null_cuda(RANK=str(rank), WORLD_SIZE="2") for rank in range(2)]
    for each in ranks:
        each("build")
    with Recording(*(each.pid for each in ranks), env=driver.env) as recording:
        finding = current(recording.until(lambda r: "wrong-device" in current(r)))["wrong-device"]
        ranks[1]("fill", 200, 1, "cuda:1")
        recording.until(lambda report: not current(report))
    assert (finding["ranks"], "on GPU 3, while GPU 2 is free" in finding["evidence"]) == (
        [0, 1],
        True,
    )
