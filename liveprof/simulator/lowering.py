"""Builds a model from nodes, and says what it could not time."""

from collections import Counter
from collections.abc import Container, Iterable

from liveprof.simulator import matrix_ops, vector_ops
from liveprof.simulator.matrix_ops import Stage
from liveprof.simulator.model import Layer, MatrixWork, Model, Tensor, VectorWork
from liveprof.simulator.node import Node, Value

MAX_ELEMENTS = 1 << 40
_MAX_NAME_LENGTH = 200
_VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"}


class Lowering:
    """`immediates` are small constants that an instruction carries, so they are not in DRAM."""

    def __init__(self, inputs: Container[str], immediates: Container[str]) -> None:
        self._inputs, self._immediates = inputs, immediates
        self._model = Model()
        self._tensors: dict[str, Tensor] = {}
        self._viewed: dict[str, Value] = {}
        self._untimed: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self.timed = 0

    def add(self, node: Node) -> None:
        for value in (*node.given(), *node.outputs):
            if value.elements > MAX_ELEMENTS:
                raise ValueError(f"{value.name} has over {MAX_ELEMENTS:,} elements, the limit")
        if node.op in _VIEWS and len(node.outputs) == 1:
            self._viewed[node.outputs[0].name] = self._stored(node.input(0))
        elif outputs := [value for value in node.outputs if value.elements]:
            for stage in self._stages(node._replace(outputs=outputs)):
                self._add_layer(f"{node.name}/{stage.name}" if stage.name else node.name, stage)

    def leave_out(self, op: str) -> None:
        self._left_out[op] += 1

    def finish(self, outputs: Iterable[str]) -> Model:
        names = (self._viewed[name].name if name in self._viewed else name for name in outputs)
        self._model.kept.update(self._tensors[name] for name in names if name in self._tensors)
        if self._untimed:
            self._model.notices.append(
                f"Cannot time {_listed(self._untimed)}: only the DRAM traffic is counted,"
                " so the total is too low."
            )
        if self._left_out:
            self._model.notices.append(
                f"Cannot time {_listed(self._left_out)}: the shapes are unknown and nothing is"
                " counted, so the total is too low."
            )
        return self._model

    def _stages(self, node: Node) -> list[Stage]:
        if matrix_ops.is_covered(node):
            self.timed += 1
            return matrix_ops.STAGES[node.op](node)
        if work := vector_ops.work_of(node):
            self.timed += 1
            return [Stage("", work, node.given(), node.outputs)]
        self._untimed[node.op] += 1
        return [
            Stage("not timed", VectorWork(node.outputs[0].elements), node.given(), node.outputs)
        ]

    def _add_layer(self, name: str, stage: Stage) -> None:
        work, inputs = stage.work, list(map(self._stored, stage.inputs))
        # An operand that comes twice, as in x * x, is read once.
        read = [v for v in dict.fromkeys(inputs) if v.elements and v.name not in self._immediates]
        if isinstance(work, MatrixWork):
            sizes = (work.in_channels, work.out_channels, work.groups, *work.reuse)
            if min(*sizes, *map(min, work.axes), *(v.elements for v in inputs[:2])) < 1:
                raise ValueError("one of its operands is empty")
            read = inputs[:2] + [value for value in read if value in inputs[2:]]
        else:
            parts = [(inputs[at], part) for at, part in work.partial_reads]
            work = work._replace(
                partial_reads=tuple((read.index(v), part) for v, part in parts if v in read)
            )
        operands = tuple(map(self._operand, read))
        outputs = tuple(self._new(value, is_kept=False) for value in stage.outputs)
        self._model.layers.append(Layer(name[-_MAX_NAME_LENGTH:], work, operands, outputs))

    def _stored(self, value: Value) -> Value:
        return self._viewed.get(value.name, value)

    def _operand(self, value: Value) -> Tensor:
        """A tensor that no layer has written is a weight, or an input of the model."""
        known = self._tensors.get(value.name)
        return known or self._new(value, is_kept=value.name not in self._inputs)

    def _new(self, value: Value, *, is_kept: bool) -> Tensor:
        tensor = self._model.new_tensor(
            str(value.name)[-_MAX_NAME_LENGTH:], value.elements, is_kept=is_kept
        )
        self._tensors[value.name] = tensor
        return tensor


def _listed(ops: Counter[str]) -> str:
    return ", ".join(f"{op} ({n:,} node{'s' * (n > 1)})" for op, n in ops.items())
