"""Tables that CTranslate2's profiler printed, among any other text. They count no calls."""

import io
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from liveprof.errors import LiveprofError
from liveprof.formats.importers.calls.trace import MAX_NAME_LENGTH, MAX_NAMES
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.text import formatting
from liveprof.text.decoding import text_of

MAX_SIZE = 16 << 20

_NUMBER = r"(-?\d{1,12}(?:[.,]\d{1,9})?)"
_ROW = re.compile(rf"{_NUMBER} ?% {_NUMBER} ?% {_NUMBER} ?% (.+) {_NUMBER} ?ms", re.IGNORECASE)
_START_OF_ROW = re.compile(rf"{_NUMBER} ?% {_NUMBER} ?%")


class _Row(NamedTuple):
    name: str
    share: float
    total_share: float
    shares_so_far: float
    time: int


def recognises(start: bytes) -> bool:
    return any(map(_row_in, _lines(start)))


def batches(stream: Stream) -> Iterator[Batch]:
    name, content = stream.name, bytearray()
    for block in stream.blocks:
        content += block
        if len(content) > MAX_SIZE:
            raise LiveprofError(f"{name} is over 16 MiB. Cut CTranslate2's table out of it.")
    lines = _lines(bytes(content))
    rows = list(filter(None, map(_row_in, lines)))
    ids = {each: number for number, each in enumerate(dict.fromkeys(r.name for r in rows), 1)}
    if len(ids) > MAX_NAMES:
        raise LiveprofError(f"{name} has more than {MAX_NAMES:,} names.")

    process = e.Process("", 0, 0, 0, os.path.basename(name))
    yield Batch.of(0, 0, [e.Keyframe(e.PROCESS_SCOPE), process])
    yield Batch.of(0, 0, [e.Keyframe(e.PROBES_SCOPE), e.Engine("ctranslate2", None)])
    names = (e.OpName(number, each, "cpu") for each, number in ids.items())
    yield Batch.of(0, 0, [e.Keyframe(e.HOOKS_SCOPE), e.Tick(0, 0, 0), *names])
    time = 0
    for table in _tables(rows):
        time += (whole := _whole_time(table))
        calls = (
            e.OpCalls(ids[row.name], 0, 0, row.time, _total_time(row, whole), 0) for row in table
        )
        yield Batch.of(0, time, [e.Tick(whole, whole, 0), *calls])
    broken = [line for line in lines if _START_OF_ROW.search(line) and not _row_in(line)]
    losses = []
    if broken:
        text = (
            f"{formatting.counted(len(broken), 'row')} could not be "
            f"read: {formatting.quoted(broken, 3)}."
        )
        losses.append(e.Loss(text))
    if not all(map(_is_whole, _tables(rows))):
        losses.append(e.Loss("Rows are missing: the shares do not add up to their running total."))
    yield Batch.of(0, time, [*losses, e.Ended("detach")])


def _lines(content: bytes) -> list[str]:
    """Returns the lines that may be rows of a table."""
    text = io.StringIO(text_of(content), newline=None)
    return [" ".join(line[: 2 * MAX_NAME_LENGTH].split()) for line in text if "%" in line]


def _row_in(line: str) -> _Row | None:
    if not (found := _ROW.search(line)):
        return None
    share, total, so_far, time = (max(float(found[i].replace(",", ".")), 0) for i in (1, 2, 3, 5))
    return _Row(found[4], share / 100, total / 100, so_far / 100, round(time * 1e6))


def _tables(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Splits the rows into tables. A name that repeats starts a new table."""
    table: dict[str, _Row] = {}
    for row in rows:
        if row.name in table:
            yield list(table.values())
            table = {}
        table[row.name] = row
    yield list(table.values())


def _whole_time(table: list[_Row]) -> int:
    """The time that is 100% in this table: the wall time of all replicas. Rows may be missing."""
    time, shares = sum(row.time for row in table), sum(row.share for row in table)
    so_far = max(row.shares_so_far for row in table)
    return round(time / ((so_far if _is_whole(table) else shares) or 1))


def _is_whole(table: list[_Row]) -> bool:
    so_far = max(row.shares_so_far for row in table)
    return abs(so_far - sum(row.share for row in table)) <= 0.0001 * len(table)


def _total_time(row: _Row, whole: int) -> int:
    return (
        row.time if row.total_share <= row.share else max(round(row.total_share * whole), row.time)
    )
