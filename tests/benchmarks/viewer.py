"""What liveprof's own process takes: CPU, memory, and bytes to the terminal or over a link."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.harness import machine
from tests.support.commands import LIVEPROF, Recording
from tests.support.files import written
from tests.support.made_up import scene
from tests.support.system.servers import SSHD, Sshd
from tests.support.target import Target
from tests.support.terminal import Terminal

SETTLING_SECONDS = 12  # Until the rolling window is full.
SECONDS = 20


def measured(pid, bytes_so_far, meanwhile=bool):
    def wait(seconds):
        for _ in range(10 * seconds):
            meanwhile()
            time.sleep(0.1)
        return time.monotonic(), sum(process.cpu_times()[:2]), bytes_so_far()

    process = psutil.Process(pid)
    first, last = wait(SETTLING_SECONDS), wait(SECONDS)
    seconds, cpu, count = (after - before for before, after in zip(first, last, strict=True))
    memory = process.memory_info().rss / 2**20
    return f"{cpu / seconds:.1%} of a core, {memory:.0f} MiB, {count / seconds / 1000:.1f} kB/s"


def on_screen(*arguments):
    with Terminal(*LIVEPROF, "attach", *arguments, env={"COLORTERM": "truecolor"}) as terminal:
        return measured(terminal.child.pid, lambda: len(terminal.output), terminal.drain)


def distilgpt2():
    with Target("workloads", "distilgpt2") as target:
        target("keep_running")
        yield "The screen at 120×40", on_screen(target.pid)
        yield "With --low-bandwidth", on_screen(target.pid, "--low-bandwidth")
        with Recording(target.pid, "--budget", 2) as recording:
            yield "record", measured(recording.process.pid, lambda: recording.path.stat().st_size)


def remote():
    with contextlib.ExitStack() as stack:
        sshd = stack.enter_context(Sshd(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        (target := stack.enter_context(Target("workloads", "distilgpt2")))("keep_running")
        recording = stack.enter_context(Recording(f"box:{target.pid}", *sshd.flags, "--budget", 2))
        (ssh,) = psutil.Process(recording.process.pid).children()
        yield "Through ssh", measured(recording.process.pid, lambda: ssh.io_counters().read_chars)


def eight_workers():
    with contextlib.ExitStack() as stack:
        targets = [stack.enter_context(Target("workloads", "training")) for _ in range(8)]
        for target in targets:
            target("keep_running")
        yield "8 training workers", on_screen(*(target.pid for target in targets))


def many_workers():
    workers = (scene.batches(200, source, 1000 + source) for source in range(64))
    with tempfile.NamedTemporaryFile(suffix=".mcap") as file:
        Path(file.name).write_bytes(written(scene.in_order(*workers)))
        with Terminal(*LIVEPROF, "replay", file.name) as terminal:
            metrics = measured(terminal.child.pid, lambda: len(terminal.output), terminal.drain)
            waits = []
            for key, title in [("9l", "Workers ·"), ("2", "Modules")] * 10:
                started = time.perf_counter()
                terminal.press(key)
                terminal.shows(title)
                waits.append(time.perf_counter() - started)
    yield "64 made-up workers, replayed", f"{metrics}; a key takes {max(waits):.2f} s at most"


if __name__ == "__main__":
    print(machine())
    parts = {each.__name__: each for each in (distilgpt2, eight_workers, many_workers)}
    parts |= {"remote": remote} if SSHD else {}
    for name in sys.argv[1:] or parts:
        for title, metrics in parts[name]():
            print(f"{title}: {metrics}", flush=True)
