"""`pytest -m gpu`: what only real hardware can show. It changes no setting of the GPU."""

import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import until
from tests.support.watching import Watching

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", autouse=True)
def _needs_a_gpu():
    check = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    has_device = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()
    if not has_device or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("there is no NVIDIA GPU that this torch can use")


def timing(target):
    watching = Watching(target.pid, kernels=True)
    until(
        lambda: watching.monitor.is_ready and "launch time" not in watching.notices,
        describe=lambda: watching.notices,
    )
    return watching


def kernels(report):
    return [op for op in report["ops"] if op["device"] != "cpu"]


@pytest.mark.parametrize("work", ["run", "replay"])
def test_kernel_counts_and_times_agree_with_torch_profiler(start, work):
    count, nanoseconds = start("real_gpu")("profile", work, 50)  # A twin, since it keeps CUPTI.
    target = start("real_gpu")
    with timing(target) as watching:
        target(work, 50)
    found = kernels(watching.report)
    assert sum(op["calls"] for op in found) == count
    assert sum(op["total"] for op in found) == pytest.approx(nanoseconds, rel=0.2)
    assert all(caller["name"] for op in found for caller in op["callers"])
    until(lambda: target(work, 1) is None)
    assert target.finish() == (0, "")


def test_memory_agrees_with_memory_stats(start):
    target = start("real_gpu")
    with Watching(target.pid) as watching:
        before = target("memory_stats")
        target("run", 20)
        target("keep", 1 << 20)
        after = target("memory_stats")
        assert target("run_out")
    (memory,) = (row for row in watching.report["memory"] if row["device"] == "cuda:0")
    grown = {name: after[name] - before[name] for name in after}
    assert memory["allocations"] == grown["allocation.all.allocated"]
    assert memory["allocated_bytes"] == grown["allocated_bytes.all.allocated"]
    assert memory["pool_allocated_bytes"] == after["allocated_bytes.all.current"]
    assert watching.report["out_of_memory"][0]["holders"][0]["bytes"] == 4 << 20


def test_nvml_and_cuda_agree_on_the_targets_gpu(start):
    target = start("real_gpu")
    with Watching(target.pid) as watching:
        gpu = watching.until(lambda r: r["gpus"] and r["gpus"][0]["cuda_names"])["gpus"][0]
    assert (gpu["uuid"][4:], gpu["memory_used"] > 0) == (target("uuid"), True)


def test_launches_are_as_fast_after_a_detach_as_in_a_twin(start):
    twin, target = start("real_gpu"), start("real_gpu")
    with timing(target):
        target("run", 20)
    ratios = [target("time_launches") / twin("time_launches") for _ in range(41)]
    assert statistics.median(ratios) < 1.08  # With CUPTI left in, it is reported at 1.1 to 1.2.
