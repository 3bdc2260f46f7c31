"""Identical copies of a workload, which take short turns on one core."""

import contextlib
import json
import os
import signal
import socket
import tempfile
from pathlib import Path

from liveprof.selftest import tiny_llama
from tests.support import models
from tests.support.system import gpu_doubles, null_cuda
from tests.support.target import Target, pythons_with

TORCH_WORKLOADS = ("adds", "narrow_gpt2", "distilgpt2", "training", "compiled")
# These need the Python of another environment, which has this package.
PACKAGES = {"mindspore": "mindspore", "jax": "jax", "jax_scan": "jax", "llama_cpp": "llama_cpp"}
WORKLOADS = (*TORCH_WORKLOADS, "ctranslate2", "onnxruntime", *PACKAGES, "cuda_training")


def started(workload, **options):
    if workload == "ctranslate2":
        return Target("workloads", workload, models.for_ctranslate2(models.T5), **options)
    if workload == "onnxruntime":
        return Target("workloads", workload, models.minilm(), **options)
    if workload in PACKAGES:
        options["python"] = pythons_with(PACKAGES[workload])[0]
    if workload == "llama_cpp":
        with tempfile.TemporaryDirectory() as folder:
            # Its blocks are as wide as SmolLM2-135M's.
            model = tiny_llama.write(Path(folder, "model.gguf"), width=576, blocks=8)
            return Target("workloads", workload, model, **options)
    return Target("workloads", workload, **options)


class Copy:
    """A fork of the original. Call it as a `Target`."""

    def __init__(self, connection):
        self._connection = connection
        self._lines = connection.makefile("rw")
        self.pid = json.loads(self._lines.readline())

    def __call__(self, function, *arguments):
        print(json.dumps([function, *arguments]), file=self._lines, flush=True)
        return json.loads(self._lines.readline())

    def close(self):
        os.kill(self.pid, signal.SIGKILL)
        self._lines.close()
        self._connection.close()

    def time_of_our_threads(self):
        """In seconds on a core."""
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        ours = (each for each in tasks if (each / "comm").read_text().startswith("liveprof"))
        return sum(int((each / "schedstat").read_text().split()[0]) for each in ours) / 1e9


class Original(contextlib.ExitStack):
    """The process that the copies are forked from, so that they share its layout in memory."""

    def __init__(self, workload, core):
        super().__init__()
        self.workload = workload
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._address = str(self.folder / "socket")
        self._listener = self.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(self._address)
        self._listener.listen()
        options = {"prefix": ("taskset", "-c", str(core)), "env": {"FOR_COPIES": "1"}}
        if workload == "cuda_training":
            gpu_doubles.build_drivers(self.folder)
            options["env"] |= gpu_doubles.Driver(self.folder, self.folder).env
            options["python"] = null_cuda.build_runtime(self.folder)
        self._target = self.enter_context(started(workload, **options))

    def copy(self, parent=None):
        (parent or self._target)("fork_copy", self._address)
        return Copy(self._listener.accept()[0])
