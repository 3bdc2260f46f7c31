"""Runs the simulator into a sink that checks its rules, and makes small models for it."""

import bisect
import json
from collections import Counter, defaultdict

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from liveprof.simulator import config, npu

SMALL_NPU = {
    "num_cores": 1,
    "core_freq": 1000,
    "core_width": 8,
    "core_height": 8,
    "spad_size": 64,
    "accum_spad_size": 16,
    "vector_process_bit": 2048,
    "dram_freq": 400,
    "dram_channels": 2,
    "dram_config_path": "DDR4.yaml",
    "precision": 1,
}


def small_npu(folder, **changes):
    """Unchanged, it has the figures of ONNXim's 8x8 configuration."""
    (folder / "npu.json").write_text(json.dumps(SMALL_NPU | changes))
    return config.load(folder / "npu.json")


class Run:
    """Fails on any call that breaks the order, and on a request outside the live tensors."""

    def __init__(self, model, hardware=None):
        self.model, self.hardware = model, hardware or config.load(None)
        self.sizes, self.layers, self.busy = {}, Counter(), Counter()
        self.reads, self.writes = defaultdict(list), defaultdict(list)
        self.pushes, self.live = [], {}
        self._cycle, self._layer, self._starts, self._spans = 0, None, [], []
        self._in_flight, self._busy_until = Counter(), Counter()
        self.cycles = npu.simulate(model, self.hardware, self)
        assert self.cycles == self._cycle == sum(self.layers.values())
        assert not self._in_flight

    def bytes_read(self, name):
        return sum(size for _, size in self.reads[name])

    def is_read_in_full(self, name):
        reached = 0
        for start, size in sorted(self.reads[name]):
            if start <= reached:
                reached = max(reached, start + size)
        return reached == self.sizes[name]

    def is_written_once(self, name):
        ends = [0, *(start + size for start, size in sorted(self.writes[name]))]
        return ends == [*(start for start, _ in sorted(self.writes[name])), self.sizes[name]]

    def not_moved_in_full(self):
        """Of the weights and all the layers' outputs."""
        outputs = {tensor for layer in self.model.layers for tensor in layer.outputs}
        return {t.name for t in outputs if not self.is_written_once(t.name)} | {
            t.name for t in self.model.kept - outputs if not self.is_read_in_full(t.name)
        }

    def tensor(self, cycle, id, name, address, size):
        self._reach(cycle)
        assert size > 0
        assert id not in self.live
        assert not self._spans or address >= self._spans[-1][1]
        self.live[id], self.sizes[name] = name, size
        self._starts.append(address)
        self._spans.append((id, address + size))

    def release(self, cycle, id):
        self._reach(cycle)
        assert not any(self._holder(address)[0] == id for address, _ in self._in_flight)
        del self.live[id]

    def push(self, cycle, address, size, is_write, core, channel):
        self._reach(cycle)
        id, start, end = self._holder(address)
        assert start <= address < address + size <= end
        assert 0 <= core < self.hardware.cores
        assert 0 <= channel < self.hardware.dram.channels
        (self.writes if is_write else self.reads)[self.live[id]].append((address - start, size))
        self._in_flight[address, is_write] += 1
        self.pushes.append((cycle, size, channel))

    def pop(self, cycle, address, is_write):
        self._reach(cycle)
        if left := self._in_flight.pop((address, is_write)) - 1:
            self._in_flight[address, is_write] = left

    def begin_layer(self, cycle, name):
        self._reach(cycle)
        assert self._layer is None
        self._layer = (name, cycle)

    def end_layer(self, cycle, name):
        self._reach(cycle)
        assert name == self._layer[0]
        self.layers[name] += cycle - self._layer[1]
        self._layer = None

    def core_busy(self, cycle, core, cycles):
        self._reach(cycle)
        assert cycle - cycles >= max(self._busy_until[core], self._layer[1])
        self._busy_until[core] = cycle
        self.busy[core] += cycles

    def _reach(self, cycle):
        assert isinstance(cycle, int)
        assert cycle >= self._cycle
        self._cycle = cycle

    def _holder(self, address):
        index = bisect.bisect_right(self._starts, address) - 1
        return self._spans[index][0], self._starts[index], self._spans[index][1]


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and a dash leaves an input out."""
    names = [name.strip("-") for name in inputs.split()]
    return helper.make_node(op, names, outputs.split(), attributes.pop("name", op), **attributes)


def saved_model(path, nodes, inputs, weights=None, *, opset=17, declared=None):
    """A weight is an array, or a shape whose values are in a file that does not exist."""
    initializers = []
    for name, weight in (weights or {}).items():
        if isinstance(weight, np.ndarray):
            initializers.append(numpy_helper.from_array(weight, name))
        else:
            absent = TensorProto(name=name, dims=weight, data_type=TensorProto.FLOAT)
            absent.data_location = TensorProto.EXTERNAL
            absent.external_data.add(key="location", value="absent.bin")
            initializers.append(absent)

    def described(shapes):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]

    graph = helper.make_graph(
        nodes, "test", described(inputs), described({"y": None}), initializers
    )
    graph.value_info.extend(described(declared or {}))
    opsets = [helper.make_opsetid(domain, 1) for domain in sorted({n.domain for n in nodes} - {""})]
    opsets.append(helper.make_opsetid("", opset))
    path.write_bytes(
        helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    )
    return path
