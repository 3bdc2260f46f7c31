"""`liveprof attach` in a real pty."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import termios

import pytest

from liveprof import cli
from tests.support.commands import LIVEPROF, calls, liveprof
from tests.support.files import report_of, report_so_far, written
from tests.support.made_up import scene
from tests.support.shim import has_op_hooks
from tests.support.terminal import Terminal
from tests.support.waiting import until

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


def test_a_session_from_attach_to_the_targets_exit(start, tmp_path):
    target = start("tensors")
    with Terminal(*LIVEPROF, "attach", target.pid, "-o", tmp_path / "run.mcap") as terminal:
        terminal.shows("PyTorch 2.13", "● rec")
        target("pile_up", 3)
        terminal.shows("aten::clone", "kept ")
        terminal.press("2/copy\r")  # In one packet, as over a slow link.
        assert "aten::clone" not in terminal.shows("filter: copy", "aten::copy_", "q quit")
        terminal.press("4")
        terminal.shows("[128,96]", "float64", "tensors.py:")
        assert target.finish() == (0, "")
        terminal.shows("has exited", "Its last state is shown.", "[128,96]")
        terminal.press("q")
        assert terminal.exit_status() == 0
    report = report_of(tmp_path / "run.mcap")
    assert (report["complete"], calls(report)["aten::clone"]) == (True, 3)


@pytest.mark.parametrize("way", ["q", "\x03", signal.SIGTERM, "hang-up"])
def test_each_way_out_takes_the_hooks_off_and_finishes_the_file(start, tmp_path, way):
    target = start("training")
    with Terminal(*LIVEPROF, "attach", target.pid, "-o", tmp_path / "run.mcap") as terminal:
        terminal.shows("PyTorch 2.13")
        assert has_op_hooks(target.pid)
        if way == "hang-up":
            terminal.child.ptyproc.fileobj.close()
            until(lambda: not terminal.child.isalive())
        else:
            terminal.child.kill(way) if isinstance(way, int) else terminal.press(way)
            assert terminal.exit_status() == 0
            assert LEAVE_ALTERNATE_SCREEN in terminal.output
    until(lambda: not has_op_hooks(target.pid))
    assert report_of(tmp_path / "run.mcap")["complete"]


def test_a_process_that_is_not_python_shows_threads_memory_and_why(start_native):
    with Terminal(*LIVEPROF, "attach", start_native("sleeping").pid, size=(80, 24)) as terminal:
        terminal.shows("This is not a Python process", "main", "Process memory", "resident")


def test_a_stalled_terminal_stalls_neither_the_recording_nor_the_way_out(start, tmp_path):
    target, path = start("training"), tmp_path / "run.mcap"
    with Terminal(*LIVEPROF, "attach", target.pid, "-o", path) as terminal:
        terminal.shows("PyTorch 2.13")
        its_side = os.open(f"/proc/{terminal.child.pid}/fd/1", os.O_WRONLY | os.O_NOCTTY)
        termios.tcflow(its_side, termios.TCOOFF)
        terminal.press("23412341" * 10)  # Until Textual's queue is full too.
        target("train", 2)
        until(lambda: calls(report := report_so_far(path)) and report["duration"] > 4e9, pause=0.2)
        terminal.child.kill(signal.SIGTERM)
        until(lambda: not terminal.child.isalive())
        os.close(its_side)
    assert (report_of(path)["complete"], has_op_hooks(target.pid)) == (True, False)


def test_a_crash_restores_the_terminal_and_finishes_the_file(start, tmp_path):
    target, path = start("training"), tmp_path / "run.mcap"
    program = (
        "import sys, liveprof.cli, liveprof.tui.app as a\n"
        "a.LiveprofApp.action_baseline = lambda app: 1 / 0; sys.exit(liveprof.cli.main())"
    )
    with Terminal(sys.executable, "-c", program, "attach", target.pid, "-o", path) as terminal:
        terminal.shows("PyTorch 2.13")
        terminal.press("b")
        assert terminal.exit_status() == 70
    last_words = terminal.output.rpartition(LEAVE_ALTERNATE_SCREEN)[2]
    assert (b"ZeroDivisionError" in last_words, b"Traceback" in last_words) == (True, False)
    (problem,) = report_of(path)["problems"]
    assert problem.startswith("liveprof has a bug (ZeroDivisionError")
    until(lambda: not has_op_hooks(target.pid))


def test_once_prints_a_report_even_on_a_terminal(start_native):
    with Terminal(*LIVEPROF, "attach", start_native("sleeping").pid, "--once") as terminal:
        assert terminal.exit_status() == 0
    assert (b"Process memory" in terminal.output, b"\x1b" in terminal.output) == (True, False)


@pytest.fixture
def replay(tmp_path):
    (tmp_path / "run.mcap").write_bytes(written(scene.batches()))
    return *LIVEPROF, "replay", tmp_path / "run.mcap", "--at", "19"


def tour(terminal):
    for key, title in (("1", "Allocations and"), ("3", "Threads"), ("4", "by line"), ("?", "Help")):
        terminal.shows("liveprof")
        terminal.press(key)
        terminal.shows(title)
    return terminal.output


@pytest.mark.parametrize(("flags", "env"), [(["--ascii"], {}), ([], {"LANG": "C"})])
def test_only_ascii(replay, flags, env):
    with Terminal(*replay, *flags, env=env) as terminal:
        assert re.search(r"aten::addmm .* \d+ us", terminal.shows("aten::addmm", "+--"))
        assert tour(terminal).isascii()
        assert b"??" not in terminal.output
    report = liveprof("report", replay[-3], *flags, env=os.environ | env).stdout
    assert (report.isascii(), " us " in report) == (True, True)


@pytest.mark.parametrize(
    ("env", "forbidden"),
    [
        ({"NO_COLOR": "1"}, rb"[\[;]([349][0-8]|10\d)[\d;]*m"),
        ({"TERM": "xterm", "COLORTERM": ""}, rb"[\[;][34]8;[\d;]*m"),
    ],
    ids=["no colour", "16 colours"],
)
def test_few_colours(replay, env, forbidden):
    with Terminal(*replay, env=env) as terminal:
        output = tour(terminal)
    assert not re.search(forbidden, output)
    assert re.search(rb"[\[;]7(;[\d;]*)?m", output)  # The chosen row is in reverse.


@pytest.mark.parametrize("program", ["tmux", "screen"])
def test_inside_a_multiplexer_and_resized(replay, tmp_path, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    (tmp_path / "sockets").mkdir(0o700)
    flags = ["-S", tmp_path / "tmux", "-f", os.devnull, "new"] if program == "tmux" else ["-U"]
    env = {"TMUX": "", "SCREENDIR": str(tmp_path / "sockets")}
    with Terminal(program, *flags, *replay, env=env, size=(160, 45)) as terminal:
        terminal.shows("aten::addmm", "calls/s")
        terminal.resize(80, 24)
        until(lambda: "q quit" in (text := terminal.text) and "calls/s" not in text)
        terminal.press("q")
        assert terminal.exit_status() == 0


def test_bash_completes_commands_and_flags():
    script = liveprof("completion", "bash").stdout
    script += """
    offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _shtab_liveprof; echo "${COMPREPLY[@]}"; }
    offer liveprof att; offer liveprof attach --low; offer liveprof report --format j
    """
    offers = subprocess.run(["bash"], input=script, text=True, capture_output=True).stdout
    assert offers.split() == ["attach", "--low-bandwidth", "json"]


def test_each_command_has_examples_that_it_accepts():
    for command in cli.COMMANDS:
        examples = command.__doc__.partition("examples:")[2]
        lines = re.findall(
            r"^  (?:nohup )?liveprof ([^|<>&\n]*?)(?:  |[|<>&]|$)", examples, re.MULTILINE
        )
        assert {cli.make_parser().parse_args(shlex.split(line)).run for line in lines} == {
            command.run
        }
