"""Sorts more records than fit in memory."""

import heapq
import itertools
import marshal
import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

RUN_LENGTH = 100_000
MOST_MERGED = 64  # Each run that is being merged has a block in memory.
_BLOCK_LENGTH = 250
_LENGTH = struct.Struct("<I")
_KEY = itemgetter(0, 1)

Record = tuple[Any, ...]


class Sorter:
    """By their first two fields, and then in the order that they came."""

    def __init__(self) -> None:
        self._run: list[Record] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._stored: list[tuple[int, int]] = []
        self.count = 0

    def add(self, record: Record) -> None:
        self._run.append(record)
        self.count += 1
        if len(self._run) == RUN_LENGTH:
            self._stored.append(self._store(sorted(self._run, key=_KEY)))
            self._run = []

    def __iter__(self) -> Iterator[Record]:
        self._run.sort(key=_KEY)
        with self._file:
            runs = self._stored
            while len(runs) > MOST_MERGED:
                groups = (runs[i : i + MOST_MERGED] for i in range(0, len(runs), MOST_MERGED))
                runs = [self._store(self._merged(group)) for group in groups]
            yield from self._merged(runs, self._run)

    def _merged(self, runs: list[tuple[int, int]], *more: list[Record]) -> Iterable[Record]:
        return heapq.merge(*(self._load(*run) for run in runs), *more, key=_KEY)

    def _store(self, records: Iterable[Record]) -> tuple[int, int]:
        """Returns where in the file they start and end."""
        start = end = self._file.seek(0, os.SEEK_END)
        remaining = iter(records)
        while block := list(itertools.islice(remaining, _BLOCK_LENGTH)):
            content = marshal.dumps(block)
            self._file.seek(end)
            end += self._file.write(_LENGTH.pack(len(content)) + content)
        return start, end

    def _load(self, offset: int, end: int) -> Iterator[Record]:
        while offset < end:
            self._file.seek(offset)
            (length,) = _LENGTH.unpack(self._file.read(_LENGTH.size))
            offset += _LENGTH.size + length
            yield from marshal.loads(self._file.read(length))
