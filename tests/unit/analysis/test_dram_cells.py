"""Every zoom of the DRAM chart, against counting the requests one by one."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.analysis.dram import cells, lookup
from liveprof.analysis.dram.records import Records
from liveprof.analysis.model.rows.simulation import LayerWork
from liveprof.analysis.windows import traffic
from liveprof.formats.importers.simulators.simulation_counter import SimulationCounter
from liveprof.formats.recording.cursor import totals_of
from liveprof.formats.recording.request_blocks import RecordedRequests
from liveprof.protocol.events import request_log
from liveprof.protocol.events.simulation import DramTensor, Request
from tests.support.files import reader_of, written

requests = st.lists(
    st.tuples(
        st.integers(0, 40), st.integers(0, 90), st.booleans(), st.integers(1, 3), st.integers(0, 9)
    ),
    min_size=1,
    max_size=120,
)


def requests_from(rows, start=0):
    cycle = start
    for gap, latency, is_write, serial, word in rows:
        cycle += gap
        yield Request(cycle, cycle + latency, is_write, 8 * word, serial, 0, word % 2)


def recorded(pushes, per_tick, keeps_blocks=True):
    """Returns the simulation and its single requests. It has so few windows that they widen."""
    counter, batches = SimulationCounter("test", None), []
    counter.events += [DramTensor(n, n, f"t{n}", 0, 80, 0, None) for n in (1, 2, 3)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(traffic, "MAX_WINDOWS", 24)
        for number, request in enumerate(pushes, 1):
            counter.push(request, 8)
            batches += () if number % per_tick else counter.tick()
        batches += counter.finish([])
        kept = [b for b in batches if keeps_blocks or request_log.RequestBlock not in b]
        reader = reader_of(written(kept))
        return totals_of(reader).simulations[0], RecordedRequests(reader)


@given(requests, st.integers(1, 50), st.floats(0, 1), st.floats(0, 1), st.sampled_from([0, 2**40]))
def test_each_cell_has_exactly_its_pushes_and_pops(rows, per_tick, place, zoom, origin):
    pushes = list(requests_from(rows, origin))
    simulation, log = recorded(pushes, per_tick)
    length = simulation.cycle + 1 - origin
    axis = cells.axis_for(origin + place * length, length**zoom, 20, simulation.window_width)
    drawn, expected = cells.cells_of(simulation, log, axis), Counter()
    for each in pushes:
        for kind, cycle in enumerate((each.pushed, each.popped), 2 * each.is_write):
            if axis.start <= cycle < axis.end:
                expected[each.serial, kind, (cycle - axis.start) // axis.scale] += 1
    found = {
        (serial, kind, x): count
        for serial, lane in drawn.tensors.items()
        for (kind, x), count in np.ndenumerate(lane[: cells.BYTES])
        if count
    }
    assert (found, drawn.spread_over) == (expected, None)
    assert sum(lane.sum() for lane in drawn.channels.values()) == drawn.total.sum()
    for x in range(axis.cells):
        last = axis.start + (x + 1) * axis.scale - 1
        assert drawn.in_flight[x] >= sum(each.pushed <= last < each.popped for each in pushes)


@given(requests, st.integers(1, 50))
def test_the_windows_and_the_tensors_do_not_depend_on_the_ticks(rows, per_tick):
    pushes = list(requests_from(rows))
    (one, _), (other, _) = recorded(pushes, per_tick), recorded(pushes, 1000)
    assert (one.lanes, one.tensors) == (other.lanes, other.tensors)


def test_without_the_single_requests_windows_are_spread_and_say_so():
    pushes = list(requests_from([(3, 5, False, 1, n % 10) for n in range(200)]))
    simulation, log = recorded(pushes, 9, keeps_blocks=False)
    drawn = cells.cells_of(simulation, log, cells.Axis(0, 1, 2 * simulation.cycle))
    assert drawn.spread_over == simulation.window_width > 1
    assert drawn.total[cells.READS].sum() == pytest.approx(200)


def test_rereads_are_of_the_bytes_that_were_read():
    simulation, log = recorded(list(requests_from([(1, 5, False, 1, n % 4) for n in range(12)])), 5)
    row = simulation.tensors[0]
    assert lookup.rereads_of(simulation, log, row) == 2
    assert lookup.rereads_of(simulation, None, row) == pytest.approx(96 / 80 - 1)


@given(st.binary(max_size=200), st.booleans())
def test_a_block_of_garbage_reads_as_something(content, is_compressed):
    planes = request_log.zstandard.compress(content) if is_compressed else content
    records = Records(request_log.RequestBlock(0, 2**64 - 1, 2**64 - 1, planes))
    assert (
        len(list(records.requests(records.between(5, 2**70))))
        <= records.count
        == len(records.in_flight) - 1
    )


@pytest.mark.parametrize(
    ("work", "bound"),
    [
        ((0.65, 1), "memory"),
        ((0.6, 0.3), "compute"),
        ((0.95, 1), "compute"),
        ((None, 1), None),
        ((0.5, None), None),
        ((0, 0), None),
    ],
)
def test_what_bounds_a_layer(work, bound):
    assert LayerWork(*work).bound == bound
