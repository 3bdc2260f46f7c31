"""Chooses how much of a convolution or a matrix product a core holds at once."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from liveprof.simulator.config import Config
from liveprof.simulator.model import MatrixWork, ceil_div

_ACCUMULATOR_ELEMENT_BYTES = 4
# With fewer steps than this a core, double buffering would have too little to overlap.
_STEPS_PER_CORE = 8


class Tile(NamedTuple):
    """A block of the output. One step adds `in_channels` of the input to it."""

    extents: tuple[int, ...]
    out_channels: int
    in_channels: int


def with_groups_packed(work: MatrixWork, config: Config) -> MatrixWork:
    """Small groups share the array, with their weights along its diagonal."""
    core = config.core
    fitting = min(core.height // work.in_channels, core.width // work.out_channels, work.groups)
    if fitting < 2 or work.reuse != (1, 1):
        return work
    groups = ceil_div(work.groups, fitting)
    packed = ceil_div(work.groups, groups)
    return work._replace(
        groups=groups,
        in_channels=work.in_channels * packed,
        out_channels=work.out_channels * packed,
    )


def choose_tile(work: MatrixWork, config: Config) -> Tile | None:
    """Returns the tile that fits and moves the fewest bytes, or None if no tile fits."""
    height = config.core.height
    depth = min(work.in_channels, height)
    while not (tiles := list(_fitting(work, depth, config))):
        if not (depth := depth // 2):
            return None
    tile = min(reversed(tiles), key=lambda tile: _traffic(work, tile))
    if len(work.axes) == 1:
        tile = _spread_over_cores(work, tile, config)
    steps = ceil_div(_STEPS_PER_CORE, ceil_div(tile_count(work, tile), config.cores))
    wanted = ceil_div(work.in_channels, steps * height) * height
    room = _rounded_down(_room_for_channels(work, tile, config), height)
    return tile._replace(in_channels=min(wanted, room, work.in_channels))


def tile_count(work: MatrixWork, tile: Tile) -> int:
    return work.groups * _blocks(work, tile) * ceil_div(work.out_channels, tile.out_channels)


def input_positions(work: MatrixWork, extents: tuple[int, ...]) -> int:
    return prod(axis.inputs_for(extent) for axis, extent in zip(work.axes, extents, strict=True))


def kernel_positions(work: MatrixWork) -> int:
    return prod(axis.kernel for axis in work.axes)


def _fitting(work: MatrixWork, depth: int, config: Config) -> Iterator[Tile]:
    """The largest tile for each width. Each memory is halved, for double buffering."""
    core = config.core
    elements = core.accumulator_bytes // 2 // _ACCUMULATOR_ELEMENT_BYTES
    folds = ceil_div(work.out_channels, core.width)
    for fold in [*(1 << power for power in range((folds - 1).bit_length())), folds]:
        positions = elements // (fold * core.width)
        while positions:
            extents = _extents(work, _rounded_down(positions, core.height))
            tile = Tile(extents, min(fold * core.width, work.out_channels), depth)
            if _room_for_channels(work, tile, config) >= depth:
                yield tile
                break
            positions = prod(extents) // 2


def _extents(work: MatrixWork, positions: int) -> tuple[int, ...]:
    """Inner axes stay whole for as long as they can."""
    extents = []
    for axis in reversed(work.axes):
        extents.append(min(axis.size, positions))
        positions //= extents[-1]
    return tuple(reversed(extents))


def _spread_over_cores(work: MatrixWork, tile: Tile, config: Config) -> Tile:
    """Halves a matrix product's tiles along the longer side until each core has one."""
    height, width = config.core.height, config.core.width
    if tile_count(work, tile) == 1 and work.axes[0].size == work.out_channels:
        return tile  # It has no longer side, and ONNXim leaves it to one core too.
    while tile_count(work, tile) < config.cores:
        (rows,), columns = tile.extents, tile.out_channels
        if columns > width and (columns >= rows or rows <= height):
            tile = tile._replace(out_channels=ceil_div(columns, 2 * width) * width)
        elif rows > height:
            tile = tile._replace(extents=(ceil_div(rows, 2 * height) * height,))
        else:
            break
    return tile


def _room_for_channels(work: MatrixWork, tile: Tile, config: Config) -> int:
    per_channel = input_positions(work, tile.extents) + kernel_positions(work) * tile.out_channels
    return config.core.scratchpad_bytes // 2 // (per_channel * config.element_bytes)


def _traffic(work: MatrixWork, tile: Tile) -> int:
    data = input_positions(work, tile.extents) * ceil_div(work.out_channels, tile.out_channels)
    return _blocks(work, tile) * (data + kernel_positions(work) * work.out_channels)


def _blocks(work: MatrixWork, tile: Tile) -> int:
    return prod(map(ceil_div, (axis.size for axis in work.axes), tile.extents))


def _rounded_down(amount: int, unit: int) -> int:
    return amount // unit * unit or amount
