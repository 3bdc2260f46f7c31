"""How soon ops are on the screen, and how long the target is paused."""

import sys
import time
from pathlib import Path

from liveprof.linux.process import ProcessHandle
from liveprof.target import injector_process
from tests.benchmarks.harness import machine, summary
from tests.support.commands import compile_as_pip_does
from tests.support.target import Target
from tests.support.terminal import Terminal
from tests.support.waiting import until

ROUNDS = 7


def seconds_to_first_op_row():
    """A first attach, injection included, while distilgpt2 keeps every core busy."""
    with Target("generate", "forever") as target:
        started = time.perf_counter()
        with Terminal(Path(sys.executable).with_name("liveprof"), "attach", target.pid) as terminal:
            until(lambda: terminal.drain() or b"aten::" in terminal.output)
            return time.perf_counter() - started


def milliseconds_paused():
    """From before the thread is seized until after it is released."""
    with Target("generate", "forever") as target:
        return 1000 * injector_process.inject(ProcessHandle.find(target.pid), ignore_seccomp=False)


if __name__ == "__main__":
    print(machine())
    compile_as_pip_does()
    print(
        "Command to first op row:", summary([seconds_to_first_op_row() for _ in range(ROUNDS)], "s")
    )
    print("Pause of one thread:", summary([milliseconds_paused() for _ in range(ROUNDS)], "ms"))
