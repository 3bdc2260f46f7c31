"""The output folder of SCALE-Sim: three DRAM traces for each layer, in words."""

import re
from collections.abc import Iterator
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats.content import Content
from liveprof.formats.importers.simulators.simulation_counter import (
    MAX_ROWS_PER_TICK,
    SimulationCounter,
)
from liveprof.formats.importers.stream import TICKS, Stream
from liveprof.formats.importers.tables import cells, numbers
from liveprof.formats.progress import Progress
from liveprof.formats.sorting import Sorter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Notice
from liveprof.protocol.events.simulation import DramTensor, Request
from liveprof.text import formatting
from liveprof.text.decoding import text_of

OPERANDS = ("ifmap", "filter", "ofmap")
MAX_LAYERS = 100_000
LOSSES_NAMED = 5
_IN_WORDS = "A request here is one word. SCALE-Sim's traces have no pops and no sizes."
_UNCHECKED = (
    "No DETAILED_ACCESS_REPORT.csv has a row for {}. There a cut would not show, and a read of "
    "address 1 at the end of a row is taken for padding."
)


def layers_in(folder: Path) -> list[Path]:
    """Returns the layer folders of this run, or of the only run in this folder."""
    found = {
        path.parent
        for pattern in ("*", "*/*", "*/*/*")
        for path in folder.glob(pattern)
        if re.fullmatch(f"({'|'.join(OPERANDS)})_dram_trace.csv", path.name.lower())
        and re.fullmatch(r"layer\d+", path.parent.name)
    }
    if len(runs := sorted({path.parent for path in found})) > 1:
        raise LiveprofError(f"{folder} has several runs of SCALE-Sim. Name one, such as {runs[0]}.")
    return sorted(found, key=_number_of)


def batches(layers: list[Path], progress: Progress) -> Iterator[Batch]:
    counter = SimulationCounter(str(layers[0].absolute().parent), "scalesim")
    counter.probe_events.append(Notice("words", _IN_WORDS))
    reports = _reports_in(layers[0].absolute().parent)
    if unchecked := [each.name for each in layers if _number_of(each) not in reports]:
        counter.probe_events.append(
            Notice("report", _UNCHECKED.format(formatting.quoted(unchecked)))
        )
    losses = _missing_layers(layers, reports)
    for index, folder in enumerate(layers):
        progress("Reading", index / len(layers))
        rows, start = _rows_of(folder, reports.get(_number_of(folder), {}), losses), counter.cycle
        tensors = [
            DramTensor(
                3 * index + i + 1, 3 * index + i, f"{folder.name}.{name}", None, None, start, None
            )
            for i, name in enumerate(OPERANDS)
        ]
        counter.events += tensors
        counter.open_layers = {folder.name: start}
        stride, shift = (
            min(max(rows.count * len(layers) // TICKS, 1), MAX_ROWS_PER_TICK),
            None,
        )
        for number, (cycle, operand, count) in enumerate(rows, 1):
            # Each layer counts from its own start, and prefetches before that.
            shift = start - cycle if shift is None else shift
            is_write, serial = OPERANDS[operand] == "ofmap", tensors[operand].serial
            counter.push(
                Request(cycle + shift, None, is_write, None, serial, None, None), count=count
            )
            if not number % stride:
                yield from counter.tick()
        counter.open_layers = {}
        counter.add_layer(folder.name, start, counter.cycle)
        counter.events += [each._replace(released=counter.cycle) for each in tensors]
    if (more := len(losses) - LOSSES_NAMED) > 1:
        losses[LOSSES_NAMED:] = [f"There are {more:,} more such problems."]
    yield from counter.finish(losses)


def _reports_in(run: Path) -> dict[int, dict[str, int]]:
    """SCALE-Sim's own counts by layer, under squashed headings such as `dramifmapreads`."""
    path = _files_in(run).get("detailed_access_report.csv")
    names: list[str] = []
    reports = {}
    for row in _cells_in(path) if path else ():
        squashed = [re.sub("[^a-z]", "", cell.lower()) for cell in row]
        names = squashed if {"layerid", "dramifmapreads"} <= set(squashed) else names
        pairs = zip(names, (_numbers_in([cell]) for cell in row), strict=False)
        report = {name: values[0] for name, values in pairs if values}
        if "layerid" in report:
            reports[report["layerid"]] = report
    return reports


def _missing_layers(layers: list[Path], reports: dict[int, dict[str, int]]) -> list[str]:
    found = set(map(_number_of, layers))
    missing = sorted({*range(min(max(found), MAX_LAYERS)), *reports} - found)
    names = formatting.quoted(f"layer{number}" for number in missing)
    return [f"The run has no DRAM traces of {names}."] if missing else []


def _number_of(layer: Path) -> int:
    return int(layer.name.removeprefix("layer"))


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir()}


def _rows_of(folder: Path, report: dict[str, int], losses: list[str]) -> Sorter:
    rows, files = Sorter(), _files_in(folder)
    for operand, name in enumerate(OPERANDS):
        if path := files.get(f"{name}_dram_trace.csv"):
            for cycle, count in _words_in(path, name, report, losses):
                rows.add((cycle, operand, count))
        else:
            losses.append(f"{folder.name} has no trace of its {name}.")
    return rows


def _words_in(
    path: Path, operand: str, report: dict[str, int], losses: list[str]
) -> Iterator[tuple[int, int]]:
    """Yields each cycle, with the number of words read or written in it."""
    title, is_read = f"{path.parent.name}/{path.name}", operand != "ofmap"
    # The cycles whose row ends in a 1, which may be padding or an address.
    doubtful: list[int] = []
    last_cycle, total, width, bad = None, 0, 0, 0
    for row in _cells_in(path):
        # All rows are padded to one width.
        if not (values := _numbers_in(row)) or len(row) < width:
            bad += any(numbers.is_number(cell.lstrip("-")) for cell in row) or "\0" in row[0]
            continue
        (cycle, *addresses), width = values, width or len(row)
        last_cycle = cycle if last_cycle is None else max(cycle, last_cycle)
        while is_read and addresses[-1:] == [1]:  # SCALE-Sim also pads reads with ones.
            addresses.pop()
        if len(addresses) + 1 < len(row) and min(addresses, default=0) >= 0:
            doubtful.append(cycle)
        if count := sum(address >= 0 for address in addresses):
            total += count
            yield cycle, count
    if bad:
        losses.append(f"{formatting.counted(bad, 'row')} of {title} could not be read.")
    stop = report.get(f"dram{operand}stopcycle")
    if stop is not None and (last_cycle is None or last_cycle < stop):
        losses.append(f"{title} was cut short: SCALE-Sim's report has it end at cycle {stop:,}.")
    elif (lacking := report.get(f"dram{operand}reads", 0) - total) <= len(doubtful):
        yield from ((cycle, 1) for cycle in doubtful[: max(lacking, 0)])
    elif not bad:
        losses.append(f"{title} has {total:,} reads, and SCALE-Sim's report {total + lacking:,}.")


def _numbers_in(row: list[str]) -> list[int] | None:
    """Returns None unless all cells are whole numbers. A spreadsheet may have damaged some."""
    try:
        values = [float(cell.replace(",", ".").replace("−", "-")) for cell in row]
    except ValueError:
        return None
    return (
        list(map(int, values)) if all(abs(v) < 2**56 and v.is_integer() for v in values) else None
    )


def _cells_in(path: Path) -> Iterator[list[str]]:
    with path.open("rb") as file:
        content = Content(file)
        separator = cells.separator_of(text_of(content.start()).splitlines()[:200])
        lines = filter(None, Stream(str(path), content.blocks()).lines())
        yield from filter(None, (cells.cells(line, separator) for line in lines))
