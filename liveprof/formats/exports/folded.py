"""Folded stacks, for flamegraph.pl and speedscope. The counts are milliseconds."""

from collections import Counter
from typing import BinaryIO

from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.stacks import flame
from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress
from liveprof.formats.recording.reader import RecordingReader
from liveprof.text import formatting

_MILLISECOND = 1_000_000


def write(
    reader: RecordingReader,
    snapshot: Snapshot,
    file: BinaryIO,
    progress: Progress,
    *,
    has_idle: bool = False,
) -> None:
    """With idle time, stacks begin with their thread, since most threads are idle somewhere."""
    snapshot = snapshot.in_real_time
    if not snapshot.rows(Period.TOTAL, lambda metrics: metrics.samples):
        raise LiveprofError(f"{reader.name} has no samples of Python's stacks.")
    options = flame.FlameOptions(is_by_thread=has_idle, has_idle=has_idle, detail=flame.Detail.ALL)
    times: Counter[str] = Counter()
    for steps, time, _ in flame.paths_of(snapshot, Period.TOTAL, options):
        titles = (formatting.printable(flame.title_of(each)).replace(";", ",") for each in steps)
        times[";".join(titles)] += time
    if not times:
        raise LiveprofError(f"Every thread in {reader.name} was idle. Try --format folded-all.")
    for stack, time in sorted(times.items()):
        file.write(f"{stack} {max(round(time / _MILLISECOND), 1)}\n".encode())
