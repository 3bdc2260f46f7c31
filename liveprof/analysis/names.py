from liveprof.protocol.batch import Batch
from liveprof.protocol.events import PAST_THE_LIMIT, Event, Line, ModuleName, OpName


class Names:
    """What a source's ids stand for. In a damaged recording, some may never be defined."""

    def __init__(self) -> None:
        self._ops: dict[int, OpName] = {}
        self._modules: dict[int, str] = {}
        self._lines: dict[int, Line] = {}
        self.past_the_limit: set[int] = set()

    def add(self, batch: Batch) -> None:
        self._ops.update((op.id, op) for op in batch[OpName])
        self.past_the_limit.update(op.id for op in batch[OpName] if op.name == PAST_THE_LIMIT)
        self._modules.update((module.id, module.path) for module in batch[ModuleName])
        self._lines.update((line.id, line) for line in batch[Line])

    def op(self, op_id: int) -> OpName:
        return self._ops.get(op_id) or OpName(op_id, f"(op {op_id})", "cpu")

    def op_name(self, op_id: int) -> str | None:
        return self.op(op_id).name if op_id else None

    def module(self, module_id: int) -> str | None:
        return self._modules.get(module_id, f"(module {module_id})") if module_id else None

    def line(self, line_id: int) -> Line | None:
        return self._lines.get(line_id)

    def restate(self) -> list[Event]:
        modules = (ModuleName(*pair) for pair in self._modules.items())
        return [*self._ops.values(), *modules, *self._lines.values()]
