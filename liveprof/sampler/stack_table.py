"""Gives each stack an id, and keeps the definitions that have yet to be sent."""

from collections.abc import Sequence
from dataclasses import astuple

from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.activities import Activity, purpose_of
from liveprof.cpython.stacks import Frame
from liveprof.protocol.events.stacks import NO_FRAMES, StackFrame, StackNode
from liveprof.protocol.schema import Event

# A long compile can show any number of stacks. Past the first limit, new ones are shortened to the
# frames that findings need. Past the second, they end at their last known node.
WHOLE_NODES, MAX_NODES = 24_000, 40_000


class StackTable:
    """`first_id` keeps the ids apart from those of an earlier sampler of the same source."""

    def __init__(self, first_id: int) -> None:
        self._first_id = first_id + NO_FRAMES + 1
        self._frames: dict[Frame, int] = {}
        self._nodes: dict[tuple[int, Frame | int], int] = {}  # By the parent, and a frame or an op.
        self._definitions: list[Event] = []
        self.shortened = 0

    def id_of(self, span: int, frames: Sequence[Frame], ops: Sequence[int]) -> int:
        """`frames` are innermost first, and `ops` outermost first."""
        spans = [span] if span else []
        stack, is_whole = self._follow([*spans, *reversed(frames), *ops], WHOLE_NODES)
        if is_whole:
            return stack
        self.shortened += 1
        return self._follow([*spans, *_essential(frames), *ops], MAX_NODES)[0]

    def take_definitions(self) -> list[Event]:
        definitions, self._definitions = self._definitions, []
        return definitions

    def _follow(self, steps: Sequence[Frame | int], limit: int) -> tuple[int, bool]:
        nodes, stack = self._nodes, NO_FRAMES
        for step in steps:
            if (child := nodes.get((stack, step))) is None:
                if len(nodes) >= limit:
                    return stack, False
                child = nodes[stack, step] = self._first_id + len(nodes)
                frame, op = (0, step) if isinstance(step, int) else (self._frame_id(step), 0)
                self._definitions.append(StackNode(child, stack, frame, op))
            stack = child
        return stack, True

    def _frame_id(self, frame: Frame) -> int:
        if frame not in self._frames:
            self._frames[frame] = self._first_id + len(self._frames)
            self._definitions.append(StackFrame(self._frames[frame], *astuple(frame)))
        return self._frames[frame]


def _essential(frames: Sequence[Frame]) -> list[Frame]:
    """Outermost first: the user's, the first that shows each purpose, and the innermost."""
    kept: list[Frame] = []
    purposes: set[Activity | None] = {None}
    for frame in reversed(frames[1:]):
        purpose = purpose_of(frame.file, frame.function)
        if is_users_file(frame.file) or purpose not in purposes:
            kept.append(frame)
            purposes.add(purpose)
    return [*kept, *frames[:1]]
