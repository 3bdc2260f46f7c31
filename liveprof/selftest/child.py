"""Runs `workload.py` on a given Python, and calls its functions."""

import json
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from liveprof.errors import LiveprofError
from liveprof.text import formatting

# The copy lies outside any package, so that its lines count as a user's.
SCRIPT = "selftest_workload.py"


class ChildError(LiveprofError):
    """The workload has died, hung or raised."""


class Child:
    """No call lasts past `deadline`, which is on the monotonic clock."""

    def __init__(self, python: str, folder: Path, deadline: float) -> None:
        script = shutil.copyfile(Path(__file__).with_name("workload.py"), folder / SCRIPT)
        self._deadline = deadline
        self._output = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            bufsize=0,
        )
        self.pid = self._process.pid

    def close(self) -> None:
        with self._process, self._output:
            self._process.kill()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def output(self) -> str:
        self._output.seek(0)
        return self._output.read()

    def __call__(self, function: str, *arguments: object) -> Any:
        questions, answers = self._process.stdin, self._process.stdout
        assert questions
        assert answers
        try:
            questions.write(json.dumps([function, *arguments]).encode() + b"\n")
            if not select.select([answers], [], [], max(self._deadline - time.monotonic(), 0))[0]:
                self._process.kill()
                raise ChildError(f"the workload did not finish {function}() in time")
            answer = json.loads(answers.readline())
        except (BrokenPipeError, ValueError):
            raise ChildError(self._last_words()) from None
        if "error" in answer:
            raise ChildError(f"the workload's {function}() raised {answer['error']}")
        return answer["result"]

    def _last_words(self) -> str:
        self._process.kill()  # One that has died keeps its own status.
        status, said = self._process.wait(), self.output.strip().splitlines()[-1:]
        how = f"by {formatting.signal_name(-status)}" if status < 0 else f"with status {status}"
        return ": ".join([f"the workload ended {how}", *said])
