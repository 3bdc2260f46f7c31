"""The real shim over doubles of CUPTI with each of its faults, and of CTranslate2 on a GPU."""

import pytest

from liveprof.engines import cuda
from liveprof.engines.ctranslate2 import CTranslate2Adapter
from liveprof.engines.cupti_search import find_cupti
from liveprof.text import formatting
from tests.support import models
from tests.support.commands import LIVEPROF, Recording, by_name, calls
from tests.support.files import command
from tests.support.system import gpu_doubles
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

pytestmark = gpu_doubles.needs_compilers
CUPTI = "toolkit/extras/CUPTI/lib64/libcupti.so.12"
ADD = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float> >"
    "(int, at::native::CUDAFunctor_add<float>)"
)


@pytest.fixture
def on_gpu(start, doubles):
    def on_gpu(engine, *libraries, mode="", uses=(0, 1)):
        paths = (doubles / each for each in libraries)
        target = start("on_gpu", doubles, engine, *paths, env={"CUPTI_DOUBLE": mode})
        for device in uses:
            target("use", device)
        return target

    return on_gpu


def timing(target, **options):
    return Watching(target.pid, kernels=True, **options)


def await_timing(watching):
    until(lambda: "launch time" not in watching.notices, describe=lambda: watching.notices)


def test_kernels_and_copies_are_timed_tied_to_ops_and_cupti_is_never_finalized(on_gpu):
    target = on_gpu("torch", CUPTI)
    with timing(target) as watching:
        await_timing(watching)
        target("step")
        assert target("fork") == 0
    report = watching.report
    ops, copies = by_name(report["ops"]), by_name(report["spans"])
    kernels = {
        n: (op["calls"], op["total"], op["callers"][0]["name"])
        for n, op in ops.items()
        if op["device"] == "cuda:0"
    }
    assert kernels == {
        "gemm": (1, 50_000, "cudaLaunchKernel"),
        ADD: (1, 20_000, "cudaLaunchKernel"),
    }
    assert {name: (row["device"], row["total"]) for name, row in copies.items()} == {
        "Memcpy HtoD": ("cuda:0", 10_000),
        "Memset": ("cuda:0", 5_000),
        "Memcpy PtoP": ("cuda:1", 30_000),
    }
    assert [(ops[n]["gpu_self"], ops[n]["gpu_total"]) for n in ("model", "layer")] == [
        (0, 85_000),
        (0, 75_000),
    ]
    assert [(row["span"], row["busy"]) for row in report["gpu_time"]] == [
        (100_000, 75_000),
        (30_000,) * 2,
    ]
    until(lambda: target("cupti_state") == [0, 0])
    with timing(target) as again:
        await_timing(again)
        target("step")
        assert target.finish() == (0, "")
    assert (calls(again.report)["gemm"], again.report["dropped"]) == (1, 0)


def test_what_cupti_costs_in_a_long_trace_and_afterwards_is_said(on_gpu, monkeypatch):
    monkeypatch.setattr(cuda, "LONG_TRACE_SECONDS", 0)
    old, new = on_gpu("none", CUPTI, mode="130001"), on_gpu("none", CUPTI, mode="130401")
    with timing(new) as watching:
        await_timing(watching)
        assert watching.notices == ""
    with timing(old) as watching:
        until(lambda: "more and more CPU time" in watching.notices)
        watching.monitor.set_kernel_timing(False)
        until(lambda: "may slow launches until the process ends" in watching.notices)


@pytest.mark.parametrize("mode", ["stray", "damaged"])
def test_a_record_on_another_clock_or_after_a_bad_one_is_counted_as_dropped(on_gpu, mode):
    target = on_gpu("none", CUPTI, mode=mode)
    with timing(target) as watching:
        await_timing(watching)
        target("flood", 0, 100)
    counted, (row,) = calls(watching.report)["flood"], watching.report["gpu_time"]
    assert (counted < 100 <= counted + watching.report["dropped"], row["span"] <= 1000) == (
        True,
        True,
    )


def test_buffers_are_read_in_the_order_in_which_they_were_filled(on_gpu):
    target = on_gpu("none", CUPTI)
    with timing(target) as watching:
        await_timing(watching)
        for first in range(0, 400_000, 20_000):
            target("flood", first, 20_000)
    assert watching.report["gpu_time"][0]["idle"] == pytest.approx(0.6, abs=0.001)


def test_the_newest_toolkits_cupti_is_taken(tmp_path):
    for version in ("12.2", "12.10", "12.9", "13.1"):
        (folder := tmp_path / f"usr/local/cuda-{version}/extras/CUPTI/lib64").mkdir(parents=True)
        (folder / f"libcupti.so.{version[:2]}").touch()
    found = find_cupti(str(tmp_path), ["/opt/libcudart.so.12"], None)
    assert found == "/usr/local/cuda-12.10/extras/CUPTI/lib64/libcupti.so.12"


@pytest.mark.parametrize(("mode", "counted"), [("busy", 1), ("dropping", 0)])
def test_the_last_kernel_is_counted_or_else_dropped(on_gpu, mode, counted):
    target = on_gpu("none", CUPTI, mode=mode)
    with timing(target) as watching:
        await_timing(watching)
        target("launch", "cudaLaunchKernel", "last", 0, 1, 2)
    assert (calls(watching.report).get("last", 0), watching.report["dropped"]) == (
        counted,
        1 - counted,
    )


def test_torchs_profiler_is_left_alone_whichever_comes_first(on_gpu):
    first, second = on_gpu("torch", CUPTI), on_gpu("none", CUPTI, "kineto/libtorch_cpu.so")
    first("start_torchs_profiler")
    with timing(second) as watching:
        await_timing(watching)
        second("take_over")
        until(lambda: "Another profiler holds CUPTI" in watching.notices)
    with timing(first) as watching:
        until(lambda: "Another profiler holds CUPTI" in watching.notices)
    until(lambda: first("cupti_state") == second("cupti_state") == [0, 0])


def test_records_past_the_buffers_are_counted_as_dropped(on_gpu):
    target = on_gpu("none", CUPTI)
    with timing(target) as watching:
        await_timing(watching)
        target("flood", 0, 150_000)
        report = watching.until(lambda r: calls(r).get("flood", 0) + r["dropped"] == 150_000)
    assert report["dropped"] > 0
    assert report["gpu_time"][0]["idle"] == pytest.approx(0.6, abs=0.001)


@pytest.mark.parametrize(
    ("mode", "libraries", "options", "message"),
    [
        ("held", [CUPTI], {}, "Another profiler holds CUPTI, and is left alone"),
        ("failing", [CUPTI], {}, "fails with CUPTI_ERROR_INSUFFICIENT_PRIVILEGES (35)"),
        ("130000", [CUPTI], {}, "can deadlock the process and is not used"),
        ("", [], {}, "No libcupti was found"),
        ("", [], {"cupti": "/missing.so"}, "/missing.so cannot be loaded"),
        ("", [CUPTI], {"uses": ()}, "once the process has started CUDA"),
    ],
)
def test_why_kernels_are_not_timed_is_said(on_gpu, mode, libraries, options, message):
    target = on_gpu("none", *libraries, mode=mode, uses=options.pop("uses", (0,)))
    with timing(target, **options) as watching:
        until(lambda: message in watching.notices, describe=lambda: watching.notices)
    assert not libraries or target("cupti_state") == [0, 0]
    assert target.finish() == (0, "")


def test_the_real_cupti_without_a_driver_does_no_harm(on_gpu):
    target = on_gpu("none")
    real = gpu_doubles.package("nvidia.cuda_cupti") / "lib" / "libcupti.so.12"
    with timing(target, cupti=str(real)) as watching:
        until(
            lambda: "CUPTI fails with CUPTI_ERROR" in watching.notices,
            describe=lambda: watching.notices,
        )
    assert target.finish() == (0, "")


def test_a_cupti_that_hangs_holds_up_nothing(on_gpu):
    target = on_gpu("ctranslate2", CUPTI, mode="hanging")
    with Recording(target.pid, "--kernels") as recording:
        target("translate", 100)
    assert (calls(recording.report)["Gemm"], target.finish()) == (1, (0, ""))


def test_ctranslate2_gets_a_cupti_from_its_toolkit_and_its_table_in_gpu_time(on_gpu):
    target = on_gpu("ctranslate2", "toolkit/lib64/libcublas.so.12")

    def table(*flags):
        with Recording(target.pid, *flags) as recording:
            recording.until(lambda r: not flags or [p["notices"] for p in r["processes"]] == [[]])
            target("translate", 100)
            recording.stop()
            finished = command("report", recording.path, "--format", "ct2")
        return [line.split()[3:] for line in finished.stdout.splitlines()], finished.stderr

    assert "only their launch time" in table()[1]
    assert table("--kernels") == ([["Gemm", "3.00ms"], ["Dense", "1.00ms"]], "")


def test_ctranslate2s_tensors_by_device_and_its_failed_allocation(on_gpu):
    target = on_gpu("ctranslate2")
    with Recording(target.pid) as recording:
        assert [target("translate", size) for size in (1000, 2**31 - 1)] == [0, 1]
    gpu = recording.report["memory"][1]
    assert [gpu[name] for name in ("device", "allocations", "live_bytes")] == ["cuda:1", 2, 1000]
    (failure,) = recording.report["out_of_memory"]
    assert (failure["op"], failure["reserved"], failure["holders"][0]["bytes"]) == (
        "Gemm",
        None,
        1000,
    )


def test_the_real_ctranslate2_has_those_allocators(start):
    target = start("translating", models.for_ctranslate2(models.T5), "1", "1")
    with Watching(target.pid) as watching:
        (process_monitor,) = watching.monitor.local.process_monitors
        adapters = process_monitor.attachment.state.adapters
        (adapter,) = (each for each in adapters if isinstance(each, CTranslate2Adapter))
    readings = sorted(hook.reading for hook in adapter.plan().functions if hook.is_on_gpu)
    assert readings == ["allocation", "allocation", "free", "free"]


def test_a_key_turns_the_timing_of_kernels_on_and_off(on_gpu):
    target = on_gpu("ctranslate2", CUPTI)
    with Terminal(*LIVEPROF, "attach", target.pid) as terminal:
        terminal.shows("press K")
        terminal.press("K")
        until(lambda: target("translate", 100) == 0 and " gpu " in terminal.text)
        terminal.press("K")
        until(lambda: terminal.text and target("cupti_state") == [0, 0])


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (ADD, "vectorized_elementwise_kernel<CUDAFunctor_add>"),
        ("void (anonymous namespace)::softmax_warp<float, 10>(float*)", "softmax_warp"),
        ("ampere_sgemm_128x64_tn", "ampere_sgemm_128x64_tn"),
        ("Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD (Pageable -> Device)"),
    ],
)
def test_kernel_names_are_cut_to_what_tells_them_apart(name, short):
    assert formatting.kernel(name) == short
