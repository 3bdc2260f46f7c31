import contextlib
import sys

from liveprof.analysis.words import printable
from liveprof.log import LOG


def say(message: str) -> None:
    """Messages go to stderr. A terminal that has hung up is no reason to stop."""
    LOG.info("said: %s", message)
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)
