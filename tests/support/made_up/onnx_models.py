"""Small ONNX models, made here."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_perceptron(path, width=16):
    """It takes `x`, of any number of rows."""
    generator = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(generator.normal(size=(width, width)).astype("float32"), name)
        for name in ("w1", "w2")
    ]
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["h"], "first"),
        helper.make_node("Softmax", ["h"], ["a"], "activation"),
        helper.make_node("MatMul", ["a", "w2"], ["y"], "second"),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", width]) for n in "xy")
    graph = helper.make_graph(nodes, "perceptron", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path
