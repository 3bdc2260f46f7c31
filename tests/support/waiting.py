import time

slowness = 1  # An emulated machine raises this.


def until(condition, timeout=30.0, describe=None, pause=0.01):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout * slowness
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting\n{describe() if describe else ''}")
        time.sleep(pause * slowness)
    return value
