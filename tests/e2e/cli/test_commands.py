"""The commands, as scripts and people meet them."""

import resource
import signal
import subprocess
import sys

import pytest

from liveprof.linux import proc
from tests.support.commands import LIVEPROF, Recording, calls, liveprof
from tests.support.files import DATA, report_of
from tests.support.shim import shim_files
from tests.support.waiting import until
from tests.support.watching import Watching


def assert_fails_with(finished, message):
    assert (finished.returncode != 0, finished.stdout) == (True, "")
    assert message in finished.stderr
    assert "Traceback" not in finished.stderr


def unused_pid():
    with open("/proc/sys/kernel/pid_max") as file:
        return int(file.read())


@pytest.mark.parametrize("command", ["attach", "record"])
def test_no_such_pid(command, tmp_path):
    finished = liveprof(command, unused_pid(), "-o", tmp_path / "run.mcap")
    assert_fails_with(finished, f"There is no process {unused_pid()}.")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["attach", "python"], "'python' is not a process id"),
        (["attach", "0"], "'0' is not a process id"),
        (["record", "1"], "Add -o FILE"),
        (["record", "1", "-o", "x", "--duration", "nan"], "not a positive number"),
        (["report", "missing.mcap"], "Cannot read missing.mcap: No such file"),
        (["report", "."], ". is a folder. Name one file."),
        (["report", __file__], "is not a liveprof recording"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path):
    assert_fails_with(liveprof(*arguments, cwd=tmp_path), message)


def assert_shows_threads_and_memory(report, pid):
    assert [thread["tid"] for thread in report["threads"] if thread["name"] == "main"] == [pid]
    assert report["processes"][0]["resident_bytes"] > 0
    assert report["processes"][0]["engines"] == report["ops"] == report["memory"] == []


def test_a_process_that_is_not_python_is_watched_without_being_entered(start_native):
    target = start_native("sleeping")
    with Recording(target.pid) as recording:
        pass
    assert "This is not a Python process" in recording.messages
    assert_shows_threads_and_memory(recording.report, target.pid)
    assert not shim_files(target.pid)


def test_a_python_process_with_no_known_engine(start):
    target = start("plain")
    with Recording(target.pid) as recording:
        pass
    assert "has not loaded an engine that liveprof knows, such as PyTorch" in recording.messages
    assert_shows_threads_and_memory(recording.report, target.pid)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_the_recording(start, number):
    with Recording(start("plain").pid) as recording:
        recording.stop(number)
    assert recording.report["complete"]
    assert recording.report["processes"][0]["ending"] == "detach"


def test_under_nohup_a_hang_up_stays_ignored(start):
    options = {
        "command": ("nohup", *LIVEPROF),
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
    }
    with Recording(start("plain").pid, **options) as recording:
        assert int(proc.status(recording.process.pid)["SigIgn"], 16) >> (signal.SIGHUP - 1) & 1


def test_a_duration_and_several_processes(start, tmp_path):
    pids = [start("plain").pid, start("plain").pid]
    finished = liveprof("record", *pids, "-o", tmp_path / "run.mcap", "--duration", "0.6")
    assert (finished.returncode, finished.stdout) == (0, "")
    report = report_of(tmp_path / "run.mcap")
    assert report["duration"] >= 0.6e9
    assert [(each["source"], each["pid"]) for each in report["processes"]] == list(enumerate(pids))
    assert (tmp_path / "run.mcap").stat().st_mode & 0o777 == 0o600


def test_a_file_is_only_replaced_with_force(start, tmp_path):
    path = tmp_path / "run.mcap"
    path.write_text("precious")
    arguments = ("record", start("plain").pid, "-o", path, "--duration", "0.1")
    assert_fails_with(liveprof(*arguments), "already exists. Choose another name, or add --force")
    assert path.read_text() == "precious"
    assert liveprof(*arguments, "--force").returncode == 0
    assert report_of(path)["complete"]


def test_a_limit_on_file_size_ends_the_recording_and_leaves_it_readable(start):
    target = start("training")
    with Recording(target.pid) as recording:
        target("train", 2)
        until(lambda: calls(report_of(recording.path)).get("aten::convolution") == 2)
        size = recording.path.stat().st_size + 10
        resource.prlimit(recording.process.pid, resource.RLIMIT_FSIZE, (size, size))
        _, messages = recording.process.communicate()
    assert recording.process.returncode == 1
    assert "has stopped: File too large. What it holds can be read." in messages
    assert (recording.report["complete"], calls(recording.report)["aten::convolution"]) == (
        False,
        2,
    )


def test_the_text_report_shows_hostile_names_as_text(start):
    target = start("timed_ops")
    with Recording(target.pid) as recording:
        target("label", ["\x1b[2J[bold]wiped\n"])
        recording.stop()
        text = liveprof("report", recording.path).stdout
    assert "  \\x1b[2J[bold]wiped\\n  " in text
    assert "aten::neg" in text


def test_attach_without_a_terminal_prints_a_report(start):
    target = start("plain")
    finished = liveprof("attach", target.pid, stdin=subprocess.DEVNULL)
    assert finished.returncode == 0
    assert f"pid {target.pid} on " in finished.stdout


def test_an_exec_is_followed_as_a_new_source(start):
    target = start("plain")
    with Watching(target.pid) as watching:
        assert target("exec_again") == target.pid
        target("import_torch")
        watching.until(lambda report: report["processes"][-1]["engine_versions"].get("pytorch"))
        target("multiply", 2)
    before, after = watching.report["processes"]
    assert (before["ending"], after["command"].split()[-1]) == ("exec", "***")
    assert calls(watching.report)["aten::mm"] == 2


def test_importing_liveprof_loads_no_textual():
    program = "import sys, liveprof, liveprof.cli; sys.exit('textual' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_report_needs_nothing_of_linux(tmp_path):
    """As on Windows, where these modules do not exist."""
    golden = str(DATA / "format-1.mcap")
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'liveprof.attach']))\n"
        "from liveprof.cli import main\n"
        f"main(['report', {golden!r}]); sys.platform = 'win32'; sys.exit(main(['attach', '1']))"
    )
    finished = liveprof(command=(sys.executable, "-c", program))
    assert "aten::addmm" in finished.stdout
    assert "Watching a process needs Linux" in finished.stderr
