import contextlib
import sys

from liveprof.text.formatting import printable


def say(message: str) -> None:
    """To stderr, and never to the log: a message may quote the user's words or a program's."""
    with contextlib.suppress(OSError):  # A terminal that has hung up is no reason to stop.
        print(printable(message), file=sys.stderr, flush=True)
