"""`liveprof attach` in a real pty."""

import signal

import pytest

from tests.support.commands import LIVEPROF, calls
from tests.support.files import report_of
from tests.support.terminal import Terminal
from tests.support.waiting import until

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


def test_a_session_from_attach_to_the_targets_exit(start, tmp_path):
    target = start("tensors")
    with Terminal(*LIVEPROF, "attach", target.pid, "-o", tmp_path / "run.mcap") as terminal:
        terminal.shows("PyTorch 2.13", "● rec")
        target("pile_up", 3)
        terminal.shows("aten::clone", "live 288 KiB")
        terminal.press("2/copy\r")  # In one packet, as over a slow link.
        assert "aten::clone" not in terminal.shows("filter: copy", "aten::copy_", "q quit")
        terminal.press("4")
        terminal.shows("[128,96]", "float64", "tensors.py:")
        assert target.finish() == (0, "")
        terminal.shows("has exited. Its last state is shown.", "[128,96]")
        terminal.press("q")
        assert terminal.exit_status() == 0
    report = report_of(tmp_path / "run.mcap")
    assert (report["complete"], calls(report)["aten::clone"]) == (True, 3)


@pytest.mark.parametrize("way", ["q", "\x03", signal.SIGTERM, "hang-up"])
def test_each_way_out_takes_the_hooks_off_and_finishes_the_file(start, tmp_path, way):
    target = start("training")
    with Terminal(*LIVEPROF, "attach", target.pid, "-o", tmp_path / "run.mcap") as terminal:
        terminal.shows("PyTorch 2.13")
        assert target("has_callbacks")
        if way == "hang-up":
            terminal.child.ptyproc.fileobj.close()
            until(lambda: not terminal.child.isalive())
        else:
            terminal.child.kill(way) if isinstance(way, int) else terminal.press(way)
            assert terminal.exit_status() == 0
            assert LEAVE_ALTERNATE_SCREEN in terminal.output
    until(lambda: not target("has_callbacks"))
    assert report_of(tmp_path / "run.mcap")["complete"]


def test_a_process_that_is_not_python_shows_threads_memory_and_why(start_native):
    with Terminal(*LIVEPROF, "attach", start_native("sleeping").pid, size=(80, 24)) as terminal:
        terminal.shows("This is not a Python process", "main", "Process memory", "resident")
