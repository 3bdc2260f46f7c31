"""Opens a recording or a trace, by what it holds and whatever it is called."""

import contextlib
import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress, quietly
from liveprof.formats.recording.container import is_mcap
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.writer import RecordingWriter
from liveprof.formats.traces import (
    IMPORTERS,
    Importer,
    address_trace,
    following,
    onnxim_log,
    scalesim,
)
from liveprof.formats.traces.stream import Stream
from liveprof.protocol.batch import Batch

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
def opened(
    path: Path,
    progress: Progress = quietly,
    allocations: Path | None = None,
    *,
    follows: bool = False,
) -> Iterator[RecordingReader]:
    """Anything else becomes a temporary recording, so that all commands have one kind of input."""
    with contextlib.ExitStack() as files:
        try:
            if path.is_dir():
                file = _converted(_batches_of_folder(path, progress), files)
            else:
                file = _as_recording(path, files, progress, allocations, follows)
            reader = RecordingReader(file, str(path))
        except OSError as error:
            raise LiveprofError(
                f"Cannot read {error.filename or path}: {error.strerror or error}."
            ) from None
        yield reader


def _batches_of_folder(path: Path, progress: Progress) -> Iterator[Batch]:
    if not (layers := scalesim.layers_in(path)):
        raise LiveprofError(
            f"{path} is a folder, and has no DRAM traces of SCALE-Sim. Name a file."
        )
    return scalesim.batches(layers, progress)


def _as_recording(
    path: Path,
    files: contextlib.ExitStack,
    progress: Progress,
    allocations: Path | None,
    follows: bool,
) -> BinaryIO:
    file: BinaryIO = files.enter_context(path.open("rb"))
    if not file.seekable():
        file, follows = _kept(iter(partial(file.read, _BLOCK), b""), files), False
    start, is_gzipped = next(_blocks(file, quietly), b""), _is_gzipped(file)
    if not start:
        raise LiveprofError(f"{path} is empty.")
    importer = None if is_mcap(start) else _importer_for(start, path, allocations)
    if allocations and importer is not address_trace:
        raise LiveprofError(f"--allocations goes with a trace of addresses, and {path} is not one.")
    if importer is None:
        return _kept(_blocks(file, progress), files) if is_gzipped else file
    size = file.seek(0, io.SEEK_END)
    if follows and importer in (address_trace, onnxim_log) and not is_gzipped:
        return files.enter_context(following.converted(importer, file, str(path), allocations))
    stream = Stream(str(path), _blocks(file, progress), size, progress, allocations)
    return _converted(importer.batches(stream), files)


def _importer_for(start: bytes, path: Path, allocations: Path | None) -> Importer:
    kind = next((kind for magic, kind in _OTHER_KINDS.items() if start.startswith(magic)), None)
    for importer in () if kind else IMPORTERS:
        if importer.recognises(start) or (allocations and importer is address_trace):
            return importer
    raise LiveprofError(
        f"{path} is not a liveprof recording, nor a trace that liveprof knows."
        + (f" It is {kind}." if kind else " Make one with `liveprof record`.")
    )


def _kept(blocks: Iterator[bytes], files: contextlib.ExitStack) -> BinaryIO:
    file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.writelines(blocks)
    return file


def _converted(batches: Iterator[Batch], files: contextlib.ExitStack) -> BinaryIO:
    file = _kept(iter(()), files)
    # On a descriptor of its own, since the writer closes it.
    writer = RecordingWriter(open(file.fileno(), "wb", closefd=False))  # noqa: SIM115
    for batch in batches:
        writer.write(batch)
    writer.finish()
    return file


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
