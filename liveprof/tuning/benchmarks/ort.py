"""Runs an ONNX model in ONNX Runtime, on made-up input."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

from liveprof.errors import LiveprofError
from liveprof.tuning.benchmarks import timing

LENGTH, IMAGE_SIDE, CHANNELS = 128, 224, 3
_FLOATS = {"float": "float32", "double": "float64", "float16": "float16"}
_OWN_PROGRAM = "Tune a program of your own that feeds it, with {inter} and {intra}."


def main(path: str, seconds: str, inter: str, intra: str) -> None:
    with timing.errors_as_messages():
        options = onnxruntime.SessionOptions()
        options.inter_op_num_threads, options.intra_op_num_threads = int(inter), int(intra)
        options.log_severity_level = 4  # Errors are raised anyway, so they need not be logged.
        if int(inter) > 1:  # In the other mode it has no inter-op threads.
            options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
        with timing.blaming_the_engine():
            providers = ["CPUExecutionProvider"]
            session = onnxruntime.InferenceSession(path, options, providers=providers)
        feed = {each.name: _made_up(each) for each in session.get_inputs()}
        shapes = ", ".join(
            name + str(list(array.shape)).replace(" ", "") for name, array in feed.items()
        )

        def work() -> int:
            try:
                session.run(None, feed)
            except Exception as error:
                raise LiveprofError(f"{error}\nThe input was {shapes}. {_OWN_PROGRAM}") from None
            return 1

        description = f"Running on {shapes or 'no input'}. An inter above 1 needs ORT_PARALLEL."
        timing.print_result(timing.measure(work, 1, float(seconds)), "runs/s", description)


def _made_up(argument: Any) -> Any:
    found = re.fullmatch(
        r"tensor\((float|double|float16|bool|u?int(?:8|16|32|64))\)", argument.type
    )
    if not found:
        raise LiveprofError(f"Cannot make up {argument.name}, a {argument.type}. {_OWN_PROGRAM}")
    shape = [_size(size, axis, len(argument.shape)) for axis, size in enumerate(argument.shape)]
    if found[1] in _FLOATS:
        return np.asarray(np.random.default_rng(0).random(shape), _FLOATS[found[1]])
    # Zero is an index into any table, but a mask of zeros would hide all the work.
    return np.full(shape, "mask" in argument.name.lower(), found[1])


def _size(declared: int | str | None, axis: int, rank: int) -> int:
    if isinstance(declared, int) and declared >= 0:
        return declared
    if axis == 0 or "batch" in str(declared).lower():
        return 1
    if "channel" in str(declared).lower():
        return CHANNELS
    is_image = rank == 4 and not re.search("seq|len", str(declared).lower())
    return IMAGE_SIDE if is_image else LENGTH
