"""Finds the blocks of a simulation's requests in a recording, by their cycles."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.analysis.dram.records import Records
from liveprof.formats.recording import Channel
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.events.request_log import RequestBlock

BLOCKS_CACHED = 96  # Each takes up to 1 MiB.


class _Entry(NamedTuple):
    chunk: int
    source: int
    first_cycle: int
    last_cycle: int


class RecordedRequests:
    """It keeps up with a file that grows. A damaged block is left out."""

    def __init__(self, reader: RecordingReader) -> None:
        self._reader = reader
        self._entries: list[_Entry] = []
        self._chunks_listed = 0
        self._records_in = functools.lru_cache(BLOCKS_CACHED)(self._read)

    def between(self, source: int, start: int, end: int) -> Iterator[Records]:
        """In their order, the blocks that may have a record from `start` until before `end`."""
        self._list_new_blocks()
        for chunk, its_source, first, last in self._entries:
            if its_source == source and first < end and last >= start:
                yield from self._records_in(chunk)

    def _list_new_blocks(self) -> None:
        chunks = self._reader.chunks_of_requests()
        for chunk in chunks[self._chunks_listed :]:
            self._entries += (_Entry(chunk, n, *each[:2]) for n, each in self._blocks_in(chunk))
        self._chunks_listed = len(chunks)

    def _blocks_in(self, chunk: int) -> list[tuple[int, RequestBlock]]:
        batches = self._reader.batches_in(chunk, (Channel.REQUESTS,))
        return [(batch.source, block) for batch in batches for block in batch[RequestBlock]][:1]

    def _read(self, chunk: int) -> list[Records]:
        return [Records(block) for _, block in self._blocks_in(chunk)]
