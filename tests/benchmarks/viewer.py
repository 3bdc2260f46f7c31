"""What liveprof's own processes take: CPU, memory, and bytes to the terminal or over a link."""

import contextlib
import itertools
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.benchmarks.harness import PY_SPY, cpu_seconds, machine, mean_and_error, summary
from tests.support.commands import LIVEPROF, Recording, compile_as_pip_does
from tests.support.files import written
from tests.support.made_up import scene
from tests.support.system.servers import SSHD, Sshd
from tests.support.target import Target
from tests.support.terminal import Terminal

SETTLING_SECONDS = 30  # Until the rolling window is full, and the first walks of the heap are over.
STRETCHES, STRETCH_SECONDS = 6, 4
IDLE_PROCESSES = 8


class Reading(NamedTuple):
    time: float
    own_cpu: float
    sampler_cpu: float
    bytes: int


class Subject:
    """A process to measure. The children of liveprof's are its sampler, or its ssh."""

    def __init__(self, pid, bytes_so_far, drain=bool):
        self._process, self._bytes_so_far, self.drain = psutil.Process(pid), bytes_so_far, drain
        self._readings = []

    @classmethod
    def on_terminal(cls, terminal):
        return cls(terminal.child.pid, lambda: len(terminal.output), terminal.drain)

    @classmethod
    def recording(cls, recording):
        return cls(recording.process.pid, lambda: recording.path.stat().st_size)

    def read(self):
        own = cpu_seconds(self._process.pid)
        children = sum(cpu_seconds(child.pid) for child in self._process.children())
        self._readings.append(Reading(time.monotonic(), own, children, self._bytes_so_far()))
        self._memory = self._process.memory_info().rss

    def rates(self, field):
        return [
            (getattr(after, field) - getattr(before, field)) / (after.time - before.time)
            for before, after in itertools.pairwise(self._readings)
        ]

    def __str__(self):
        own, sampler = (percent_of_a_core(self.rates(each)) for each in ("own_cpu", "sampler_cpu"))
        rate, error = mean_and_error(self.rates("bytes"))
        return (
            f"{own} of a core, and {sampler} in children; {self._memory / 2**20:.0f} MiB; "
            f"{rate / 1000:.1f} ± {error / 1000:.1f} kB/s"
        )


def percent_of_a_core(shares):
    mean, error = mean_and_error(shares)
    return f"{mean * 100:.2f} ± {error * 100:.2f}%"


def measure(*subjects):
    """All are read over the same seconds, so that the machine's drift is the same for each."""
    for seconds in (SETTLING_SECONDS, *[STRETCH_SECONDS] * STRETCHES):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(0.1)
            for subject in subjects:
                subject.drain()
        for subject in subjects:
            subject.read()


def on_screen(stack, *command):
    terminal = stack.enter_context(Terminal(*command, env={"COLORTERM": "truecolor"}))
    return Subject.on_terminal(terminal)


def running(stack, workload):
    (target := stack.enter_context(Target("workloads", workload)))("keep_running")
    return target.pid


def screen(stack):
    pid = running(stack, "distilgpt2")
    subjects = {"The screen at 120×40": on_screen(stack, *LIVEPROF, "attach", pid)}
    if PY_SPY:
        subjects["py-spy top"] = on_screen(stack, PY_SPY, "top", "--pid", pid)
    measure(*subjects.values())
    return subjects


def low_bandwidth(stack):
    pid = running(stack, "distilgpt2")
    measure(subject := on_screen(stack, *LIVEPROF, "attach", pid, "--low-bandwidth"))
    return {"With --low-bandwidth": subject}


def record(stack):
    idle = [stack.enter_context(Target("workloads", "adds")).pid for _ in range(IDLE_PROCESSES)]
    alone, with_idle = (
        Subject.recording(stack.enter_context(Recording(*pids, "--budget", 1)))
        for pids in ([running(stack, "distilgpt2")], [running(stack, "distilgpt2"), *idle])
    )
    measure(alone, with_idle)

    def added(field):
        pairs = zip(with_idle.rates(field), alone.rates(field), strict=True)
        return percent_of_a_core([(more - less) / IDLE_PROCESSES for more, less in pairs])

    further = f"{added('own_cpu')} of a core, and {added('sampler_cpu')} in children"
    return {"record": alone, "Each further idle process": further}


def remote(stack):
    sshd = stack.enter_context(Sshd(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
    place = f"box:{running(stack, 'distilgpt2')}"
    recording = stack.enter_context(Recording(place, *sshd.flags, "--budget", 1))
    (ssh,) = (e for e in psutil.Process(recording.process.pid).children() if e.name() == "ssh")
    measure(subject := Subject(recording.process.pid, lambda: ssh.io_counters().read_chars))
    return {"Through ssh": subject}


def eight_workers(stack):
    targets = [stack.enter_context(Target("workloads", "training")) for _ in range(8)]
    for target in targets:
        target("keep_running")
    measure(subject := on_screen(stack, *LIVEPROF, "attach", *(each.pid for each in targets)))
    return {"8 training workers": subject}


def many_workers(stack):
    workers = (scene.batches(200, source, 1000 + source) for source in range(64))
    path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "workers.mcap")
    path.write_bytes(written(scene.in_order(*workers)))
    terminal = stack.enter_context(Terminal(*LIVEPROF, "replay", path))
    measure(subject := Subject.on_terminal(terminal))
    waits = []
    for keys, title in KEYS_AND_TITLES * 8:
        started = time.perf_counter()
        terminal.press(keys)
        terminal.shows(title)
        waits.append(1000 * (time.perf_counter() - started))
    return {"64 made-up workers, replayed": subject, "A key": summary(waits, "ms", 0)}


KEYS_AND_TITLES = [
    ("2", "Ops ·"),
    ("3", "Threads ·"),
    ("4", "Allocation rate"),
    ("Ml", "Workers ·"),
    ("1", "Where the time goes"),
]
PARTS = [screen, low_bandwidth, record, eight_workers, many_workers, *[remote] * bool(SSHD)]

if __name__ == "__main__":
    print(machine())
    compile_as_pip_does()
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with contextlib.ExitStack() as stack:
                for title, result in part(stack).items():
                    print(f"{title}: {result}", flush=True)
