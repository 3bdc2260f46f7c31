"""Questions about single requests."""

import itertools

import numpy as np

from liveprof.analysis.dram.cells import MAX_RECORDS, has_all
from liveprof.analysis.dram.records import Column, RequestSource
from liveprof.analysis.model.rows.simulation import DramTensorRow, RequestRow, SimulationSnapshot
from liveprof.protocol.events import request_log as log


def requests_from(
    simulation: SimulationSnapshot,
    requests: RequestSource,
    cycle: int,
    serial: int | None,
    count: int,
) -> list[RequestRow]:
    """The first pushes and pops from this cycle on, of one tensor or of all."""
    end, names = simulation.cycle + 1, {row.serial: row for row in simulation.tensors}
    if serial in names and (times := names[serial].times):
        cycle = max(cycle, times.first_push)
        end = min(end, simulation.last_cycle_of(serial) + 1)
    rows: list[RequestRow] = []
    blocks = requests.between(simulation.origin.source, cycle, end)
    for records in itertools.islice(blocks, MAX_RECORDS // log.BLOCK_RECORDS):
        picked = np.arange(records.count)[records.between(cycle, end)]
        picked = picked if serial is None else picked[records.serials[picked] == serial]
        for request, _ in records.requests(picked[: count - len(rows)]):
            name = names[request.serial].name if request.serial in names else "unmapped"
            rows.append(RequestRow(simulation.origin, request, name))
        if len(rows) == count:
            break
    return rows


def rereads_of(
    simulation: SimulationSnapshot, requests: RequestSource | None, row: DramTensorRow
) -> float | None:
    """How often each address that was read was read again, on average.

    Without the single requests, the whole tensor is taken to have been read.
    """
    start, end = row.times.first_push if row.times else 0, simulation.last_cycle_of(row.serial) + 1
    is_countable = (
        requests and row.amounts.reads and simulation.events_between(start, end) <= MAX_RECORDS
    )
    if requests and is_countable and has_all(simulation, requests, start, end):
        reads = []
        for records in requests.between(simulation.origin.source, start, end):
            is_read = records.flags & (log.IS_POP | log.IS_WRITE | log.NO_ADDRESS) == 0
            picked = is_read & (records.serials == row.serial) & (records.cycles < end)
            reads.append(
                (
                    records.addresses[picked].astype(np.uint64),
                    records.amounts[picked].astype(np.uint64),
                )
            )
        if reads and len(addresses := np.concatenate([each for each, _ in reads])):
            return _overlap_of(addresses, np.concatenate([each for _, each in reads]))
    return row.rereads


def _overlap_of(addresses: Column, sizes: Column) -> float:
    """Requests of unknown size are taken to overlap only if their addresses are the same."""
    order = np.argsort(addresses, kind="stable")
    starts = addresses[order] - addresses.min()
    ends = starts + np.maximum(sizes[order], 1)
    reached = np.maximum.accumulate(ends)
    distinct = ends[0] + np.sum(reached[1:] - np.maximum(reached[:-1], starts[1:]))
    return float(np.sum(ends - starts)) / max(float(distinct), 1) - 1
