"""A network as the NPU sees it: sizes and work, with no values."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# What the vector unit does to each element. Each has its latency in the configuration.
Pass = Literal["add", "mul", "mac", "div", "exp", "gelu"]


class Tensor(NamedTuple):
    id: int
    name: str
    elements: int


class Axis(NamedTuple):
    """One dimension of the output's positions, and the window that each reads of the input."""

    size: int
    input_size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1

    def inputs_for(self, outputs: int) -> int:
        extent = (outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return min(extent, outputs * self.kernel, self.input_size)


class MatrixWork(NamedTuple):
    """Work for the systolic array.

    The layer's inputs are the data, the weights, and then any addends. A matrix product has one
    axis, its rows. Channels are counted for one group.
    """

    axes: tuple[Axis, ...]
    in_channels: int
    out_channels: int
    groups: int = 1
    # Over how many groups the data and the weights are broadcast.
    reuse: tuple[int, int] = (1, 1)
    epilogue: tuple[Pass, ...] = ()


class VectorWork(NamedTuple):
    """Work for the vector unit. With no passes, it only moves data."""

    elements: int
    passes: tuple[Pass, ...] = ()
    # How many runs of elements go through the adder tree, and the length of one.
    sums: int = 0
    sum_length: int = 0
    # Inputs of which only a part is read: the position of each, and that part in elements.
    partial_reads: tuple[tuple[int, int], ...] = ()


class Layer(NamedTuple):
    name: str
    work: MatrixWork | VectorWork
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


@dataclass
class Model:
    layers: list[Layer] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    # These stay in DRAM to the end: the weights and the model's outputs.
    kept: set[Tensor] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)

    def new_tensor(self, name: str, elements: int, *, is_kept: bool = False) -> Tensor:
        self.tensors.append(tensor := Tensor(len(self.tensors) + 1, name, elements))
        if is_kept:
            self.kept.add(tensor)
        return tensor


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)
