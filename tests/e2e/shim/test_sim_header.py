"""Simulators that make liveprof's calls: through the header, from Python, and the built-in one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from liveprof.shim import build
from tests.support import native
from tests.support.commands import LIVEPROF, Recording, before_findings, by_name, calls, liveprof
from tests.support.files import output_of, refusal_of, report_of
from tests.support.target import Target, script_of
from tests.support.terminal import Terminal
from tests.support.waiting import until

needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="the simulator needs g++")
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("header")
    (folder / "liveprof_sim.h").write_text(output_of("header"))
    return folder


@pytest.fixture(scope="module")
def simulator(folder):
    source, program = native.source_of("toy_simulator.cpp"), folder / "simulator"
    flags = ["-std=c++11", "-O2", *STRICT, "-I", folder]
    subprocess.run(["g++", *flags, source, "-pthread", "-ldl", "-o", program], check=True)
    return program


def requests(report):
    return {row["name"]: (row["dram_reads"], row["dram_writes"]) for row in report["tensors"]}


def recorded(tmp_path, *command):
    finished = liveprof("run", "-o", tmp_path / "run.mcap", "--", *command)
    assert (finished.returncode, before_findings(finished.stderr)) == (0, "")
    return finished.stdout, report_of(tmp_path / "run.mcap")


@needs_gxx
@pytest.mark.parametrize(("threads", "rounds"), [(1, 1), (4, 250_000)])
def test_a_cpp_simulator_is_counted_exactly(simulator, tmp_path, threads, rounds):
    output, report = recorded(tmp_path, simulator, threads, rounds)
    each, cycles = 2 * threads * rounds, 20 * rounds
    assert (output, report["clock"], report["duration"]) == (f"{cycles}\n", "cycles", cycles)
    assert requests(report) == {"weights": (each, 0), "output": (1, each), "unmapped": (1, 0)}
    assert by_name(report["tensors"])["weights"]["released"] == cycles
    assert {op["name"]: op["total"] for op in report["ops"]} == dict.fromkeys(
        ["conv", "gemm"], cycles // 2
    )
    assert [thread["busy"] for thread in report["threads"]] == [0.5] * threads
    assert report["channels"][-1]["dram_written_bytes"] == 64 * each
    write = by_name(report["spans"])["write"]
    assert (write["calls"], write["p50"], write["max"]) == (each, 10, 10)
    assert (report["dropped"], report["processes"][0]["in_flight"]) == (0, 1)


@needs_gxx
@pytest.mark.parametrize("variable", ["", "/missing/library.so", "libm.so.6"])
def test_without_liveprof_the_calls_do_nothing(simulator, variable):
    finished = liveprof(1, 5, command=[simulator], env={"LIVEPROF_SIM": variable})
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "100\n", "")


@needs_gxx
def test_a_late_attach_knows_the_tensors_and_counts_from_then(simulator):
    library = output_of("header", "--library").strip()
    options = {"python": "env", "env": {"LIVEPROF_SIM": library}}
    with Target(simulator, "2", "100", "wait", **options) as target:
        target("conv")
        with Recording(target.pid) as recording:
            assert target("gemm") == 2000
            recording.wait()
    assert (calls(recording.report), recording.report["duration"]) == ({"gemm": 1}, 1000)
    assert requests(recording.report)["weights"] == (200, 0)


@pytest.mark.parametrize("target", ["x86_64-linux-gnu.2.17", "aarch64-macos", "x86_64-windows"])
def test_the_header_is_plain_c_everywhere(folder, target):
    (folder / "use.c").write_text(
        '#include "liveprof_sim.h"\nvoid f(void) {liveprof_pop(1,2,0);}\n'
    )
    compiler = [*build.compiler()[:-1], target, "-std=c99", *STRICT]
    assert liveprof("-c", "use.c", command=compiler, cwd=folder).stderr == ""


def test_a_python_simulator(tmp_path):
    program = script_of("python_simulator")
    assert liveprof(program, command=[sys.executable]).stdout == "done\n"
    _, report = recorded(tmp_path, sys.executable, program)
    rows = [(row["id"], row["dram_reads"], row["dram_writes"]) for row in report["tensors"]]
    assert rows == [(0, 3, 1), (1, 0, 1), (2, 0, 1)]
    assert (calls(report), report["threads"][0]["busy"]) == ({"attention 模": 3}, 0.25)
    assert report["dropped"] == 1  # The pop that had no push.
    assert "unfinished began at cycle 300" in output_of("report", tmp_path / "run.mcap")


def test_the_built_in_simulator_loses_nothing_on_the_way(tmp_path):
    finished = liveprof("demo", "-o", tmp_path / "demo.mcap")
    assert "ResNet-18 on a TPUv4" in finished.stdout
    report = report_of(tmp_path / "demo.mcap")
    assert (report["dropped"], report["processes"][0]["in_flight"]) == (0, 0)
    assert report["duration"] == sum(op["total"] for op in report["ops"])
    for row in report["tensors"]:
        is_written = row["name"].endswith("output")
        assert row["dram_written_bytes" if is_written else "dram_read_bytes"] >= row["bytes"]


def test_the_demo_on_a_terminal_leaves_nothing_running():
    with Terminal(*LIVEPROF, "demo", size=(80, 24)) as terminal:
        pid = terminal.shows("conv1.weight", "▀", "pid ").split("pid ")[1].split()[0]
        terminal.press("q")
        assert terminal.exit_status() == 0
    until(lambda: not (Path("/proc") / pid).exists())


def test_simulate_refuses_before_it_starts(tmp_path):
    (tmp_path / "model.onnx").write_text("hello")
    output = ("-o", tmp_path / "run.mcap")
    assert "not an ONNX model" in refusal_of("simulate", tmp_path / "model.onnx", *output)
    assert not (tmp_path / "run.mcap").exists()
