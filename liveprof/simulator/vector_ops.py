"""What each op asks of the vector unit."""

from math import prod

from liveprof.simulator.model import Pass, VectorWork
from liveprof.simulator.node import Node


def _each(names: str, *passes: Pass) -> dict[str, tuple[Pass, ...]]:
    return dict.fromkeys(names.split(), passes)


# Comparing and selecting cost an addition, and any transcendental function an exponential.
ELEMENTWISE = {
    **_each("Add Sub Neg Abs Sign Relu ThresholdedRelu Floor Ceil Round Cast CastLike", "add"),
    **_each("Equal Less LessOrEqual Greater GreaterOrEqual Where IsNaN IsInf Trilu", "add"),
    **_each("And Or Xor Not BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift CumSum", "add"),
    **_each("Sum Mean Max Min", "add"),
    **_each("Clip BiasAdd", "add", "add"),
    **_each("Mul", "mul"),
    **_each("LeakyRelu PRelu", "add", "mul"),
    **_each("BatchNormalization QuantizeLinear DequantizeLinear Resize Upsample", "mac"),
    **_each("HardSigmoid DynamicQuantizeLinear", "mac", "add", "add"),
    **_each("HardSwish", "mac", "add", "add", "mul"),
    **_each("Div Reciprocal Mod Sqrt", "div"),
    **_each("Softsign", "add", "div"),
    **_each("Exp Log Pow Erf Tanh Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh", "exp"),
    **_each("Sigmoid", "exp", "add", "div"),
    **_each("Elu Selu Celu", "exp", "mac", "add"),
    **_each("Softplus", "exp", "add", "exp"),
    **_each("Gelu FastGelu QuickGelu Swish Mish", "gelu"),
    **_each("BiasGelu", "add", "gelu"),
}
_VARIADIC = {"Sum", "Mean", "Max", "Min"}
_COPIES = _each(
    "Transpose Concat Split Expand Tile Pad DepthToSpace SpaceToDepth ConstantOfShape Range"
    " ReorderInput ReorderOutput"
)
_SELECTIONS = _each("Gather GatherElements GatherND Slice")
_POOLS = {**_each("MaxPool", "add"), **_each("AveragePool LpPool", "mac")}
_REDUCTIONS = {
    **_each("ReduceSum ReduceMax ReduceMin ReduceProd ArgMax ArgMin GlobalMaxPool"),
    **_each("ReduceMean GlobalAveragePool ReduceL1 ReduceSumSquare", "mul"),
    **_each("ReduceL2 GlobalLpPool", "mul", "div"),
    **_each("ReduceLogSum ReduceLogSumExp", "exp"),
}
SOFTMAX: tuple[Pass, ...] = ("add", "exp", "mul")
_CENTRED: tuple[Pass, ...] = ("add", "mul", "mul", "mac")
_SCALED: tuple[Pass, ...] = ("mul", "mul", "mul")
# These sum each row twice with the adder tree. The ops that only scale a row sum it once.
_ROW_WISE = {
    **_each("Softmax LogSoftmax", *SOFTMAX),
    **_each("BiasSoftmax", "add", *SOFTMAX),
    **_each("LayerNormalization InstanceNormalization GroupNormalization", *_CENTRED),
    **_each("MeanVarianceNormalization", *_CENTRED),
    **_each("SkipLayerNormalization EmbedLayerNormalization", "add", "add", *_CENTRED),
    **_each("RMSNormalization SimplifiedLayerNormalization LpNormalization", *_SCALED),
    **_each("SkipSimplifiedLayerNormalization", "add", *_SCALED),
}
_EMBEDDING_TABLES = (2, 3, 4)


def work_of(node: Node) -> VectorWork | None:
    """In `partial_reads`, an input's position does not count the inputs that are left out."""
    op, outputs = node.op, node.outputs[0].elements
    if op in ELEMENTWISE:
        repeats = max(len(node.inputs) - 1, 1) if op in _VARIADIC else 1
        return VectorWork(outputs, ELEMENTWISE[op] * repeats)
    if op in _COPIES:
        return VectorWork(outputs)
    if op in _SELECTIONS:
        return VectorWork(outputs, partial_reads=((0, outputs),))
    if op in _POOLS:
        return VectorWork(outputs * prod(node.attributes["kernel_shape"]), _POOLS[op])
    if op == "LRN":
        return VectorWork(outputs, ("mul", "mac", "exp", "div"), outputs, node.attributes["size"])
    if op in _REDUCTIONS:
        inputs = node.input(0).elements
        return VectorWork(inputs, _REDUCTIONS[op], outputs, inputs // outputs)
    if op in _ROW_WISE:
        length, passes = _row_length(node), _ROW_WISE[op]
        sums = outputs // length * (1 if passes[-3:] == _SCALED else 2)
        return VectorWork(outputs, passes, sums, length, _table_reads(node))
    return None


def _row_length(node: Node) -> int:
    shape, axis = node.outputs[0].shape, node.attributes.get("axis", -1)
    match node.op:
        case "InstanceNormalization":
            return prod(shape[2:])
        case "GroupNormalization":
            return max(prod(shape[1:]) // int(node.attributes["num_groups"]), 1)
        case "MeanVarianceNormalization":
            return prod(shape[each] for each in node.attributes.get("axes", (0, 2, 3)))
        case "Softmax" | "LogSoftmax" | "LpNormalization":
            return int(shape[axis])
    return prod(shape[axis:])


def _table_reads(node: Node) -> tuple[tuple[int, int], ...]:
    if node.op != "EmbedLayerNormalization":
        return ()
    given = [index for index, value in enumerate(node.inputs) if value]
    rows = node.outputs[0].elements
    return tuple((at, rows) for at, index in enumerate(given) if index in _EMBEDDING_TABLES)
