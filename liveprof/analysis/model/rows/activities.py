"""The rows of the time account, and which of them a sample belongs to."""

import functools
import re
from collections.abc import Sequence
from enum import Enum

from liveprof.analysis.model.rows.kernels import GPU_WAITS
from liveprof.protocol.events import stacks as states
from liveprof.protocol.events.core import SourceLine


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
        r"/(torch/_dynamo/convert_frame|torch/utils/cpp_extension"
        r"|triton/compiler/compiler|jax/_src/compiler|numba/core/compiler)\.py:"
        r"|/torch/_inductor/compile_fx\.py:\w*compile"  # That file also runs CUDA graphs.
        r"|/jax/_src/pjit\.py:(_trace_for_jit|_create_pjit_jaxpr|_resolve_and_lower)$"
        r"|/jax/_src/interpreters/pxla\.py:compile$"
    ),
    Activity.DATA_WAIT: re.compile(r"/torch/utils/data/dataloader\.py:_(try_)?get_data$"),
    Activity.GPU_WAIT: re.compile(r"/torch/(cuda|accelerator)/\w+\.py:synchronize$"),
    Activity.COLLECTIVE: re.compile(r"/torch/distributed/distributed_c10d\.py:(?!.*(init|new)_)"),
    Activity.IO: re.compile(r"/(http/client|urllib3/\w+|httpcore/_sync/\w+|fsspec/asyn)\.py:"),
}
_SERIALIZING = re.compile(
    r"/(torch/serialization|torch/distributed/checkpoint/\w+|safetensors/\w+|pickle"
    r"|joblib/numpy_pickle|numpy/lib/\w*npyio\w*)\.py$"
)
_CHECKPOINTING = re.compile(
    r"checkpoint|ckpt|^_*save(_|$)|^_*load_(model|state|weights)", re.IGNORECASE
)
_WHOLE_CHECKPOINT = re.compile(r"_*(save|load)_(checkpoint|ckpt|pretrained)")
OPERATOR = re.compile(r"[^:]+::(?!\d)[^: ]+")  # As in `shim/src/record/ops.c`.
BACKWARD_NODE = "autograd::engine::evaluate_function: "
COLLECTIVE_OP = re.compile(r"c10d::|_c10d_functional::|gloo:|nccl:|mpi:")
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
    if op and COLLECTIVE_OP.match(op):
        return Activity.COLLECTIVE
    if op in GPU_WAITS:
        return purpose if purpose is Activity.COLLECTIVE else Activity.GPU_WAIT
    if state == states.PYTHON:
        # A backward node only takes the GIL to run the program's own Python.
        return Activity.OPS if op and not op.startswith(BACKWARD_NODE) else Activity.PYTHON
    if state == states.NATIVE:  # CUDA and MPI spin while they wait.
        is_spinning = purpose in (Activity.GPU_WAIT, Activity.COLLECTIVE)
        return purpose if purpose and is_spinning else Activity.OPS if op else Activity.NATIVE
    if state == states.DISK_WAIT:
        return Activity.IO
    return purpose or (Activity.OPS if op else Activity.IDLE)


def is_checkpointing(frames: Sequence[states.StackFrame], place: SourceLine | None) -> bool:
    """An outer function needs a clearer name, since `train_with_checkpoints` does much else."""
    return bool(place and _CHECKPOINTING.search(place.function)) or any(
        _SERIALIZING.search(each.file) or _WHOLE_CHECKPOINT.fullmatch(each.function)
        for each in frames
    )
