"""Sorts more records than fit in memory."""

import heapq
import marshal
import os
import struct
import tempfile
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

RUN_LENGTH = 200_000
_BLOCK_LENGTH = 500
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
            self._store_run()

    def __iter__(self) -> Iterator[Record]:
        self._run.sort(key=_KEY)
        with self._file:
            yield from heapq.merge(*(self._load(*run) for run in self._stored), self._run, key=_KEY)

    def _store_run(self) -> None:
        self._run.sort(key=_KEY)
        start = self._file.seek(0, os.SEEK_END)
        for index in range(0, len(self._run), _BLOCK_LENGTH):
            block = marshal.dumps(self._run[index : index + _BLOCK_LENGTH])
            self._file.write(_LENGTH.pack(len(block)) + block)
        self._stored.append((start, self._file.tell()))
        self._run = []

    def _load(self, offset: int, end: int) -> Iterator[Record]:
        while offset < end:
            self._file.seek(offset)
            (length,) = _LENGTH.unpack(self._file.read(_LENGTH.size))
            offset += _LENGTH.size + length
            yield from marshal.loads(self._file.read(length))
