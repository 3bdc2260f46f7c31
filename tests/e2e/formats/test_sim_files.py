"""The files that simulators leave: logs, allocation tables and traces of addresses."""

import csv
import sys

import pytest

from liveprof.formats.importers.simulators import allocation_table
from tests.support.commands import LIVEPROF, liveprof
from tests.support.files import SHARED, needs_shared, report_of
from tests.support.terminal import Terminal
from tests.unit.formats.test_sim_files import END_OF_LOG, LOG, cycles, requests

ONNXIM = SHARED / "onnxim"


def rows_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@needs_shared
def test_the_tiny_trace_gives_its_expected_requests():
    table = ONNXIM / "tiny_tpuv4_alloc_table.csv"
    report = report_of(ONNXIM / "tiny_tpuv4_dram_trace.csv", "--allocations", table)
    found = {
        row["id"]: (row["name"], row["dram_reads"], row["dram_writes"]) for row in report["tensors"]
    }
    expected = {
        int(row["id"]): (row["name"], int(row["reads"]), int(row["writes"]))
        for row in rows_in(ONNXIM / "tiny_tpuv4_expected_requests.csv")
    }
    assert {key: row for key, row in found.items() if key in expected or any(row[1:])} == expected
    assert (report["complete"], report["dropped"]) == (True, 0)


@needs_shared
@pytest.mark.parametrize(
    ("log", "total"),
    [
        ("resnet18_tpuv4_info", 459_951),
        ("resnet18_tpuv4_debug", 459_951),
        ("resnet18_8x8_info_noperiodic", 33_851_374),
    ],
)
def test_a_log_gives_its_layer_cycles(log, total):
    report = report_of(ONNXIM / f"{log}.log")
    layers = rows_in(ONNXIM / f"{'_'.join(log.split('_')[:2])}_layers.csv")
    expected = {row["layer"]: int(row["onnxim_cycles"]) for row in layers}
    assert cycles(report) | {"TOTAL": sum(cycles(report).values())} == expected
    assert (report["duration"], report["complete"]) == (total, True)


@needs_shared
def test_the_crashed_log_keeps_its_layer_and_says_where_it_died():
    report = report_of(ONNXIM / "grouped_crash.log")
    text = (ONNXIM / "grouped_crash.log").read_text()
    (length,) = cycles(report).values()
    assert (f"Total compute time {length}\n" in text, report["complete"]) == (True, False)
    assert "before the simulation did. Its first error: Destination" in report["problems"][0]


@needs_shared
def test_a_table_with_no_header():
    table = allocation_table.read(ONNXIM / "resnet18_tpuv4_alloc_table.txt", "cycles")
    first, second, *_ = (each[:4] for each in table.allocations)
    assert "1 as the id, 2 as the address, 3 as the size, 4 as the name" in table.notices[0]
    assert (first, second) == ((0, "fc.weight", 0, 1024000), (1, "fc.bias", 1024256, 2000))


@needs_shared
def test_a_real_run_of_scalesim():
    counts = list(map(sum, requests(report_of(SHARED / "scalesim")).values()))
    assert counts == [300, 216, 2048, 1342, 1152, 5184]


def printing_the_log(gate):
    waiting = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    return (
        sys.executable,
        "-uc",
        f"print({LOG!r}, end='')\n{waiting}\nprint({END_OF_LOG!r}, end='')",
    )


def test_a_log_is_shown_live_under_run(tmp_path):
    with Terminal(*LIVEPROF, "run", "--", *printing_the_log(tmp_path / "gate")) as terminal:
        terminal.shows("1 DRAM", "conv", "700 cycles")
        (tmp_path / "gate").touch()
        terminal.shows("1,001 cycles", "has exited")


def test_with_no_screen_the_log_is_read_on_request_and_passed_on(tmp_path):
    path = tmp_path / "run.mcap"
    finished = liveprof("run", "--read-output", "-o", path, "--", *printing_the_log(tmp_path))
    assert (finished.returncode, finished.stdout) == (0, LOG + END_OF_LOG)
    assert cycles(report_of(path)) == {"conv": 690, "gemm": 300}
