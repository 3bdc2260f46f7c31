import re
from collections import defaultdict
from collections.abc import Iterable

from liveprof.protocol.batch import Batch
from liveprof.protocol.events.core import (
    PAST_THE_LIMIT,
    Cell,
    ModuleName,
    OpCalls,
    OpName,
    SourceLine,
)
from liveprof.protocol.schema import Event
from liveprof.text import formatting

_TERMINAL_CELL = re.compile(r"<ipython-input-(\d{1,9})-\w+>")


class Names:
    """What a source's ids stand for. In a damaged recording, some may never be defined."""

    def __init__(self) -> None:
        self._ops: dict[int, OpName] = {}
        self._modules: dict[int, str] = {}
        self._lines: dict[int, SourceLine] = {}
        self.cells: dict[str, int] = {}  # By the name of the file. It is replaced, never changed.
        self._called: set[int] = set()
        self._engines_by_name: dict[str, set[str]] = defaultdict(set)  # Of the ops in `_called`.
        self.past_the_limit: set[int] = set()

    def add(self, batch: Batch) -> None:
        self._ops.update((op.id, op) for op in batch[OpName])
        self.past_the_limit.update(op.id for op in batch[OpName] if op.name == PAST_THE_LIMIT)
        self._modules.update((module.id, module.path) for module in batch[ModuleName])
        self._lines.update((line.id, line) for line in batch[SourceLine])
        if Cell in batch and not dict(batch[Cell]).items() <= self.cells.items():
            self.cells = self.cells | dict(batch[Cell])
        self._note_called({each.op for each in batch[OpCalls]} - self._called)

    def _note_called(self, op_ids: Iterable[int]) -> None:
        for op in filter(None, map(self._ops.get, op_ids)):
            self._called.add(op.id)
            if op.engine:
                self._engines_by_name[op.name].add(op.engine)

    def is_op_defined(self, op_id: int) -> bool:
        return op_id in self._ops

    def has_op(self, name: str) -> bool:
        return any(each.name == name for each in self._ops.values())

    def op(self, op_id: int) -> OpName:
        return self._ops.get(op_id) or OpName(op_id, f"(op {op_id})", "cpu")

    def title(self, op_id: int) -> str:
        """Its name, and its engine too if an op of that name has run in another."""
        op = self.op(op_id)
        is_shared = len(self._engines_by_name.get(op.name, ())) > 1
        return formatting.op_of_engine(op.name, op.engine) if is_shared else op.name

    def op_name(self, op_id: int) -> str | None:
        return self.title(op_id) if op_id else None

    def module(self, module_id: int) -> str | None:
        return self._modules.get(module_id, f"(module {module_id})") if module_id else None

    def line(self, line_id: int) -> SourceLine | None:
        line = self._lines.get(line_id)
        return line and line._replace(file=self.file(line.file))

    def file(self, path: str) -> str:
        """What the user calls it, which differs for a cell of a notebook."""
        if path.startswith("<") and (found := _TERMINAL_CELL.fullmatch(path)):
            return formatting.cell(int(found[1]))
        return formatting.cell(self.cells[path]) if path in self.cells else path

    def definitions(self) -> list[Event]:
        modules = (ModuleName(*pair) for pair in self._modules.items())
        return [*self._ops.values(), *modules, *self._lines.values()]
