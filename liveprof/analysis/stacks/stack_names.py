"""What the ids of one source's stacks stand for."""

from collections.abc import Iterator

from liveprof.analysis.model.names import Names
from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.activities import (
    BACKWARD_NODE,
    OPERATOR,
    Activity,
    is_checkpointing,
    purpose_of,
)
from liveprof.analysis.model.rows.kernels import GPU_WAITS, GRAPH_LAUNCH
from liveprof.analysis.model.rows.stacks import Stack
from liveprof.analysis.model.rows.steps import phases_in
from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import OpName, SourceLine
from liveprof.protocol.events.stacks import NO_FRAMES, StackFrame, StackNode
from liveprof.protocol.schema import Event

BRIEF_OPS = "(brief ops)"
MAX_DEPTH = 1200
MAX_NODES = 400_000  # One sampler defines a tenth of this.

_UNREAD = Stack(is_read=False)
_ANONYMOUS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>", "<lambda>")


class StackNames:
    """Definitions are only ever added, so `stack` may be called late and from any thread."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._frames: dict[int, StackFrame] = {}
        self._nodes: dict[int, StackNode] = {}
        self._cells = names.cells
        self._shown_frames: dict[int, StackFrame] = {}
        self._stacks: dict[int, Stack] = {}

    def add(self, batch: Batch) -> None:
        if max(len(self._nodes), len(self._frames)) < MAX_NODES:
            self._frames.update((each.id, each) for each in batch[StackFrame])
            self._nodes.update(
                (each.id, each) for each in batch[StackNode] if each.parent < each.id
            )
        if self._cells is not self._names.cells:
            self._cells, self._shown_frames, self._stacks = self._names.cells, {}, {}

    def definitions(self) -> list[Event]:
        return [*self._frames.values(), *self._nodes.values()]

    def stack(self, stack_id: int) -> Stack:
        if (known := self._stacks.get(stack_id)) is not None:
            return known
        nodes = list(self._path_to(stack_id))[::-1]
        is_whole = nodes[0].parent == NO_FRAMES if nodes else stack_id == NO_FRAMES
        if not is_whole or any(each.frame and each.frame not in self._frames for each in nodes):
            return _UNREAD
        stack = self._describe(nodes)
        # An op's name comes with the shim's next tick, which may be later than its first sample.
        if all(self._names.is_op_defined(each.op) for each in nodes if each.op):
            self._stacks[stack_id] = stack
        return stack

    def _path_to(self, stack_id: int) -> Iterator[StackNode]:
        for _ in range(MAX_DEPTH):
            if not (node := self._nodes.get(stack_id)):
                return
            yield node
            stack_id = node.parent

    def _describe(self, nodes: list[StackNode]) -> Stack:
        frames = tuple(self._frame(each.frame) for each in nodes if each.frame)
        calls = [self._names.op(each.op) for each in nodes if self._names.is_op_defined(each.op)]
        is_blurred = bool(nodes) and not (nodes[-1].frame or nodes[-1].op)
        purposes = [each for frame in frames if (each := purpose_of(frame.file, frame.function))]
        place, is_compiling = _place_in(frames), Activity.COMPILE in purposes
        is_importing = any(each.file.startswith("<frozen importlib") for each in frames)
        phase, label = phases_in(frames)
        return Stack(
            span=next((each.name for each in calls if each.kind == "span"), None),
            frames=frames,
            ops=_ops_among([each for each in calls if each.kind == "op"], is_blurred=is_blurred),
            place=place,
            purpose=Activity.COMPILE if is_compiling else next(iter(purposes), None),
            is_starting_up=is_compiling or is_importing,
            is_checkpointing=is_checkpointing(frames, place),
            phase=phase,
            label=label,
            is_blurred=is_blurred,
        )

    def _frame(self, frame_id: int) -> StackFrame:
        if (shown := self._shown_frames.get(frame_id)) is None:
            frame = self._frames[frame_id]
            shown = frame._replace(id=0, file=self._names.file(frame.file))
            self._shown_frames[frame_id] = shown
        return shown


def _ops_among(calls: list[OpName], *, is_blurred: bool) -> tuple[str, ...]:
    """Labels are left out, since it is not known between which frames they lie.

    So are the calls inside one of PyTorch's, which only show while that is traced. CUDA's own calls
    and fused kernels always show.
    """
    if calls and (calls[-1].name in (*GPU_WAITS, GRAPH_LAUNCH) or calls[-1].engine == "inductor"):
        return (*_ops_among(calls[:-1], is_blurred=is_blurred), calls[-1].name)
    ops: list[str] = []
    for call in calls:
        if call.engine == "pytorch" and call.name.startswith(BACKWARD_NODE):
            return (*ops, call.name)
        if call.engine == "pytorch" and OPERATOR.fullmatch(call.name):
            return (*ops, BRIEF_OPS if is_blurred else call.name)
        if call.engine not in ("pytorch", "nvtx"):
            ops.append(call.name)
    return tuple(ops)


def _place_in(frames: tuple[StackFrame, ...]) -> SourceLine | None:
    if not frames:
        return None
    users = [each for each in frames if is_users_file(each.file)]
    own, innermost = (users or frames)[-1], frames[-1]
    named = (
        each
        for each in reversed(frames)
        if each.file == own.file and each.function not in _ANONYMOUS
    )
    place = SourceLine(0, own.file, own.line, next(named, own).function)
    if own is innermost:
        return place
    return SourceLine(*place[:4], innermost.file, innermost.line, innermost.function)
