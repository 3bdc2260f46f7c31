import time


def until(condition, timeout=30.0, describe=None, pause=0.01):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting\n{describe() if describe else ''}")
        time.sleep(pause)
    return value
