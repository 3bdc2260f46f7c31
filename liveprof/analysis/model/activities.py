"""The rows of the time account, and which of them a sample belongs to."""

import functools
import re
from enum import Enum

from liveprof.protocol import stacks as states


class Activity(Enum):
    OPS = "ops"
    PYTHON = "python"
    NATIVE = "native"
    GC = "gc"
    COMPILE = "compile"
    GIL_WAIT = "gil-wait"
    DATA_WAIT = "data-wait"
    GPU_WAIT = "gpu-wait"
    COLLECTIVE = "collective"
    CORE_WAIT = "core-wait"
    IO = "io"
    IDLE = "idle"


# A sample cannot tell whether such a thread was on a core or waiting for one.
ON_CORE = (Activity.OPS, Activity.PYTHON, Activity.NATIVE, Activity.GC, Activity.COMPILE)

# What a thread is about while it has such a frame anywhere in its stack, as "FILE:FUNCTION".
_PURPOSES = {
    Activity.COMPILE: re.compile(
        r"/(torch/_dynamo/convert_frame|torch/_inductor/compile_fx|torch/utils/cpp_extension"
        r"|triton/compiler/compiler|jax/_src/compiler|numba/core/compiler)\.py:"
    ),
    Activity.DATA_WAIT: re.compile(r"/torch/utils/data/dataloader\.py:_(try_)?get_data$"),
    Activity.GPU_WAIT: re.compile(r"/torch/(cuda|accelerator)/\w+\.py:synchronize$"),
    Activity.COLLECTIVE: re.compile(r"/torch/distributed/distributed_c10d\.py:(?!.*(init|new)_)"),
    Activity.IO: re.compile(r"/(http/client|urllib3/\w+|httpcore/_sync/\w+|fsspec/asyn)\.py:"),
}
BACKWARD_NODE = "autograd::engine::evaluate_function: "
_COLLECTIVE_OP = re.compile(r"c10d::|_c10d_functional::|gloo:|nccl:|mpi:")
_BY_STATE = {
    states.COLLECTING: Activity.GC,
    states.GIL_WAIT: Activity.GIL_WAIT,
    states.STOPPED: Activity.IDLE,
}


@functools.lru_cache(1 << 14)
def purpose_of(file: str, function: str) -> Activity | None:
    text = f"{file}:{function}"
    return next((each for each, pattern in _PURPOSES.items() if pattern.search(text)), None)


def activity_of(state: str, purpose: Activity | None, op: str | None) -> Activity:
    """`op` is the innermost one in progress, which is no label."""
    if state in _BY_STATE:
        return _BY_STATE[state]
    if purpose is Activity.COMPILE:
        return purpose
    if op and _COLLECTIVE_OP.match(op):
        return Activity.COLLECTIVE
    if state == states.PYTHON:
        # A backward node only takes the GIL to run the program's own Python.
        return Activity.OPS if op and not op.startswith(BACKWARD_NODE) else Activity.PYTHON
    if state == states.NATIVE:  # CUDA and MPI spin while they wait.
        is_spinning = purpose in (Activity.GPU_WAIT, Activity.COLLECTIVE)
        return purpose if purpose and is_spinning else Activity.OPS if op else Activity.NATIVE
    if state == states.DISK_WAIT:
        return Activity.IO
    return purpose or (Activity.OPS if op else Activity.IDLE)
