"""A simulation's single pushes and pops, in blocks. `core.py` has the format's rules.

A record has 32 bytes, little-endian: the cycle, the address, and the size of a push or the latency
of a pop, in 8 each; the tensor's serial in 3; the flags in 1; the core and the channel in 2 each.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from liveprof.protocol.batch import Batch
from liveprof.protocol.schema import event

RECORD = struct.Struct("<QQQIHH")  # The fourth field has the flags above the serial.
FLAGS_SHIFT = 24
BLOCK_RECORDS = 1 << 15

IS_POP, IS_WRITE = 1, 2
IS_UNMATCHED = 4  # It does not count as in flight. Of such a pop, only the address is known.
NO_ADDRESS, NO_CORE, NO_CHANNEL = 8, 16, 32
IS_SEVERAL = 64  # In place of a size, it has a number of requests.


@event("request_records")
class RequestRecords(NamedTuple):
    """As a shim sends them. They are never stored like this."""

    first_cycle: int
    last_cycle: int
    in_flight: int  # Before the first record.
    lost: int  # Between the last block and this one.
    records: bytes


@event("request_block")
class RequestBlock(NamedTuple):
    """It is alone in its batch. `planes` is zstd of the first byte of each record, then of the
    second, and so on. Like bytes come together that way, and compress far better.
    """

    first_cycle: int
    last_cycle: int
    in_flight: int
    planes: bytes


@event("requests_kept")
class RequestsKept(NamedTuple):
    """How many pushes and pops have gone into blocks, and how many the viewer was too slow for."""

    kept: int
    lost: int


def packed(batch: Batch) -> Iterator[Batch]:
    """Turns records into a batch for the block, and one for the counts. Any other batch stays."""
    if RequestRecords not in batch:
        yield batch
    for first, last, in_flight, lost, records in batch[RequestRecords]:
        count = min(len(records) // RECORD.size, BLOCK_RECORDS)
        if count:
            planes = b"".join(records[byte :: RECORD.size][:count] for byte in range(RECORD.size))
            block = RequestBlock(first, last, in_flight, zstandard.compress(planes, 1))
            yield Batch.of(batch.source, batch.time, [block])
        yield Batch.of(batch.source, batch.time, [RequestsKept(count, lost)])


def planes_of(block: RequestBlock) -> bytes:
    """A damaged block reads as empty."""
    try:
        stream = zstandard.ZstdDecompressor().stream_reader(block.planes)
        planes = stream.read(BLOCK_RECORDS * RECORD.size)
    except zstandard.ZstdError:
        return b""
    return b"" if len(planes) % RECORD.size else planes
