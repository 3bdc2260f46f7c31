"""The built-in simulator's own process. It makes the calls that anybody's simulator would."""

import ctypes
import itertools
import pickle
import signal
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from liveprof import sim
from liveprof.errors import LiveprofError
from liveprof.simulator.npu import simulate

_PR_SET_PDEATHSIG = 1
_SHORTEST_SLEEP = 0.02


def _paced_push(requests_a_second: int) -> Callable[..., None]:
    """Paces by requests and not by cycles, since a layer can compute for long with no traffic."""
    times = itertools.count(time.monotonic(), 1 / requests_a_second)

    def push(*arguments: Any) -> None:
        if (ahead := next(times) - time.monotonic()) > _SHORTEST_SLEEP:
            time.sleep(ahead)
        sim.push(*arguments)

    return push


def main(job_descriptor: str) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # End when liveprof does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(int(job_descriptor), "r+b") as job:
        model, config, pace = pickle.load(job)
        sink: Any = sim
        if pace:
            sink = SimpleNamespace(**vars(sim) | {"push": _paced_push(pace)})
        try:
            simulate(model, config, sink)
        except Exception as error:  # The screen would draw over a traceback.
            is_expected = isinstance(error, LiveprofError)
            job.seek(0)
            job.truncate()
            job.write(
                (str(error) if is_expected else f"The simulator has a bug: {error!r}").encode()
            )
            sys.exit(1)
