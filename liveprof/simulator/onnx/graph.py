"""Walks an ONNX graph: sizes its inputs, follows its shapes and lowers its nodes."""

from collections.abc import Mapping
from typing import Any

import onnx

from liveprof.errors import LiveprofError
from liveprof.simulator import matrix_ops
from liveprof.simulator.lowering import Lowering
from liveprof.simulator.model import Model
from liveprof.simulator.node import Node
from liveprof.simulator.onnx.shapes import Shapes, op_of

MAX_NODES = 100_000
MAX_DIMENSION = 1 << 31
_DEFAULT_BATCH, _DEFAULT_SIZE, _DEFAULT_CHANNELS = 1, 128, 3


def lowered(proto: onnx.ModelProto, file: str, dimensions: Mapping[str, int]) -> Model:
    graph = proto.graph
    if len(graph.node) > MAX_NODES:
        raise LiveprofError(f"{file} has over {MAX_NODES:,} nodes. Simulate a part of it.")
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]
    assumed = _assumed_sizes(inputs, file, dimensions)
    shapes = Shapes(proto, {**assumed, **dimensions})
    lowering = Lowering({each.name for each in inputs}, shapes.immediates)
    # For each tensor of unknown shape: the input or node at which shapes became unknown.
    causes = {each.name: f"the input {each.name}" for each in inputs if not shapes.value(each.name)}
    for number, each in enumerate(graph.node):
        name = str(each.name or f"{each.op_type}_{number}")
        try:
            _lower(each, name, shapes, lowering, causes)
        # The node is unchecked input, and onnx and numpy raise many kinds of error over it.
        except Exception as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            if isinstance(error, KeyError):
                cause = f"it lacks {cause}"
            raise LiveprofError(
                f"Cannot simulate {name} ({each.op_type}) in {file}: {cause}."
                " Check the model, and the sizes given with --dim."
            ) from None

    model = lowering.finish(each.name for each in graph.output)
    if not lowering.timed:
        raise LiveprofError(" ".join([f"{file} has no op that liveprof can time.", *model.notices]))
    if assumed:
        sizes = ", ".join(f"{name}={size}" for name, size in assumed.items())
        model.notices.insert(0, f"Assumed {sizes}. Set other sizes with --dim NAME=SIZE.")
    return model


def _lower(
    proto: onnx.NodeProto, name: str, shapes: Shapes, lowering: Lowering, causes: dict[str, str]
) -> None:
    attributes = {each.name: _plain(each) for each in proto.attribute}
    node = Node(name, op_of(proto), attributes, [shapes.value(each) for each in proto.input], [])
    unknown = [each for each in proto.input if each and not shapes.value(each)]
    if unknown:
        if unknown[0] not in causes:
            raise ValueError(f"no earlier node or weight gives its input {unknown[0]} a shape")
        cause = causes[unknown[0]]
        # Without its matrix ops, a model's total would mean nothing.
        if node.op in matrix_ops.STAGES:
            raise ValueError(f"shapes cannot be inferred past {cause}")
        shapes.fall_back_on_declared(proto)
    elif shapes.follow(proto, node):
        return
    else:
        cause = f"{name} ({node.op})"
    outputs = {each: shapes.value(each) for each in proto.output if each}
    causes.update((each, cause) for each, value in outputs.items() if not value)
    if unknown or not outputs or not all(outputs.values()):
        lowering.leave_out(node.op)
    else:
        lowering.add(node._replace(outputs=[value for value in outputs.values() if value]))


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _assumed_sizes(
    inputs: list[onnx.ValueInfoProto], file: str, given: Mapping[str, int]
) -> dict[str, int]:
    """Returns default sizes for the dynamic dimensions that were not given.

    A dimension with no name is named after its input and its position.
    """
    defaults: dict[str, int] = {}
    for each in inputs:
        dimensions = each.type.tensor_type.shape.dim
        for position, dimension in enumerate(dimensions):
            if not dimension.HasField("dim_value") or dimension.dim_value < 0:
                if dimension.dim_param in ("", "?"):
                    dimension.dim_param = f"{each.name}:{position}"
                name = str(dimension.dim_param)
                defaults.setdefault(name, _default_size(name.lower(), position))
    for name, size in given.items():
        if name not in defaults:
            known = f"It has {', '.join(defaults)}." if defaults else "It has none; drop --dim."
            raise LiveprofError(f"{file} has no dynamic dimension called {name}. {known}")
        if not 0 <= size <= MAX_DIMENSION:
            raise LiveprofError(f"{name} cannot be {size}. Give it 0 to {MAX_DIMENSION:,}.")
    return {name: size for name, size in defaults.items() if name not in given}


def _default_size(name: str, position: int) -> int:
    if "batch" in name or (position == 0 and "seq" not in name):
        return _DEFAULT_BATCH
    return _DEFAULT_CHANNELS if "channel" in name else _DEFAULT_SIZE
