"""Finds the traces of a job's ranks, and merges them into one run."""

import heapq
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from liveprof.errors import LiveprofError
from liveprof.formats.content import Content
from liveprof.formats.importers import ascend_kernels, folded_stacks
from liveprof.formats.importers.chrome import chrome_trace
from liveprof.formats.importers.nsight import nsight_export
from liveprof.formats.importers.snapshots import memory_snapshot
from liveprof.formats.recording.reader import RecordingReader
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e

MAX_RANKS = 512
MAX_FILES = 10_000

_ASCEND_OUTPUT = "ASCEND_PROFILER_OUTPUT"
_ASCEND_FILES = ("trace_view.json", "trace_view.json.gz", "kernel_details.csv")
# A folder with several kinds opens as the first of these that it has.
_KINDS: tuple[Callable[[bytes], bool], ...] = (
    chrome_trace.is_certainly_one,
    nsight_export.recognises,
    ascend_kernels.recognises,
    memory_snapshot.recognises,
    folded_stacks.recognises,
)
_RANK = re.compile(r"rank[-_ ]?(\d{1,6})(?!\d)", re.IGNORECASE)
_SHIFTED = e.Notice(
    "trace",
    "The ranks' traces do not overlap in time, so they are shown as if they began together.",
)


def traces_in(folder: Path) -> list[Path]:
    """Logs and other files may lie beside them."""
    inner = (folder.glob(f"{'*/' * depth}{_ASCEND_OUTPUT}") for depth in range(3))
    outputs = [folder] if folder.resolve().name == _ASCEND_OUTPUT else itertools.chain(*inner)
    of_ascend = (
        next(filter(Path.is_file, (output / name for name in _ASCEND_FILES)), None)
        for output in outputs
    )
    if found := sorted(filter(None, of_ascend)):
        return found
    files = list(itertools.islice(filter(Path.is_file, folder.iterdir()), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise LiveprofError(f"{folder} has over {MAX_FILES:,} files. Name the traces in it.")
    kinds = {path: _kind_of(path) for path in sorted(files)}
    first = min(kinds.values(), default=len(_KINDS))
    return [path for path, kind in kinds.items() if kind == first < len(_KINDS)]


def unreadable_beside(traces: Sequence[Path]) -> list[str]:
    """A rank that has crashed leaves an empty or a cut file, which is named like the others."""

    def form(path: Path) -> str:
        return re.sub(r"\d+", "", path.name).removesuffix(".gz")

    forms, known = set(map(form, traces)), set(traces)
    others = (each for each in sorted(traces[0].parent.iterdir()) if each not in known)
    return [
        f"{each.name} is left out, since it is empty, cut short or no trace."
        for each in others
        if form(each) in forms and each.name not in _ASCEND_FILES
    ]


def _kind_of(path: Path) -> int:
    with path.open("rb") as file:
        start = Content(file).start()
    return next((kind for kind, fits in enumerate(_KINDS) if start and fits(start)), len(_KINDS))


def merged(paths: Sequence[Path], read: Callable[[Path], RecordingReader]) -> Iterator[Batch]:
    if len(paths) > MAX_RANKS:
        raise LiveprofError(
            f"That is {len(paths):,} traces, and a job has at most {MAX_RANKS} ranks."
        )
    readers: dict[int, RecordingReader] = {}
    for path in paths:
        reader = read(path)
        if (rank := _rank_of(reader, path)) in readers:
            raise LiveprofError(
                f"{readers[rank].name} and {path} are both of rank {rank}. Name one trace for each "
                "rank, or compare two runs with `liveprof diff`."
            )
        readers[rank] = reader
    starts = [reader.start for reader in readers.values()]
    is_shifted = max(starts) > min(reader.end for reader in readers.values())
    sources = itertools.count()
    streams = (
        _of_rank(reader, rank, sources, min(starts) - reader.start if is_shifted else 0)
        for rank, reader in sorted(readers.items())
    )
    return heapq.merge(*streams, key=lambda batch: batch.time)


def _rank_of(reader: RecordingReader, path: Path) -> int:
    if not (process := next((p for batch in reader.batches() for p in batch[e.Process]), None)):
        raise LiveprofError(f"{path} ends before anything was recorded.")
    if process.clock != "ns":
        raise LiveprofError(f"{path} is a simulation's trace, which only opens alone.")
    if process.rank is not None:
        return process.rank
    names = [path.name]
    if (folder := path.absolute().parent).name == _ASCEND_OUTPUT:
        folder = folder.parent
        names += (
            each.name.replace("profiler_info", "rank") for each in folder.glob("profiler_info_*")
        )
    if found := next(filter(None, map(_RANK.search, [*names, folder.name])), None):
        return int(found[1])
    raise LiveprofError(
        f"Several traces open as the ranks of one job, but {path} does not say which it is of. Put "
        "that in its name, as in rank3.json. Or name one, or compare two with `liveprof diff`."
    )


def _of_rank(
    reader: RecordingReader, rank: int, sources: Iterator[int], shift: int
) -> Iterator[Batch]:
    numbers: dict[int, int] = {}
    for batch in reader.batches():
        if batch.source not in numbers:
            numbers[batch.source] = next(sources)
        tables = dict(batch.tables)
        if e.Process in batch and not batch.source:
            tables[e.Process] = [each._replace(rank=rank) for each in batch[e.Process]]
        if e.Loss in batch:
            tables[e.Loss] = [e.Loss(f"Rank {rank}: {each.text}") for each in batch[e.Loss]]
        if shift and batch.keyframe and batch.keyframe.scope == e.PROBES_SCOPE:
            tables[e.Notice] = [*batch[e.Notice], _SHIFTED]
        yield replace(batch, source=numbers[batch.source], time=batch.time + shift, tables=tables)
