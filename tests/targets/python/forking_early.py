"""Is hooked for its spans, and imports an engine only after a fork, on both sides of that."""

import os
import time

from commands import serve

import liveprof  # noqa: F401


def fork_and_import_torch():
    parent, child = os.getpid(), os.fork()
    import torch

    while not child and os.getppid() == parent:
        torch.erf(torch.ones(1))
        time.sleep(0.01)
    return child or os._exit(0)


serve(globals())
