"""Infers shapes a node at a time, working out the small tensors that shapes are computed from.

Inference over the whole graph stops at the first fused op, and at Reshape in older opsets.
"""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper, numpy_helper

from liveprof.simulator.node import Node, Shape, Value
from liveprof.simulator.onnx import fused_shapes

_MAX_KNOWN_ELEMENTS = 4096
_MAX_IMMEDIATE_ELEMENTS = 8
_CONSTANT_FOLDABLE = set(
    "Abs Add And Cast Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor"  # noqa: SIM905
    " Gather Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range"
    " Reciprocal ReduceMax ReduceProd ReduceSum Reshape Slice Split Sqrt Squeeze Sub Tile Transpose"
    " Unsqueeze Where".split()
)
_POSITIVE = ("strides", "dilations", "kernel_shape", "group", "num_heads", "num_groups", "size")


class Shapes:
    def __init__(self, model: onnx.ModelProto, sizes: Mapping[str, int]) -> None:
        graph = model.graph
        self._opsets = {_domain(each.domain): each.version for each in model.opset_import}
        self._types: dict[str, TypeProto] = {}
        self._known: dict[str, TensorProto] = {}
        self.immediates: set[str] = set()
        self._declared = {
            each.name: each.type for each in (*graph.value_info, *graph.output, *graph.input)
        }
        for declared in self._declared.values():
            for dimension in declared.tensor_type.shape.dim:
                if dimension.dim_param in sizes:
                    dimension.dim_value = sizes[dimension.dim_param]
        for each in graph.input:
            self._types[each.name] = each.type
        for sparse in graph.sparse_initializer:
            self._set_type(sparse.values.name, sparse.values.data_type, tuple(sparse.dims))
        for tensor in graph.initializer:
            self._set_constant(tensor.name, tensor)

    def value(self, name: str) -> Value | None:
        shape = _static(self._types.get(name))
        return None if shape is None else Value(name, shape)

    def follow(self, proto: onnx.NodeProto, node: Node) -> bool:
        """Infers the node's outputs. Returns whether they are constants, which take no time."""
        for name in _POSITIVE:
            if name in node.attributes and np.min(node.attributes[name]) < 1:
                raise ValueError(f"its {name} must be positive")
        if node.op in ("Shape", "Size"):
            shape = node.input(0).shape
            part = shape[node.attributes.get("start") : node.attributes.get("end")]
            return self._set_results(proto, [np.array(part if node.op == "Shape" else prod(shape))])
        if node.op == "Constant" and "value" in node.attributes:
            self._set_constant(proto.output[0], node.attributes["value"], is_computed=True)
            return True
        self._infer(proto, node)
        self.fall_back_on_declared(proto)
        return (
            node.op in _CONSTANT_FOLDABLE and self._fold_constants(proto)
        ) or node.op == "Constant"

    def fall_back_on_declared(self, proto: onnx.NodeProto) -> None:
        for name in proto.output:
            if not self.value(name) and name in self._declared:
                self._types[name] = self._declared[name]

    def _infer(self, proto: onnx.NodeProto, node: Node) -> None:
        domain, op, inputs = _domain(proto.domain), proto.op_type, list(proto.input)
        types = {name: self._types[name] for name in inputs if name}
        if domain in fused_shapes.DOMAINS and op in fused_shapes.STANDARD_FORMS:
            op, count = fused_shapes.STANDARD_FORMS[op]
            if domain == fused_shapes.BLOCKED_DOMAIN and op == "Conv":
                types[inputs[0]] = _padded_for_weights(node, types[inputs[0]])
            schema = onnx.defs.get_schema(op, max(self._opsets.get("", 1), 11))
            attributes = [each for each in proto.attribute if each.name in schema.attributes]
            proto = helper.make_node(op, inputs[:count], proto.output)
            proto.attribute.extend(attributes)
        else:
            try:
                schema = onnx.defs.get_schema(op, self._opsets.get(domain, 1), domain)
            except onnx.defs.SchemaError:
                shapes = fused_shapes.shapes_of(node) if node.optional(0) else []
                typed_by = 2 if op == "EmbedLayerNormalization" else 0
                for name, shape in zip(proto.output, shapes, strict=False):
                    self._set_type(name, types[inputs[typed_by]].tensor_type.elem_type, shape)
                return
        if any(each.HasField("g") for each in proto.attribute):
            return  # A subgraph's shapes depend on the scope around it.
        known = {name: self._known[name] for name in inputs if name in self._known}
        types[""] = TypeProto()
        self._types.update(onnx.shape_inference.infer_node_outputs(schema, proto, types, known))

    def _fold_constants(self, proto: onnx.NodeProto) -> bool:
        outputs = [self.value(name) for name in proto.output]
        if not all(name in self._known for name in proto.input if name) or not all(
            value and value.elements <= _MAX_KNOWN_ELEMENTS for value in outputs
        ):
            return False
        from onnx.reference import ReferenceEvaluator  # Slow to import, and CNNs rarely need it.

        inputs = {name: numpy_helper.to_array(self._known[name]) for name in proto.input if name}
        # Given a bare node, the evaluator would take it to be of the newest opset.
        function = helper.make_function(
            "", "", list(inputs), proto.output, [proto], [helper.make_opsetid("", self._opsets[""])]
        )
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(function).run(None, inputs, attributes={})
        return self._set_results(proto, list(results))

    def _set_results(self, proto: onnx.NodeProto, results: list[Any]) -> bool:
        for name, result in zip(proto.output, results, strict=True):
            array = np.asarray(result, np.int64 if proto.op_type in ("Shape", "Size") else None)
            self._set_constant(name, numpy_helper.from_array(array), is_computed=True)
        return True

    def _set_constant(self, name: str, tensor: TensorProto, *, is_computed: bool = False) -> None:
        self._set_type(name, tensor.data_type, tuple(tensor.dims))
        elements = prod(tensor.dims)
        if elements <= _MAX_KNOWN_ELEMENTS and tensor.data_location != TensorProto.EXTERNAL:
            self._known[name] = tensor
        if is_computed and elements <= _MAX_IMMEDIATE_ELEMENTS:
            self.immediates.add(name)

    def _set_type(self, name: str, element_type: int, shape: Shape) -> None:
        self._types[name] = helper.make_tensor_type_proto(element_type, shape)


def op_of(proto: onnx.NodeProto) -> str:
    """Another domain's op is not the standard one of that name."""
    is_familiar = not _domain(proto.domain) or proto.domain in fused_shapes.DOMAINS
    return proto.op_type if is_familiar else f"{proto.domain}.{proto.op_type}"


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _static(declared: TypeProto | None) -> Shape | None:
    if declared is None or not declared.tensor_type.HasField("shape"):
        return None
    sizes = [d.dim_value if d.HasField("dim_value") else -1 for d in declared.tensor_type.shape.dim]
    return tuple(sizes) if min(sizes, default=0) >= 0 else None


def _padded_for_weights(node: Node, data: TypeProto) -> TypeProto:
    """The blocked layout pads channels to a size that depends on the processor that wrote it."""
    batch, _, *sides = node.input(0).shape
    channels = node.input(1).shape[1] * node.attributes.get("group", 1)
    return helper.make_tensor_type_proto(data.tensor_type.elem_type, (batch, channels, *sides))
