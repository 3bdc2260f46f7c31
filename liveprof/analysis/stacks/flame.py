"""Merges stacks into a tree, for the Flame tab and the exports."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from liveprof.analysis.model import phrases
from liveprof.analysis.model.basics import Period
from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.activities import Activity
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.model.snapshot import Snapshot
from liveprof.analysis.views.wall_time import doing_the_work
from liveprof.protocol.events.stacks import StackFrame
from liveprof.text import formatting

# Frames that only pass a call on. They make up half of a typical stack in PyTorch.
_PLUMBING = re.compile(
    r"/torch/nn/modules/module\.py:(_wrapped_call_impl|_call_impl|inner)$"
    r"|/threading\.py:(_bootstrap|_bootstrap_inner|run)$"
    r"|runpy(\.py|>):|<frozen importlib.*:(?!_find_and_load$)"
    r"|:(_?wrap(per|ped)\w*|decorate_\w+|_use_grad|\w+_wrapper|inner)$"
)
_SHOWN_BY_FRAMES = (Activity.OPS, Activity.PYTHON, Activity.NATIVE, Activity.COMPILE)


class Kind(Enum):
    USERS = "your code"
    LIBRARY = "library"
    OP = "op"
    WAIT = "wait"
    GROUP = "group"  # A worker, a thread or a span.


class Block(NamedTuple):
    """What one block of the graph stands for. A function has one for all its lines."""

    kind: Kind
    name: str
    file: str = ""
    first_line: int = 0


class Step(NamedTuple):
    block: Block
    line: int = 0


class Detail(Enum):
    USUAL = "without wrappers"
    OWN = "your code only"
    ALL = "every frame"


@dataclass(frozen=True)
class FlameOptions:
    is_by_thread: bool = False
    has_idle: bool = False
    detail: Detail = Detail.USUAL
    callers_of: Block | None = None


class Path(NamedTuple):
    steps: Sequence[Step]
    time: int
    source: int


ROOT = Block(Kind.GROUP, "all")
_DROPPED = Step(Block(Kind.WAIT, "[stack not read]"))
_NO_PYTHON = Step(Block(Kind.LIBRARY, "[native code]"))


class FlameNode:
    """Its children are only worked out if they are looked at, and most are too narrow for that."""

    def __init__(self, block: Block, paths: list[Path], depth: int = 0) -> None:
        self.block, self._paths, self._depth = block, paths, depth
        self.time = sum(each.time for each in paths)

    @functools.cached_property
    def children(self) -> dict[Block, "FlameNode"]:
        """The widest first."""
        paths: dict[Block, list[Path]] = defaultdict(list)
        for path in self._paths:
            if len(path.steps) > self._depth:
                paths[path.steps[self._depth].block].append(path)
        nodes = (FlameNode(block, own, self._depth + 1) for block, own in paths.items())
        return {each.block: each for each in sorted(nodes, key=lambda n: (-n.time, n.block[1:]))}

    @property
    def self_time(self) -> int:
        return self.time - sum(each.time for each in self.children.values())

    def along(self, blocks: Sequence[Block]) -> list["FlameNode"]:
        """This node and its descendants with these blocks, as far as they exist."""
        nodes = [self]
        for block in blocks:
            if not (child := nodes[-1].children.get(block)):
                break
            nodes.append(child)
        return nodes

    def hottest_line(self) -> tuple[int, int]:
        """The line of this function with the most time, and a source that runs it."""
        times: Counter[int] = Counter()
        for path in self._paths if self._depth else ():
            times[path.steps[self._depth - 1].line] += path.time
        line = max(sorted(times), key=times.__getitem__, default=0)
        return line, self._paths[-1].source if self._paths else 0

    def time_matching(self, words: Sequence[str]) -> int:
        return sum(
            path.time for path in self._paths if any(matches(s.block, words) for s in path.steps)
        )

    def widest_match(self, words: Sequence[str]) -> tuple[Block, ...] | None:
        """The blocks that lead from the root to it."""
        times: Counter[tuple[Block, ...]] = Counter()
        for steps, time, _ in self._paths:
            if depth := next((i for i, s in enumerate(steps, 1) if matches(s.block, words)), 0):
                times[tuple(each.block for each in steps[:depth])] += time
        return max(times, key=times.__getitem__, default=None)


class Flame(FlameNode):
    """The root."""

    def __init__(self, paths: list[Path], wall_time: int) -> None:
        super().__init__(ROOT, paths)
        self._wall_time = wall_time

    def share_of(self, time: int) -> float:
        """Of wall time, so threads that work side by side can pass 1."""
        return time / (self._wall_time or self.time or 1)


def matches(block: Block, words: Sequence[str]) -> bool:
    text = f"{block.name} {block.file}".casefold()
    return all(word in text for word in words)


def tree_of(snapshot: Snapshot, period: Period, options: FlameOptions) -> Flame:
    paths = list(paths_of(snapshot, period, options))
    if (callee := options.callers_of) is not None:
        paths = [each for path in paths if (each := _up_from(path, callee))]
    workers = doing_the_work(snapshot.processes)
    return Flame(paths, sum(each.metrics[period].sampled for each in workers))


def paths_of(snapshot: Snapshot, period: Period, options: FlameOptions) -> Iterator[Path]:
    has_several = sum(bool(each.metrics[period].sampled) for each in snapshot.processes) > 1
    for process in snapshot.processes:
        source = process.origin.source
        worker = [Step(Block(Kind.GROUP, snapshot.labels.get(source, "")))] * has_several
        thread_name = functools.cache(process.thread_name)
        for tid, stack, activity, time in process.metrics[period].samples:
            if options.has_idle or activity is not Activity.IDLE:
                steps = steps_of(stack, activity, options.detail)
                if options.is_by_thread:
                    steps = [*worker, Step(Block(Kind.GROUP, thread_name(tid))), *steps]
                yield Path(steps, time, source)


def steps_of(stack: Stack, activity: Activity, detail: Detail = Detail.ALL) -> list[Step]:
    """Outermost first: the span, the frames, the ops, and what it waits for."""
    frames = _steps_of_frames(stack.frames, detail)
    steps = [Step(Block(Kind.GROUP, f"span {stack.span}"))] if stack.span else []
    steps += frames
    steps += (Step(Block(Kind.OP, phrases.op_in_stack(each))) for each in stack.ops)
    if not (frames or stack.ops):
        steps.append(_NO_PYTHON if stack.is_read else _DROPPED)
    if activity not in _SHOWN_BY_FRAMES:
        steps.append(Step(Block(Kind.WAIT, f"[{activity.value}]")))
    return steps


@functools.lru_cache(1 << 15)
def _steps_of_frames(frames: tuple[StackFrame, ...], detail: Detail) -> Sequence[Step]:
    steps = [_step_of(each) for each in frames]
    if detail is Detail.ALL:
        return steps
    # A forked worker still has its parent's frames, and would look like a call from them.
    starts = [index for index, each in enumerate(steps) if _starts_worker(each.block)]
    steps = steps[max(starts, default=0) :]
    if detail is Detail.OWN:
        return [each for each in steps if each.block.kind is Kind.USERS] or steps[-1:]
    return [each for each in steps[:-1] if not _is_plumbing(each.block)] + steps[-1:]


def title_of(step: Step) -> str:
    """As py-spy writes a frame."""
    block = step.block
    location = formatting.location(block.file, step.line, has_folder=True)
    return f"{block.name} ({location})" if block.file else block.name


@functools.lru_cache(1 << 15)
def _step_of(frame: StackFrame) -> Step:
    kind = Kind.USERS if is_users_file(frame.file) else Kind.LIBRARY
    return Step(Block(kind, frame.qualified_name, frame.file, frame.first_line), frame.line)


@functools.lru_cache(1 << 14)
def _is_plumbing(block: Block) -> bool:
    function = block.name.rpartition(".")[2]
    return block.kind is Kind.LIBRARY and bool(_PLUMBING.search(f"{block.file}:{function}"))


def _starts_worker(block: Block) -> bool:
    return block.name.endswith("_bootstrap") and block.file.endswith("/multiprocessing/process.py")


def _up_from(path: Path, callee: Block) -> Path | None:
    blocks = [each.block for each in path.steps]
    return path._replace(steps=path.steps[blocks.index(callee) :: -1]) if callee in blocks else None
