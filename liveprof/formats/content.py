"""What a user's file holds, whether it is plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from liveprof.formats.progress import Progress, quietly

BLOCK = 1 << 18
_START = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or another Office file. Save it as CSV",
    b"SQLite format 3": "an SQLite database",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"BZh": "compressed with bzip2. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    _GZIP_MAGIC: "gzipped twice. Unpack it first",
}
_TAR_MAGIC_OFFSET = 257


class Content:
    """Once `blocks` has ended, `damage` says why if that was too soon."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self.is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        self.damage: str | None = None

    def start(self, length: int = _START) -> bytes:
        """At least this much, if there is as much."""
        start = bytearray()
        for block in self.blocks():
            start += block
            if len(start) >= length:
                break
        return bytes(start)

    def blocks(self, progress: Progress = quietly) -> Iterator[bytes]:
        file, self.damage = self._file, None
        file.seek(0)
        source = (
            gzip.GzipFile(fileobj=file, mode="rb")
            if self.is_gzipped
            else cast(io.BufferedReader, file)
        )
        try:
            while block := source.read1(BLOCK):
                progress("Reading", file.tell() / (self.size or 1))
                yield block
        except EOFError:
            self.damage = "The gzip file was cut short."
        except (zlib.error, gzip.BadGzipFile) as error:
            # Its one checksum comes last, so it cannot be told where the damage is.
            self.damage = f"The gzip file is damaged, so any figure may be wrong ({error})."


def other_kind(start: bytes) -> str | None:
    """What the file is and what to do about it, if it is of a kind that liveprof cannot read."""
    if start.startswith((b"ustar\0", b"ustar  \0"), _TAR_MAGIC_OFFSET):
        return "a tar archive. Unpack it first"
    return next((kind for magic, kind in _OTHER_KINDS.items() if start.startswith(magic)), None)
