from collections import defaultdict
from collections.abc import Iterator

from liveprof.analysis.model.snapshot import Period
from liveprof.analysis.windows.counter import BatchContext, Reading, WindowedCounter
from liveprof.protocol import latency
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import OpLatency


class Histograms:
    """Each op's latencies. They are most of a tick, so each has a ledger with plain keys."""

    def __init__(self) -> None:
        self._by_op: dict[int, WindowedCounter[int]] = defaultdict(WindowedCounter)
        self._time = 0

    def add(self, batch: Batch, moment: BatchContext) -> None:
        if moment.reading is Reading.BASELINE:
            for ledger in self._by_op.values():
                ledger.record(moment, ())
        for op, buckets in batch[OpLatency]:
            ledger, counts = self._by_op[op], latency.decode(buckets)
            if moment.reading is Reading.CHANGE and 0 not in counts.values():
                ledger.add(moment, counts)
            else:
                ledger.record(moment, counts.items())
            ledger.advance(moment.time)

    def advance(self, time: int) -> None:
        self._time = time

    def restate(self, reading: Reading) -> Iterator[OpLatency]:
        for op, ledger in self._by_op.items():
            if counts := ledger.restated(reading):
                yield OpLatency(op, latency.encode(counts))

    def over(self, period: Period) -> dict[int, dict[int, int]]:
        for ledger in self._by_op.values() if period is Period.RECENT else ():
            ledger.advance(self._time)
        return {op: dict(ledger[period]) for op, ledger in self._by_op.items()}
