"""`--lock-clocks`. The work is done by `clock_keeper.py`, in a process that outlives this one."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence

from liveprof.errors import LiveprofError
from liveprof.monitor.gpu_clocks import clock_keeper
from liveprof.pollers.nvml import Nvml

# With our own path, which the working directory must not get in front of.
_PROGRAM = (
    "import sys; sys.path[:] = {path!r}; from "
    "liveprof.monitor.gpu_clocks.clock_keeper import main; "
    "sys.exit(main(sys.argv[1:]))"
)


@contextlib.contextmanager
def locked(uuids: Sequence[str] = ()) -> Iterator[None]:
    """With none named, the GPUs that a program started from here would see."""
    keeper = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM.format(path=sys.path), *uuids],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    earlier = {}
    try:
        assert keeper.stdout
        answer = json.loads(keeper.stdout.readline() or '"its helper has died"')
        if isinstance(answer, str):
            raise LiveprofError(f"The GPU clocks cannot be locked: {answer}.")
        earlier = answer
        yield
    finally:
        keeper.communicate()
        # It was killed, or it failed.
        if keeper.returncode and earlier and (left := clock_keeper.restore(Nvml(), earlier)):
            memory, cores = earlier[left[0]]
            raise LiveprofError(
                f"The clocks are still pinned. Run: nvidia-smi -i {left[0]} -ac {memory},{cores}"
            )
