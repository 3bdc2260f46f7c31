"""Opens a recording or a trace, by what it holds and whatever it is called."""

import contextlib
import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress, quietly
from liveprof.formats.recording.container import is_mcap
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.formats.traces import IMPORTERS

_BLOCK = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive. Unpack it first",
    b"SQLite format 3": "an SQLite database",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"BZh": "compressed with bzip2. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
}


@contextlib.contextmanager
def opened(path: Path, progress: Progress = quietly) -> Iterator[RecordingReader]:
    """Anything else becomes a temporary recording, so that all commands have one kind of input."""
    with contextlib.ExitStack() as files:
        try:
            file = _as_recording(files.enter_context(path.open("rb")), path, files, progress)
            reader = RecordingReader(file, str(path))
        except OSError as error:
            raise LiveprofError(f"Cannot read {path}: {error.strerror or error}.") from None
        yield reader


def _as_recording(
    file: BinaryIO, path: Path, files: contextlib.ExitStack, progress: Progress
) -> BinaryIO:
    def temporary() -> BinaryIO:
        return files.enter_context(tempfile.TemporaryFile())

    if not file.seekable():
        pipe, file = file, temporary()
        shutil.copyfileobj(pipe, file)
    start = next(_blocks(file, quietly), b"")
    if not start:
        raise LiveprofError(f"{path} is empty.")
    if is_mcap(start) and not _is_gzipped(file):
        return file
    converted = temporary()
    if is_mcap(start):
        converted.writelines(_blocks(file, progress))
        return converted
    for importer in IMPORTERS:
        if importer.recognises(start):
            # On a descriptor of its own, since the writer closes it.
            writer = RecordingWriter(open(converted.fileno(), "wb", closefd=False))  # noqa: SIM115
            for batch in importer.batches(_blocks(file, progress), str(path), progress):
                writer.write(batch)
            writer.finish()
            return converted
    kind = next((kind for magic, kind in _OTHER_KINDS.items() if start.startswith(magic)), None)
    raise LiveprofError(
        f"{path} is not a liveprof recording, nor a trace that liveprof knows."
        + (f" It is {kind}." if kind else " Make one with `liveprof record`.")
    )


def _is_gzipped(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def _blocks(file: BinaryIO, progress: Progress) -> Iterator[bytes]:
    """A gzip stream that is cut or damaged ends there, and so does what it holds."""
    is_gzipped, size = _is_gzipped(file), file.seek(0, io.SEEK_END)
    file.seek(0)
    content = (
        gzip.GzipFile(fileobj=file, mode="rb") if is_gzipped else cast(io.BufferedReader, file)
    )
    with contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
        while block := content.read1(_BLOCK):
            progress("Reading", file.tell() / (size or 1))
            yield block
