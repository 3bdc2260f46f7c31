"""Launchers and their workers, and the picker."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.commands import LIVEPROF, Recording, calls, liveprof
from tests.support.system.servers import free_port
from tests.support.target import script_of
from tests.support.terminal import Terminal


def torchrun(cleanup, tmp_path):
    (slowed := tmp_path / "slowed").write_text("none")
    flags = ["--nproc-per-node", "3", "--max-restarts", "1", "--monitor-interval", "0.2"]
    flags += ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    launcher = subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *flags, script_of("ranks"), slowed],
        env={**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"},
        stderr=subprocess.DEVNULL,
    )

    def end():
        for process in (*psutil.Process(launcher.pid).children(recursive=True), launcher):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        launcher.wait()

    cleanup.callback(end)
    return launcher, slowed


def living(report):
    return {each["label"]: each for each in report["processes"] if not each["ending"]}


def stragglers(report):
    return [each for each in report["findings"] if each["kind"] == "straggler" and each["current"]]


def are_all_training(report):
    ranks = [living(report).get(f"rank {rank}", {}).get("waiting") for rank in range(3)]
    return all(ranks) and "loader 0.0" in living(report)


@pytest.mark.exhaustive
def test_torchrun_with_a_slow_rank_and_one_that_is_killed(cleanup, tmp_path):
    launcher, slowed = torchrun(cleanup, tmp_path)
    with Recording(launcher.pid) as recording:
        first = living(recording.until(are_all_training, timeout=90))
        assert first.keys() == {"launcher", "rank 0", "rank 1", "rank 2", "loader 0.0"}
        slowed.write_text("1")
        (finding,) = stragglers(recording.until(stragglers))
        assert (finding["pid"], "outside the ops" in finding["evidence"]) == (
            first["rank 1"]["pid"],
            True,
        )

        with Terminal(*LIVEPROF, "attach", launcher.pid) as terminal:
            terminal.shows("5 processes", " Workers", "aten::")
            terminal.press("Ml")
            terminal.shows("rank 2", "loader 0.0", "▒")
            terminal.press("jo1")
            terminal.shows(f"only rank 1 pid {first['rank 1']['pid']}")

        slowed.write_text("none")
        recording.until(lambda report: not stragglers(report))
        os.kill(first["rank 2"]["pid"], signal.SIGKILL)
        recording.until(lambda r: are_all_training(r) and len(r["processes"]) == 9, timeout=90)
    ranks = [each for each in recording.report["processes"] if each["label"].startswith("rank")]
    assert sorted((each["rank"], each["ending"]) for each in ranks) == [
        (rank, ending) for rank in range(3) for ending in ("detach", "exit")
    ]
    assert all(each["step"] > 40e6 for each in ranks if each["ending"] == "exit")


def test_a_process_that_is_missing_or_stopped_holds_up_no_other(start):
    stopped, working = start("plain"), start("timed_ops")
    with Recording(stopped.pid, working.pid, 2**22 + 1) as recording:
        stopped.process.send_signal(signal.SIGSTOP)
        working("take_naps", 3, 0.001)
    assert calls(recording.report)["test::nap"] == 3
    assert f"There is no process {2**22 + 1}" in recording.messages


@pytest.mark.skipif(os.geteuid() != 0, reason="a PID namespace needs root")
def test_the_picker_lists_processes_with_engines_and_attaches_to_one():
    """In a namespace, so that it lists no process but ours."""
    programs = [
        f"sleep 999 | {sys.executable} {script_of(name)} >&2 &" for name in ("plain", "timed_ops")
    ]
    script = f"exec 2>/dev/null; {' '.join(programs)} exec {' '.join(LIVEPROF)} attach"
    with Terminal(
        "unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script
    ) as terminal:
        screen = terminal.shows("pick a process", "PyTorch", "timed_ops.py", "%", "MiB")
        assert "plain.py" not in screen
        terminal.press("\r")
        terminal.shows("timed_ops.py", "1 Overview")


def test_with_no_terminal_there_is_no_picker(start):
    target, finished = start("timed_ops"), liveprof("attach")
    assert (finished.returncode, "These are running" in finished.stderr) == (2, True)
    assert target.finish() == (0, "")
