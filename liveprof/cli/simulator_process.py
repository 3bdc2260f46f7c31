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
    """Not by cycles: a layer can compute for most of them with nothing to see."""
    times = itertools.count(time.monotonic(), 1 / requests_a_second)

    def push(*arguments: Any) -> None:
        if (ahead := next(times) - time.monotonic()) > _SHORTEST_SLEEP:
            time.sleep(ahead)
        sim.push(*arguments)

    return push


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # Unwatched, it is of no use.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(int(sys.argv[1]), "r+b") as job:
        model, config, pace = pickle.load(job)
        sink: Any = sim
        if pace:
            sink = SimpleNamespace(**vars(sim) | {"push": _paced_push(pace)})
        try:
            simulate(model, config, sink)
        except Exception as error:  # A traceback would be drawn over.
            is_expected = isinstance(error, LiveprofError)
            job.seek(0)
            job.truncate()
            job.write(
                (str(error) if is_expected else f"The simulator has a bug: {error!r}").encode()
            )
            sys.exit(1)
