"""Reads the messages of an MCAP file of any layout, whole, cut or damaged.

MCAP's own readers stop at the first damage, and put no limit on what a chunk unpacks to.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress

MAX_RECORD = 256 << 20

_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H20x")
_MESSAGE_COUNT = struct.Struct("<Q")
_WANTED = (Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK, Opcode.STATISTICS)
_DAMAGE = (
    struct.error,
    McapError,
    ValueError,
    OverflowError,
    zstandard.ZstdError,
    RuntimeError,
    EOFError,
)


class Message(NamedTuple):
    channel: records.Channel | None  # None if its definition was in a damaged part.
    data: bytes


class AnyMcap:
    """Once `messages` has ended, `damaged` and `is_whole` say what it could not read."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._size = file.seek(0, io.SEEK_END)
        self.channels: dict[int, records.Channel] = {}
        self._count = self.damaged = 0
        self.is_whole = False

    def messages(self, progress: Progress) -> Iterator[Message]:
        offset = len(MCAP0_MAGIC)
        while offset + _RECORD.size <= self._size:
            self._file.seek(offset)
            opcode, length = _RECORD.unpack(self._file.read(_RECORD.size))
            offset += _RECORD.size + length
            if offset > self._size or not opcode:
                return
            if opcode == Opcode.FOOTER:
                self.is_whole = offset + len(MCAP0_MAGIC) == self._size
                return
            if opcode in _WANTED:
                self._check_size(length)
                try:
                    yield from self._messages_in(opcode, self._file.read(length))
                except _DAMAGE:
                    self.damaged += 1
            progress("Reading", offset / self._size)

    def _messages_in(
        self, opcode: int, body: bytes, *, is_in_chunk: bool = False
    ) -> Iterator[Message]:
        if opcode == Opcode.CHANNEL:
            channel = records.Channel.read(ReadDataStream(io.BytesIO(body)))
            self.channels[channel.id] = channel
        elif opcode == Opcode.MESSAGE:
            (number,) = _MESSAGE.unpack_from(body)
            self._count += 1
            yield Message(self.channels.get(number), body[_MESSAGE.size :])
        elif opcode == Opcode.STATISTICS:  # A chunk with a damaged opcode has been hopped over.
            self.damaged = self.damaged or int(_MESSAGE_COUNT.unpack_from(body)[0] > self._count)
        elif opcode == Opcode.CHUNK and not is_in_chunk:
            content, offset = (
                self._unpacked(records.Chunk.read(ReadDataStream(io.BytesIO(body)))),
                0,
            )
            while offset < len(content):
                opcode, length = _RECORD.unpack_from(content, offset)
                start, offset = offset + _RECORD.size, offset + _RECORD.size + length
                yield from self._messages_in(opcode, content[start:offset], is_in_chunk=True)

    def _unpacked(self, chunk: records.Chunk) -> bytes:
        # As a stream, since the size that the compressed data claims may be a lie.
        size = min(chunk.uncompressed_size, MAX_RECORD + 1)
        content: bytes
        if chunk.compression == "zstd":
            content = (
                zstandard.ZstdDecompressor()
                .stream_reader(chunk.data, read_across_frames=True)
                .read(size)
            )
        elif chunk.compression == "lz4":
            content = lz4.frame.LZ4FrameFile(io.BytesIO(chunk.data)).read(size)
        elif not chunk.compression:
            content = chunk.data
        elif self.channels or not chunk.compression.isprintable():
            raise ValueError  # Earlier chunks could be read, so this is damage.
        else:
            raise LiveprofError(
                f"{self._name} has chunks compressed with {chunk.compression[:20]!r}. Rewrite it "
                "with zstd, lz4 or no compression."
            )
        self._check_size(len(content))
        is_sound = chunk.uncompressed_crc in (0, zlib.crc32(content))  # Zero stands for none.
        if len(content) != chunk.uncompressed_size or not is_sound:
            raise ValueError
        return content

    def _check_size(self, size: int) -> None:
        if size > MAX_RECORD:
            raise LiveprofError(
                f"{self._name} has a chunk of over {MAX_RECORD >> 20} MiB. Rewrite it with smaller "
                "chunks."
            )
