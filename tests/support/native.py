"""Builds and runs the C programs of `targets/native/`."""

import mmap
import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from liveprof.linux.process import ProcessHandle
from liveprof.shim import build
from tests.support.waiting import until

FOLDER = Path(__file__).parents[1] / "targets" / "native"


def source_of(file_name):
    (path,) = FOLDER.rglob(file_name)
    return path


class Compiler:
    def __init__(self, folder, command=None):
        self._command = command or build.compiler()
        self._folder = folder

    def __call__(self, name, *flags, output=None):
        path = self._folder / (output or name)
        if not path.exists():
            source = source_of(f"{name}.c")
            options = ["-O1", "-D_GNU_SOURCE", "-Wall", "-Werror", *flags]
            options += [] if "-nostdlib" in flags else ["-ldl", "-lpthread"]
            subprocess.run([*self._command, source, *options, "-o", path], check=True)
        return path


class Counters(NamedTuple):
    beats: int
    interruptions: int
    corruptions: int


class NativeTarget:
    """The program counts in shared memory, as `targets/native/counters.h` describes."""

    def __init__(self, command, env=(), **options):
        self._file = os.memfd_create("counters")
        os.ftruncate(self._file, mmap.PAGESIZE)
        self._memory = mmap.mmap(self._file, mmap.PAGESIZE)
        env = {**os.environ, "COUNTERS": str(self._file), **dict(env)}
        self.process = subprocess.Popen(command, env=env, pass_fds=[self._file], **options)
        self.pid = self.process.pid
        self.await_beats()
        self.handle = ProcessHandle.find(self.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._file)

    @property
    def counters(self):
        return Counters(*struct.unpack_from("3I", self._memory))

    def await_beats(self, count=3):
        before = self.counters.beats
        until(lambda: self.process.poll() is not None or self.counters.beats >= before + count)
        assert self.process.returncode is None, f"the target ended with {self.process.returncode}"

    def assert_unharmed(self):
        self.await_beats()
        assert self.counters[1:] == (0, 0), self.counters
