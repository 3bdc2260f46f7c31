"""Finds the chunks of a finished, cut, damaged or growing file, by hopping from record to record.

MCAP's own readers need the footer, which a recording that was cut short lacks. This takes the
layout to be that of liveprof's writer, and only notices if it is another.
"""

import io
import itertools
import struct
import zlib
from typing import BinaryIO, NamedTuple

import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from liveprof.errors import LiveprofError
from liveprof.formats.recording import FORMAT_VERSION, MAX_CHUNK, PROFILE_PREFIX, Channel, Label

_MAX_SMALL_RECORD = 1 << 16
_SEARCH_BLOCK = 1 << 14
_BEGINNING = 1024  # The header and the channels lie within this.

_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<BQQQQI8sQ")
_MESSAGE = struct.Struct("<H20x")
_INDEX = struct.Struct("<H4xQ")
_COMPRESSION = b"\x04\0\0\0zstd"
_COMPRESSION_OFFSET = _RECORD.size + 28
_DATA_END = (Opcode.DATA_END, 4)
_OTHER_COMPRESSIONS = (b"\0\0\0\0", b"\x03\0\0\0lz4")
_LIBRARY = b"liveprof "
_TOPICS = {each.name.lower().encode(): each for each in Channel}
_CHANNEL = struct.Struct("<H2xI")
_ENDING_SIZE = 2 * _RECORD.size + 4 + 20 + len(MCAP0_MAGIC)  # With no summary before the footer.
# Our channels follow the header. Other writers define theirs inside the chunks.
_OTHER_BEGINNINGS = (Opcode.CHUNK, Opcode.SCHEMA, Opcode.ATTACHMENT, Opcode.METADATA)
_MSGPACK_MAPS = range(0x80, 0x90)


class DamageError(Exception):
    pass


class Chunk(NamedTuple):
    offset: int
    start: int  # The times of its first and its last message. No checksum covers these.
    time: int


class IndexEntry(NamedTuple):
    """The first message of a channel in a chunk. It is a hint: no checksum covers it."""

    chunk: int
    channel: int
    time: int


def is_mcap(start: bytes) -> bool:
    return MCAP0_MAGIC.startswith(start[: len(MCAP0_MAGIC)])


def _has_other_compression(head: bytes, length: int) -> bool:
    """A length that agrees with the record's follows the name, which damage would not give."""
    for name in _OTHER_COMPRESSIONS:
        data_offset = _COMPRESSION_OFFSET + len(name) + 8
        packed = int.from_bytes(head[data_offset - 8 : data_offset], "little")
        if head.startswith(name, _COMPRESSION_OFFSET):
            return data_offset + packed == _RECORD.size + length
    return False


def _label_in(channel: bytes) -> Label:
    try:
        metadata = records.Channel.read(ReadDataStream(io.BytesIO(channel))).metadata
    except (McapError, struct.error, ValueError):
        return Label()
    return Label(*(metadata.get(field, "") for field in Label._fields))


class Container:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self._size = 0
        self._offset = 0  # Of the first record that is not known to be whole.
        self.chunks: list[Chunk] = []
        self.index: list[IndexEntry] = []
        self.gaps: list[int] = []  # The chunk that follows each stretch of garbage.
        self.label = Label()
        self.is_finished = False
        self.is_rewritten = False
        self._records = 0
        self._renumbered = 0
        self.refresh()

    def refresh(self) -> None:
        """Takes in what has been written since."""
        if self.is_finished:
            return
        self._size = self._file.seek(0, 2)
        if not self._offset and self._has_our_header():
            self._offset = len(MCAP0_MAGIC)
        while self._offset and not self.is_rewritten and self._hop():
            pass
        if self._read(max(self._size - len(MCAP0_MAGIC), 1), len(MCAP0_MAGIC)) == MCAP0_MAGIC:
            self.is_finished = True
            if self._read(self._offset, _RECORD.size) != _RECORD.pack(*_DATA_END):
                self.gaps.append(len(self.chunks))
            else:
                self.is_rewritten |= self._size - self._offset > _ENDING_SIZE or self._is_shuffled()

    def messages(self, index: int) -> list[tuple[int, bytes]]:
        """Each with its channel. Raises DamageError."""
        content, found, offset = self._decompress(self.chunks[index].offset), [], 0
        try:
            while offset < len(content):
                opcode, length = _RECORD.unpack_from(content, offset)
                body, offset = offset + _RECORD.size, offset + _RECORD.size + length
                if opcode == Opcode.MESSAGE:
                    (channel,) = _MESSAGE.unpack_from(content, body)
                    found.append((channel, content[body + _MESSAGE.size : offset]))
        except struct.error:
            raise DamageError from None
        return found

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _has_our_header(self) -> bool:
        """False if the file was cut before its header was whole."""
        start = self._read(0, _MAX_SMALL_RECORD)
        body = len(MCAP0_MAGIC) + _RECORD.size
        length = int.from_bytes(start[body : body + 4], "little")
        if len(start) < min(body + 4 + length, _MAX_SMALL_RECORD):
            return False
        profile = start[body + 4 : body + 4 + length].decode(errors="replace")
        version = profile.removeprefix(PROFILE_PREFIX)
        library = start[body + 4 + length + 4 :]
        if version == profile or not version.isdecimal() or len(version) > 9:
            self.is_rewritten = True  # Some tools drop the profile, so the channels must tell.
            return True
        self.is_rewritten = not _LIBRARY.startswith(library[: len(_LIBRARY)])
        if int(version) > FORMAT_VERSION:
            raise LiveprofError(
                f"{self._name} is in format {version}, and this liveprof reads up to format "
                f"{FORMAT_VERSION}. Upgrade liveprof."
            )
        return True

    def _hop(self) -> bool:
        head = self._read(self._offset, _CHUNK.size)
        if len(head) < _RECORD.size or _RECORD.unpack_from(head) == _DATA_END:
            return False
        opcode, length = _RECORD.unpack_from(head)
        end = self._offset + _RECORD.size + length
        if end <= self._size and self._is_foreign(opcode, length, head):
            self.is_rewritten = True
            return False
        if end <= self._size and self._take(opcode, length, head):
            self._offset = end
            self._records += 1
            return True
        # With no chunk after it, this may be a record that is still being written.
        following = self._next_chunk_after(self._offset)
        if following:
            self.gaps.append(len(self.chunks))
            self._offset = following
        return bool(following)

    def _is_shuffled(self) -> bool:
        """Our own chunks seldom go back in time, though a damaged time can make one seem to."""
        steps_back = sum(a.time > b.time for a, b in itertools.pairwise(self.chunks))
        return steps_back > max(len(self.chunks) // 4, 2)

    def _is_foreign(self, opcode: int, length: int, head: bytes) -> bool:
        """Whether the record is sound, unlike damage, and yet not one that our writer makes."""
        body = head[_RECORD.size :]
        if self._records == 1 and opcode in _OTHER_BEGINNINGS:
            return True
        if opcode == Opcode.CHANNEL and len(body) >= _CHANNEL.size:
            number, topic_length = _CHANNEL.unpack_from(body)
            if _TOPICS.get(body[_CHANNEL.size :][:topic_length], number) != number:
                self._renumbered += 1
            return self._renumbered > 1
        if opcode == Opcode.MESSAGE and min(length, len(body)) > _MESSAGE.size:
            return body[_MESSAGE.size] in _MSGPACK_MAPS
        return _has_other_compression(head, length) if opcode == Opcode.CHUNK else False

    def _take(self, opcode: int, length: int, head: bytes) -> bool:
        """False for damage. A bad opcode or length must not make us hop over a chunk."""
        if opcode == Opcode.CHUNK and len(head) == _CHUNK.size:
            _, _, start, time, _, _, compression, packed = _CHUNK.unpack(head)
            if compression != _COMPRESSION or _RECORD.size + length != _CHUNK.size + packed:
                return False
            self.chunks.append(Chunk(self._offset, start, time))
            return True
        is_known = Opcode.HEADER <= opcode <= Opcode.DATA_END and opcode != Opcode.CHUNK
        if not is_known or length > _MAX_SMALL_RECORD:
            return False
        body = self._read(self._offset + _RECORD.size, length)
        if opcode == Opcode.CHANNEL and not any(self.label):
            self.label = _label_in(body)
        if opcode == Opcode.MESSAGE_INDEX and self.chunks and length >= _INDEX.size:
            self.index.append(IndexEntry(len(self.chunks) - 1, *_INDEX.unpack_from(body)))
        return _COMPRESSION not in body

    def _next_chunk_after(self, offset: int) -> int | None:
        position = offset + _COMPRESSION_OFFSET + 1
        while position < self._size:
            found = self._read(position, _SEARCH_BLOCK + len(_COMPRESSION)).find(_COMPRESSION)
            start = position + found - _COMPRESSION_OFFSET
            # A summary at the end would name the compression too.
            if found >= 0 and self._read(start, 1)[0] == Opcode.CHUNK:
                return start
            position += _SEARCH_BLOCK if found < 0 else found + 1
        return None

    def _decompress(self, offset: int) -> bytes:
        try:
            *_, size, checksum, _, packed = _CHUNK.unpack(self._read(offset, _CHUNK.size))
            if max(size, packed) > MAX_CHUNK:
                raise DamageError
            # As a stream, since the size that the compressed data claims may be a lie.
            stream = zstandard.ZstdDecompressor().stream_reader(self._file.read(packed))
            content = stream.read(size)
        except (struct.error, zstandard.ZstdError):
            raise DamageError from None
        if zlib.crc32(content) != checksum:
            raise DamageError
        return content


def label_in(file: BinaryIO) -> Label | None:
    """None unless it is a recording as liveprof writes them. This reads only its beginning."""
    start = file.read(_BEGINNING)
    if not start.startswith(MCAP0_MAGIC):
        return None
    container = Container(io.BytesIO(start), "")
    return None if container.is_rewritten else container.label
