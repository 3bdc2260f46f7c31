"""A small network in MindSpore: `graph` or `pynative`."""

import hashlib
import sys

import mindspore
import numpy as np
from commands import serve
from mindspore import nn

mindspore.set_device("CPU")
mindspore.device_context.cpu.op_tuning.threads_num(1)
is_graph = sys.argv[1] == "graph"
mindspore.set_context(mode=mindspore.GRAPH_MODE if is_graph else mindspore.PYNATIVE_MODE)

blocks = [
    (nn.Dense(512, 1024), nn.GELU(), nn.Dense(1024, 512), nn.LayerNorm((512,))) for _ in range(4)
]
network = nn.SequentialCell([cell for block in blocks for cell in block])
INPUT = mindspore.Tensor(np.ones((32, 512), "float32"))


def run(count):
    for _ in range(count):
        output = network(INPUT).asnumpy()
    return hashlib.sha256(output.tobytes()).hexdigest()


run(1)
serve(globals())
