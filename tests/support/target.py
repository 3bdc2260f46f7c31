"""Runs a program of `targets/`, and calls its functions through `targets/commands.py`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from liveprof.selftest import runner
from tests.support.commands import before_findings

FOLDER = Path(__file__).parents[1] / "targets"


def script_of(program):
    """Each folder of targets has a link to `commands.py`, so that its programs can import it."""
    (path,) = FOLDER.glob(f"*/{program}.py")
    return path


def line_of(program, marker):
    """The number of the one line of a target that has this comment."""
    lines = (script_of(program)).read_text().splitlines()
    (number,) = (index for index, line in enumerate(lines, 1) if line.endswith(f"# {marker}"))
    return number


class Target:
    def __init__(self, program, *arguments, python=sys.executable, prefix=(), env=(), **options):
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        script = program if isinstance(program, Path) else script_of(program)
        self.process = subprocess.Popen(
            [*prefix, python, script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **dict(env)},
            **options,
        )
        self.pid = self.process.pid
        self.own_pid = self.answer()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._errors.close()

    def send(self, function, *arguments):
        print(json.dumps([function, *arguments]), file=self.process.stdin, flush=True)

    def answer(self):
        """Anything else on its stdout fails here, since it would not be JSON."""
        line = self.process.stdout.readline()
        assert line, f"the target ended with {self.process.wait()}: {self.stderr}"
        return json.loads(line)

    def __call__(self, function, *arguments):
        self.send(function, *arguments)
        return self.answer()

    @property
    def stderr(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode()

    def finish(self):
        """Lets it end by itself. Returns its exit status, and all that it printed unasked."""
        output, _ = self.process.communicate(timeout=60)
        return self.process.returncode, output + before_findings(self.stderr)


def pythons_with(package):
    """This one, and those in LIVEPROF_TEST_ENGINES, as far as they have the package."""
    others = filter(None, os.environ.get("LIVEPROF_TEST_ENGINES", "").split(":"))
    return [
        python
        for python in (sys.executable, *others)
        if any(Path(python).parents[1].glob(f"lib/python*/site-packages/{package}"))
    ]


def assert_passes_selftest(check, python):
    with runner.bench_for(python) as bench:
        outcome = runner.outcome_of(check, bench)
    assert outcome.verdict == runner.PASS, outcome
