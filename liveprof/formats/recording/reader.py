"""Reads finished, cut and damaged recordings alike, by hopping from one record to the next.

MCAP's own readers need the footer, which a recording that was cut short lacks.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import zstandard
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from liveprof.errors import LiveprofError
from liveprof.formats import recording
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch

MAX_CHUNK = 64 << 20
_MAX_HEADER = 4096
_SEARCH_BLOCK = 1 << 14

_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<16xQI8sQ")
_MESSAGE = struct.Struct("<H20x")
_COMPRESSION = b"\x04\0\0\0zstd"
_COMPRESSION_OFFSET = _RECORD.size + 28
_DATA_END = (Opcode.DATA_END, 4)
_OUR_CHANNELS = (1, 2)


class _DamageError(Exception):
    pass


class RecordingReader:
    """After `batches()` has been read to its end, `problems` says what the file lacks."""

    def __init__(self, file: BinaryIO, name: Path) -> None:
        self._file = file
        self._name = name
        self._size = file.seek(0, 2)
        self._damaged_parts = 0
        self._is_finished = False
        self._first_record = self._check_header()

    @property
    def problems(self) -> list[str]:
        found = []
        if self._damaged_parts:
            parts = "part" if self._damaged_parts == 1 else "parts"
            found.append(f"{self._damaged_parts} damaged {parts} of the file could not be read.")
        if not self._is_finished:
            found.append("The file was cut short, or is still being written.")
        return found

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _check_header(self) -> int:
        start = self._read(0, _MAX_HEADER)
        if not start:
            raise LiveprofError(f"{self._name} is empty.")
        if not MCAP0_MAGIC.startswith(start[: len(MCAP0_MAGIC)]):
            raise LiveprofError(
                f"{self._name} is not a liveprof recording. Make one with `liveprof record`."
            )
        body = len(MCAP0_MAGIC) + _RECORD.size
        length = int.from_bytes(start[body : body + 4], "little")
        if len(start) < body + 4 + length and len(start) < _MAX_HEADER:
            return self._size  # Cut before it said anything.
        profile = start[body + 4 : body + 4 + length].decode(errors="replace")
        version = profile.removeprefix(recording.PROFILE_PREFIX)
        if version == profile or not version.isdecimal() or len(version) > 9:
            raise LiveprofError(f"{self._name} is an MCAP file, but not one that liveprof wrote.")
        if int(version) > recording.FORMAT_VERSION:
            raise LiveprofError(
                f"{self._name} is in format {version}, and this liveprof reads up to format "
                f"{recording.FORMAT_VERSION}. Upgrade liveprof."
            )
        return len(MCAP0_MAGIC)

    def batches(self) -> Iterator[Batch]:
        offset = self._first_record
        has_footer = self._read(max(self._size - len(MCAP0_MAGIC), 1), 8) == MCAP0_MAGIC
        while offset + _RECORD.size <= self._size:
            opcode, length = _RECORD.unpack(self._read(offset, _RECORD.size))
            if (opcode, length) == _DATA_END:
                break
            end = offset + _RECORD.size + length
            try:
                yield from self._read_record(opcode, offset + _RECORD.size, end)
                offset = end
            except _DamageError:
                offset = self._next_chunk_after(offset)
                is_only_cut = end > self._size == offset and not has_footer
                self._damaged_parts += not is_only_cut
        self._is_finished = has_footer

    def _read_record(self, opcode: int, start: int, end: int) -> list[Batch]:
        if end > self._size or end - start > MAX_CHUNK:
            raise _DamageError
        body = self._read(start, end - start)
        if opcode == Opcode.CHUNK:
            return _batches_in(_decompress(body))
        # A damaged opcode or length must not make us hop over a chunk.
        if not Opcode.HEADER <= opcode <= Opcode.DATA_END or _COMPRESSION in body:
            raise _DamageError
        return []

    def _next_chunk_after(self, offset: int) -> int:
        position = offset + _COMPRESSION_OFFSET + 1
        while block := self._read(position, _SEARCH_BLOCK + len(_COMPRESSION)):
            found = block.find(_COMPRESSION)
            start = position + found - _COMPRESSION_OFFSET
            # The summary at the end names the compression too.
            if found >= 0 and self._read(start, 1)[0] == Opcode.CHUNK:
                return start
            position += _SEARCH_BLOCK if found < 0 else found + 1
        return self._size


def _decompress(chunk: bytes) -> bytes:
    try:
        size, checksum, compression, _ = _CHUNK.unpack_from(chunk)
        if compression != _COMPRESSION or size > MAX_CHUNK:
            raise _DamageError
        # As a stream, since the size that the compressed data claims may be a lie.
        records = zstandard.ZstdDecompressor().stream_reader(chunk[_CHUNK.size :]).read(size)
    except (struct.error, zstandard.ZstdError):
        raise _DamageError from None
    if zlib.crc32(records) != checksum:
        raise _DamageError
    return records


def _batches_in(records: bytes) -> list[Batch]:
    batches, offset = [], 0
    try:
        while offset < len(records):
            opcode, length = _RECORD.unpack_from(records, offset)
            body = records[offset + _RECORD.size : offset + _RECORD.size + length]
            if opcode == Opcode.MESSAGE and _MESSAGE.unpack_from(body)[0] in _OUR_CHANNELS:
                batches.append(codec.decode_batch(codec.unpack(body[_MESSAGE.size :])))
            offset += _RECORD.size + length
    except (struct.error, codec.ProtocolError):
        raise _DamageError from None
    return batches
