"""`--lock-clocks`. The work is done by `clock_keeper.py`, in a process that outlives this one."""

import contextlib
import json
import subprocess
from collections.abc import Iterator, Sequence

from liveprof.errors import LiveprofError
from liveprof.monitor.gpu_clocks import clock_keeper
from liveprof.monitor.launch.helper_process import helper_command
from liveprof.pollers.nvml import Nvml


@contextlib.contextmanager
def locked(uuids: Sequence[str] = ()) -> Iterator[None]:
    """With no UUIDs, it locks the GPUs that a program started from here would see."""
    keeper = subprocess.Popen(
        helper_command(clock_keeper.__name__, *uuids),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    names = []
    try:
        assert keeper.stdout
        answer = json.loads(keeper.stdout.readline() or '"its helper has died"')
        if isinstance(answer, str):
            raise LiveprofError(f"The GPU clocks cannot be locked: {answer}.")
        names = answer
        yield
    finally:
        keeper.communicate()
        # If the helper was killed or has failed, unlock them from here.
        if keeper.returncode and names and (left := clock_keeper.unlock(Nvml(), names)):
            raise LiveprofError(
                f"The clocks are still locked. Run: nvidia-smi -i {','.join(left)} -rgc"
            )
