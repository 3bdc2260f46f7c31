"""What the benchmarks share."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor


def measure(work: Callable[[], int], callers: int, seconds: float) -> float:
    """The sum of what `work` returns, per second. Each caller's first call is not counted."""
    warm, rates = threading.Barrier(callers), list[float]()

    def call_repeatedly() -> None:
        try:
            work()
            warm.wait()
            start, done = time.perf_counter(), work()
            while time.perf_counter() - start < seconds and not warm.broken:
                done += work()
            rates.append(done / (time.perf_counter() - start))
            # Or the last to finish would have the machine to itself.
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


def print_result(throughput: float, unit: str, description: str) -> None:
    print(f"\nresult: {throughput:.6g} {unit} {' '.join(description.split())}", flush=True)


@contextlib.contextmanager
def errors_as_messages() -> Iterator[None]:
    """An engine's errors have no common class."""
    try:
        yield
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
