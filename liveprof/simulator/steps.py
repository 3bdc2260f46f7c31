"""Turns a layer into each core's steps: MOVIN, compute, MOVOUT.

A tensor is taken to be stored tile by tile, so what a step moves of it is one range.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.simulator import tiling
from liveprof.simulator.config import Config
from liveprof.simulator.model import Layer, MatrixWork, Pass, Tensor, VectorWork, ceil_div

_VECTOR_STEPS_PER_CORE = 2


class Transfer(NamedTuple):
    """A range of a tensor. Its start and its length are in elements."""

    tensor: Tensor
    start: int
    length: int


class Step(NamedTuple):
    loads: list[Transfer]
    cycles: int
    stores: list[Transfer]


class MatrixSteps:
    """Tiles of the output go round the cores. Each takes a step for each slice of the input."""

    def __init__(self, layer: Layer, work: MatrixWork, config: Config) -> None:
        self._layer, self._config = layer, config
        self._work = work = tiling.with_groups_packed(work, config)
        if (tile := tiling.choose_tile(work, config)) is None:
            raise LiveprofError(
                f"No tile of {layer.name} fits in half the scratchpad and half the accumulator."
                " Raise spad_size or accum_spad_size in the configuration."
            )
        self._tile, self._tiles = tile, tiling.tile_count(work, tile)
        self._positions = prod(axis.size for axis in work.axes)
        self.count = self._tiles * ceil_div(work.in_channels, tile.in_channels)

    def of_core(self, core: int) -> Iterator[Step]:
        height, width = self._config.core.height, self._config.core.width
        numbers = range(core, self._tiles, self._config.cores)
        for number in numbers:
            fill = 2 * height - 1 if number == numbers[0] else 0
            drain = height + width - 2 if number == numbers[-1] else 0
            yield from self._of_tile(number, fill, drain)

    def _of_tile(self, number: int, fill: int, drain: int) -> Iterator[Step]:
        work, tile, core = self._work, self._tile, self._config.core
        data, weights, *addends = self._layer.inputs
        (output,) = self._layer.outputs
        number, fold = divmod(number, ceil_div(work.out_channels, tile.out_channels))
        group, position, extents = self._locate_block(number)
        positions, column = prod(extents), fold * tile.out_channels
        columns = min(tile.out_channels, work.out_channels - column)

        all_columns = work.groups * work.out_channels
        first = (group * self._positions + position) * work.out_channels + positions * column
        of_output = (first, positions * columns, all_columns * self._positions)
        of_columns = (group * work.out_channels + column, columns, all_columns)
        added = [
            _share(each, *(of_output if each.elements == output.elements else of_columns))
            for each in addends
        ]
        passes = ceil_div(columns, core.width) * tiling.kernel_positions(work)
        # Loading the next pass's weights takes the array's height, hidden behind this one.
        cycles_per_depth_slice = passes * max(positions, core.height)
        weight_groups = work.groups // work.reuse[1]
        weight_column = group // work.reuse[1] * work.out_channels + column
        for channel in range(0, work.in_channels, tile.in_channels):
            channels = min(tile.in_channels, work.in_channels - channel)
            loads = [
                self._window(data, group, position, extents, channel, channels),
                _share(
                    weights,
                    weight_column * work.in_channels + columns * channel,
                    columns * channels,
                    weight_groups * work.out_channels * work.in_channels,
                ),
            ]
            cycles = ceil_div(channels, core.height) * cycles_per_depth_slice + (
                0 if channel else fill
            )
            if channel + channels < work.in_channels:
                yield Step(loads, cycles, [])
            else:
                cycles += drain + _pass_cycles(work.epilogue, positions * columns, self._config)
                yield Step(loads + added, cycles, [_share(output, *of_output)])

    def _locate_block(self, number: int) -> tuple[int, int, tuple[int, ...]]:
        """A block's group, how many of the group's positions come before it, and its extents."""
        extents: list[int] = []
        before, inner = 0, 1
        for axis, extent in zip(self._work.axes[::-1], self._tile.extents[::-1], strict=True):
            number, index = divmod(number, ceil_div(axis.size, extent))
            extents.insert(0, min(extent, axis.size - index * extent))
            before = index * extent * inner + before * extents[0]
            inner *= axis.size
        return number, before, tuple(extents)

    def _window(
        self,
        data: Tensor,
        group: int,
        position: int,
        extents: tuple[int, ...],
        channel: int,
        channels: int,
    ) -> Transfer:
        """Neighbouring windows overlap, and a stride can leave gaps between them."""
        work = self._work
        inputs = prod(axis.input_size for axis in work.axes)
        window = tiling.input_positions(work, extents)
        first = min(position * inputs // self._positions, inputs - window)
        return _share(
            data,
            (group // work.reuse[0] * inputs + first) * work.in_channels + window * channel,
            window * channels,
            work.groups // work.reuse[0] * inputs * work.in_channels,
        )


class VectorSteps:
    """Equal slices of the inputs and the outputs go round the cores."""

    def __init__(self, layer: Layer, work: VectorWork, config: Config) -> None:
        self._layer, self._work, self._config = layer, work, config
        parts = dict(work.partial_reads)
        self._reads = [
            (tensor, min(parts.get(index, tensor.elements), tensor.elements))
            for index, tensor in enumerate(layer.inputs)
        ]
        moved = sum(part for _, part in self._reads) + sum(t.elements for t in layer.outputs)
        to_fit = ceil_div(moved * config.element_bytes, config.core.scratchpad_bytes // 2)
        to_share = min(config.cores * _VECTOR_STEPS_PER_CORE, work.elements // _lanes(config))
        self.count = max(to_fit, to_share, 1)

    def of_core(self, core: int) -> Iterator[Step]:
        work, config, count = self._work, self._config, self.count
        trees = ceil_div(work.sums, count) * ceil_div(work.sum_length, _lanes(config))
        cycles = _pass_cycles(work.passes, ceil_div(work.elements, count), config)
        cycles += trees * config.core.latencies["add_tree"]
        for number in range(core, count, config.cores):
            yield Step(
                [_slice(tensor, part, number, count) for tensor, part in self._reads],
                cycles,
                [_slice(tensor, tensor.elements, number, count) for tensor in self._layer.outputs],
            )


def steps_of(layer: Layer, config: Config) -> MatrixSteps | VectorSteps:
    if isinstance(layer.work, MatrixWork):
        return MatrixSteps(layer, layer.work, config)
    return VectorSteps(layer, layer.work, config)


def _share(tensor: Tensor, first: int, length: int, whole: int) -> Transfer:
    """The part of the tensor from `first` to `first + length`, on a scale of `whole`.

    It always has at least 1 element.
    """
    start = tensor.elements * first // whole
    return Transfer(tensor, start, max(tensor.elements * (first + length) // whole - start, 1))


def _slice(tensor: Tensor, elements: int, number: int, count: int) -> Transfer:
    start = elements * number // count
    return Transfer(tensor, start, elements * (number + 1) // count - start)


def _lanes(config: Config) -> int:
    return max(config.core.vector_bits // (8 * config.element_bytes), 1)


def _pass_cycles(passes: tuple[Pass, ...], elements: int, config: Config) -> int:
    latency = sum(config.core.latencies[name] for name in passes)
    return ceil_div(elements, _lanes(config)) * latency
