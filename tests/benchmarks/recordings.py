"""The size of a recording of distilgpt2, and how fast one of eight hours opens and seeks."""

import dataclasses
import itertools
import random
import tempfile
import time
from pathlib import Path

from liveprof.cli import garbage
from liveprof.formats import input_file
from liveprof.formats.recording import Label
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.monitor.recording.player import Player
from liveprof.protocol.clock import SECOND
from liveprof.protocol.events.core import Ended, Tick
from tests.benchmarks.harness import machine, summary
from tests.support.commands import LIVEPROF, Recording
from tests.support.target import Target
from tests.support.terminal import Terminal

RECORDED_SECONDS = 180
LONG_RUN = 8 * 3600 * SECOND


def record():
    with (
        Target("generate", "forever") as target,
        Recording(target.pid, "--duration", RECORDED_SECONDS) as recording,
    ):
        recording.process.wait()
        with input_file.opened(recording.path) as reader:
            return recording.path.stat().st_size, list(reader.batches())


def write_long_run(batches, path):
    """The same changes over and over."""
    start, length = batches[0].time, batches[-1].time - batches[0].time
    changes = [batch for batch in batches if not batch.keyframe and Ended not in batch]
    repeats = (
        dataclasses.replace(batch, time=batch.time + shift)
        for shift in range(length, LONG_RUN, length)
        for batch in changes
    )
    writer = RecordingWriter(path.open("wb"), label=Label(episodes="tracked"))  # As `record` does.
    for batch in itertools.chain(batches[:-1], repeats):
        writer.write(batch)
        if Tick in batch:
            writer.flush()
    writer.finish()
    return start


def seconds_to_open(path):
    started = time.perf_counter()
    with Terminal(*LIVEPROF, "replay", path, "--at", "4:00:00") as terminal:
        terminal.shows("aten::mm")
        return time.perf_counter() - started


def milliseconds_to_seek(player, position):
    started = time.perf_counter()
    player.go_to(position)
    player.snapshot()
    return 1000 * (time.perf_counter() - started)


def main():
    size, batches = record()
    print(machine())
    print(f"Recording: {size * 3600 / RECORDED_SECONDS / 1e6:.1f} MB an hour")
    with tempfile.TemporaryDirectory() as folder:
        start = write_long_run(batches, path := Path(folder, "long.mcap"))
        print("Command to ops on screen:", summary([seconds_to_open(path) for _ in range(5)], "s"))
        with input_file.opened(path) as reader, garbage.collecting_by_cost():  # As on screen.
            player = Player(reader)
            places = random.Random(0).sample(range(start, start + LONG_RUN), 40)
            print("Seek:", summary([milliseconds_to_seek(player, p) for p in places], "ms", 0))


if __name__ == "__main__":
    main()
