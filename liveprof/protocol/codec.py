"""Batches and frames as msgpack. Anything decoded may be garbage, and is checked in full."""

import re
import struct
import typing
from collections.abc import Iterator
from typing import Any

import msgpack

from liveprof.errors import LiveprofError
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import Event
from liveprof.protocol.validation import checker

MAX_FRAME = 16 << 20
FRAME_HEADER = struct.Struct(">I")

KIND_NAMES: dict[type[Event], str] = {
    kind: re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower() for kind in typing.get_args(Event)
}
_KINDS = {name: kind for kind, name in KIND_NAMES.items()}


class ProtocolError(LiveprofError):
    pass


def pack(value: object) -> bytes:
    # Names from the OS can hold lone surrogates, which UTF-8 cannot.
    packed: bytes = msgpack.packb(value, unicode_errors="replace")
    return packed


def unpack(data: bytes) -> dict[str, Any]:
    try:
        message = msgpack.unpackb(data, use_list=False, unicode_errors="replace")
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise ProtocolError("a message is not valid msgpack") from error
    if not isinstance(message, dict):
        raise ProtocolError("a message is not a map")
    return message


def encode_batch(batch: Batch) -> bytes:
    tables = [(KIND_NAMES[kind], events) for kind, events in batch.tables.items()]
    return pack({"source": batch.source, "time": batch.time, "events": tables})


def decode_batch(message: dict[str, Any]) -> Batch:
    """Skips kinds, fields and keys that it does not know."""
    source, time, packed = message.get("source", 0), message.get("time"), message.get("events")
    if not (checker(tuple[int, int])((source, time)) and type(packed) is tuple):
        raise ProtocolError("a batch lacks its source, time or events")
    tables: dict[type[Event], list[Event]] = {}
    for table in packed:
        match table:
            case (str(name), tuple(rows)):
                if rows and (kind := _KINDS.get(name)):
                    tables.setdefault(kind, []).extend(_decode_events(kind, rows))
            case _:
                raise ProtocolError("a batch holds something other than tables of events")
    return Batch(source, typing.cast(int, time), tables)


def _decode_events(kind: type[Event], rows: tuple[Any, ...]) -> list[Event]:
    width = len(kind._fields)
    shortest = width - len(kind._field_defaults)
    if all(type(row) is tuple and len(row) >= shortest for row in rows):
        events = [kind(*row[:width]) for row in rows]
        columns = zip(kind.__annotations__.values(), zip(*events, strict=True), strict=True)
        if all(all(map(checker(annotation), column)) for annotation, column in columns):
            return events
    raise ProtocolError(f"a '{KIND_NAMES[kind]}' event is malformed")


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
