"""Throughput by inter and intra. Each cell has its figure and a bar, so colour is only a help."""

from collections.abc import Iterable

from rich.text import Text

from liveprof.tuning.grid import Pair
from liveprof.tuning.report import figure
from liveprof.tuning.results import Row
from liveprof.tuning.sweep import Sweep

_LABEL, _CELL = 7, 10
_BARS = "▁▂▃▄▅▆▇█"
# Dark to bright, which reads the same with any colour vision.
_STYLES = (
    *(f"color(231) on color({colour})" for colour in (53, 54, 61, 31, 30)),
    *(f"color(16) on color({colour})" for colour in (72, 113, 220)),
)


def draw(
    sweep: Sweep, planned: Iterable[Pair], running: Pair | None, width: int, height: int
) -> list[Text]:
    rows, ranked = sweep.results.rows, sweep.results.ranked()
    contenders = sweep.results.contenders()
    # If the map does not fit the terminal, the earlier pairs get their row and column first.
    wanted = [row.pair for row in ranked]
    wanted[1:1] = [running] if running else []
    wanted += [*rows, *planned]
    inters, intras = (list(dict.fromkeys(counts)) for counts in zip(*wanted, strict=True))
    shown_inters = sorted(inters[: max(height - 3, 1)])
    shown_intras = sorted(intras[: max((width - _LABEL) // _CELL, 1)])

    title = f"{sweep.workload.meter.unit} by inter (down) and intra (across)"
    if len(shown_inters) < len(inters) or len(shown_intras) < len(intras):
        title += "; the fastest that fit"
    heading = " " * _LABEL + "".join(f"{intra:>{_CELL - 2}}  " for intra in shown_intras)
    lines = [Text(title, "bold"), Text(heading, "bold")]
    for inter in shown_inters:
        lines.append(line := Text.assemble((f"{inter:>{_LABEL - 1}} ", "bold")))
        for pair in (Pair(inter, intra) for intra in shown_intras):
            if row := rows.get(pair):
                line.append(_cell(row, contenders, sweep.max_memory))
            else:
                sign = "running" if pair == running else "·" if pair in wanted else ""
                line.append(f"{sign:>{_CELL - 2}}  ")
    legend = f"{_BARS[0]} slow  {_BARS[-1]} fast  * may be best  · not run"
    return [*lines, Text(legend + ("  ! over --max-memory" if sweep.max_memory else ""), "dim")]


def _cell(row: Row, contenders: list[Row], max_memory: int | None) -> Text:
    if row.failure:
        return Text(f"{row.failure.mark:>{_CELL - 2}}  ", "bold red")
    level = round(row.throughput / contenders[0].throughput * (len(_BARS) - 1))
    text = figure(row.throughput)
    best = "*" if row in contenders else ""
    over = "!" if max_memory and row.memory > max_memory else " "
    return Text(f"{best + text:>{_CELL - 2}}{over}{_BARS[level]}", _STYLES[level])
