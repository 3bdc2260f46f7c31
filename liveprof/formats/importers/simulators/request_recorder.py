"""Puts a trace's single pushes and pops into blocks, as the shim does."""

from collections.abc import Iterator

from liveprof.protocol.batch import Batch
from liveprof.protocol.events import request_log as log
from liveprof.protocol.events.simulation import Request

_LARGEST = 2**64 - 1
_LARGEST_UNIT = 2**16 - 1


class RequestRecorder:
    def __init__(self) -> None:
        self._blocks: list[log.RequestRecords] = []
        self._records = bytearray()
        self._cycles: list[int] = []
        self._in_flight = 0

    def add(self, request: Request, cycle: int, amount: int, flags: int, in_flight: int) -> None:
        """`in_flight` is the number before it."""
        if not self._cycles:
            self._in_flight = in_flight
        flags |= log.IS_WRITE * request.is_write | log.NO_ADDRESS * (request.address is None)
        flags |= log.NO_CORE * (request.core is None) | log.NO_CHANNEL * (request.channel is None)
        self._cycles.append(cycle := min(cycle, _LARGEST))
        self._records += log.RECORD.pack(
            cycle,
            min(request.address or 0, _LARGEST),
            min(amount, _LARGEST),
            request.serial | flags << log.FLAGS_SHIFT,
            min(request.core or 0, _LARGEST_UNIT),
            min(request.channel or 0, _LARGEST_UNIT),
        )
        if len(self._cycles) == log.BLOCK_RECORDS:
            self._end_block()

    def take_batches(self, time: int) -> Iterator[Batch]:
        self._end_block()
        blocks, self._blocks = self._blocks, []
        return log.packed(Batch.of(0, time, blocks)) if blocks else iter(())

    def _end_block(self) -> None:
        if cycles := self._cycles:
            records = bytes(self._records)
            self._blocks.append(
                log.RequestRecords(min(cycles), max(cycles), self._in_flight, 0, records)
            )
            self._records, self._cycles = bytearray(), []
