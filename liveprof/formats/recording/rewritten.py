"""Gets the stream back from a recording that another MCAP tool has rewritten.

Such a tool may have numbered, packed and ordered the messages anew, mixed them with others, and
left some out. So they are found by their topics, put in the order of time, and checked for gaps.
"""

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import BinaryIO

from liveprof.errors import LiveprofError
from liveprof.formats.progress import Progress
from liveprof.formats.recording import Channel
from liveprof.formats.recording.any_mcap import AnyMcap, Message
from liveprof.formats.sorting import Sorter
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch
from liveprof.protocol.events import core as e
from liveprof.protocol.events.request_log import RequestBlock
from liveprof.text import formatting, times

# A file of another program's is refused after this much, and not after its gigabytes.
FOREIGN_BYTES_SEARCHED = 256 << 20
FOREIGN_MESSAGES_SEARCHED = 1_000_000

_TOPICS = {each.name.lower(): each for each in Channel}
# The order of the batches of one moment. A later keyframe has that moment's changes in its totals.
_FIRST_KEYFRAME, _CHANGE, _KEYFRAME, _CAPTURE, _ENDING = range(5)


def batches(file: BinaryIO, name: str, progress: Progress) -> Iterator[Batch]:
    with tempfile.TemporaryFile() as spool:
        mcap, stream = AnyMcap(file, name), _Stream(name, spool)
        for message in mcap.messages(progress):
            stream.add(message)
        problems = []
        if damaged := mcap.damaged + stream.damaged:
            problems.append(
                f"{formatting.counted(damaged, 'damaged part')} of the file could not be read."
            )
        if not mcap.is_whole:
            problems.append(
                "The file was cut short or damaged, and what follows that place is lost."
            )
        stream.check((each.topic for each in mcap.channels.values()), problems)
        gaps, notices = _Gaps(), stream.notices()
        for batch in stream.in_order(progress):
            gaps.add(batch)
            if notices and batch.keyframe and batch.keyframe.scope == e.PROBES_SCOPE:
                batch = replace(
                    batch, tables={**batch.tables, e.Notice: [*batch[e.Notice], *notices]}
                )
            yield batch
        if problems := [*problems, *gaps.problems()]:
            yield Batch.of(batch.source, batch.time, map(e.Loss, problems))


def _channel_of(topic: str) -> Channel | None:
    """A tool that merges files may put a prefix in front."""
    return _TOPICS.get(topic.rpartition("/")[2])


class _Stream:
    """Keeps liveprof's own messages in a file, until all have been seen."""

    def __init__(self, name: str, spool: BinaryIO) -> None:
        self._name, self._spool = name, spool
        self._places = Sorter()
        self._first_keyframes: dict[tuple[int, str], int] = {}  # By source and scope.
        self._processes: dict[int, tuple[str, int, int]] = {}
        self._foreign: Counter[str] = Counter()
        self._foreign_bytes = 0
        self._other_encoding: str | None = None
        self.damaged = 0

    def add(self, message: Message) -> None:
        channel = message.channel
        if channel and not (_channel_of(channel.topic) and channel.message_encoding == "msgpack"):
            if _channel_of(channel.topic):
                self._other_encoding = channel.message_encoding
            self._add_foreign(channel.topic, len(message.data))
            return
        try:
            content = codec.unpack(message.data)
            if "batches" not in content:  # Checkpoints are made anew, from what is really there.
                self._add_batch(codec.decode_batch(content), message.data)
        except codec.ProtocolError:
            self.damaged += 1

    def _add_foreign(self, topic: str, size: int) -> None:
        self._foreign[topic] += 1
        self._foreign_bytes += size
        if not self._places.count and (
            self._foreign_bytes > FOREIGN_BYTES_SEARCHED
            or self._foreign[topic] > FOREIGN_MESSAGES_SEARCHED
        ):
            self.check(self._foreign, [])

    def _add_batch(self, batch: Batch, data: bytes) -> None:
        for process in batch[e.Process]:
            identity = (process.host, process.pid, process.started)
            if self._processes.setdefault(batch.source, identity) != identity:
                raise LiveprofError(
                    f"{self._name} has several recordings merged into it, and their processes "
                    "cannot be told apart. Open each recording by itself."
                )
        scope = batch.keyframe.scope if batch.keyframe else None
        if scope is not None:
            first = self._first_keyframes.get((batch.source, scope), batch.time)
            self._first_keyframes[batch.source, scope] = min(first, batch.time)
        rank = _ENDING if e.Ended in batch else _CAPTURE if e.Capture in batch else _CHANGE
        place = (self._spool.tell(), len(data))
        self._places.add((batch.time, batch.source, _KEYFRAME if scope else rank, scope, place))
        self._spool.write(data)

    def check(self, topics: Iterable[str], problems: list[str]) -> None:
        """Refuses a file that has nothing to show."""
        topics = list(topics)
        if self._first_keyframes:
            return
        if self._other_encoding is not None:
            cause = (
                f"has its messages in {self._other_encoding[:20]!r}, and liveprof's are in "
                "msgpack. Open the recording that it was made from."
            )
        elif self._places.count:
            cause = (
                "has no messages of the topic `keyframes`, which name all that the others count. "
                "Rewrite it with that topic, and with its start."
            )
        elif problems:
            cause = "has no message that can be read."
        elif any(map(_channel_of, topics)):
            cause = "has no messages left of the topics `changes` and `keyframes`."
        else:
            found = (
                f" It has the topics {formatting.quoted(topics)}."
                if topics
                else " It has no topics."
            )
            cause = f"is an MCAP file, but not one that liveprof wrote.{found}"
        raise LiveprofError(" ".join([self._name, cause, *problems]))

    def notices(self) -> list[e.Notice]:
        text = (
            f"The file has {formatting.counted(self._foreign.total(), 'message')} "
            "of other topics than "
            f"liveprof's, not shown: {formatting.quoted(self._foreign)}."
        )
        return [e.Notice("topics", text)] if self._foreign else []

    def in_order(self, progress: Progress) -> Iterator[Batch]:
        done = 0
        for (time, source), places in itertools.groupby(self._places, itemgetter(0, 1)):
            ranked = [
                (
                    _FIRST_KEYFRAME if self._first_keyframes.get((source, scope)) == time else rank,
                    place,
                )
                for _, _, rank, scope, place in places
            ]
            # A file that was merged with a copy of itself has each message twice.
            for data in dict.fromkeys(self._read(*place) for _, place in sorted(ranked)):
                yield codec.decode_batch(codec.unpack(data))
            done += len(ranked)
            progress("Sorting", done / self._places.count)

    def _read(self, offset: int, length: int) -> bytes:
        self._spool.seek(offset)
        return self._spool.read(length)


class _Gaps:
    """Finds what has been filtered out, from what is left."""

    def __init__(self) -> None:
        self._start: int | None = None
        self._scopes: set[tuple[int, str]] = set()  # Those that have had a keyframe, by source.
        self._last_ticks: dict[int, int] = {}
        self._has_changes = self._lacks_keyframe = False
        self._gaps = self._first_gap = self._calls_listed = self._calls_captured = 0

    def add(self, batch: Batch) -> None:
        self._start = batch.time if self._start is None else self._start
        self._calls_listed += sum(len(each.ops) for each in batch[e.Calls])
        self._calls_captured += sum(each.calls for each in batch[e.Capture])
        if batch.keyframe:
            self._scopes.add((batch.source, batch.keyframe.scope))
        else:
            self._has_changes |= e.Calls not in batch and RequestBlock not in batch
            for kind, scope in ((e.Tick, e.HOOKS_SCOPE), (e.ProcessTimes, e.PROCESS_SCOPE)):
                self._lacks_keyframe |= kind in batch and (batch.source, scope) not in self._scopes
        for tick in batch[e.Tick][:1]:
            last = self._last_ticks.get(batch.source)
            self._last_ticks[batch.source] = batch.time
            # A tick covers the time since the last, but for a short wait after a keyframe.
            is_late = last is not None and batch.time - last > 1.5 * tick.duration > 0
            if is_late and not batch.keyframe:
                self._first_gap = (
                    self._first_gap if self._gaps else batch.time - tick.duration - self._start
                )
                self._gaps += 1

    def problems(self) -> Iterator[str]:
        if not self._has_changes:
            yield "The file has no messages of the topic `changes`, so most counts are missing."
        if self._lacks_keyframe:
            yield "The recording's first messages are missing, with what they counted and named."
        if self._gaps:
            yield (
                f"Messages are missing in {formatting.counted(self._gaps, 'place')}, first before "
                f"{times.offset(self._first_gap)}, so totals may be low."
            )
        if self._calls_listed < self._calls_captured:
            missing = formatting.counted(self._calls_captured - self._calls_listed, "captured call")
            yield f"The topic `calls` lacks {missing}."
