"""Marks its work with the `nvtx` package, in each way that it has."""

import time

import nvtx
from commands import serve


@nvtx.annotate()
def decorated():
    pass


def work():
    with nvtx.annotate("outer", domain="TensorRT-LLM"):
        nvtx.push_range("pushed")
        decorated()
        nvtx.pop_range()
    nvtx.end_range(nvtx.start_range("started"))


def overlap():
    """As two tasks of asyncio would."""
    first, second = nvtx.annotate("first"), nvtx.annotate("second")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    time.sleep(0.05)
    second.__exit__(None, None, None)


def is_patched():
    return hasattr(nvtx.annotate.__enter__, "__wrapped__")


serve(globals())
