"""Batches and frames as msgpack. Anything decoded may be garbage, and is checked in full."""

import functools
import struct
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgpack

from liveprof.errors import LiveprofError
from liveprof.protocol.batch import Batch
from liveprof.protocol.schema import SCHEMAS, Event
from liveprof.protocol.validation import checker

MAX_FRAME = 16 << 20
FRAME_HEADER = struct.Struct(">I")

_KINDS = {schema.name: kind for kind, schema in SCHEMAS.items()}


class ProtocolError(LiveprofError):
    pass


def pack(value: object) -> bytes:
    # Names from the OS can hold lone surrogates, which UTF-8 cannot.
    packed: bytes = msgpack.packb(value, unicode_errors="replace", default=_saturated)
    return packed


def _saturated(number: int) -> int:
    """Sums of values from a damaged source can exceed 64 bits, which msgpack cannot hold."""
    return min(number, 2**64 - 1)


def unpack(data: bytes) -> dict[str, Any]:
    try:
        message = msgpack.unpackb(data, use_list=False, unicode_errors="replace")
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise ProtocolError("a message is not valid msgpack") from error
    if not isinstance(message, dict):
        raise ProtocolError("a message is not a map")
    return message


def as_message(batch: Batch) -> dict[str, Any]:
    """Stores the events in columns, which compress better than the rows that a shim sends."""
    tables = [
        (SCHEMAS[kind].name, tuple(zip(*rows, strict=True))) for kind, rows in batch.tables.items()
    ]
    return {"source": batch.source, "time": batch.time, "columns": tables}


def encode_batch(batch: Batch) -> bytes:
    return pack(as_message(batch))


def decode_batch(message: Any) -> Batch:
    """Skips kinds, fields and keys that it does not know."""
    match message:
        case {"time": time, "columns": tuple(packed)} | {"time": time, "events": tuple(packed)} if (
            checker(tuple[int, int])((message.get("source", 0), time))
        ):
            decode = _from_columns if "columns" in message else _from_rows
        case _:
            raise ProtocolError("a batch lacks its source, time or events")
    tables: dict[type[Event], list[Event]] = {}
    for table in packed:
        match table:
            case (str(name), tuple(parts)) if set(map(type, parts)) <= {tuple}:
                if parts and (kind := _KINDS.get(name)) and (events := decode(kind, parts)):
                    tables.setdefault(kind, []).extend(events)
            case (str(name), tuple()) if name not in _KINDS:
                pass
            case _:
                raise ProtocolError("a batch holds something other than tables of events")
    return Batch(message.get("source", 0), time, tables)


def _from_rows(kind: Any, rows: Sequence[tuple[Any, ...]]) -> list[Event]:
    width, defaults = len(kind._fields), tuple(kind._field_defaults.values())
    if min(map(len, rows)) < width - len(defaults):
        raise _malformed(kind)
    padded = (
        row[:width] if len(row) >= width else row + defaults[len(row) - width :] for row in rows
    )
    return _from_columns(kind, tuple(zip(*padded, strict=True)))


def _from_columns(kind: Any, columns: Sequence[tuple[Any, ...]]) -> list[Event]:
    known = columns[: len(kind._fields)]
    if (
        len(known) < len(kind._fields) - len(kind._field_defaults)
        or len(set(map(len, known))) != 1
        or not _columns_checker(kind, len(known))(known)
    ):
        raise _malformed(kind)
    return list(map(kind, *known))


@functools.cache
def _columns_checker(kind: Any, count: int) -> Callable[[object], bool]:
    fields = list(kind.__annotations__.values())[:count]
    columns = tuple(types.GenericAlias(tuple, (field, ...)) for field in fields)
    return checker(types.GenericAlias(tuple, columns))


def _malformed(kind: Any) -> ProtocolError:
    return ProtocolError(f"a '{SCHEMAS[kind].name}' event is malformed")


def frame(message: dict[str, Any]) -> bytes:
    body = pack(message)
    return FRAME_HEADER.pack(len(body)) + body


class FrameReader:
    """Cuts a stream of bytes into messages."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> Iterator[dict[str, Any]]:
        self._pending += data
        while len(self._pending) >= FRAME_HEADER.size:
            (length,) = FRAME_HEADER.unpack_from(self._pending)
            if length > MAX_FRAME:
                raise ProtocolError(f"a message is larger than {MAX_FRAME >> 20} MiB")
            end = FRAME_HEADER.size + length
            if len(self._pending) < end:
                return
            body = bytes(self._pending[FRAME_HEADER.size : end])
            del self._pending[:end]
            yield unpack(body)
