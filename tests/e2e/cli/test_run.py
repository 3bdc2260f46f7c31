"""`liveprof run`."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from liveprof.linux.process import ProcessHandle
from tests.support.commands import LIVEPROF, before_findings, calls, liveprof
from tests.support.files import report_of
from tests.support.target import script_of
from tests.support.terminal import Terminal
from tests.support.waiting import until

PROGRAM = (sys.executable, script_of("launched"))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.mcap"


def negs_by_process(report):
    return [op["calls"] for op in report["ops"] if op["name"] == "aten::neg"]


def test_it_sees_the_first_op_and_keeps_the_exit_code_and_the_streams(output):
    finished = liveprof("run", "--no-ui", "-o", output, "--", *PROGRAM, 7)
    assert (finished.returncode, finished.stdout) == (7, "")
    assert before_findings(finished.stderr) == "last words\n"
    report = report_of(output)
    assert (report["complete"], negs_by_process(report)) == (True, [3])
    assert report["processes"][0]["notices"] == []


def test_it_follows_wrappers_and_children(output):
    wrappers = ("env", "A=1", "sh", "-c", '"$@"; true', "sh")
    assert liveprof("run", "-o", output, "--", *wrappers, *PROGRAM, "spawn").returncode == 0
    report = report_of(output)
    assert negs_by_process(report) == [3, 5]
    assert not any(process["notices"] for process in report["processes"])


def test_a_forked_child_becomes_a_source(output):
    command = [*LIVEPROF, "run", "-o", output, "--", *PROGRAM, "fork"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        until(
            lambda: (
                output.exists()
                and output.stat().st_size
                and "aten::abs" in calls(report_of(output))
            )
        )
    assert process.returncode == 0
    sources = {op["name"]: op["source"] for op in report_of(output)["ops"]}
    assert (sources["aten::neg"], sources["aten::abs"]) == (0, 1)
    assert report_of(output)["processes"][1]["notices"] == []


def test_with_no_output_file_it_reports_on_stderr():
    finished = liveprof("run", *PROGRAM, 0)
    assert (finished.returncode, finished.stdout) == (0, "")
    assert "aten::neg" in finished.stderr


def test_stdin_descriptors_and_signal_settings_are_the_programs_own(output):
    script = "cat; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
    with open(os.devnull) as extra:
        options = {"input": "in\n", "pass_fds": [extra.fileno()]}
        alone = liveprof(command=("sh", "-c", script), **options)
        under = liveprof("run", "-o", output, "--", "sh", "-c", script, **options)
    assert (under.stdout, before_findings(under.stderr)) == (alone.stdout, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR2])
def test_a_signal_reaches_the_program_and_liveprof_dies_as_it_did(output, number):
    command = [*LIVEPROF, "run", "-o", output, "--", "sh", "-c", "echo up; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == -number
    assert report_of(output)["complete"]


def test_a_signal_to_the_whole_group_reaches_the_program_once(output):
    script = (
        "import signal as s; wanted = {s.SIGTERM, s.SIGUSR1}\n"
        "s.pthread_sigmask(s.SIG_BLOCK, wanted)\n"
        "print(flush=True)\n"
        "for _ in range(2): print(s.sigwait(wanted).name, flush=True)\n"
        "print(s.sigtimedwait(wanted, 0.3))"
    )
    command = [*LIVEPROF, "run", "-o", output, "--", sys.executable, "-c", script]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        run.stdout.readline()
        until(lambda: len(psutil.Process(run.pid).children()) == 3)  # With the sampler.
        os.killpg(run.pid, signal.SIGTERM)
        assert run.stdout.readline() == "SIGTERM\n"
        run.send_signal(signal.SIGUSR1)
        assert run.stdout.read() == "SIGUSR1\nNone\n"


def test_a_python_that_ignores_the_environment_is_explained():
    finished = liveprof("run", "--", sys.executable, "-I", *PROGRAM[1:], 0)
    assert "never if Python was given -I" in finished.stderr


def test_the_programs_own_sitecustomize_and_path_are_kept(tmp_path, output):
    (tmp_path / "sitecustomize.py").write_text("print('mine'); answer = 42")
    program = (sys.executable, "-c", "import sitecustomize as s, sys; print(s.answer, sys.path)")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    alone = liveprof(command=program, env=env)
    under = liveprof("run", "-o", output, "--", *program, env=env)
    assert alone.stdout.startswith("mine\n42")
    assert (under.stdout, before_findings(under.stderr)) == (
        "mine\n" + alone.stdout,
        "",
    )  # We are Python too.


def test_imports_are_as_they_are_alone(output):
    script = (
        "import sys; early = sorted(sys.modules)\n"
        "import copy, importlib.util\n"
        "spec = copy.deepcopy(importlib.util.find_spec('onnxruntime'))\n"
        "import onnxruntime\n"
        "print(early, type(spec.loader), type(onnxruntime.__loader__))"
    )
    alone = liveprof(command=(sys.executable, "-c", script))
    under = liveprof("run", "-o", output, "--", sys.executable, "-c", script)
    assert "SourceFileLoader" in alone.stdout
    assert (under.stdout, before_findings(under.stderr)) == (alone.stdout, "")
    assert report_of(output)["processes"][0]["engines"] == ["onnxruntime"]


def test_a_forked_child_has_one_thread_until_it_works(start, output):
    target = start("lives", prefix=(*LIVEPROF, "run", "-o", output, "--"))
    assert target("in_a_child", "child_state").endswith(", 1)")
    assert target.finish() == (0, "")


def test_the_locale_that_python_sets_for_itself_is_not_passed_on(output):
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))
    }
    printed = liveprof("run", "-o", output, "--", "env", env=env).stdout
    assert "PATH=" in printed
    assert "LC_CTYPE" not in printed


@pytest.mark.parametrize(
    ("limit", "cause"), [(f"--as={2 << 30}", "limit on memory"), ("--nofile=29", "on open files")]
)
def test_under_a_tight_limit_it_runs_unwatched_and_we_say_why(limit, cause):
    script = "import onnxruntime; print(input())"
    limited = ("prlimit", limit, sys.executable, "-c", script)
    finished = liveprof("run", "--", *limited, input="done")
    assert (finished.returncode, finished.stdout) == (0, "done\n")
    assert cause in finished.stderr


def test_a_missing_program(output):
    output.write_text("precious")
    finished = liveprof("run", "-o", output, "--force", "--", "no-such-program")
    assert (finished.returncode, output.read_text()) == (127, "precious")
    assert "Cannot run no-such-program: No such file" in finished.stderr


def test_a_program_does_not_wait_for_a_stopped_viewer_and_the_gap_is_recorded(output):
    script = "import os; os.kill(os.getppid(), 19); import torch; print(flush=True); input()"
    command = [*LIVEPROF, "run", "-o", output, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGCONT)
        until(lambda: "first ops may be missing" in liveprof("report", output).stdout)
        process.communicate(b"\n")
    assert process.returncode == 0


def test_with_the_screen_output_is_in_a_tab_and_comes_back_at_the_end():
    with Terminal(*LIVEPROF, "run", "--", *PROGRAM, 5) as terminal:
        terminal.shows("aten::neg", "has exited")
        terminal.press("9")
        terminal.shows("last words")
        terminal.press("q")
        assert terminal.exit_status() == 5
    _, after_the_screen = terminal.output.rsplit(b"\x1b[?1049l", 1)
    assert b"last words" in after_the_screen


@pytest.fixture
def talker(tmp_path):
    with Terminal(
        *LIVEPROF, "run", "--", *PROGRAM, "talk", env={"TMPDIR": str(tmp_path)}
    ) as terminal:
        terminal.shows("9 Output")
        terminal.press("9")
        program = ProcessHandle.find(
            int(re.search(r"\[b\]pid (\d+)\[/b\]", terminal.shows("[/b]"))[1])
        )
        yield terminal, program
    if program.is_alive():
        os.kill(program.pid, signal.SIGKILL)


def test_quitting_asks_and_can_stop_the_program(talker):
    terminal, program = talker
    terminal.press("q")
    terminal.shows("l leave it running   s stop it")
    terminal.press("s")
    terminal.exit_status()
    assert not program.is_alive()


@pytest.mark.parametrize("way", ["leave", "hang-up", "kill"])
def test_the_program_and_its_output_outlive_the_screen(talker, tmp_path, way):
    terminal, program = talker
    if way == "leave":
        terminal.press("ql")
    elif way == "kill":
        terminal.child.kill(signal.SIGKILL)
    else:
        terminal.child.ptyproc.fileobj.close()
    until(lambda: (way == "leave" and terminal.drain()) or not terminal.child.isalive())
    os.kill(program.pid, signal.SIGUSR1)
    (log,) = Path(tmp_path).glob("liveprof-*.log")
    until(lambda: "still here" in log.read_text())
    assert program.is_alive()


def on_screen(script, *, shell='exec "$@"', **options):
    command = (*LIVEPROF, "run", "--", sys.executable, "-c", script)
    return Terminal("sh", "-c", shell, "sh", *command, **options)


def test_prompts_and_passwords_are_answered_from_the_screen():
    script = (
        "import getpass, sys\n"
        "print(input('name? ').upper(), len(getpass.getpass()), sys.stdout.isatty())\n"
        "print(repr(sys.stdin.read()))"
    )
    with on_screen(script) as terminal:
        terminal.shows("name?", "input for it:")
        terminal.press("quinn\r")
        terminal.shows("Password:", "input for it:")
        terminal.press("hunter2")
        terminal.shows("*******")
        terminal.press("\r")
        terminal.shows("QUINN 7 True", "input for it:")
        terminal.press("\x04")
        terminal.shows("''", "has exited")
        terminal.press("q")
        assert terminal.exit_status() == 0
    assert b"hunter2" not in terminal.output


def test_a_redirection_holds_with_the_screen(tmp_path):
    script = "import sys; print('to the log', file=sys.stderr)"
    with on_screen(script, shell='exec "$@" 2>errors', cwd=tmp_path) as terminal:
        terminal.shows("has exited")
        assert (tmp_path / "errors").read_text() == "to the log\n"


@pytest.mark.parametrize("blocks", ["unlimited", "64"])
def test_endless_output_is_capped_and_a_full_folder_does_not_kill(tmp_path, blocks):
    script = "for _ in range(40_000): print('x' * 999)\nprint('the last line')"
    shell = f'ulimit -f {blocks}; exec "$@"'
    with on_screen(script, shell=shell, env={"TMPDIR": str(tmp_path)}) as terminal:
        terminal.shows("9 Output")
        terminal.press("9")
        terminal.shows("the last line", "has exited")
        (log,) = tmp_path.glob("liveprof-*.log")
        assert log.stat().st_size <= 32 << 20
        assert log.read_text().endswith("the last line\n")


def test_with_the_screen_a_signal_reaches_the_program_and_its_status_is_ours():
    script = (
        "import signal, sys; signal.signal(15, lambda *_: sys.exit(3)); print('up'); signal.pause()"
    )
    with on_screen(script) as terminal:
        terminal.shows("9 Output")
        terminal.press("9")
        terminal.shows("│up")
        terminal.child.kill(signal.SIGTERM)
        assert terminal.exit_status() == 3


def test_what_the_program_leaves_running_gets_no_hang_up(tmp_path):
    script = "import subprocess; subprocess.Popen('read _ <go; echo >survived', shell=True)"
    os.mkfifo(tmp_path / "go")
    with on_screen(script, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}) as terminal:
        terminal.shows("has exited")
        terminal.press("q")
        assert terminal.exit_status() == 0
    os.close(until(lambda: os.open(tmp_path / "go", os.O_WRONLY | os.O_NONBLOCK)))
    until((tmp_path / "survived").exists)
