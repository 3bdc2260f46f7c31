"""Marks its work with the `nvtx` package, in each way that it has."""

import time

import nvtx
from commands import serve

OWN_CODE = nvtx.annotate.__enter__.__code__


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
    return nvtx.annotate.__enter__.__code__ is not OWN_CODE


def use_unchecked_arguments():
    with nvtx.annotate(7, color="no such colour"):
        return type(nvtx.get_domain()).__name__


serve(globals())
