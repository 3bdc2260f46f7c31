"""Bugs of liveprof's own, and the log that a report of one needs."""

import ast
import re
from pathlib import Path

import pytest

import liveprof as package
from liveprof.cli import COMMANDS
from liveprof.cli.ending import BUG_STATUS
from tests.support.commands import Recording, calls, liveprof, patched_liveprof
from tests.support.files import DATA, command, output_of, refusal_of
from tests.support.terminal import Terminal

PLACES = {
    "recorder": ("liveprof.formats.recording.series:RecordingSeries", "write"),
    "subscription": ("liveprof.protocol.codec", "decode_batch"),
    "poller": ("liveprof.pollers.process:ProcessPoller", "poll"),
    "attachment": ("liveprof.monitor.process.session:Session", "sync_plan"),
    "search": ("liveprof.monitor.discovery.workers:WorkerSearch", "new_beneath"),
}


def with_a_bug(place, trigger):
    """The function raises once, at its first call after the file `trigger` has been made."""
    owner, name = PLACES[place]
    return patched_liveprof(f"""
import os, pkgutil
owner = pkgutil.resolve_name({owner!r})
def buggy(*arguments, real=owner.{name}, **options):
    if os.path.exists({str(trigger)!r}):
        os.unlink({str(trigger)!r})
        raise KeyError("planted")
    return real(*arguments, **options)
owner.{name} = buggy
""")


@pytest.mark.parametrize("place", PLACES)
def test_a_bug_in_any_thread_is_ours_and_leaves_the_recording_whole(start, tmp_path, place):
    target, trigger, log = start("timed_ops"), tmp_path / "trigger", tmp_path / "log"
    with Recording(target.pid, "--log", log, command=with_a_bug(place, trigger)) as recording:
        target("take_naps", 3, 0.001)
        recording.until(lambda report: calls(report).get("test::nap"))
        trigger.touch()
        _, messages = recording.process.communicate(timeout=60)
    assert recording.process.returncode == BUG_STATUS
    assert "stopping, since liveprof has a bug" in messages
    assert "Traceback" not in messages
    (problem,) = recording.report["problems"]
    assert problem.startswith("liveprof has a bug (KeyError('planted')")
    assert problem in messages
    assert calls(recording.report)["test::nap"] == 3
    assert re.search(r"Traceback.*in buggy", log.read_text(), re.DOTALL)
    assert target.finish() == (0, "")


def test_a_bug_shows_on_the_screen(start, tmp_path):
    target, trigger = start("plain"), tmp_path / "trigger"
    with Terminal(*with_a_bug("poller", trigger), "attach", target.pid) as terminal:
        terminal.shows("Overview")
        trigger.touch()
        terminal.shows("liveprof has a bug (KeyError('planted')")
        terminal.press("q")
        assert terminal.exit_status() == BUG_STATUS


def test_no_thread_is_started_without_supervision():
    root = Path(package.__file__).parent
    starters = {
        path.relative_to(root).as_posix()
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and re.search(r"\b(Thread|Timer)$", ast.unparse(node.func))
        if {"target", "function"} & {keyword.arg for keyword in node.keywords}
    }
    assert starters == {"faults.py", "selftest/workload.py"}  # That one is a program apart.


def test_the_log_has_the_shims_messages_and_no_secret(start, tmp_path):
    target, log = start("timed_ops", "--token", "hunter2"), tmp_path / "log"
    with Recording(target.pid, "--log", log, "--ssh", "sshpass -p hunter2 ssh"):
        pass
    text = log.read_text()
    assert re.search(r"shim of source 0, [\d.]+ s ago: viewer \d+ has connected", text)
    assert text.endswith("ending with status 0\n")
    assert "hunter2" not in text
    assert log.stat().st_mode & 0o777 == 0o600
    assert target.finish() == (0, "")


@pytest.mark.parametrize("name", [each.__name__.rpartition(".")[2] for each in COMMANDS])
def test_every_command_takes_a_log(name):
    assert "--log FILE" in output_of(name, "--help")


def test_a_log_grows_from_run_to_run_and_never_goes_into_another_file(tmp_path):
    log, other = tmp_path / "log", tmp_path / "notes"
    for _ in range(2):
        assert command("report", tmp_path / "missing", "--log", log).returncode == 1
    assert log.read_text().count("ending with status 1") == 2
    other.write_text("precious")
    assert "is no log of liveprof's" in refusal_of("report", DATA / "format-1.mcap", "--log", other)
    assert other.read_text() == "precious"


def test_a_mistyped_command_leaves_no_secret_in_the_log(tmp_path):
    finished = liveprof("run", "--log", tmp_path / "log", "--", "TOKEN=hunter2", "python")
    assert (finished.returncode, "hunter2" in finished.stderr) == (127, True)
    assert "hunter2" not in (tmp_path / "log").read_text()


def test_a_log_on_a_full_disk_stops_nothing():
    finished = liveprof("report", DATA / "format-1.mcap", "--log", "/dev/full")
    assert (finished.returncode, finished.stderr) == (0, "")
