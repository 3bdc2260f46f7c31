"""How long `record` follows a process, how it ends, and what `--force` may replace."""

import contextlib
import shlex
import shutil
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from liveprof.attach.inject.ptrace import Tracee
from tests.support.commands import Recording, calls, liveprof, notices_of
from tests.support.files import DATA, report_of
from tests.support.target import FOLDER
from tests.support.waiting import until
from tests.support.watching import Watching


class Script:
    """A shell script, in which `$python PATH` runs a target that reads the script's input."""

    def __init__(self, cleanup, text):
        text = f"python={shlex.quote(sys.executable)}; {text}; exit"
        self.process = subprocess.Popen(
            ["sh", "-c", text], cwd=FOLDER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        cleanup.callback(self._end)

    def _end(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in (self.process, *psutil.Process(self.process.pid).children()):
                each.kill()
        self.process.wait()

    def next_pid(self):
        return int(self.process.stdout.readline())

    def call(self, line):
        print(line, file=self.process.stdin, flush=True)
        self.process.stdout.readline()


def is_hooked(pid):
    return lambda report: any(
        each["pid"] == pid and each["engine_versions"] for each in report["processes"]
    )


def naps_in(report):
    return [op["calls"] for op in report["ops"] if op["name"] == "test::nap"]


def test_a_script_is_followed_through_its_stages_and_retries(cleanup):
    script = Script(
        cleanup,
        "$python python/plain.py; sleep 2; for i in 1 2; do $python pytorch/timed_ops.py; done",
    )
    first = script.next_pid()
    with Recording(script.process.pid) as recording:
        psutil.Process(first).kill()
        for naps in (3, 4):
            recording.until(is_hooked(pid := script.next_pid()), timeout=90)
            script.call(f'["take_naps", {naps}, 0.001]')
            recording.until(lambda r, naps=naps: naps in naps_in(r))
            psutil.Process(pid).kill()
        recording.wait()
    assert naps_in(recording.report) == [3, 4]
    assert "stopping, since every process that it followed has exited" in recording.messages


def test_it_says_why_it_ends(start, tmp_path):
    target = start("plain")
    with Recording(target.pid) as recording:
        recording.stop(signal.SIGTERM)
    assert "stopping, since SIGTERM has come" in recording.messages
    finished = liveprof("record", target.pid, "-o", tmp_path / "run.mcap", "--duration", 0.2)
    assert "stopping, since the 0.2 seconds of --duration are over" in finished.stderr


@pytest.mark.parametrize("prefix", [(), ("setarch", "-R")], ids=["random", "fixed addresses"])
def test_an_exec_of_the_same_program_is_followed_with_no_false_notice(start, prefix):
    target = start("plain", "again", prefix=prefix)
    with Watching(target.pid) as watching:
        for count in (1, 2):
            target("import_torch")
            watching.until(
                lambda report, count=count: (
                    sum(bool(each["engine_versions"]) for each in report["processes"]) == count
                )
            )
            target("multiply", count)
            watching.until(lambda report, count=count: calls(report).get("aten::mm") == count)
            target("exec_again")
    before, after = watching.report["processes"][:2]
    assert (before["ending"], notices_of(before), notices_of(after)) == ("exec", [], [])


def test_a_process_under_a_cpu_limiter_is_entered_at_the_first_try(start):
    target, is_over = start("timed_ops"), threading.Event()

    def limit():
        while not is_over.wait(0.05):
            target.process.send_signal(signal.SIGSTOP)
            is_over.wait(0.05)
            target.process.send_signal(signal.SIGCONT)

    (limiter := threading.Thread(target=limit)).start()
    try:
        for _ in range(3):
            with Recording(target.pid) as recording:
                target("take_naps", 3, 0.001)
            assert calls(recording.report) == {"test::nap": 3}, recording.messages
    finally:
        is_over.set()
        limiter.join()
    assert target.finish() == (0, "")


@pytest.fixture
def old_recording(tmp_path):
    (path := tmp_path / "run.mcap").write_bytes(content := (DATA / "format-1.mcap").read_bytes())
    return path, content


def test_refused_throughout_is_a_failure_and_replaces_nothing(start, cleanup, old_recording):
    target, (path, content) = start("timed_ops"), old_recording
    cleanup.callback(Tracee(target.pid).detach)  # Now nobody else can trace it.
    finished = liveprof("record", target.pid, "-o", path, "--force", "--duration", 1.5)
    assert finished.returncode == 1
    assert "A debugger or tracer" in finished.stderr
    assert path.read_bytes() == content
    assert f"was seen is in {path.with_name('run.new.mcap')}" in finished.stderr
    assert report_of(path.with_name("run.new.mcap"))["threads"]


@pytest.mark.parametrize(
    "script",
    [
        "#!/missing/interpreter\n",
        "#!/bin/sh\nexit 3\n",
        f"#!{sys.executable}\nimport torch, tourch\n",
    ],
    ids=["cannot start", "ends at once", "fails to import"],
)
def test_force_keeps_the_old_file_if_the_program_does_not_get_going(old_recording, script):
    path, content = old_recording
    (program := path.with_name("train")).write_text(script)
    program.chmod(0o755)
    assert liveprof("run", "-o", path, "--force", "--", program).returncode != 0
    assert path.read_bytes() == content


def test_force_keeps_the_old_file_if_the_program_fails_right_after_start(old_recording):
    path, content = old_recording
    program = f"import liveprof; liveprof.start(output={str(path)!r}, force=True); 1 / 0"
    assert "was not replaced" in liveprof(command=(sys.executable, "-c", program)).stderr
    assert path.read_bytes() == content


def test_a_recording_that_is_deleted_meanwhile_is_reported(start, tmp_path):
    with Recording(start("plain").pid, status=1) as recording:
        shutil.copy(recording.path, tmp_path / "other")
        shutil.move(tmp_path / "other", recording.path)
        recording.wait()
    assert "has stopped: the file has been deleted or replaced." in recording.messages


def test_force_replaces_the_old_file_while_the_new_one_still_grows(start, cleanup, old_recording):
    target, (path, content) = start("timed_ops"), old_recording
    command = [sys.executable, "-m", "liveprof", "record", str(target.pid), "-o", path, "--force"]
    cleanup.callback(cleanup.enter_context(subprocess.Popen(command)).terminate)
    until(lambda: target("take_naps", 1, 0.001) or path.read_bytes() != content)
    assert report_of(path)["processes"][0]["pid"] == target.pid
    assert [each.name for each in path.parent.glob("*.mcap")] == [path.name]
