"""A simulator and a process on the host's clock, in one run."""

import sys

import pytest

from tests.support.commands import LIVEPROF, by_name, liveprof
from tests.support.files import command, output_of, report_of
from tests.support.target import script_of
from tests.support.terminal import Terminal

NEGATING = "import torch; one = torch.ones(1); [one.neg() for _ in range(9)]"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("clocks") / "run.mcap"
    script = f'"$0" -c "{NEGATING}" && "$0" {script_of("python_simulator")}'
    finished = liveprof("run", "--exact", "-o", path, "--", "sh", "-c", script, sys.executable)
    assert finished.returncode == 0, finished.stderr
    return path


def test_a_report_has_both_each_on_its_own_clock(path):
    ops = by_name(report_of(path)["ops"])
    assert (ops["aten::neg"]["calls"], ops["aten::neg"]["clock"]) == (9, "ns")
    assert (ops["attention 模"]["total"], ops["attention 模"]["clock"]) == (300, "cycles")
    text = output_of("report", path)
    assert ("aten::neg" in text, "attention 模" in text) == (True, True)


@pytest.mark.parametrize("clock", ["ns", "cycles"])
def test_one_clock_can_be_chosen(path, clock):
    report = report_of(path, "--clock", clock)
    assert {op["clock"] for op in report["ops"]} == {report["clock"]} == {clock}


def test_what_can_only_take_one_says_what_it_leaves_out(path, tmp_path):
    assert "add --clock ns" in command("diff", path, path).stderr
    arguments = ("export", path, "--format", "perfetto", "-o", tmp_path / "trace")
    assert "add --clock ns" in command(*arguments).stderr
    assert "aten::neg" in output_of("diff", path, path, "--clock", "ns", "--format", "json")


def test_a_key_goes_from_one_to_the_other(path):
    with Terminal(*LIVEPROF, "replay", path, "--at=-0") as terminal:
        terminal.shows("DRAM", "also works on the host's clock")
        terminal.press("o")
        terminal.shows("aten::neg", "runs a simulation")
