"""Folded stacks, as `py-spy record --format raw` and `stackcollapse-perf.pl` write them."""

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator

from liveprof.analysis.model.rows.stacks import EARLIER_THREADS
from liveprof.errors import LiveprofError
from liveprof.formats.importers.calls.frame_names import MAX_NAME, frame_named
from liveprof.formats.importers.calls.stack_counter import MAX_DEPTH, MAX_STACKS, StackTree
from liveprof.formats.importers.stream import Stream
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events import stacks as s
from liveprof.protocol.schema import STACKS_SCOPE, Event
from liveprof.text import formatting
from liveprof.text.decoding import text_of

LINES_SEARCHED = 200
MILLISECOND = 1_000_000
MOST_SAMPLES = 10**8  # Counts that add up to more are weights, such as perf's cycles.
MAX_TOTAL = 2**60

_LINE = re.compile(r"(?P<stack>.*[^\s;])[ \t](?P<count>\d{1,18})(?:\.0+)?")
_WITH_ANY_NUMBER = re.compile(r"(?P<stack>.*[^\s;])[ \t]\d[\d.,]*")
_SECOND_COUNT = re.compile(r"[ \t]\d+$")
_PYTHON_FRAME = re.compile(r"\.py(:\d+)?\)")


def recognises(start: bytes) -> bool:
    lines = [each.strip() for each in text_of(start).splitlines()[:LINES_SEARCHED] if each.strip()]
    stacks = [found["stack"] for found in map(_WITH_ANY_NUMBER.fullmatch, lines) if found]
    return 2 * len(stacks) >= len(lines) and any(
        re.search(r";[^;]*[^\W\d]", each[-200:]) or _PYTHON_FRAME.search(each) for each in stacks
    )


def batches(stream: Stream) -> Iterator[Batch]:
    counts, losses = _read(stream, tree := StackTree())
    if not 0 < counts.total() < MAX_TOTAL:
        raise LiveprofError(f"The counts in {stream.name} add up to {counts.total():,}.")
    unit = MILLISECOND if counts.total() <= MOST_SAMPLES else 1
    duration = counts.total() * unit
    notice = e.Notice(
        "trace",
        f"Folded stacks have counts and no times. Each count is shown as "
        f"{formatting.duration(unit)}, so only the shares are real.",
    )
    process = e.Process("", 0, 0, 0, os.path.basename(stream.name))
    # They belong to no thread, since it is not known whether one was running or waiting.
    times = [s.StackTime(EARLIER_THREADS, stack, s.PYTHON, n * unit) for stack, n in counts.items()]
    keyframes: dict[str, list[Event]] = {
        e.PROCESS_SCOPE: [process],
        e.PROBES_SCOPE: [notice],
        STACKS_SCOPE: [],
    }
    for scope, events in keyframes.items():
        yield Batch.of(0, 0, [e.Keyframe(scope), *events])
    yield Batch.of(0, duration, [*tree.take_tick(duration), *times])
    yield Batch.of(0, duration, [*losses, e.Ended("detach")])


def _is_title(line: str) -> bool:
    """One may end in a number. A stack of a single frame has no space, unless before a bracket."""
    return not re.search(r"[;(\[<:]", line) and len(line.split()) > 2


def _read(stream: Stream, tree: StackTree) -> tuple[Counter[int], list[e.Loss]]:
    numbers = itertools.count(1)
    frame_of = functools.cache(lambda name: frame_named(next(numbers), name))
    counts: Counter[int] = Counter()
    stack_count = with_two_counts = bad_count = first_bad = 0
    lines = (line.strip() for line in stream.lines() if line is not None)
    first = next(lines, "")
    for number, line in enumerate(itertools.chain(["" if _is_title(first) else first], lines), 1):
        if not (found := _LINE.fullmatch(line)):
            is_bad = bool(line) and not line.startswith("#") and bool(counts or ";" in line)
            bad_count, first_bad = bad_count + is_bad, first_bad or number * is_bad
            continue
        names, stack = found["stack"].split(";"), s.NO_FRAMES
        for name in filter(None, map(str.strip, names[:MAX_DEPTH])):
            stack = tree.child(stack, frame_of(name[:MAX_NAME]))
        if tree.shortened or len(names) > MAX_DEPTH:
            raise LiveprofError(
                f"{stream.name}, line {number}: the limits are {MAX_DEPTH:,} frames in a stack, "
                f"and {MAX_STACKS:,} blocks in the flame graph."
            )
        counts[stack] += int(found["count"])
        stack_count += 1
        with_two_counts += bool(_SECOND_COUNT.search(names[-1][-32:]))
    if with_two_counts == stack_count > 1:
        raise LiveprofError(
            f"{stream.name} seems to have two counts on each line, as `difffolded.pl` writes. Give "
            "the two files that it was made from to `liveprof diff`. If the first number is part "
            "of a name, join it to that."
        )
    bad = formatting.counted(bad_count, "line")
    text = f"{bad} had no stack with a whole number after it, the first being line {first_bad}."
    return counts, [e.Loss(text)] * bool(bad_count)
