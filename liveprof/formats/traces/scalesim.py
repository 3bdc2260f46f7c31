"""The output folder of SCALE-Sim: three DRAM traces for each layer, in words."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from liveprof.analysis import words
from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress
from liveprof.formats.traces import tables
from liveprof.formats.traces.simulation_tally import SimulationTally
from liveprof.formats.traces.sorting import Sorter
from liveprof.formats.traces.stream import MAX_TICK_CHARACTERS, TICKS, Stream, text_of
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Notice
from liveprof.protocol.simulation import DramTensor, Request

OPERANDS = ("ifmap", "filter", "ofmap")
_IN_WORDS = "A request here is one word. SCALE-Sim's traces have no pops and no sizes."


def layers_in(folder: Path) -> list[Path]:
    """Of this run, or of the only run in this folder."""
    found = [
        path.parent
        for pattern in ("*", "*/*", "*/*/*")
        for path in folder.glob(pattern)
        if path.name.lower() == "ifmap_dram_trace.csv"
        and re.fullmatch(r"layer\d+", path.parent.name)
    ]
    if len(runs := sorted({path.parent for path in found})) > 1:
        raise LiveprofError(f"{folder} has several runs of SCALE-Sim. Name one, such as {runs[0]}.")
    return sorted(found, key=lambda path: int(path.name.removeprefix("layer")))


def batches(layers: list[Path], progress: Progress) -> Iterator[Batch]:
    tally = SimulationTally(str(layers[0].absolute().parent), "scalesim")
    tally.knowledge.append(Notice("words", _IN_WORDS))
    losses: list[str] = []
    for index, folder in enumerate(layers):
        progress("Reading", index / len(layers))
        rows, start = _rows_of(folder, losses), tally.cycle
        tensors = [
            DramTensor(
                3 * index + i + 1, 3 * index + i, f"{folder.name}.{name}", None, None, start, None
            )
            for i, name in enumerate(OPERANDS)
        ]
        tally.events += tensors
        tally.open_layers = {folder.name: start}
        stride, shift = (
            min(max(rows.count * len(layers) // TICKS, 1), MAX_TICK_CHARACTERS // 32),
            None,
        )
        for number, (cycle, operand, count) in enumerate(rows, 1):
            # Each layer counts from its own start, and prefetches before that.
            shift = start - cycle if shift is None else shift
            is_write, serial = OPERANDS[operand] == "ofmap", tensors[operand].serial
            tally.push(
                Request(cycle + shift, None, is_write, None, serial, None, None), count=count
            )
            if not number % stride:
                yield from tally.tick()
        tally.open_layers = {}
        tally.add_layer(folder.name, start, tally.cycle)
        tally.events += [each._replace(released=tally.cycle) for each in tensors]
    yield from tally.finish(losses[:5])


def _rows_of(folder: Path, losses: list[str]) -> Sorter:
    rows, files = Sorter(), {path.name.lower(): path for path in folder.iterdir()}
    for operand, name in enumerate(OPERANDS):
        if not (path := files.get(f"{name}_dram_trace.csv")):
            losses.append(f"{folder.name} has no trace of its {name}.")
            continue
        bad = 0
        for row in _cells_in(path):
            try:
                cycle, *addresses = (int(float(cell.replace(",", "."))) for cell in row)
            except (ValueError, OverflowError):
                bad += tables.is_number(row[0].lstrip("-"))
                continue
            while name != "ofmap" and addresses[-1:] == [1]:  # It pads reads with ones too.
                addresses.pop()
            if (count := sum(address >= 0 for address in addresses)) and abs(cycle) < 2**56:
                rows.add((cycle, operand, count))
        losses += [
            f"{words.counted(bad, 'row')} of {folder.name}/{path.name} could not be read."
        ] * bool(bad)
    return rows


def _cells_in(path: Path) -> Iterator[list[str]]:
    with path.open("rb") as file:
        first = file.read(1 << 16)
        separator = tables.separator_of(text_of(first).splitlines()[:200])
        blocks = itertools.chain([first], iter(lambda: file.read(1 << 18), b""))
        lines = filter(None, Stream(str(path), blocks).lines())
        yield from filter(None, (tables.cells(line, separator) for line in lines))
