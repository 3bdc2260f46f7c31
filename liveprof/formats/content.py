"""What a user's file holds, whether it is plain or gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from liveprof.formats.progress import Progress, quietly

BLOCK = 1 << 18
_START = 1 << 16
GZIP_MAGIC = b"\x1f\x8b"


class Content:
    """Once `blocks` has ended, `damage` says why if that was too soon."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self.is_gzipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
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
