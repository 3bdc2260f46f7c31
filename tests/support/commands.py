"""Runs liveprof's commands as a user would."""

import compileall
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import waiting
from tests.support.files import output_of, report_of, report_so_far
from tests.support.waiting import until

LIVEPROF = (sys.executable, "-m", "liveprof")


def liveprof(*arguments, command=LIVEPROF, **options):
    return subprocess.run(
        [*command, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120 * waiting.slowness,
        **options,
    )


def compile_as_pip_does():
    """Under PYTHONDONTWRITEBYTECODE, an editable install is compiled anew at every start."""
    compileall.compile_dir(Path(__file__).parents[2] / "liveprof", quiet=1)


def by_name(rows, key="name"):
    return {row[key]: row for row in rows}


def calls(report):
    return {op["name"]: op["calls"] for op in report["ops"]}


def await_report(path, condition, timeout=30):
    """Returns the first report of the growing file that satisfies the condition."""

    def satisfying_report():
        report = report_so_far(path)
        return report and condition(report) and report

    return until(satisfying_report, timeout, lambda: str(report_so_far(path))[:6000], 0.25)


class Recording:
    """`liveprof record`, from when its hooks are live. Afterwards, `report` is its JSON report.

    So that counts can be compared, it is exact and leaves memory alone unless it is given a budget.
    """

    def __init__(self, *arguments, command=LIVEPROF, status=0, **options):
        self._status = status
        is_chosen = "--budget" in arguments or "--lossless" in arguments
        arguments += () if is_chosen else ("--exact", "--heap-budget", 0)
        self._folder = tempfile.TemporaryDirectory()
        os.chmod(self._folder.name, 0o777)
        self.path = Path(self._folder.name, "run.mcap")
        self.process = subprocess.Popen(
            [*command, "record", *map(str, arguments), "-o", self.path],
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.messages = ""
        while not (line := self.process.stderr.readline()).startswith("recording"):
            assert line, f"record ended with {self.process.wait()}: {self.messages}"
            self.messages += line
        self.announcement = line

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind is None and self.process.poll() is None:
            self.stop()
        self.process.kill()
        self.process.wait()
        if kind is None:
            self.report = report_of(self.path)

    @property
    def text(self):
        return output_of("report", self.path)

    def until(self, condition, timeout=30):
        return await_report(self.path, condition, timeout)

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        self.wait()

    def wait(self):
        self.messages += self.process.communicate(timeout=60 * waiting.slowness)[1]
        assert self.process.returncode == self._status, self.messages


def patched_liveprof(code):
    """The command, after this Python has changed something about it."""
    return sys.executable, "-c", f"{code}\nfrom liveprof.cli import main\nraise SystemExit(main())"


def before_findings(stderr):
    """`run` ends with its findings, and on a busy machine even a healthy program has some."""
    return stderr.partition("Findings\n")[0]


def notices_of(process):
    """Its notices, without the one that an attach gets if a busy machine has made it slow."""
    return [each for each in process["notices"] if not each.startswith("The hooks were off for")]
