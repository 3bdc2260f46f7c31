"""Single pushes and pops: from a simulator or a trace, to the export and the screen."""

import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from liveprof.analysis.dram import cells
from liveprof.formats import input_file
from liveprof.formats.progress import quietly
from liveprof.formats.recording.cursor import totals_of
from liveprof.formats.recording.request_blocks import RecordedRequests
from liveprof.shim import SIMULATOR_HEADER
from liveprof.simulator import resnet
from tests.support import native
from tests.support.commands import LIVEPROF, Recording, by_name, liveprof
from tests.support.files import (
    SHARED,
    exported,
    needs_shared,
    output_of,
    refusal_of,
    report_of,
    rows_of,
)
from tests.support.made_up.simulation import Run
from tests.support.system.gpu_doubles import needs_compilers
from tests.support.target import Target
from tests.support.terminal import Terminal
from tests.support.waiting import until

HEADER = "cycle,event,access,address,core,tensor_id,tensor_name,tensor_size"
TRACE = SHARED / "onnxim" / "tiny_tpuv4_dram_trace.csv"
ALLOCATIONS = SHARED / "onnxim" / "tiny_tpuv4_alloc_table.csv"


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    program = tmp_path_factory.mktemp("requests") / "simulator"
    flags = ["-O2", "-pthread", "-I", SIMULATOR_HEADER.parent]
    subprocess.run(
        ["g++", *flags, native.source_of("toy_simulator.cpp"), "-ldl", "-o", program], check=True
    )
    return program


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "demo.mcap"
    assert liveprof("demo", "--exact", "-o", path).returncode == 0
    return path


def simulation_in(path):
    with input_file.opened(path, quietly, None) as reader:
        return totals_of(reader).simulations[0]


def totals_at_each_zoom(path, allocations=None, deepest=1):
    """The pushes and pops of the whole run, as the sum of all the screens that it takes."""
    with input_file.opened(path, quietly, allocations) as reader:
        simulation, log = totals_of(reader).simulations[0], RecordedRequests(reader)
        for extent in (simulation.cycle // 4**n + 1 for n in range(deepest)):
            axis, sums = cells.axis_for(0, extent, 100, simulation.window_width), 0
            while axis.start <= simulation.cycle:
                drawn = cells.cells_of(simulation, log, axis)
                assert drawn.spread_over is None
                sums, axis = (
                    sums + drawn.total[: cells.BYTES].sum(axis=1),
                    axis._replace(start=axis.end),
                )
            yield tuple(sums)


@needs_shared
def test_a_real_trace_comes_back_whole_and_sums_the_same_at_each_zoom(tmp_path):
    output_of(
        "export", TRACE, "--allocations", ALLOCATIONS, "--format", "request-csv", "-o", tmp_path
    )
    text, original = (tmp_path / "requests.csv").read_text(), rows_of(TRACE.read_text())
    columns = HEADER.split(",")[:5]
    assert text.startswith(f"{HEADER}\n")
    assert Counter(tuple(map(row.get, columns)) for row in rows_of(text)) == Counter(
        tuple(map(row.get, columns)) for row in original
    )
    assert {"0.weight", "3.weight"} <= {row["tensor_name"] for row in rows_of(text)}
    counts = Counter((row["access"], row["event"]) for row in original)
    expected = tuple(
        counts[access, event] for access in ("read", "write") for event in ("push", "pop")
    )
    assert set(totals_at_each_zoom(TRACE, ALLOCATIONS, deepest=5)) == {expected}


def test_the_built_in_simulator_gives_the_same_chart_at_any_pace(demo, tmp_path):
    assert liveprof("demo", "--pace", 3000, "-o", tmp_path / "slow.mcap").returncode == 0
    fast, slow = map(simulation_in, (demo, tmp_path / "slow.mcap"))
    assert (fast.lanes, fast.layers) == (slow.lanes, slow.layers)
    assert [row.times for row in fast.tensors] == [row.times for row in slow.tensors]
    run = Run(resnet.resnet18())
    reads, writes = (sum(map(len, each.values())) for each in (run.reads, run.writes))
    assert set(totals_at_each_zoom(demo, deepest=5)) == {(reads, reads, writes, writes)}


def test_each_tensors_times_are_those_of_its_requests_and_layers_say_what_bounds_them(
    demo, tmp_path
):
    pushed, latencies, cycles = {}, {}, {}
    for row in rows_of(exported(demo, "request-csv", tmp_path).read_text()):
        cycle, name = int(row["cycle"]), row["tensor_name"]
        waiting = pushed.setdefault((row["address"], row["access"]), [])
        cycles.setdefault(name, []).append(cycle)
        if row["event"] == "push":
            waiting.append(cycle)
        else:
            latencies.setdefault(name, []).append(cycle - waiting.pop(0))
    report = report_of(demo)
    for name, row in by_name(report["tensors"]).items():
        assert (row["first_push"], row["last_pop"]) == (min(cycles[name]), max(cycles[name]))
        assert (row["latency"]["min"], row["latency"]["max"]) == (
            min(latencies[name]),
            max(latencies[name]),
        )
    bounds = {row["name"]: row["bound"] for row in report["layers"]}
    assert (bounds["conv1"], bounds["fc"]) == ("compute", "memory")


@needs_compilers
@pytest.mark.exhaustive
def test_by_default_the_first_million_are_kept_and_with_lossless_all(simulator, tmp_path):
    for flags, kept in (((), 1_000_000), (("--lossless",), 8 * 300_000 + 3)):
        path = tmp_path / f"{kept}.mcap"
        assert liveprof("run", *flags, "-o", path, "--", simulator, 1, 300_000).returncode == 0
        simulation = simulation_in(path)
        assert (simulation.kept, simulation.lost, simulation.window_width > 1) == (kept, 0, True)
    assert simulation.lanes == simulation_in(tmp_path / "1000000.mcap").lanes
    with input_file.opened(path, quietly, None) as reader:
        drawn = cells.cells_of(simulation, RecordedRequests(reader), cells.Axis(5_000_000, 1, 21))
    assert drawn.total[cells.WRITE_POPS].tolist() == [1, *[0] * 9] * 2 + [1]
    assert drawn.in_flight.tolist() == [2] * 21


@needs_compilers
@pytest.mark.parametrize("flag", ["--exact", "--lossless"])
def test_a_stopped_viewer_holds_up_the_simulator_only_if_it_has_asked_to(simulator, flag, cleanup):
    env = {"LIVEPROF_SIM": output_of("header", "--library").strip()}
    target = cleanup.enter_context(Target(simulator, "1", "1200000", "wait", python="env", env=env))
    with Recording(target.pid, flag) as recording:
        recording.process.send_signal(signal.SIGSTOP)
        target.send("conv")
        if flag == "--lossless":
            until(lambda: waits_for_room(target.pid))
        else:
            assert target.answer() == target.pid
        recording.process.send_signal(signal.SIGCONT)
        recording.until(lambda report: report["ops"])
        until(lambda: sum(kept_and_lost(recording.path)) == 4 * 1_200_000)
        assert (kept_and_lost(recording.path)[1] > 0) == (flag == "--exact")
        recording.process.send_signal(signal.SIGSTOP)
        target.send("gemm")
        recording.process.kill()
        recording.process.wait()
        assert target.process.wait(60) == 0
    assert ("would wait" in str(recording.report["processes"][0]["notices"])) == (flag == "--exact")


@needs_compilers
def test_a_simulator_never_waits_for_a_viewer_that_it_has_lost(compiled, cleanup):
    program = compiled("unruly_simulator", "-I", SIMULATOR_HEADER.parent, "-ldl")
    env = {"LIVEPROF_SIM": output_of("header", "--library").strip()}
    target = cleanup.enter_context(Target(program, python="env", env=env))
    with Recording(target.pid, "--lossless") as recording:
        target.send("fork")
        assert target.answer() == target.pid
        recording.process.send_signal(signal.SIGSTOP)
        target.send("close")
        try:
            assert target.process.wait(20) == 0
        finally:
            recording.process.send_signal(signal.SIGCONT)


@needs_compilers
def test_each_viewer_keeps_as_many_as_it_has_asked_for(simulator, cleanup):
    env = {"LIVEPROF_SIM": output_of("header", "--library").strip()}
    target = cleanup.enter_context(Target(simulator, "1", "200000", "wait", python="env", env=env))
    with (
        Recording(target.pid, "--lossless") as whole,
        Recording(target.pid, "--budget", 1) as usual,
    ):
        target.send("conv")
        target.send("gemm")
        assert [each.process.wait(60) for each in (target, whole, usual)] == [0, 0, 0]
        assert kept_and_lost(whole.path) == (8 * 200_000 + 3, 0)
        assert kept_and_lost(usual.path) == (1_000_000, 0)


def kept_and_lost(path):
    simulation = simulation_in(path)
    return simulation.kept, simulation.lost


def waits_for_room(pid):
    """Only that makes the toy simulator sleep."""
    return any(
        "nanosleep" in each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/wchan")
    )


def test_what_has_no_single_requests_is_refused(tmp_path):
    for name, reason in (("format-1", "is for a simulation"), ("format-1-simulation", "only sums")):
        path = Path(__file__).parents[2] / "data" / f"{name}.mcap"
        assert reason in refusal_of("export", path, "--format", "request-csv", "-o", tmp_path)


def test_after_the_end_a_tensors_slowest_request_is_found_by_keys_and_the_run_can_be_scrubbed(demo):
    times = by_name(report_of(demo)["tensors"])["fc.weight"]["latency"]
    with Terminal(*LIVEPROF, "demo", "--pace", 10**6, size=(80, 24)) as terminal:
        screen = terminal.shows("ended", "●")
        assert " sort" not in screen
        terminal.press("/fc.weight\r")
        terminal.shows("At fc.weight.")
        terminal.press("x")
        terminal.shows(
            f"pushed at {times['slowest_push']:,}, popped {times['max']:,} later",
            f"from {times['slowest_push']:,} of fc.weight",
        )
        terminal.press("\r")
        terminal.shows("first push", "read again", f"max {times['max']:,} cycles")
        terminal.press("q/12,345\r")
        terminal.shows("1 cycle a cell", "at 12,345:")
        terminal.press("L")
        terminal.shows("at 12,346:")
        terminal.press("/nothing\r")
        terminal.shows("No layer, and no tensor")
        terminal.press("t0\r")
        assert "engine" not in terminal.shows("Waiting for the first cycle")
        terminal.press("t1G\r")
        terminal.shows("at 12,346:")
        terminal.press("/fc.bias\r")
        terminal.shows("At fc.bias.", "fc.bias  at")
