"""One list of where a job's wall time goes: ops, Python's functions and waits together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liveprof.analysis.model import phrases
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.ops import OpRow
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.model.rows.steps import Phase
from liveprof.analysis.model.snapshot import Metrics
from liveprof.analysis.stacks.hot_places import hot_places
from liveprof.protocol.events.core import OPTIMIZER_MODULE, SourceLine
from liveprof.text import formatting

OPTIMIZER, REST = "optimizer", "idle or unseen"
LEAST_REST = 0.02

_INDEX = re.compile(r"(?<=\.)\d+(?=\.)")
_TITLES = {
    Activity.GC: "collect garbage",
    Activity.GIL_WAIT: "wait for the GIL",
    Activity.DATA_WAIT: "wait for data",
    Activity.GPU_WAIT: "wait for the GPU",
    Activity.COLLECTIVE: "wait for ranks",
    Activity.IO: "wait for I/O",
}


class Part(NamedTuple):
    name: str
    share: float  # Of wall time.
    op: OpRow | None = None
    place: SourceLine | None = None

    @property
    def where(self) -> str:
        """Its place, or the module that most of its op's time is for."""
        if self.place:
            return formatting.place(self.place, with_library=False)
        modules = [m for m in (self.op.modules if self.op else ()) if m.name != OPTIMIZER_MODULE]
        if not modules:
            return ""
        folded: Counter[str] = Counter()
        for each in modules:
            folded[_INDEX.sub("*", each.name)] += each.self_time
        # One block is only named if it has more time than all the others together.
        is_alone = 2 * modules[0].self_time > folded.total()
        path = modules[0].name if is_alone else folded.most_common(1)[0][0]
        # The layers of a bare nn.Sequential have numbers for names, which would read as lines.
        return f"module {path}" if path[:1].isdigit() else path


def parts_of(ops: Sequence[OpRow], processes: Sequence[Metrics]) -> list[Part]:
    """The largest first. The shares of `ops` must be of wall time already."""
    parts, of_optimizer = [], 0.0
    is_sampled = any(each.sampled for each in processes)
    for op in ops:
        # A label's own time is Python's or a wait, which the samples tell more of.
        if op.device == "cpu" and not (is_sampled and op.is_label):
            time = sum(each.self_time for each in op.modules if each.name == OPTIMIZER_MODULE)
            of_optimizer += (share := op.share * time / (op.self_time or 1))
            parts.append(Part(phrases.op_in_stack(phrases.op_title(op)), op.share - share, op))
    place = None
    for part in _parts_of_samples(processes):
        if part.name == OPTIMIZER:
            of_optimizer, place = of_optimizer + part.share, place or part.place
        else:
            parts.append(part)
    parts += [Part(OPTIMIZER, of_optimizer, place=place)] * bool(of_optimizer)
    rest = 1 - sum(each.share for each in parts)
    parts.sort(key=lambda each: -each.share)
    return parts + [Part(REST, rest)] * (bool(parts) and rest >= LEAST_REST)


def _parts_of_samples(processes: Sequence[Metrics]) -> Iterator[Part]:
    times: dict[str, list[tuple[Stack, int]]] = defaultdict(list)
    for _, stack, activity, time in (each for metrics in processes for each in metrics.samples):
        if name := _name_of(stack, activity):
            times[name].append((stack, time))
    wall_time = sum(each.sampled for each in processes)
    for name, own in times.items():
        yield from (Part(name, time / wall_time, place=place) for place, time in hot_places(own))


def _name_of(stack: Stack, activity: Activity) -> str | None:
    if activity is Activity.OPS:
        return None
    if activity is Activity.IDLE and stack.phase is not Phase.DATA:
        return None
    if activity in _TITLES or activity is Activity.COMPILE:
        return _TITLES.get(activity, activity.value)
    by_phase = {Phase.OPTIMIZER: OPTIMIZER, Phase.DATA: "load data"}
    if stack.phase is Phase.BACKWARD and activity is Activity.NATIVE:
        return "autograd"
    return by_phase.get(stack.phase or Phase.OTHER, activity.value)
