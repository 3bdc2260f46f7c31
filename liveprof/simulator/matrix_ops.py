"""What each op asks of the systolic array."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from liveprof.simulator.model import Axis, MatrixWork, Pass, VectorWork
from liveprof.simulator.node import Node, Shape, Value
from liveprof.simulator.vector_ops import ELEMENTWISE, SOFTMAX


class Stage(NamedTuple):
    """A layer of a node. Most nodes have one, with no name of its own."""

    name: str
    work: MatrixWork | VectorWork
    inputs: list[Value]
    outputs: list[Value]


def product_shapes(node: Node, first: Shape, second: Shape) -> tuple[Shape, Shape]:
    """The operands as they are multiplied, each with two dimensions at least."""

    def oriented(shape: Shape, side: str) -> Shape:
        if node.attributes.get(f"transBatch{side}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        if node.attributes.get(f"trans{side}"):
            shape = (*shape[:-2], shape[-1], shape[-2])
        return shape

    return (
        oriented(first, "A") if len(first) > 1 else (1, first[0]),
        oriented(second, "B") if len(second) > 1 else (second[0], 1),
    )


def _operands(node: Node) -> list[Value]:
    """The data, the weights, then the rest: a bias, a residual, or scales and zero points."""
    weights = 3 if node.op.startswith("QLinear") else 1
    rest = [value for at, value in enumerate(node.inputs) if value and at not in (0, weights)]
    return [node.input(0), node.input(weights), *rest]


def _epilogue(node: Node) -> tuple[Pass, ...]:
    """A bias costs no pass: the accumulator starts from it."""
    activation = node.attributes.get("activation")
    return ELEMENTWISE[activation] if activation else ()


def _convolution(node: Node) -> list[Stage]:
    data, weights, *_ = operands = _operands(node)
    output, groups = node.outputs[0].shape, node.attributes.get("group", 1)
    ones = [1] * (len(output) - 2)
    strides, dilations = (node.attributes.get(name, ones) for name in ("strides", "dilations"))
    sides = zip(output[2:], data.shape[2:], weights.shape[2:], strides, dilations, strict=True)
    if weights.shape[0] % groups:
        raise ValueError(f"{groups} groups do not divide its {weights.shape[0]} filters")
    axes = (Axis(output[0], output[0]), *(Axis(*side) for side in sides))
    work = MatrixWork(
        axes, weights.shape[1], weights.shape[0] // groups, groups, epilogue=_epilogue(node)
    )
    return [Stage("", work, operands, node.outputs[:1])]


def _transposed_convolution(node: Node) -> list[Stage]:
    """Each position of the input is multiplied by the whole kernel."""
    data, weights, *_ = operands = _operands(node)
    rows, groups = data.elements // data.shape[1], node.attributes.get("group", 1)
    if weights.shape[0] % groups:
        raise ValueError(f"{groups} groups do not divide its {weights.shape[0]} channels")
    depth, columns = weights.shape[0] // groups, prod(weights.shape[1:])
    work = MatrixWork((Axis(1, 1), Axis(rows, rows)), depth, columns, groups)
    return [Stage("", work, operands, node.outputs[:1])]


def _product(node: Node) -> list[Stage]:
    data, weights, *_ = operands = _operands(node)
    left, right = product_shapes(node, data.shape, weights.shape)
    (rows, depth), columns = left[-2:], right[-1]
    if depth != right[-2]:
        raise ValueError(f"it multiplies {list(left)} by {list(right)}")
    groups = node.outputs[0].elements // (rows * columns)
    reuse = (groups // prod(left[:-2]), groups // prod(right[:-2]))
    if reuse[1] == groups:  # One matrix of weights, so the batch is just more rows.
        rows, groups, reuse = rows * groups, 1, (1, 1)
    work = MatrixWork((Axis(rows, rows),), depth, columns, groups, reuse, _epilogue(node))
    return [Stage("", work, operands, node.outputs[:1])]


def _attention(node: Node) -> list[Stage]:
    """ONNX Runtime's, which first projects its input to the queries, the keys and the values."""
    data, weights = node.input(0), node.input(1)
    batch, length, hidden = data.shape
    sizes = node.attributes.get("qkv_hidden_sizes", [weights.shape[1] // 3] * 3)
    stages, rows = [], Axis(batch * length, batch * length)
    for name, size in zip(("query", "key", "value"), sizes, strict=True):
        # Each projection's columns of the weights and the bias count as a tensor of their own.
        inputs = [data, Value(f"{weights.name}/{name}", (hidden, size))]
        inputs += [Value(f"{bias.name}/{name}", (size,)) for bias in node.inputs[2:3] if bias]
        output = Value(f"{node.name}/{name}", (batch, length, size))
        stages.append(Stage(name, MatrixWork((rows,), hidden, size), inputs, [output]))
    query, key, value = (stage.outputs[0] for stage in stages)
    return stages + _heads(node, query, key, value, node.given(3))


def _multi_head_attention(node: Node) -> list[Stage]:
    return _heads(node, node.input(0), node.input(1), node.input(2), node.given(3))


def _heads(node: Node, query: Value, key: Value, value: Value, rest: list[Value]) -> list[Stage]:
    batch, length, hidden = query.shape
    heads, keys = node.attributes["num_heads"], key.elements // (batch * hidden)
    scores, weights = (
        Value(f"{node.name}/{name}", (batch, heads, length, keys)) for name in ("scores", "softmax")
    )
    rows, groups = (Axis(length, length),), batch * heads
    scoring = MatrixWork(rows, hidden // heads, keys, groups, epilogue=("mul",))
    softmax = VectorWork(scores.elements, ("add", *SOFTMAX), 2 * groups * length, keys)
    mixing = MatrixWork(rows, keys, value.elements // (groups * keys), groups)
    return [
        Stage("scores", scoring, [query, key], [scores]),
        Stage("softmax", softmax, [scores, *rest], [weights]),
        Stage("context", mixing, [weights, value], node.outputs[:1]),
    ]


STAGES: dict[str, Callable[[Node], list[Stage]]] = {
    **dict.fromkeys(["Conv", "FusedConv", "ConvInteger", "QLinearConv"], _convolution),
    **dict.fromkeys(["Gemm", "FusedGemm", "MatMul", "FusedMatMul"], _product),
    **dict.fromkeys(["MatMulInteger", "QLinearMatMul"], _product),
    "ConvTranspose": _transposed_convolution,
    "Attention": _attention,
    "MultiHeadAttention": _multi_head_attention,
}


def is_covered(node: Node) -> bool:
    """Whether the op can be timed on the array.

    Attention cannot if it has a cache, packed inputs, or the attributes of the standard ONNX op.
    """
    if node.op == "Attention":
        return "num_heads" in node.attributes and len(node.outputs) == 1 and not node.optional(4)
    if node.op == "MultiHeadAttention":
        return len(node.outputs) == 1 and bool(node.optional(2)) and not node.optional(6)
    return node.op in STAGES and node.attributes.get("activation", "Relu") in ELEMENTWISE
