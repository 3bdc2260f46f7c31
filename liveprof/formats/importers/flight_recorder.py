"""The dumps of PyTorch's flight recorder, as pickles or as JSON: one file for each rank."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from liveprof.errors import LiveprofError
from liveprof.formats.content import Content
from liveprof.formats.importers import plain_pickle
from liveprof.formats.importers.stream import Stream
from liveprof.formats.progress import Progress
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import collectives
from liveprof.protocol.events import core as e
from liveprof.protocol.events.collectives import Entry, PendingCollective, ProcessGroup
from liveprof.protocol.schema import STACKS_SCOPE, Event
from liveprof.text.decoding import text_of

MAX_SIZE = 64 << 20
MAX_RANKS = 512
MAX_RANKS_TEXT = 1 << 20
MAX_FOLDERS = 64
MAX_ENTRIES = 100_000
INPUTS_COMPARED = 16

_RANK = re.compile(r"(\d{1,6})\D*$")
_KEYS = re.compile(rb"pg_config|pg_status|collective_seq_id")
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Name = Annotated[str, msgspec.Meta(max_length=1024)]


class _Entry(msgspec.Struct):
    process_group: tuple[_Name, _Name]
    profiling_name: _Name
    collective_seq_id: _Count
    is_p2p: bool = False
    state: str = ""
    retired: bool = False
    time_created_ns: _Count = 0
    # Only those of unfinished entries are looked into.
    input_sizes: object = None
    input_dtypes: object = None


class _Group(msgspec.Struct):
    desc: _Name = ""
    ranks: Annotated[str, msgspec.Meta(max_length=1 << 20)] = ""


class _Dump(msgspec.Struct):
    pg_config: Annotated[dict[_Name, _Group], msgspec.Meta(max_length=4096)]
    entries: Annotated[list[_Entry], msgspec.Meta(max_length=MAX_ENTRIES)] = []


def recognises(start: bytes) -> bool:
    is_json = re.match(
        rb'(\xef\xbb\xbf)?\s*\{\s*"(comm_lib_version|entries|nccl_\w+|pg_\w+|version)"', start
    )
    return bool((is_json or plain_pickle.is_pickle(start)) and _KEYS.search(start))


def batches(stream: Stream) -> Iterator[Batch]:
    """Of one rank alone."""
    dump = _load(stream)
    return _batches_of({_rank_in(Path(stream.name)) or 0: (stream.name, dump)})


def dumps_in(folder: Path) -> list[Path]:
    """Those in the folder, or else in the one folder within it that has any."""
    if paths := _dumps_directly_in(folder):
        return paths
    inner = itertools.islice(filter(Path.is_dir, folder.iterdir()), MAX_FOLDERS)
    jobs = sorted(filter(None, map(_dumps_directly_in, inner)))
    if len(jobs) > 1:
        raise LiveprofError(
            f"{folder} has dumps of several jobs. Name one, as {jobs[0][0].parent}."
        )
    return jobs[0] if jobs else []


def _dumps_directly_in(folder: Path) -> list[Path]:
    """Logs and other files may lie beside them."""
    return sorted(filter(is_dump, folder.iterdir()))


def is_dump(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return recognises(Content(file).start())


def batches_of_job(paths: list[Path], progress: Progress) -> Iterator[Batch]:
    if len(paths) > MAX_RANKS:
        raise LiveprofError(f"{paths[0].parent} has dumps of over {MAX_RANKS} ranks.")
    dumps: dict[int, tuple[str, _Dump]] = {}
    for index, path in enumerate(paths):
        progress("Reading", index / len(paths))
        if (rank := _rank_in(path)) is None:
            raise LiveprofError(f"The name of {path} does not end with its rank, as in trace_3.")
        if rank in dumps:
            raise LiveprofError(
                f"{dumps[rank][0]} and {path} are both of rank {rank}. Keep one job in a folder."
            )
        with path.open("rb") as file:
            dumps[rank] = (str(path), _load(Stream(str(path), Content(file).blocks())))
    return _batches_of(dumps)


def _rank_in(path: Path) -> int | None:
    found = _RANK.search(path.name)
    return int(found[1]) if found else None


def _load(stream: Stream) -> _Dump:
    content, name = stream.whole(MAX_SIZE, "one dump"), stream.name
    try:
        if plain_pickle.is_pickle(content):
            return msgspec.convert(plain_pickle.loads(content, name), _Dump)
        return msgspec.json.decode(text_of(content), type=_Dump)
    except (msgspec.DecodeError, RecursionError) as error:
        raise LiveprofError(
            f"{name} is not a whole dump of the flight recorder: {error}."
        ) from None


def _batches_of(dumps: dict[int, tuple[str, _Dump]]) -> Iterator[Batch]:
    times = (entry.time_created_ns for _, dump in dumps.values() for entry in dump.entries)
    time = max(times, default=0)
    for source, (rank, (name, dump)) in enumerate(sorted(dumps.items())):
        process = e.Process("", 0, 0, 0, f"flight recorder {Path(name).name}", rank)
        yield Batch.of(source, time, [e.Keyframe(e.PROCESS_SCOPE), process])
        yield Batch.of(source, time, [e.Keyframe(e.PROBES_SCOPE), e.Engine("pytorch", None)])
        yield Batch.of(source, time, [e.Keyframe(STACKS_SCOPE), *_summary_of(dump, max(dumps))])
        yield Batch.of(source, time, [e.Ended("detach")])


def _summary_of(dump: _Dump, last_rank: int) -> Iterator[Event]:
    # In a pickle, any number of groups can share one long list.
    if sum(len(each.ranks) for each in dump.pg_config.values()) > MAX_RANKS_TEXT:
        raise LiveprofError("The groups of a dump list over 1 MiB of ranks, which is the limit.")
    all_ranks = range(min(last_rank, MAX_RANKS) + 1)
    groups = {
        name: ProcessGroup(name, each.desc, tuple(map(int, re.findall(r"\d{1,9}", each.ranks))))
        for name, each in dump.pg_config.items()
    }
    # Gloo does not list its groups, so a group is taken to have all the ranks.
    for name, description in {each.process_group for each in dump.entries}:
        groups.setdefault(name, ProcessGroup(name, description, tuple(all_ranks)))
    return collectives.summary_of(sorted(groups.values()), map(_entry_of, dump.entries))


def _entry_of(entry: _Entry) -> Entry:
    # NCCL also retires what has timed out, and Gloo never marks anything as completed.
    is_gloos = not entry.profiling_name.startswith("nccl:")
    is_finished = entry.state == "completed" or (entry.retired and is_gloos)
    inputs = "" if is_finished else _inputs_of(entry)
    group, sequence, name = entry.process_group[0], entry.collective_seq_id, entry.profiling_name
    return Entry(PendingCollective(group, sequence, name, entry.is_p2p, inputs, None), is_finished)


def _inputs_of(entry: _Entry) -> str:
    if not (isinstance(entry.input_sizes, list) and isinstance(entry.input_dtypes, list)):
        return ""
    pairs = zip(entry.input_dtypes[:INPUTS_COMPARED], entry.input_sizes, strict=False)
    return " ".join(
        f"{dtype[:32]}{[size for size in sizes[:16] if isinstance(size, int)]}"
        for dtype, sizes in pairs
        if isinstance(dtype, str) and isinstance(sizes, list)
    )
