"""Runs the checks in order, and words what they have found."""

import contextlib
import platform
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from liveprof.attach.checks import diagnosis
from liveprof.errors import LiveprofError
from liveprof.selftest import engine_checks, gpu_checks, host_checks
from liveprof.selftest.bench import Bench, Comparison, SkippedError
from liveprof.version import __version__

TIME_LIMIT_SECONDS = 170
PASS, FAIL, SKIPPED = "pass", "FAIL", "skipped"

Check = Callable[[Bench], Iterable[Comparison]]

# Each has the fact that the workload must report. Those that leave CUPTI behind come last.
CHECKS: dict[Check, str] = {
    host_checks.stacks: "Python",
    host_checks.memory: "Python",
    host_checks.harmlessness: "Python",
    host_checks.ops: "PyTorch",
    host_checks.steps: "PyTorch",
    host_checks.recording: "PyTorch",
    engine_checks.fused_kernels: "PyTorch",
    engine_checks.jax_ops: "JAX",
    engine_checks.llama_tokens: "llama.cpp",
    gpu_checks.nvml: "GPU",
    gpu_checks.gpu_memory: "GPU",
    gpu_checks.pinned_memory: "GPU",
    gpu_checks.out_of_memory: "GPU",
    gpu_checks.gpu_waits: "GPU",
    gpu_checks.kernels: "GPU",
    gpu_checks.kernel_times: "GPU",
    gpu_checks.graphs: "GPU",
    gpu_checks.cycles: "GPU",
    gpu_checks.speed_afterwards: "GPU",
}


class Outcome(NamedTuple):
    verdict: str
    title: str
    details: list[str]


@contextlib.contextmanager
def bench_for(python: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="liveprof-selftest-") as folder:
        bench = Bench(python, Path(folder), time.monotonic() + TIME_LIMIT_SECONDS)
        with contextlib.closing(bench):
            try:
                bench.subject("compute")
            except LiveprofError as error:
                raise LiveprofError(f"{python} cannot run the self-test: {error}.") from None
            yield bench


def environment(bench: Bench) -> list[tuple[str, str]]:
    """It has no name of a host or a user, since it is meant for a bug report."""
    system = f"{__version__}, on Linux {platform.release()} {platform.machine()}"
    return [("liveprof", system), *bench.facts.items(), *diagnosis.of_machine()]


def outcome_of(check: Check, bench: Bench) -> Outcome:
    title, need = check.__doc__ or check.__name__, CHECKS[check]
    if need not in bench.facts:
        return Outcome(SKIPPED, title, [_why_skipped(need, bench)])
    if bench.is_out_of_time:
        return Outcome(FAIL, title, ["the checks before it have used up the time"])
    comparisons: list[Comparison] = []
    verdict, reasons = PASS, []
    try:
        for comparison in check(bench):
            comparisons.append(comparison)
    except LiveprofError as error:
        verdict, reasons = SKIPPED if isinstance(error, SkippedError) else FAIL, [str(error)]
    verdict = verdict if all(each.holds for each in comparisons) else FAIL
    return Outcome(verdict, title, [*map(_described, comparisons), *reasons])


def _why_skipped(need: str, bench: Bench) -> str:
    if need != "GPU":
        return f"this Python has no {need}"
    return "PyTorch sees no GPU" if "PyTorch" in bench.facts else "this Python has no PyTorch"


def _described(comparison: Comparison) -> str:
    ours, theirs = map(_figure, (comparison.ours, comparison.theirs))
    return f"{comparison.what}: {ours}" + (
        f", {'against' if comparison.holds else 'but expected'} {theirs}"
    )


def _figure(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
    return "nothing" if value in (None, "") else str(value)
