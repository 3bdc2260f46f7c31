"""The built-in simulator's own process. It makes the calls that anybody's simulator would."""

import ctypes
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


def _paced(call: Callable[..., None], start: float, cycles_a_second: int) -> Callable[..., None]:
    def paced(cycle: int, *rest: object) -> None:
        if (ahead := start + cycle / cycles_a_second - time.monotonic()) > _SHORTEST_SLEEP:
            time.sleep(ahead)
        call(cycle, *rest)

    return paced


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # Unwatched, it is of no use.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(int(sys.argv[1]), "r+b") as job:
        model, config, pace = pickle.load(job)
        sink: Any = sim
        if pace:
            start = time.monotonic()
            sink = SimpleNamespace(**{n: _paced(getattr(sim, n), start, pace) for n in sim.__all__})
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
