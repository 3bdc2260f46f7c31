"""Marks its work with the `nvtx` package, in each way that it has."""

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


def is_patched():
    return hasattr(nvtx.annotate.__enter__, "__wrapped__") or hasattr(nvtx.pop_range, "__wrapped__")


serve(globals())
