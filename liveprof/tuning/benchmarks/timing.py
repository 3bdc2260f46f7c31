"""What the benchmarks share."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from liveprof.errors import LiveprofError

WARM_UP_SHARE = 0.1  # As a share of the time that is measured afterwards.
OWN_FAULT_STATUS = 70  # EX_SOFTWARE.


def measure(work: Callable[[], int], callers: int, seconds: float) -> float:
    """The sum of what `work` returns, per second. Each caller warms up first, uncounted."""
    warm, rates = threading.Barrier(callers), list[float]()

    def call_repeatedly() -> None:
        try:
            _warm_up(work, seconds * WARM_UP_SHARE)
            warm.wait()
            start, done = time.perf_counter(), work()
            while time.perf_counter() - start < seconds and not warm.broken:
                done += work()
            rates.append(done / (time.perf_counter() - start))
            # Keep working, or the last caller to finish would have the machine to itself.
            while len(rates) < callers and not warm.broken:
                work()
        except threading.BrokenBarrierError:  # The caller that broke it has the error.
            return
        except BaseException:
            warm.abort()
            raise

    with ThreadPoolExecutor(callers) as pool:
        for caller in [pool.submit(call_repeatedly) for _ in range(callers)]:
            caller.result()
    return sum(rates)


def _warm_up(work: Callable[[], int], seconds: float) -> None:
    """An engine may learn its memory's layout in the first call, and allocate it in the second."""
    work()
    start = time.perf_counter()
    work()
    while time.perf_counter() - start < seconds:
        work()


def print_result(throughput: float, unit: str, description: str) -> None:
    print(f"\nresult: {throughput:.6g} {unit} {' '.join(description.split())}", flush=True)


@contextlib.contextmanager
def blaming_the_engine() -> Iterator[None]:
    """For calls into an engine, whose errors have no common class."""
    try:
        yield
    except Exception as error:
        raise LiveprofError(str(error) or type(error).__name__) from None


@contextlib.contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (LiveprofError, MemoryError) as error:
        sys.exit(str(error) or type(error).__name__)
    except Exception as error:
        print(repr(error), file=sys.stderr)
        sys.exit(OWN_FAULT_STATUS)
