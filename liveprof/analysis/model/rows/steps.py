"""The phases of a training step, and which of them a stack is in."""

import functools
import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from liveprof.analysis.model.places import is_users_file
from liveprof.analysis.model.rows.ops import SpanRow
from liveprof.protocol.events.stacks import StackFrame


class Phase(Enum):
    DATA = "data"
    FORWARD = "forward"
    BACKWARD = "backward"
    OPTIMIZER = "optimizer"
    OTHER = "other"


class Step(NamedTuple):
    span: SpanRow
    phases: Mapping[Phase, float] | None  # Shares of wall time. Only PyTorch has them.
    is_on_gpu: bool = False  # They divide the GPUs' time, and not the host's.


class _Mark(Enum):
    EVALUATION = auto()
    LOADER_LABEL = auto()
    DATA = auto()
    BACKWARD = auto()
    FORWARD = auto()
    OPTIMIZER_LABEL = auto()
    OPTIMIZER = auto()
    CLOSURE = auto()


# Each is matched with "FILE:FUNCTION", and the first that fits counts.
_ANYONES = {
    _Mark.LOADER_LABEL: r"/torch/utils/data/dataloader\.py:__next__$",
    _Mark.DATA: r"/torch/utils/data/|/accelerate/data_loader\.py:",
    _Mark.EVALUATION: r"/transformers/trainer\w*\.py:evaluat|/loops/evaluation_loop\.py:",
    _Mark.BACKWARD: r"/torch/(_tensor|autograd/\w+)\.py:(backward|grad)$",
    _Mark.FORWARD: r"/torch/nn/(modules/module\.py:_call_impl$|functional\.py:)|:compute_loss$",
    _Mark.OPTIMIZER_LABEL: r"/torch/optim/optimizer\.py:(wrapper|zero_grad)$",
    _Mark.OPTIMIZER: r"/torch/optim/|/amp/grad_scaler\.py:(step|unscale_|update)$|:zero_grad$",
    _Mark.CLOSURE: r":_?(wrap_)?closure$",
}
_USERS = {
    _Mark.DATA: r":(get|next|load|make|sample)_batch$",
    _Mark.EVALUATION: r":_?(run_)?(evaluate|validate|eval|validation)(_\w+)?$",
    _Mark.FORWARD: r":(forward|training_step)$",
}
_BY_PRIORITY = (
    (_Mark.EVALUATION, Phase.OTHER),
    (_Mark.LOADER_LABEL, Phase.DATA),
    (_Mark.DATA, Phase.DATA),
    (_Mark.BACKWARD, Phase.BACKWARD),
    (_Mark.FORWARD, Phase.FORWARD),
    (_Mark.CLOSURE, Phase.OTHER),  # Lightning runs its whole step inside the optimizer's.
    (_Mark.OPTIMIZER_LABEL, Phase.OPTIMIZER),
    (_Mark.OPTIMIZER, Phase.OPTIMIZER),
)


def phases_in(frames: Sequence[StackFrame]) -> tuple[Phase | None, Phase | None]:
    """The phase that the frames show, and the phase of the label that they lie within."""
    marks = {_mark_of(each.file, each.function) for each in frames}
    phase = next((phase for mark, phase in _BY_PRIORITY if mark in marks), None)
    if _Mark.LOADER_LABEL in marks:
        return phase, Phase.DATA
    return phase, Phase.OPTIMIZER if _Mark.OPTIMIZER_LABEL in marks else None


@functools.lru_cache(1 << 14)
def _mark_of(file: str, function: str) -> _Mark | None:
    patterns = [*_ANYONES.items(), *(_USERS.items() if is_users_file(file) else ())]
    return next((mark for mark, each in patterns if re.search(each, f"{file}:{function}")), None)
