"""The arithmetic of a call of PyTorch, from the shapes that a trace gives for its inputs.

The formulas are those of `shim/src/record/work.c`. A trace has no outputs, so they are worked out.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from liveprof.protocol.events.core import Inputs, Shape

Work = tuple[int, int]  # FLOPs, and the bytes of the inputs and the outputs.
UNKNOWN: Work = (-1, -1)
MAX_WORK = 2**56  # No one call does as much.

# Each takes the shapes of the tensors and the text of all arguments. It returns FLOPs, and the
# number of elements in the outputs.
_Formula = Callable[[Sequence[Shape], Sequence[Any]], tuple[int, int]]
_ELEMENT_SIZES = {"float64": 8, "int64": 8, "float32": 4, "int32": 4, "float16": 2, "bfloat16": 2}


def _matmul(shapes: Sequence[Shape], arguments: Sequence[Any]) -> tuple[int, int]:
    left, right = shapes[:2]
    return 2 * math.prod(left) * right[-1], math.prod(left[:-1]) * right[-1]


def _convolution(shapes: Sequence[Shape], arguments: Sequence[Any]) -> tuple[int, int]:
    image, weight = shapes[:2]
    stride, padding, dilation, is_transposed = _settings(arguments[3:7], len(weight) - 2)
    spans = (step * (size - 1) + 1 for step, size in zip(dilation, weight[2:], strict=True))
    sides = list(zip(image[2:], spans, stride, padding, strict=True))
    if is_transposed:
        lengths = ((side - 1) * step - 2 * pad + span for side, span, step, pad in sides)
        output = image[0] * weight[1] * int(arguments[8]) * math.prod(lengths)
    else:
        lengths = ((side + 2 * pad - span) // step + 1 for side, span, step, pad in sides)
        output = image[0] * weight[0] * math.prod(lengths)
    return 2 * (math.prod(image) if is_transposed else output) * math.prod(weight[1:]), output


def _settings(arguments: Sequence[Any], rank: int) -> tuple[list[int], list[int], list[int], bool]:
    """One number may stand for all the dimensions."""
    lists = (list(map(int, json.loads(each))) for each in arguments[:3])
    stride, padding, dilation = (each * rank if len(each) == 1 else each for each in lists)
    return stride, padding, dilation, arguments[3] == "True"


def _convolution_backward(shapes: Sequence[Shape], arguments: Sequence[Any]) -> tuple[int, int]:
    gradient, image, weight = shapes[:3]
    of_image, of_weight, _ = ("True" in each for each in arguments[10].split(","))
    each = 2 * math.prod(image if arguments[7] == "True" else gradient) * math.prod(weight[1:])
    outputs = of_image * math.prod(image) + of_weight * math.prod(weight)
    return each * (of_image + of_weight), outputs


def _attention(shapes: Sequence[Shape], arguments: Sequence[Any]) -> tuple[int, int]:
    query, key, value = shapes[:3]
    rows = math.prod(query[:-1])
    return 2 * rows * key[-2] * (query[-1] + value[-1]), rows * value[-1]


def _attention_backward(shapes: Sequence[Shape], arguments: Sequence[Any]) -> tuple[int, int]:
    query, key, value = shapes[1:4]
    scores = math.prod(query[:-1]) * key[-2]
    return 2 * scores * (3 * query[-1] + 2 * value[-1]), sum(map(math.prod, shapes[1:4]))


_ATTENTIONS = [
    f"aten::_scaled_dot_product_{kind}"
    for kind in (
        "flash_attention_for_cpu",
        "flash_attention",
        "efficient_attention",
        "cudnn_attention",
    )
]
FORMULAS: dict[str, _Formula] = {
    **dict.fromkeys(("aten::mm", "aten::bmm", "aten::_int_mm", "aten::_scaled_mm"), _matmul),
    **dict.fromkeys(
        (
            "aten::addmm",
            "aten::addmm_",
            "aten::_addmm_activation",
            "aten::baddbmm",
            "aten::baddbmm_",
        ),
        lambda shapes, arguments: _matmul(shapes[1:], arguments),
    ),
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    **dict.fromkeys(_ATTENTIONS, _attention),
    **dict.fromkeys((f"{name}_backward" for name in _ATTENTIONS), _attention_backward),
}


def work_of(name: str, inputs: Inputs, arguments: Any) -> Work:
    """`name` is one of `FORMULAS`, and `arguments` the trace's "Concrete Inputs", if it has any."""
    shapes = [shape or () for _, shape in inputs]
    try:
        flops, outputs = FORMULAS[name](shapes, arguments)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
        return UNKNOWN
    sizes = [_ELEMENT_SIZES.get(dtype or "", 1) for dtype, _ in inputs]
    moved = sum(size * math.prod(shape) for size, shape in zip(sizes, shapes, strict=True))
    work = (flops, moved + sizes[0] * outputs)
    return work if all(0 <= each < MAX_WORK for each in work) else UNKNOWN
