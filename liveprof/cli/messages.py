"""Messages to the user."""

import contextlib
import sys

from liveprof.text.formatting import printable


def say(message: str) -> None:
    """Prints to stderr. It never logs, because a message may quote a secret from a command."""
    with contextlib.suppress(OSError):  # A terminal that has hung up is no reason to stop.
        print(printable(message), file=sys.stderr, flush=True)
