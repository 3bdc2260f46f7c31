"""A small program with planted problems, for a first look at liveprof."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.linux import yama

SCRIPT = "train.py"


@contextlib.contextmanager
def running() -> Iterator[int]:
    """Gives its pid, once it is in its loop."""
    command = [sys.executable, SCRIPT]
    if (yama.scope() or 0) >= yama.ONLY_ROOT:
        command = [sys.executable, "-m", "liveprof", "run", "--idle", "--", *command]
    with tempfile.TemporaryDirectory(prefix="liveprof-example-") as folder:
        # Inside an installed package, its lines would count as a library's.
        shutil.copy(Path(__file__).with_name(SCRIPT), folder)
        with subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: yama.allow_tracing_by(os.getppid()),
        ) as program:
            try:
                if not (program.stdout and program.stdout.readline()):
                    raise LiveprofError(f"The example ended with status {program.wait()}.")
                yield program.pid
            finally:
                program.kill()
