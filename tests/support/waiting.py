import time

REST_PER_SECOND_OF_WORK, LONGEST_REST_SECONDS = 5, 0.5

slowness = 1  # An emulated machine raises this.


def until(condition, timeout=30.0, describe=None, pause=0.01):
    """Returns the condition's first true value. A costly condition is asked less often."""
    deadline, began = time.monotonic() + timeout * slowness, time.thread_time()
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting\n{describe() if describe else ''}")
        rest = min(REST_PER_SECOND_OF_WORK * (time.thread_time() - began), LONGEST_REST_SECONDS)
        time.sleep(max(pause * slowness, rest))
        began = time.thread_time()
    return value
