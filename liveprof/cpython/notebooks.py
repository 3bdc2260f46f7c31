"""IPython's cells. A kernel gives each a file name that is a hash of its text."""

from liveprof.cpython.heap import MAX_ITEMS, Heap
from liveprof.cpython.interpreter import Interpreter

_LINES_OF_AN_ENTRY = 2  # In `linecache`, after the size and the time of the file.


class CellReader:
    """Its methods may raise UnreadableError."""

    def __init__(self, python: Interpreter) -> None:
        self._python = python
        self._shell = 0

    def numbers(self) -> dict[str, int] | None:
        """Each cell's execution count, by its file name. None if there is no IPython."""
        heap = self._python.heap()
        if self._shell in (0, self._python.none):
            module = self._python.modules(heap).get("IPython.core.interactiveshell", 0)
            self._shell = heap.follow(module, "InteractiveShell", "_instance")
        if not (by_file := heap.follow(self._shell, "compile", "_filename_map")):
            return None
        counts = heap.by_name(by_file).items()
        return {file: number for file, count in counts if (number := heap.count(count))}

    def line(self, file: str, number: int) -> str | None:
        heap = self._python.heap()
        lines = self._lines_of(heap, file)
        return heap.string(lines[number - 1]) if 0 < number <= len(lines) else None

    def _lines_of(self, heap: Heap, file: str) -> list[int]:
        cache = heap.follow(self._python.modules(heap).get("linecache", 0), "cache")
        entry = cache and heap.by_name(cache).get(file)
        fields = list(heap.parts(entry, MAX_ITEMS)) if entry else []
        if len(fields) <= _LINES_OF_AN_ENTRY:
            return []
        return list(heap.parts(fields[_LINES_OF_AN_ENTRY], MAX_ITEMS))
