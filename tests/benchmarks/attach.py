"""How soon ops are on the screen, how long the target is held up, and what a detach leaves."""

import sys
import time
from pathlib import Path

from liveprof.attach.inject import injector_process
from liveprof.linux import proc
from liveprof.linux.process import ProcessHandle
from liveprof.monitor.process.instrumentation import instrument
from liveprof.protocol.plan import TimedFunction
from tests.benchmarks.harness import machine, summary
from tests.support.commands import compile_as_pip_does
from tests.support.shim import subscribed
from tests.support.target import Target
from tests.support.terminal import Terminal
from tests.support.waiting import until
from tests.support.watching import Watching

ROUNDS = 7
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("ready")

Empty().run()
"""


def seconds_until(text, *command):
    started = time.perf_counter()
    with Terminal(*command) as terminal:
        until(lambda: terminal.drain() or text in terminal.output)
        return time.perf_counter() - started


def seconds_to_start():
    """Of an empty app, and of a first attach up to its first op, while distilgpt2 runs."""
    with Target("workloads", "distilgpt2") as target:
        target("keep_running")
        liveprof = Path(sys.executable).with_name("liveprof")
        return (
            seconds_until(b"ready", sys.executable, "-c", EMPTY_APP),
            seconds_until(b"aten::", liveprof, "attach", target.pid),
        )


def milliseconds_paused():
    """From before the thread is seized until after it is released."""
    with Target("generate", "forever") as target:
        return 1000 * injector_process.inject(
            ProcessHandle.find(target.pid), injector_process.Way()
        )


def milliseconds_to_connect_a_function():
    """The whole request, on an idle target. The GIL is held for only a part of that."""
    with (
        Target("handlers") as target,
        Watching(target.pid, functions=("__main__:fail",)),
        subscribed(target.pid) as subscription,
    ):
        started = time.perf_counter()
        wanted = [TimedFunction("__main__:handle")]
        assert not instrument(subscription, wanted, {}, counts_spans=False).problems
        return 1000 * (time.perf_counter() - started)


def mebibytes_left(**options):
    with Target("lives") as target:
        target("drop_jobs", 0.01)
        threads, size = proc.tids(target.pid), proc.stat(target.pid).virtual_size
        with Watching(target.pid, **options):
            target("drop_jobs", 0.5)
        until(lambda: proc.tids(target.pid) == threads)
        return (proc.stat(target.pid).virtual_size - size) / 2**20


if __name__ == "__main__":
    print(machine())
    compile_as_pip_does()
    empty, ours = zip(*(seconds_to_start() for _ in range(ROUNDS)), strict=True)
    print("Start of an empty Textual app:", summary(empty, "s"))
    print("Command to first op row:", summary(ours, "s"))
    print("Their ratio:", summary([b / a for a, b in zip(empty, ours, strict=True)], "times"))
    print("Pause of one thread:", summary([milliseconds_paused() for _ in range(ROUNDS)], "ms"))
    connecting = [milliseconds_to_connect_a_function() for _ in range(ROUNDS)]
    print("Connecting a function:", summary(connecting, "ms"))
    for name, functions in (("by default", ()), ("with --function", ("__main__:work",))):
        left = [mebibytes_left(functions=functions) for _ in range(3)]
        print(f"Address space left {name}:", summary(left, "MiB"))
