"""The part of the text report that is about a simulation."""

from collections.abc import Iterator

from liveprof.analysis.model.rows.simulation import Amounts, SimulationSnapshot
from liveprof.analysis.model.snapshot import Metrics
from liveprof.text import formatting
from liveprof.text.text_table import Line, table

ROWS_SHOWN = 32
_AMOUNTS = ">reads >writes >read >written"


def lines(simulation: SimulationSnapshot, metrics: Metrics) -> Iterator[Line]:
    for layer in simulation.layers:
        if layer.end is None:
            yield f"{layer.name} began at cycle {layer.start:,}, and has not ended."
    layers = [
        (
            op.name,
            formatting.percent(op.share),
            f"{op.total_time:,}",
            formatting.exactly(op.calls),
            simulation.work_in(op.name).bound or formatting.UNKNOWN,
        )
        for op in metrics.ops
    ]
    yield from table("Layers", "<layer >share >cycles >runs <bound-by", layers, ROWS_SHOWN)
    cores = [(core.name, formatting.percent(core.busy)) for core in metrics.threads]
    yield from table("Cores", "<core >busy", cores, ROWS_SHOWN)
    busiest = sorted(simulation.tensors, key=lambda row: _sums(row.amounts), reverse=True)
    tensors = [
        (
            row.name,
            formatting.UNKNOWN if row.tensor is None else str(row.tensor.id),
            formatting.size(row.tensor and row.tensor.bytes),
            *_amounts(row.amounts),
        )
        for row in busiest
    ]
    yield from table(
        "DRAM requests by tensor", f"<tensor >id >size {_AMOUNTS}", tensors, ROWS_SHOWN
    )
    channels = [(str(row.channel), *_amounts(row.amounts)) for row in simulation.channels]
    yield from table("By channel", f">channel {_AMOUNTS}", channels, ROWS_SHOWN)
    latencies = [
        (times.name, *map(formatting.exactly, (times.calls, times.p50, times.p99, times.longest)))
        for _, times, *_ in metrics.spans
    ]
    yield from table("From push to pop", "<request >pops >p50 >p99 >max", latencies, ROWS_SHOWN)
    if simulation.in_flight:
        yield ""
        yield f"{formatting.counted(simulation.in_flight, 'request')} had not been popped."


def _sums(amounts: Amounts) -> tuple[int, int]:
    return (amounts.read_bytes or 0) + (amounts.written_bytes or 0), amounts.reads + amounts.writes


def _amounts(amounts: Amounts) -> tuple[str, ...]:
    return (*map(formatting.exactly, amounts[:2]), *map(formatting.size, amounts[2:]))
