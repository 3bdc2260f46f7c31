"""Output shapes of the ops that ONNX Runtime's optimiser writes, which `onnx` does not know."""

from itertools import zip_longest

from liveprof.simulator import matrix_ops
from liveprof.simulator.node import Node, Shape

BLOCKED_DOMAIN = "com.microsoft.nchwc"
DOMAINS = {"com.microsoft", BLOCKED_DOMAIN}

# These ops have the shapes of a standard op, applied to this many of their inputs.
STANDARD_FORMS = {
    "Conv": ("Conv", 2),
    "FusedConv": ("Conv", 2),
    "FusedGemm": ("Gemm", 2),
    **{op: (op, 1) for op in ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")},
}


def shapes_of(node: Node) -> list[Shape]:
    """The shapes of the node's outputs, in order. The list stops before the first unknown one."""
    first = node.input(0).shape
    match node.op:
        case "Gelu" | "FastGelu" | "BiasGelu" | "QuickGelu" | "BiasAdd" | "BiasSoftmax":
            return [first]
        case "QuantizeLinear" | "DequantizeLinear":
            return [first]
        case "LayerNormalization" | "SimplifiedLayerNormalization":
            return [first, (*first[:-1], 1), (*first[:-1], 1)]
        case "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization":
            return [first, (*first[:-1], 1), (*first[:-1], 1), first]
        case "EmbedLayerNormalization":
            embedded = (*first, node.input(2).shape[1])
            return [embedded, first[:1], embedded]
        case "FusedMatMul":
            return [_product(node)]
        case "Attention" | "MultiHeadAttention":
            return _attended(node)
        case "ReorderInput" | "ReorderOutput":
            return [_reordered(node)]
    return []


def _product(node: Node) -> Shape:
    first, second = node.input(0).shape, node.input(1).shape
    left, right = matrix_ops.product_shapes(node, first, second)
    batch = [max(sizes) for sizes in zip_longest(left[-3::-1], right[-3::-1], fillvalue=1)]
    return (*batch[::-1], *left[-2:-1] * (len(first) > 1), *right[-1:] * (len(second) > 1))


def _attended(node: Node) -> list[Shape]:
    tokens = node.input(0).shape[:2]
    if node.op == "Attention":
        sizes = node.attributes.get("qkv_hidden_sizes", [node.input(1).shape[1] // 3])
        return [(*tokens, sizes[-1])]
    if not (value := node.optional(2)):
        return []
    is_by_head = len(value.shape) == 4
    return [(*tokens, value.shape[-1] * (value.shape[1] if is_by_head else 1))]


def _reordered(node: Node) -> Shape:
    """The shape after a conversion to or from the blocked layout, which pads the channels."""
    batch, *rest = node.input(0).shape
    is_channels_last = node.attributes.get("channels_last")
    if node.op == "ReorderInput":
        return (batch, rest[-1], *rest[:-1]) if is_channels_last else (batch, *rest)
    channels = node.attributes["channels"]
    return (batch, *rest[1:], channels) if is_channels_last else (batch, channels, *rest[1:])
