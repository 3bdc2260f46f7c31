"""Opens a recording or a trace, by what it holds and whatever it is called."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from liveprof.errors import LiveprofError
from liveprof.formats import jobs
from liveprof.formats.content import BLOCK, Content
from liveprof.formats.importers import (
    IMPORTERS,
    Importer,
    ct2_table,
    flight_recorder,
    following,
    plain_pickle,
)
from liveprof.formats.importers.chrome import chrome_trace
from liveprof.formats.importers.simulators import (
    address_columns,
    address_trace,
    onnxim_log,
    scalesim,
)
from liveprof.formats.importers.stream import Stream
from liveprof.formats.other_kinds import other_kind
from liveprof.formats.progress import Progress, quietly
from liveprof.formats.recording import Label, parts, rewritten
from liveprof.formats.recording.container import is_mcap
from liveprof.formats.recording.reader import RecordingReader
from liveprof.formats.recording.series_reader import SeriesReader
from liveprof.formats.recording.writer import NO_LABEL, RecordingWriter
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import Ended, Loss


@contextlib.contextmanager
def opened(
    source: Path | Sequence[Path],
    progress: Progress = quietly,
    allocations: Path | None = None,
    *,
    follows: bool = False,
    is_alone: bool = False,
) -> Iterator[RecordingReader]:
    """Anything else becomes a temporary recording, so that all commands have one kind of input."""
    path, *others = [source] if isinstance(source, Path) else source
    with contextlib.ExitStack() as files:
        try:
            series = [] if is_alone or allocations or others else series_in(path)
            reader: RecordingReader
            if others:
                reader = _open_job([path, *others], files, progress, allocations)
            elif len(series) > 1 or (series and (follows or path.is_dir())):
                reader = SeriesReader(series, files)
            elif path.is_dir():
                reader = _open_folder(path, files, progress, allocations)
            else:
                reader = _open_file(path, files, progress, allocations, follows)
        except OSError as error:
            raise LiveprofError(
                f"Cannot read {error.filename or path}: {error.strerror or error}."
            ) from None
        yield reader


def named_by(paths: Sequence[Path], *, is_alone: bool = False) -> list[Path]:
    """Expands any pattern that the shell has left. One part stands for all of a recording."""
    first, *others = dict.fromkeys(
        Path(match)
        for path in paths
        for match in ([] if os.path.lexists(path) else sorted(glob.glob(str(path)))) or [str(path)]
    )
    recordings = [each for each in (first, *others) if others and parts.label_of(each) is not None]
    if not (recordings or is_alone):
        return [first, *others]
    together = {*parts.series_of(first)} if first in recordings and not is_alone else set()
    if other := next((each for each in others if each not in together), None):
        cause = "--alone takes one" if is_alone else "they are not parts of one recording"
        raise LiveprofError(f"Both {first} and {other} are named, but {cause}.", status=2)
    return [first]


def files_of(paths: Sequence[Path]) -> list[Path]:
    """All that opening these would read, so that none of it is written over."""
    found = []
    for path in filter(Path.exists, paths):
        found += [path, *series_in(path)]
        if path.is_dir():
            found += [*jobs.traces_in(path), *flight_recorder.dumps_in(path)]
            found += path.glob("layer*/*.csv")  # These are SCALE-Sim's.
    return found


def series_in(path: Path) -> list[Path]:
    """The parts of the recording that this file belongs to, or of the only one in this folder."""
    if not path.is_dir():
        return parts.series_of(path) if parts.label_of(path) is not None else []
    if scalesim.layers_in(path) or flight_recorder.dumps_in(path):
        return []
    recordings = sorted(each for each in path.iterdir() if parts.label_of(each) is not None)
    series = parts.series_of(recordings[0]) if recordings else []
    if other := next((each for each in recordings if each not in series), None):
        raise LiveprofError(
            f"{path} has several recordings. Name one, such as {series[0]} or {other}."
        )
    return series


def _open_folder(
    path: Path, files: contextlib.ExitStack, progress: Progress, allocations: Path | None
) -> RecordingReader:
    if layers := scalesim.layers_in(path):
        if allocations:
            raise _needless_table(path)
        return RecordingReader(converted(scalesim.batches(layers, progress), files), str(path))
    if dumps := flight_recorder.dumps_in(path):
        return _open_job(dumps, files, progress, allocations)
    traces = jobs.traces_in(path)
    if len(traces) == 1 and not jobs.unreadable_beside(traces):
        return _open_file(traces[0], files, progress, allocations, follows=False)
    if traces:
        return _open_job(traces, files, progress, allocations, jobs.unreadable_beside(traces))
    example = min((each for each in path.iterdir() if each.is_file()), default=None)
    raise LiveprofError(
        f"{path} is a folder. Name one file{f', such as {example}' if example else ''}. The only "
        "folders that open whole are those with one recording, with a trace or a dump for each "
        "rank, with the output of Ascend's profiler, or with DRAM traces of SCALE-Sim."
    )


def _open_job(
    paths: list[Path],
    files: contextlib.ExitStack,
    progress: Progress,
    allocations: Path | None,
    problems: Sequence[str] = (),
) -> RecordingReader:
    if allocations:
        raise _needless_table(paths[0])
    paths = [p for each in paths for p in (jobs.traces_in(each) if each.is_dir() else ()) or [each]]

    def read(path: Path) -> RecordingReader:
        def of_all(stage: str, fraction: float) -> None:
            progress(f"Trace {paths.index(path) + 1} of {len(paths)}: {stage.lower()}", fraction)

        return _open_file(path, files, of_all, None, follows=False)

    if all(map(flight_recorder.is_dump, paths)):
        batches = flight_recorder.batches_of_job(paths, progress)
    else:
        batches = jobs.merged(paths, read)
    return RecordingReader(converted(batches, files), str(paths[0].parent), problems)


def _needless_table(path: Path) -> LiveprofError:
    return LiveprofError(f"--allocations goes with a trace of addresses, and {path} is not one.")


def _open_file(
    path: Path,
    files: contextlib.ExitStack,
    progress: Progress,
    allocations: Path | None,
    follows: bool,
) -> RecordingReader:
    file: BinaryIO = files.enter_context(path.open("rb"))
    is_a_file = file.seekable()
    if not is_a_file:
        file, follows = _kept(iter(partial(file.read, BLOCK), b""), files), False
    content, name = Content(file), str(path)
    with _blaming_damage(content):
        if not (start := content.start()):
            raise LiveprofError(
                f"Nothing of {path} can be read." if content.damage else f"{path} is empty."
            )
        importer = None if is_mcap(start) else _importer_for(content, start, path, allocations)
        if allocations and importer is not address_trace:
            raise _needless_table(path)
        if importer is None:
            plain = _kept(content.blocks(progress), files) if content.is_gzipped else file
            return _open_recording(plain, name, content.damage, files, progress)
        if follows and importer in (address_trace, onnxim_log) and not content.is_gzipped:
            growing = following.converted(importer, file, name, content.size, allocations)
            return RecordingReader(files.enter_context(growing), name)
        stream = Stream(
            name,
            content.blocks(progress),
            content.size,
            progress,
            allocations,
            is_damaged=lambda: content.damage is not None,
            path=path if is_a_file and not content.is_gzipped else None,
        )
        batches = _ending_with_damage(importer.batches(stream), content)
        with file:  # A job may have more traces than a process may have open files.
            return RecordingReader(converted(batches, files), name)


@contextlib.contextmanager
def _blaming_damage(content: Content) -> Iterator[None]:
    """Damage to the gzip file is the likely cause of whatever else is wrong with it."""
    try:
        yield
    except LiveprofError as error:
        if content.damage is None:
            raise
        raise LiveprofError(f"{content.damage} {error}") from None


def _ending_with_damage(batches: Iterator[Batch], content: Content) -> Iterator[Batch]:
    is_said = False
    for batch in batches:
        if content.damage and Ended in batch and not is_said:
            losses, is_said = [Loss(content.damage), *batch[Loss]], True
            batch = replace(batch, tables={**batch.tables, Loss: losses})
        yield batch


def _open_recording(
    file: BinaryIO, name: str, damage: str | None, files: contextlib.ExitStack, progress: Progress
) -> RecordingReader:
    problems = [damage] if damage else []
    reader = RecordingReader(file, name, problems)
    if reader.is_rewritten:
        return RecordingReader(
            converted(rewritten.batches(file, name, progress), files), name, problems
        )
    return reader


def _importer_for(content: Content, start: bytes, path: Path, allocations: Path | None) -> Importer:
    kind = other_kind(start)
    for importer in () if kind else IMPORTERS:
        if importer.recognises(start) or (allocations and importer is address_trace):
            return importer
    if plain_pickle.is_pickle(start):
        kind = (
            "a pickle, but neither a memory snapshot of PyTorch nor a dump of its flight recorder"
        )
    if not kind:  # These two are printed, so any amount of other output may come first.
        text = content.start(ct2_table.MAX_SIZE)
        for importer in (onnxim_log, ct2_table):
            if importer.recognises(text):
                return importer
    cause = (
        f"It is {kind}."
        if kind
        else chrome_trace.why_not_one(start) or address_columns.why_not_one(start)
    )
    raise LiveprofError(
        f"{path} is not a liveprof recording, nor a trace that liveprof knows. "
        + (cause or "Make one with `liveprof record`.")
    )


def _kept(blocks: Iterator[bytes], files: contextlib.ExitStack) -> BinaryIO:
    file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.writelines(blocks)
    return file


def converted(
    batches: Iterator[Batch], files: contextlib.ExitStack, label: Label = NO_LABEL
) -> BinaryIO:
    """A temporary recording of them."""
    file = _kept(iter(()), files)
    # On a descriptor of its own, since the writer closes it.
    writer = RecordingWriter(open(file.fileno(), "wb", closefd=False), label=label)  # noqa: SIM115
    for batch in batches:
        writer.write(batch)
    writer.finish()
    return file
